//! Start and end.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, ThreadId};

use weft_comm::runtime::Runtime;
use weft_comm::{Communicator, Group};

use crate::prelude::*;
use crate::{attributes, objects};

struct Start {
    main_thread: ThreadId,
    level: c_int,
}

static START: OnceLock<Start> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

/// The runtime, between `MPI_Init` and `MPI_Finalize`.
#[inline(always)]
pub fn runtime() -> Result<&'static Runtime> {
    handle::find(MPI_COMM_WORLD).map(|world| world.runtime()).ok_or_else(not_running)
}

#[cold]
pub fn not_running() -> Error {
    match FINALIZED.load(SeqCst) {
        true => error!(MPI_ERR_OTHER, "MPI_Finalize has been called, and MPI cannot start again"),
        false => error!(MPI_ERR_OTHER, "MPI has not been started; call MPI_Init first"),
    }
}

/// Ends the whole job with a message.
pub fn abort(code: c_int, message: &str) -> ! {
    if let Ok(runtime) = runtime() {
        runtime.abort(code, message);
    }
    eprintln!("weft: {message}");
    std::process::exit(if code as u8 == 0 { 1 } else { code })
}

fn start(level: c_int) -> Result<()> {
    ensure!(START.get().is_none(), MPI_ERR_OTHER, "MPI can be started only once in a process");
    let runtime = Runtime::start(None)?;
    if level != MPI_THREAD_MULTIPLE {
        runtime.watch.promise_one_call_at_a_time();
    }
    crate::datatype::start();
    crate::op::start();
    handle::define(MPI_GROUP_EMPTY, Group::EMPTY);
    objects::define(MPI_COMM_SELF, Communicator::alone(runtime));
    objects::define(MPI_COMM_WORLD, Communicator::world(runtime));
    START.get_or_init(|| Start { main_thread: thread::current().id(), level });
    Ok(())
}

fn started() -> Result<&'static Start> {
    START.get().ok_or_else(not_running)
}

pub fn mpi_init(_argc: *mut c_int, _argv: *mut *mut *mut std::ffi::c_char) -> Result<()> {
    start(MPI_THREAD_SINGLE)
}

/// Weft is always safe for threads, so it grants the level that is asked for.
pub fn mpi_init_thread(
    _argc: *mut c_int,
    _argv: *mut *mut *mut std::ffi::c_char,
    required: c_int,
    provided: Option<Out<c_int>>,
) -> Result<()> {
    let levels = [MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED];
    let level = levels.into_iter().find(|&level| level >= required).unwrap_or(MPI_THREAD_MULTIPLE);
    provided.inspect(|provided| provided.set(level));
    start(level)
}

pub fn mpi_finalize() -> Result<()> {
    let runtime = runtime()?;
    // Libraries clean up in these callbacks, so all of MPI still works in them.
    attributes::delete_all(MPI_COMM_SELF)?;
    attributes::delete_all(MPI_COMM_WORLD)?;
    let finished = runtime.finish();
    FINALIZED.store(true, SeqCst);
    objects::invalidate_all();
    Ok(finished?)
}

pub fn mpi_abort(_comm: MPI_Comm, code: c_int) -> Result<()> {
    abort(code, &format!("MPI_Abort was called with the error code {code}"))
}

pub fn mpi_initialized(flag: Out<c_int>) -> Result<()> {
    flag.set(START.get().is_some().into());
    Ok(())
}

pub fn mpi_finalized(flag: Out<c_int>) -> Result<()> {
    flag.set(FINALIZED.load(SeqCst).into());
    Ok(())
}

pub fn mpi_query_thread(provided: Out<c_int>) -> Result<()> {
    provided.set(started()?.level);
    Ok(())
}

pub fn mpi_is_thread_main(flag: Out<c_int>) -> Result<()> {
    flag.set((started()?.main_thread == thread::current().id()).into());
    Ok(())
}

/// Weft spawns no processes, so none has a parent.
pub fn mpi_comm_get_parent(parent: Out<MPI_Comm>) -> Result<()> {
    runtime().map(|_| parent.set(MPI_COMM_NULL))
}
