//! Why a job could not be started.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find the program {0:?}; give its path, or put its directory on PATH")]
    NoProgram(OsString),
    #[error("{0:?} is not a file that you may execute; check its permissions")]
    NotExecutable(PathBuf),
    #[error("cannot start {name:?} as rank {rank}: {source}")]
    Spawn { name: OsString, rank: u32, source: io::Error },
    #[error("cannot work in the directory {path:?}: {source}")]
    Directory { path: PathBuf, source: io::Error },
    #[error(transparent)]
    File(#[from] weft_mca::Error),
    #[error("{}:{line}: {reason}", path.display())]
    HostFile { path: PathBuf, line: usize, reason: String },
    #[error("{} names no host", .0.display())]
    NoHosts(PathBuf),
    #[error("{ranks} ranks do not fit on {host}, which may have {limit}; add hosts or lower -n")]
    HostFull { host: String, ranks: u32, limit: u32 },
    #[error("a job may have {} ranks at most", weft_rte::MAX_RANKS)]
    TooManyRanks,
    #[error("give -n for each of the programs joined by `:`")]
    CountMissing,
    #[error("--stdin {rank} names no rank: this job's are 0 to {}", size - 1)]
    NoSuchReader { rank: u32, size: u32 },
    #[error("--cpu-set has none of the CPUs that this process may use, which are {0}")]
    NoCpus(String),
    #[error(
        "{ranks} ranks need {needed} open files in the launcher, but the hard limit is {limit}; \
         raise `ulimit -Hn` or start fewer"
    )]
    FileLimit { ranks: u32, needed: u64, limit: u64 },
    #[error(
        "this job needs a cluster's launcher, but PATH has no {wanted}; install MPICH's Hydra \
         (Debian: mpich) or Open MPI's launcher (openmpi-bin) on every host, or use Slurm"
    )]
    NoLauncher { wanted: String },
    #[error("{option} cannot be passed on to {launcher}; leave it out, or run on one host")]
    NotPassedOn { option: &'static str, launcher: &'static str },
    #[error("this command is for `weft run` to start on other hosts: {0}")]
    NotHandedOver(String),
    #[error("the launcher cannot go on: {0}")]
    System(#[from] io::Error),
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::System(errno.into())
    }
}

impl Error {
    /// The launcher's exit status, which is a shell's where a program is at fault.
    pub fn status(&self) -> u8 {
        match self {
            Self::NoProgram(_) => 127,
            Self::NotExecutable(_) | Self::Spawn { .. } => 126,
            _ => 1,
        }
    }
}
