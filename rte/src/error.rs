//! What can go wrong between a rank and its launcher.

use std::io;

use crate::Rank;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{variable} says that this process is one of {size}, but its launcher offers no way to \
         reach the others; start it with `weft run`, `srun --mpi=pmi2` or `srun --mpi=pmix`"
    )]
    NoWireUp { variable: &'static str, size: u32 },
    #[error(
        "cannot reach the launcher at {variable}={value}: {source}; a wrapper must pass open \
         descriptors on, and a program started by a rank needs a `weft run -n 1` of its own"
    )]
    Unreachable { variable: &'static str, value: String, source: io::Error },
    #[error("the launcher should have set {variable} to a number in range, but it is {value:?}")]
    BadVariable { variable: &'static str, value: String },
    #[error("lost the connection to the launcher: {0}")]
    Disconnected(#[from] io::Error),
    #[error("the launcher answered `{command}` with {problem}")]
    BadReply { command: String, problem: String },
    #[error(
        "the launcher speaks PMIx, but its library cannot be loaded: {}; install it (Debian: \
         libpmix2) or add its directory to LD_LIBRARY_PATH",
        std::error::Error::source(.0).unwrap_or(.0)
    )]
    PmixLibrary(#[from] libloading::Error),
    #[error(
        "{call} failed: {reason}; check that libpmix.so.2 is the launcher's own, and give a \
         program started by a rank a `weft run -n 1` of its own"
    )]
    Pmix { call: &'static str, reason: String },
    #[error("rank {rank} has published no {what}: it ended early, or it does not use this Weft")]
    NotPublished { rank: Rank, what: &'static str },
    #[error("cannot read {what}, which a job needs to start: {source}")]
    Host { what: &'static str, source: io::Error },
}
