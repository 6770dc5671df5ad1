//! Error handlers, and the raising of errors through them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::prelude::*;
use crate::{error_codes, lock};

/// A handler of the user's.
pub struct UserHandler {
    function: MPI_Comm_errhandler_function,
    /// The handles given out, all equal, and the communicators that use it.
    holders: AtomicUsize,
}

impl Kind for MPI_Errhandler {
    type Object = UserHandler;
    const ERROR: c_int = MPI_ERR_ERRHANDLER;
}

/// One hold on a handler. A user's handler lives until its last hold ends.
pub struct Handler(MPI_Errhandler);

/// The handler of each live communicator, by the bits of its handle.
static HANDLERS: Mutex<BTreeMap<usize, Handler>> = Mutex::new(BTreeMap::new());

impl Handler {
    pub const FATAL: Self = Self(MPI_ERRORS_ARE_FATAL);

    pub fn hold(handle: MPI_Errhandler) -> Result<Self> {
        if !matches!(handle, MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT | MPI_ERRORS_RETURN) {
            handle::get(handle)?.holders.fetch_add(1, Relaxed);
        }
        Ok(Self(handle))
    }

    pub fn of(comm: MPI_Comm) -> Result<Self> {
        match lock(&HANDLERS).get(&comm.bits()) {
            Some(handler) => Self::hold(handler.0),
            None => Err(error!(MPI_ERR_COMM, "not a live communicator")),
        }
    }

    /// Makes this the handler of `comm`.
    pub fn install(self, comm: MPI_Comm) {
        lock(&HANDLERS).insert(comm.bits(), self);
    }

    /// Takes away the handler of a communicator that is being freed.
    pub fn uninstall(comm: MPI_Comm) -> Option<Self> {
        lock(&HANDLERS).remove(&comm.bits())
    }

    /// Gives the hold to the user, who ends it with `MPI_Errhandler_free`.
    fn into_handle(self) -> MPI_Errhandler {
        std::mem::ManuallyDrop::new(self).0
    }

    fn invoke(&self, mut comm: MPI_Comm, mut code: c_int, account: &str) {
        if let Some(handler) = handle::find(self.0) {
            // SAFETY: The user gave this function to be called with these arguments.
            unsafe { (handler.function)(&mut comm, &mut code) };
        } else if self.0 != MPI_ERRORS_RETURN {
            eprintln!("{account} [{}]", error_codes::class_name(code));
            std::process::exit(error_codes::class_of(code).unwrap_or(MPI_ERR_UNKNOWN));
        }
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        if handle::find(self.0).is_some_and(|handler| handler.holders.fetch_sub(1, Relaxed) == 1) {
            drop(handle::remove(self.0));
        }
    }
}

/// Reports that `call` failed, and gives the code for it to return.
///
/// An error with no live communicator goes to the handler of `MPI_COMM_SELF`.
#[cold]
#[inline(never)]
pub fn raise(call: &'static str, comm: MPI_Comm, error: Error) -> c_int {
    let account = format!("{call}: {error}");
    let with_handler = |comm| Some((comm, Handler::of(comm).ok()?));
    let (comm, handler) = with_handler(error.comm().unwrap_or(comm))
        .or_else(|| with_handler(MPI_COMM_SELF))
        .unwrap_or((MPI_COMM_NULL, Handler::FATAL));
    error_codes::note_latest(error.code(), &account);
    handler.invoke(comm, error.code(), &account);
    error.code()
}

pub fn mpi_comm_create_errhandler(
    function: Arg<Callback<MPI_Comm_errhandler_function>>,
    errhandler: Out<MPI_Errhandler>,
) -> Result<()> {
    let function = function.check(required)?;
    errhandler.set(handle::insert(UserHandler { function, holders: AtomicUsize::new(1) })?);
    Ok(())
}

pub fn mpi_comm_set_errhandler(comm: Arg<MPI_Comm>, errhandler: Arg<MPI_Errhandler>) -> Result<()> {
    comm.check(Handler::of)?;
    errhandler.check(Handler::hold)?.install(comm.value);
    Ok(())
}

pub fn mpi_comm_get_errhandler(comm: Arg<MPI_Comm>, errhandler: Out<MPI_Errhandler>) -> Result<()> {
    errhandler.set(comm.check(Handler::of)?.into_handle());
    Ok(())
}

pub fn mpi_comm_call_errhandler(comm: Arg<MPI_Comm>, code: c_int) -> Result<()> {
    let text = error_codes::text_of(code).unwrap_or_default();
    let account = format!("MPI_Comm_call_errhandler: {}", String::from_utf8_lossy(&text));
    comm.check(Handler::of)?.invoke(comm.value, code, &account);
    Ok(())
}

pub fn mpi_errhandler_free(errhandler: Arg<Out<MPI_Errhandler>>) -> Result<()> {
    errhandler.check(|handle| Handler::hold(handle.get()))?;
    drop(Handler(errhandler.replace(MPI_ERRHANDLER_NULL)));
    Ok(())
}
