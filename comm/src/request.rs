//! Requests that are more than one send or one receive.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use weft_btl::Span;
use weft_datatype::Buffer;
use weft_pml::{Engine, Outcome, Pattern, Request, SendMode, Status};

use crate::buffered::{Outbox, Parcel};
use crate::{Class, Destination, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// A persistent operation between two starts.
    Inactive,
    Pending,
    Complete(Status),
}

/// Work that can be waited for. Every method takes the engine, whose lock puts calls in order.
pub trait Operation: Any + Send + Sync {
    fn state(&self, engine: &mut Engine) -> State;

    /// Ends the current round. If it is not complete, it finishes unobserved.
    fn retire(&self, engine: &mut Engine);

    /// Asks for the current round to be withdrawn. Its status tells whether it was.
    fn cancel(&self, _engine: &mut Engine) {}

    /// Whether it can be started again after it has been retired.
    fn is_persistent(&self) -> bool {
        false
    }

    /// Begins a round of a persistent operation that is inactive.
    fn start(&self, _engine: &mut Engine) -> Result<()> {
        Err(Error::invalid(Class::Request, "only a persistent request can be started"))
    }

    /// Retires it for good.
    fn free(&self, engine: &mut Engine) {
        self.retire(engine);
    }
}

impl Operation for Request {
    #[inline]
    fn state(&self, engine: &mut Engine) -> State {
        match engine.peek(*self) {
            Ok(Some(status)) => State::Complete(status),
            Ok(None) => State::Pending,
            Err(_) => State::Inactive,
        }
    }

    fn retire(&self, engine: &mut Engine) {
        engine.release(*self);
    }

    fn cancel(&self, engine: &mut Engine) {
        engine.cancel(*self);
    }
}

/// A request that is complete from the start.
pub fn completed(engine: &mut Engine, status: Status) -> Request {
    let request = engine.begin_manual();
    engine.finish_manual(request, status);
    request
}

/// The request of a persistent operation's current round. It is atomic only so as to be shared:
/// the engine's lock orders every access.
#[derive(Default)]
struct Round(AtomicU64);

impl Round {
    /// Between rounds this names no request, and so is inactive.
    fn get(&self) -> Request {
        Request::from_bits(self.0.load(Relaxed))
    }

    fn set(&self, request: Request) {
        self.0.store(request.to_bits(), Relaxed);
    }

    fn end(&self, engine: &mut Engine) {
        engine.release(self.get());
        self.0.store(0, Relaxed);
    }
}

/// What each start of a [`Persistent`] request does.
pub enum Action {
    Send(Destination, SendMode),
    /// Its argument finds the outbox, which may be attached only after the request is made.
    BufferedSend(Destination, Box<dyn Fn() -> Arc<Outbox> + Send + Sync>),
    Receive(Pattern),
    /// There is no peer, and every round ends at once with this status.
    Nothing(Status),
}

/// A send or a receive that is set up once and started many times.
pub struct Persistent {
    action: Action,
    buffer: Buffer,
    round: Round,
}

impl Persistent {
    pub fn new(engine: &mut Engine, action: Action, buffer: Buffer) -> Self {
        let persistent = Self { action, buffer, round: Round::default() };
        persistent.span().inspect(|&span| engine.remember(span));
        persistent
    }

    /// The memory whose registrations transports may keep between rounds.
    fn span(&self) -> Option<Span> {
        let start = self.buffer.as_contiguous().filter(|_| !self.buffer.is_empty())?;
        Some(Span::new(start, self.buffer.len()))
    }
}

impl Operation for Persistent {
    fn state(&self, engine: &mut Engine) -> State {
        self.round.get().state(engine)
    }

    fn retire(&self, engine: &mut Engine) {
        self.round.end(engine);
    }

    fn cancel(&self, engine: &mut Engine) {
        engine.cancel(self.round.get());
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(&self, engine: &mut Engine) -> Result<()> {
        self.round.set(match &self.action {
            Action::Send(to, mode) => to.isend(engine, self.buffer.clone(), *mode),
            Action::BufferedSend(to, outbox) => {
                outbox().send(engine, *to, &self.buffer)?;
                Request::SENT
            }
            Action::Receive(pattern) => engine.irecv(*pattern, self.buffer.clone()),
            Action::Nothing(status) => completed(engine, *status),
        });
        Ok(())
    }

    fn free(&self, engine: &mut Engine) {
        self.retire(engine);
        self.span().inspect(|&span| engine.forget(span));
    }
}

/// A send and a receive that complete together, with the status of the receive.
pub struct Exchange {
    send: Request,
    receive: Request,
    /// What is being sent, if the receive overwrites the original.
    copy: Mutex<Option<Parcel>>,
}

impl Exchange {
    pub fn new(send: Request, receive: Request) -> Self {
        Self { send, receive, copy: Mutex::new(None) }
    }

    pub fn replacing(copy: Parcel, receive: Request) -> Self {
        Self { send: copy.request(), receive, copy: Mutex::new(Some(copy)) }
    }
}

impl Operation for Exchange {
    fn state(&self, engine: &mut Engine) -> State {
        match (self.send.state(engine), self.receive.state(engine)) {
            (State::Complete(sent), State::Complete(received)) => match sent.outcome {
                Outcome::PeerLost(_) => {
                    State::Complete(Status { outcome: sent.outcome, ..received })
                }
                _ => State::Complete(received),
            },
            _ => State::Pending,
        }
    }

    fn retire(&self, engine: &mut Engine) {
        engine.release(self.receive);
        match self.copy.lock().expect("no holder panics").take() {
            Some(parcel) => parcel.abandon(engine),
            None => engine.release(self.send),
        }
    }

    fn cancel(&self, engine: &mut Engine) {
        engine.cancel(self.send);
        engine.cancel(self.receive);
    }
}
