//! Error handlers, and the raising of errors through them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::error::Owner;
use crate::prelude::*;
use crate::{error_codes, lifecycle, lock};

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

/// The handle, context and handler of the communicators freed last, the latest first. Requests hold
/// no count on their communicator, yet may fail after it is freed.
static RETIRED: Mutex<VecDeque<(MPI_Comm, u64, Handler)>> = Mutex::new(VecDeque::new());
const RETIRED_LIMIT: usize = 4096;

/// Since MPI 4, errors with no communicator go to `MPI_COMM_SELF`. Older programs expect them at
/// `MPI_COMM_WORLD`, so they go there until the program gives `MPI_COMM_SELF` a handler.
static SELF_HAS_HANDLER: AtomicBool = AtomicBool::new(false);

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
    pub fn retire(comm: Ref<MPI_Comm>) {
        let handler = lock(&HANDLERS).remove(&comm.handle().bits());
        let mut retired = lock(&RETIRED);
        retired.truncate(RETIRED_LIMIT - 1);
        retired.push_front((comm.handle(), comm.context(), handler.unwrap_or(Self::FATAL)));
    }

    /// Takes away every handler, and tells which communicators had one.
    pub fn retire_all() -> impl Iterator<Item = MPI_Comm> {
        std::mem::take(&mut *lock(&HANDLERS)).into_keys().map(MPI_Comm)
    }

    /// The handler of a request's communicator, live or freed.
    fn of_owner(owner: Owner) -> Option<(MPI_Comm, Self)> {
        let owns = |comm, context| match owner {
            Owner::Comm(owner) => owner == comm,
            Owner::Context(owner) => owner == context,
        };
        // A communicator keeps its handle for as long as it is in `HANDLERS`.
        let (handlers, retired) = (lock(&HANDLERS), lock(&RETIRED));
        let live = handlers.iter().filter_map(|(&bits, handler)| {
            Some((MPI_Comm(bits), handle::find(MPI_Comm(bits))?.context(), handler))
        });
        let freed = retired.iter().map(|(comm, context, handler)| (*comm, *context, handler));
        let (comm, _, handler) =
            live.chain(freed).find(|&(comm, context, _)| owns(comm, context))?;
        Some((comm, Self::hold(handler.0).ok()?))
    }

    /// The handler for an error of a call on `comm`.
    fn responsible(comm: MPI_Comm, error: &Error) -> (MPI_Comm, Self) {
        let live = |comm| Some((comm, Self::of(comm).ok()?));
        let general = if SELF_HAS_HANDLER.load(Relaxed) { MPI_COMM_SELF } else { MPI_COMM_WORLD };
        let found = error.owner().and_then(Self::of_owner).or_else(|| live(comm));
        found.or_else(|| live(general)).unwrap_or((MPI_COMM_NULL, Self::FATAL))
    }

    fn is_fatal(&self) -> bool {
        matches!(self.0, MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT)
    }

    /// Gives the hold to the user, who ends it with `MPI_Errhandler_free`.
    fn into_handle(self) -> MPI_Errhandler {
        std::mem::ManuallyDrop::new(self).0
    }

    fn invoke(&self, mut comm: MPI_Comm, mut code: c_int, account: &str) {
        if let Some(handler) = handle::find(self.0) {
            // SAFETY: The user gave this function to be called with these arguments.
            unsafe { (handler.function)(&mut comm, &mut code) };
        } else if self.is_fatal() {
            let class = error_codes::class_of(code).unwrap_or(MPI_ERR_UNKNOWN);
            lifecycle::abort(class, &format!("{account} [{}]", error_codes::class_name(code)));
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

/// Whether this error of a request would end the job.
pub fn is_fatal(error: &Error) -> bool {
    Handler::responsible(MPI_COMM_NULL, error).1.is_fatal()
}

/// Reports that `call` failed, and gives the code for it to return.
#[cold]
#[inline(never)]
pub fn raise(call: &'static str, comm: MPI_Comm, error: Error) -> c_int {
    let account = format!("{call}: {error}");
    let (comm, handler) = Handler::responsible(comm, &error);
    error_codes::note_latest(error.code(), &account);
    if let (true, Some(peer), Ok(runtime)) =
        (handler.is_fatal(), error.lost_peer(), lifecycle::runtime())
    {
        runtime.rte.abort_for_lost_peer(peer, &account);
    }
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

pub fn mpi_comm_set_errhandler(comm: Ref<MPI_Comm>, errhandler: Arg<MPI_Errhandler>) -> Result<()> {
    errhandler.check(Handler::hold)?.install(comm.handle());
    SELF_HAS_HANDLER.fetch_or(comm.handle() == MPI_COMM_SELF, Relaxed);
    Ok(())
}

pub fn mpi_comm_get_errhandler(comm: Ref<MPI_Comm>, errhandler: Out<MPI_Errhandler>) -> Result<()> {
    errhandler.set(Handler::of(comm.handle())?.into_handle());
    Ok(())
}

pub fn mpi_comm_call_errhandler(comm: Ref<MPI_Comm>, code: c_int) -> Result<()> {
    let text = error_codes::text_of(code).unwrap_or_default();
    let account = format!("MPI_Comm_call_errhandler: {}", String::from_utf8_lossy(&text));
    Handler::of(comm.handle())?.invoke(comm.handle(), code, &account);
    Ok(())
}

pub fn mpi_errhandler_free(errhandler: Arg<Out<MPI_Errhandler>>) -> Result<()> {
    errhandler.check(|handle| Handler::hold(handle.get()))?;
    drop(Handler(errhandler.replace(MPI_ERRHANDLER_NULL)));
    Ok(())
}
