//! Generalized requests: work that the user does and declares complete.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};

use weft_pml::{Pml, Request, Status};

use super::{Ending, Mode, Object};
use crate::attributes::Opaque;
use crate::lifecycle::runtime;
use crate::prelude::*;
use crate::status;

pub struct Generalized {
    request: Request,
    query: Callback<MPI_Grequest_query_function>,
    free: Callback<MPI_Grequest_free_function>,
    cancel: Callback<MPI_Grequest_cancel_function>,
    extra_state: Opaque,
    complete: AtomicBool,
    /// `MPI_Grequest_complete` and `MPI_Request_free` each let go, and the later one frees.
    holders: AtomicU8,
}

impl Generalized {
    pub(super) fn conclude(&self, out: Option<&MPI_Status>, mode: Mode) -> Result<()> {
        let scratch = MPI_Status::default();
        let status = out.unwrap_or(&scratch);
        status::write(&Status::SENT, Some(status));
        let code = self.query.function().map_or(MPI_SUCCESS, |query| {
            // SAFETY: The user gave this function to be called with these arguments, and every
            // field of a status is a cell.
            unsafe { query(self.extra_state.0, std::ptr::from_ref(status).cast_mut()) }
        });
        let freed = if mode == Mode::Consume { self.free() } else { Ok(()) };
        Error::of_callback(code, "query").and(freed)
    }

    pub(super) fn cancel(&self) -> Result<()> {
        let Some(cancel) = self.cancel.function() else { return Ok(()) };
        // SAFETY: The user gave this function to be called with these arguments.
        let code = unsafe { cancel(self.extra_state.0, self.complete.load(SeqCst).into()) };
        Error::of_callback(code, "cancel")
    }

    pub(super) fn let_go(&self, pml: &Pml, handle: MPI_Request) -> Result<()> {
        if self.holders.fetch_sub(1, SeqCst) > 1 {
            return Ok(());
        }
        pml.lock().release(self.request);
        handle::remove(handle)?;
        self.free()
    }

    fn free(&self) -> Result<()> {
        let Some(free) = self.free.function() else { return Ok(()) };
        // SAFETY: The user gave this function to be called with this argument.
        Error::of_callback(unsafe { free(self.extra_state.0) }, "free")
    }
}

pub fn mpi_grequest_start(
    query: Callback<MPI_Grequest_query_function>,
    free: Callback<MPI_Grequest_free_function>,
    cancel: Callback<MPI_Grequest_cancel_function>,
    extra_state: *mut c_void,
    handle: Out<MPI_Request>,
) -> Result<()> {
    let request = runtime()?.pml.lock().begin_manual();
    let (extra_state, complete, holders) = (Opaque(extra_state), false.into(), 2.into());
    let generalized = Generalized { request, query, free, cancel, extra_state, complete, holders };
    let ending = Ending::Generalized(generalized);
    handle.set(handle::insert(Object { operation: Box::new(request), comm: None, ending })?);
    Ok(())
}

pub fn mpi_grequest_complete(request: Ref<MPI_Request>) -> Result<()> {
    // A waiting thread frees the handle as soon as the request is finished.
    let (pml, handle, object) = (&runtime()?.pml, request.handle(), request.share());
    let Ending::Generalized(generalized) = &object.ending else {
        return Err(error!(MPI_ERR_REQUEST, "`request` does not come from MPI_Grequest_start"));
    };
    let first_time = !generalized.complete.swap(true, SeqCst);
    ensure!(first_time, MPI_ERR_REQUEST, "`request` has been declared complete already");
    pml.lock().finish_manual(generalized.request, Status::SENT);
    generalized.let_go(pml, handle)
}
