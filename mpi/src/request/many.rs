//! Waits and tests on arrays of requests.

use std::cell::Cell;

use weft_comm::request::State;
use weft_pml::{Engine, Pml};

use super::{Mode, Step, conclude, conclude_in_full, state, try_end};
use crate::lifecycle::runtime;
use crate::prelude::*;
use crate::{errhandler, status};

/// A count and the array of requests that follows it. A `const` array is only inspected.
#[derive(Clone, Copy)]
pub struct Requests<'call> {
    handles: &'call [Cell<MPI_Request>],
    mode: Mode,
}

from_arg!(['call] (Arg<c_int>, Arg<*mut MPI_Request>) => Requests<'call>, |arguments, _| {
    let (count, array) = arguments;
    // SAFETY: The caller vouches for the array, whose length the count gives.
    let handles = unsafe {
        let array: ArrayOut<_> = check(array.value, array.name)?;
        array.slice(check(count.value, count.name)?)?
    };
    Ok(Requests { handles, mode: Mode::Consume })
});
from_arg!(['call] (Arg<c_int>, Arg<*const MPI_Request>) => Requests<'call>, |arguments, name| {
    let array = Arg { value: arguments.1.cast_mut(), name: arguments.1.name };
    // SAFETY: The caller's promise is the same, and inspecting writes no handle.
    Ok(Requests { mode: Mode::Inspect, ..unsafe { Self::from_arg((arguments.0, array), name) }? })
});

/// Room for one status for each request, or `MPI_STATUSES_IGNORE`.
#[derive(Clone, Copy)]
pub struct Statuses(*const MPI_Status);

from_arg!([] *mut MPI_Status => Statuses, |statuses, _| Ok(Statuses(statuses)));

impl Statuses {
    #[inline(always)]
    fn beside<'call>(self, requests: Requests<'call>) -> &'call [MPI_Status] {
        if self.0.is_null() {
            return &[];
        }
        // SAFETY: The standard makes this array as long as that of the same call's requests.
        unsafe { std::slice::from_raw_parts(self.0, requests.handles.len()) }
    }
}

/// The errors of one call's requests, each with the position of its status.
#[derive(Default)]
struct Failures(Vec<(usize, Error)>);

impl Failures {
    #[inline]
    fn note(&mut self, position: usize, result: Result<()>) {
        if let Err(error) = result {
            self.0.push((position, error));
        }
    }

    #[inline]
    fn report(self, statuses: &[MPI_Status]) -> Result<()> {
        let Some((position, first)) = self.0.first() else { return Ok(()) };
        statuses.iter().for_each(|status| status.error.set(MPI_SUCCESS));
        for (position, error) in &self.0 {
            statuses.get(*position).inspect(|status| status.error.set(error.code()));
        }
        Err(first.clone().in_status(*position))
    }
}

#[derive(Clone, Copy)]
enum Patience {
    Wait,
    Test,
}

impl Patience {
    /// The answer of `look`, which is `None` for as long as there is reason to wait.
    fn ask<T>(
        self,
        pml: &Pml,
        mut look: impl FnMut(&mut Engine) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        match self {
            Self::Wait => pml.wait_until(|engine| look(engine).transpose()).map(Some),
            Self::Test => pml.test(look),
        }
    }
}

/// Waits for the requests from `next` on and ends them, up to the first that is involved. Gives the
/// index of that one, or the array's length.
#[inline(always)]
fn end_in_order(pml: &Pml, requests: Requests, statuses: &[MPI_Status], mut next: usize) -> usize {
    pml.wait_until(
        #[inline(always)]
        move |engine| {
            while let Some(request) = requests.handles.get(next) {
                match try_end(engine, request, statuses.get(next)) {
                    Step::Pending => return None,
                    Step::Ended => next += 1,
                    Step::Involved => break,
                }
            }
            Some(next)
        },
    )
}

#[inline(always)]
pub fn mpi_waitall(requests: Requests, statuses: Statuses) -> Result<()> {
    let (pml, statuses) = (&runtime()?.pml, statuses.beside(requests));
    match end_in_order(pml, requests, statuses, 0) {
        all if all == requests.handles.len() => Ok(()),
        involved => wait_for_the_rest(pml, requests, statuses, involved),
    }
}

