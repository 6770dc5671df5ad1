//! What every kind of launcher offers, and how the environment tells which one started us.

use std::collections::HashMap;
use std::env;
use std::ffi::OsStr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{APPNUM_VARIABLE, Error, MAX_RANKS, Rank, Result, pmi, pmix};

/// Variables by which launchers announce a job's size.
const SIZE_VARIABLES: [&str; 4] =
    ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE"];

/// What the launcher tells a process about itself.
#[derive(Clone, Copy, Default)]
pub struct Identity {
    pub rank: Rank,
    pub size: u32,
    pub appnum: u32,
    pub universe_size: Option<u32>,
    pub launcher_pid: Option<u32>,
    pub keep_going: bool,
    pub wants_traffic: bool,
}

/// Why a rank ends its job.
#[derive(Clone, Copy)]
pub struct Abort<'a> {
    pub code: i32,
    pub message: &'a str,
    pub lost_peer: Option<Rank>,
}

/// A store of values under (rank, key). What is put before a fence can be read by all after it.
pub trait Exchange: Send + Sync {
    fn put(&self, key: &str, value: &[u8]) -> Result<()>;
    fn fence(&self) -> Result<()>;
    /// May be called while another thread waits in [`fence`](Self::fence).
    fn get(&self, rank: Rank, key: &str) -> Result<Option<Vec<u8>>>;
    fn finalize(&self) -> Result<()>;
    /// The line to the launcher, if that is Weft's own and so takes reports.
    fn weft(&self) -> Option<&pmi::Client> {
        None
    }
    /// Has the launcher end the job, if it can still be reached.
    fn abort(&self, status: u8);
}

pub type Connection = (Identity, Box<dyn Exchange>);

pub fn connect() -> Result<Connection> {
    let has_pmix = env::var_os("PMIX_NAMESPACE").is_some();
    match pmi::connect() {
        // A launcher that was itself started through PMI-1 passes the dead variables on.
        None | Some(Err(Error::Unreachable { .. })) if has_pmix => pmix::connect(),
        Some(connection) => connection,
        None => alone(),
    }
}

fn alone() -> Result<Connection> {
    for variable in SIZE_VARIABLES {
        if let Ok(size @ 2..) = number(variable, MAX_RANKS) {
            return Err(Error::NoWireUp { variable, size });
        }
    }
    Ok((Identity { size: 1, ..Identity::default() }, Box::new(Singleton::default())))
}

/// The value of a variable that must be a number no greater than `max`.
pub fn number(variable: &'static str, max: u32) -> Result<u32> {
    let value = env::var(variable).unwrap_or_default();
    value.parse().ok().filter(|&number| number <= max).ok_or(Error::BadVariable { variable, value })
}

/// Whether a variable ties a process to the job it is a rank of, and so must not reach a new job.
pub fn is_launcher_variable(name: &OsStr) -> bool {
    const PREFIXES: [&str; 6] =
        ["PMI_", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER_", "OMPI_COMM_WORLD_", "MPI_LOCAL"];
    name == APPNUM_VARIABLE
        || PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// Locks even after a panic elsewhere, so that the job can still be aborted.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct Singleton(Mutex<HashMap<String, Vec<u8>>>);

impl Exchange for Singleton {
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        lock(&self.0).insert(key.to_owned(), value.to_vec());
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        Ok(())
    }

    fn get(&self, rank: Rank, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(lock(&self.0).get(key).filter(|_| rank == 0).cloned())
    }

    fn finalize(&self) -> Result<()> {
        Ok(())
    }

    fn abort(&self, _status: u8) {}
}
