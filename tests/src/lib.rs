//! What tests of whole jobs share: the installation, compiled programs, time limits and downloads.
//!
//! `make stage` makes the installation, and `WEFT_PREFIX` names another.
//!
//! ```no_run
//! use weft_tests::{compile, mpirun};
//!
//! let printed = mpirun(2).mca("btl", "tcp,self").arg(compile("hello")).isolated().succeeds();
//! assert_eq!(printed.lines().count(), 2);
//! ```

mod files;
mod job;
mod snapshot;
pub mod suites;

pub use files::{
    bin, cached, compile, compile_with, example, example_plugin, prefix, program_source, scratch,
    workspace,
};
pub use job::{Job, Outcome, Running, mpirun, shell};
pub use snapshot::snapshot;
