//! The run-time environment: a process's rank, its job's size, and the exchange of addresses.
//!
//! A rank calls [`Runtime::join`], which finds the launcher from the environment. A launcher hands
//! what its ranks say to a [`pmi::Server`] and does what that answers.
//!
//! ```
//! let job = weft_rte::Runtime::join()?;
//! job.publish(b"my address")?;
//! assert_eq!(job.lookup(job.rank())?, b"my address");
//! job.finalize()?;
//! # Ok::<(), weft_rte::Error>(())
//! ```

mod error;
mod exchange;
mod host;
mod layout;
pub mod pmi;
mod pmix;
mod runtime;
mod topology;

pub use error::{Error, Result};
pub use exchange::is_launcher_variable;
pub use host::host_name;
pub use runtime::Runtime;
pub use topology::{CpuList, Unit};

/// A process's number in the whole job.
pub type Rank = u32;

/// The most ranks that a job may have.
pub const MAX_RANKS: u32 = 1 << 24;

/// Tells a rank its program's number, where the launcher was given one program that becomes several.
pub const APPNUM_VARIABLE: &str = "WEFT_APPNUM";

/// The exit status that stands for an abort with `code`. It is never 0, which would read as success.
pub fn abort_status(code: i32) -> u8 {
    (code as u8).max(1)
}
