//! Calls on one request.

use std::cell::Cell;

use weft_comm::request::State;
use weft_pml::{Engine, Pml, Stale};

use super::{Ending, Mode, Step, as_plain, conclude_in_full, object, stale, state, try_end};
use crate::lifecycle::runtime;
use crate::prelude::*;
use crate::status::deliver;

#[inline(always)]
pub fn mpi_wait(request: Out<MPI_Request>, status: Option<&MPI_Status>) -> Result<()> {
    let pml = &runtime()?.pml;
    let Some(plain) = as_plain(request.get()) else {
        return wait_for_any_kind(pml, request, status);
    };
    let found = pml.wait(plain).map_err(|Stale| stale(request.get()))?;
    request.set(MPI_REQUEST_NULL);
    deliver(&found, status)
}

#[inline(never)]
fn wait_for_any_kind(
    pml: &Pml,
    request: Out<MPI_Request>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let look = |engine: &mut Engine| try_end(engine, request, status);
    match pml.wait_until(|engine| Some(look(engine)).filter(|&step| step != Step::Pending)) {
        Step::Involved => conclude_in_full(pml, request, status, Mode::Consume),
        _ => Ok(()),
    }
}

#[inline(always)]
pub fn mpi_test(
    request: Out<MPI_Request>,
    flag: Out<c_int>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let pml = &runtime()?.pml;
    let step = pml.test(|engine| try_end(engine, request, status));
    flag.set((step != Step::Pending).into());
    if step == Step::Involved {
        conclude_in_full(pml, request, status, Mode::Consume)
    } else {
        Ok(())
    }
}

pub fn mpi_request_get_status(
    request: MPI_Request,
    flag: Out<c_int>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let pml = &runtime()?.pml;
    let pending = pml.test(|engine| state(engine, request))? == State::Pending;
    flag.set((!pending).into());
    if pending { Ok(()) } else { conclude_in_full(pml, &Cell::new(request), status, Mode::Inspect) }
}

pub fn mpi_cancel(request: Out<MPI_Request>) -> Result<()> {
    let (pml, handle) = (&runtime()?.pml, request.get());
    if let Some(plain) = as_plain(handle) {
        let mut engine = pml.lock();
        return state(&mut engine, handle).map(|_| engine.cancel(plain));
    }
    let object = object(handle)?.share();
    if let Ending::Generalized(generalized) = &object.ending {
        return generalized.cancel();
    }
    object.operation.cancel(&mut pml.lock());
    Ok(())
}

pub fn mpi_request_free(request: Out<MPI_Request>) -> Result<()> {
    let (pml, handle) = (&runtime()?.pml, request.get());
    if let Some(plain) = as_plain(handle) {
        let mut engine = pml.lock();
        state(&mut engine, handle)?;
        engine.release(plain);
    } else if let Ending::Generalized(generalized) = &object(handle)?.share().ending {
        request.set(MPI_REQUEST_NULL);
        return generalized.let_go(pml, handle);
    } else {
        handle::remove(handle)?.operation.free(&mut pml.lock());
    }
    request.set(MPI_REQUEST_NULL);
    Ok(())
}

fn start(engine: &mut Engine, request: MPI_Request) -> Result<()> {
    ensure!(as_plain(request).is_none(), MPI_ERR_REQUEST, "`request` is not persistent");
    let object = object(request)?;
    let operation = &object.operation;
    if operation.is_persistent() && !matches!(operation.state(engine), State::Inactive) {
        let reason =
            "`request` is active; complete it with a wait or a test before starting it again";
        return Err(object.claim(error!(MPI_ERR_REQUEST, "{reason}")));
    }
    operation.start(engine).map_err(|error| object.claim(error.into()))
}

pub fn mpi_start(request: Out<MPI_Request>) -> Result<()> {
    start(&mut runtime()?.pml.lock(), request.get())
}

/// # Safety
/// `requests` must have `count` entries.
pub unsafe fn mpi_startall(count: usize, requests: Array<MPI_Request>) -> Result<()> {
    // SAFETY: The caller's promise is the same.
    let requests = unsafe { requests.slice(count) }?;
    let engine = &mut runtime()?.pml.lock();
    requests.iter().try_for_each(|&request| start(engine, request))
}
