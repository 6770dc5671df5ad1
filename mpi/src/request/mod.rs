//! Request handles. That of a plain send or receive is the messaging layer's own request, with no
//! object behind it. Every other kind is an [`Object`] in the handle table.

pub mod generalized;
pub mod many;
pub mod single;

use std::any::Any;
use std::sync::LazyLock;

use weft_comm::request::{Operation, State};
use weft_pml::{Engine, Outcome, Pml, Request, Stale};

use crate::prelude::*;
use crate::status;
use generalized::Generalized;

pub struct Object {
    operation: Box<dyn Operation>,
    /// Whose handler gets the request's errors, if its status does not tell.
    comm: Option<MPI_Comm>,
    ending: Ending,
}

/// What happens on the user's thread, outside the engine's lock, when a request is seen complete.
enum Ending {
    Nothing,
    Deferred(LazyLock<Result<()>, Box<dyn FnOnce() -> Result<()> + Send>>),
    Generalized(Generalized),
}

/// Whether a call that finds a request complete also ends it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Consume,
    Inspect,
}

impl Kind for MPI_Request {
    type Object = Object;
    const ERROR: c_int = MPI_ERR_REQUEST;
}

#[inline(always)]
pub fn plain(request: Request) -> MPI_Request {
    MPI_Request::wrap(request.to_bits())
}

#[inline(always)]
fn as_plain(request: MPI_Request) -> Option<Request> {
    request.wrapped().map(Request::from_bits)
}

pub fn of(operation: impl Operation) -> Result<MPI_Request> {
    handle::insert(Object { operation: Box::new(operation), comm: None, ending: Ending::Nothing })
}

/// A request whose errors go to the handler of `comm`.
pub fn on(comm: MPI_Comm, operation: impl Operation) -> Result<MPI_Request> {
    let operation = Box::new(operation);
    handle::insert(Object { operation, comm: Some(comm), ending: Ending::Nothing })
}

/// A request that runs `finish` once, on the thread of the user who first sees it complete.
pub fn deferred(
    request: Request,
    comm: MPI_Comm,
    finish: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<MPI_Request> {
    let ending = Ending::Deferred(LazyLock::new(Box::new(finish)));
    handle::insert(Object { operation: Box::new(request), comm: Some(comm), ending })
}

#[cold]
fn stale(request: MPI_Request) -> Error {
    handle::invalid(request).about("request")
}

fn object(request: MPI_Request) -> Result<Ref<MPI_Request>> {
    handle::find(request).ok_or_else(|| stale(request))
}

impl Object {
    pub fn downcast<T: Any>(&self) -> Option<&T> {
        (&*self.operation as &dyn Any).downcast_ref()
    }

    /// Sends an error to this request's handler.
    pub fn claim(&self, error: Error) -> Error {
        self.comm.into_iter().fold(error, Error::on)
    }
}

/// The null request is inactive.
#[inline]
fn state(engine: &mut Engine, request: MPI_Request) -> Result<State> {
    match as_plain(request) {
        Some(plain) => match engine.peek(plain) {
            Ok(status) => Ok(status.map_or(State::Pending, State::Complete)),
            Err(Stale) => Err(stale(request)),
        },
        None if request == MPI_REQUEST_NULL => Ok(State::Inactive),
        None => Ok(object(request)?.operation.state(engine)),
    }
}

/// What came of [`try_end`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Pending,
    Ended,
    /// It has failed, is bad, or needs work outside the lock. Nothing has been done to it.
    Involved,
}

/// Ends a request there and then, if it went well and needs nothing but the engine.
#[inline(always)]
fn try_end(engine: &mut Engine, request: Out<MPI_Request>, out: Option<&MPI_Status>) -> Step {
    let Some(plain) = as_plain(request.get()) else {
        return try_end_round(engine, request.get(), out);
    };
    if plain == Request::SENT {
        status::write(&weft_pml::Status::SENT, out);
    } else {
        match engine.take_if_done(plain) {
            Ok(None) => return Step::Pending,
            Ok(Some(found)) if matches!(found.outcome, Outcome::Done) => {
                status::write(&found, out);
            }
            _ => return Step::Involved,
        }
    }
    request.set(MPI_REQUEST_NULL);
    Step::Ended
}

/// [`try_end`] for the requests whose handles stay as they are: persistent ones, and the null one.
#[inline(never)]
fn try_end_round(engine: &mut Engine, request: MPI_Request, out: Option<&MPI_Status>) -> Step {
    if request == MPI_REQUEST_NULL {
        status::write_empty(out);
        return Step::Ended;
    }
    let Some(object) = handle::find(request) else { return Step::Involved };
    let operation = &object.operation;
    match operation.state(engine) {
        State::Pending => return Step::Pending,
        State::Inactive => status::write_empty(out),
        State::Complete(found) if found.outcome == Outcome::Done && operation.is_persistent() => {
            operation.retire(engine);
            status::write(&found, out);
        }
        State::Complete(_) => return Step::Involved,
    }
    Step::Ended
}

/// Reports on a request that is no longer pending.
#[inline]
fn conclude(
    pml: &Pml,
    request: Out<MPI_Request>,
    out: Option<&MPI_Status>,
    mode: Mode,
) -> Result<()> {
    if mode == Mode::Consume && try_end(&mut pml.lock(), request, out) == Step::Ended {
        return Ok(());
    }
    conclude_in_full(pml, request, out, mode)
}

#[inline(never)]
fn conclude_in_full(
    pml: &Pml,
    request: Out<MPI_Request>,
    out: Option<&MPI_Status>,
    mode: Mode,
) -> Result<()> {
    let handle = request.get();
    let mut engine = pml.lock();
    let State::Complete(status) = state(&mut engine, handle)? else {
        status::write_empty(out);
        return Ok(());
    };
    let object = handle::find(handle);
    let ends = mode == Mode::Consume && !object.is_some_and(|it| it.operation.is_persistent());
    if mode == Mode::Consume {
        as_plain(handle).inspect(|plain| plain.retire(&mut engine));
        object.inspect(|object| object.operation.retire(&mut engine));
    }
    drop(engine);

    let mut result = status::deliver(&status, out);
    if let Some(object) = object {
        result = match &object.ending {
            Ending::Nothing => result,
            Ending::Deferred(finish) => (**finish).clone().and(result),
            Ending::Generalized(generalized) => generalized.conclude(out, mode),
        }
        .map_err(|error| object.claim(error));
    }
    if ends {
        request.set(MPI_REQUEST_NULL);
        object.map(|_| handle::remove(handle)).transpose()?;
    }
    result
}