#[inline(never)]
fn wait_for_the_rest(
    pml: &Pml,
    requests: Requests,
    statuses: &[MPI_Status],
    mut involved: usize,
) -> Result<()> {
    let mut failures = Failures::default();
    while let Some(request) = requests.handles.get(involved) {
        // A bad handle is the call's own error, not one for a status.
        state(&mut pml.lock(), request.get())?;
        match conclude_in_full(pml, request, statuses.get(involved), Mode::Consume) {
            // The other requests may depend on this one, so waiting on could hide the error.
            Err(error) if errhandler::is_fatal(&error) => return Err(error),
            result => failures.note(involved, result),
        }
        involved = end_in_order(pml, requests, statuses, involved + 1);
    }
    failures.report(statuses)
}

pub fn mpi_testall(requests: Requests, flag: Out<c_int>, statuses: Statuses) -> Result<()> {
    let (pml, statuses) = (&runtime()?.pml, statuses.beside(requests));
    let all_ended = Patience::Test.ask(pml, |engine| {
        // The latest is the likeliest to be pending.
        for request in requests.handles.iter().rev() {
            if let State::Pending = state(engine, request.get())? {
                return Ok(None);
            }
        }
        Ok(Some(requests.handles))
    })?;
    flag.set(all_ended.is_some().into());
    let mut failures = Failures::default();
    for (position, request) in all_ended.into_iter().flatten().enumerate() {
        failures.note(position, conclude(pml, request, statuses.get(position), requests.mode));
    }
    failures.report(statuses)
}

/// Fills `indices` with those of complete requests. Gives how many there are, which is zero only
/// if no request is active, or `None` if all that are active are pending.
fn find_complete(
    engine: &mut Engine,
    requests: Requests,
    indices: &[Cell<c_int>],
) -> Result<Option<usize>> {
    let (mut found, mut pending) = (0, false);
    let handles = requests.handles.iter().map(Cell::get).enumerate();
    for (index, request) in handles.filter(|&(_, request)| request != MPI_REQUEST_NULL) {
        match state(engine, request)? {
            State::Inactive => {}
            State::Pending => pending = true,
            State::Complete(_) => {
                indices[found].set(index as c_int);
                found += 1;
                if found == indices.len() {
                    break;
                }
            }
        }
    }
    Ok((found > 0 || !pending).then_some(found))
}

fn any(
    patience: Patience,
    requests: Requests,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let pml = &runtime()?.pml;
    index.set(MPI_UNDEFINED);
    let found =
        patience.ask(pml, |engine| find_complete(engine, requests, std::slice::from_ref(index)))?;
    flag.set(found.is_some().into());
    match found {
        None => {}
        Some(0) => status::write_empty(status),
        Some(_) => conclude(pml, &requests.handles[index.get() as usize], status, requests.mode)?,
    }
    Ok(())
}

fn some(
    patience: Patience,
    requests: Requests,
    count: Out<c_int>,
    indices: ArrayOut<c_int>,
    statuses: Statuses,
) -> Result<()> {
    let (pml, statuses) = (&runtime()?.pml, statuses.beside(requests));
    // SAFETY: The standard makes this array as long as that of the same call's requests.
    let indices = unsafe { indices.slice(requests.handles.len()) }?;
    let found = patience.ask(pml, |engine| find_complete(engine, requests, indices))?;
    let len = found.unwrap_or(0);
    count.set(if found == Some(0) { MPI_UNDEFINED } else { len as c_int });
    let mut failures = Failures::default();
    for (position, index) in indices[..len].iter().enumerate() {
        let request = &requests.handles[index.get() as usize];
        failures.note(position, conclude(pml, request, statuses.get(position), requests.mode));
    }
    failures.report(statuses.get(..len).unwrap_or_default())
}

pub fn mpi_waitany(
    requests: Requests,
    index: Out<c_int>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    any(Patience::Wait, requests, index, &Cell::new(0), status)
}

pub fn mpi_testany(
    requests: Requests,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    any(Patience::Test, requests, index, flag, status)
}

pub fn mpi_waitsome(
    requests: Requests,
    count: Out<c_int>,
    indices: ArrayOut<c_int>,
    statuses: Statuses,
) -> Result<()> {
    some(Patience::Wait, requests, count, indices, statuses)
}

pub fn mpi_testsome(
    requests: Requests,
    count: Out<c_int>,
    indices: ArrayOut<c_int>,
    statuses: Statuses,
) -> Result<()> {
    some(Patience::Test, requests, count, indices, statuses)
}

pub use self::mpi_testall as mpi_request_get_status_all;
pub use self::mpi_testany as mpi_request_get_status_any;
pub use self::mpi_testsome as mpi_request_get_status_some;
