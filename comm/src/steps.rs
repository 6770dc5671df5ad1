//! The sends and receives from which longer operations are made.
//!
//! An operation is an `async fn` over [`Steps`]. Run by [`Steps::block_on`], each step waits in the
//! messaging layer, so the future is ready at its first poll and lives on the stack. Run by
//! [`crate::tasks::spawn`], the same future stops at each step until its transfers have ended.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use smallvec::SmallVec;
use weft_btl::Rank;
use weft_datatype::Buffer;
use weft_pml::{Engine, Envelope, Outcome, Pattern, Pml, Request, SendMode, Status, out_of_line};

const OWN_REQUEST: &str = "no one else knows a step's request";

/// The transfers that an operation has under way, and its first failure.
///
/// A failure does not cut the operation short. Every transfer that was started is waited for, so
/// none outlives its memory, and the peers are not left waiting for their messages.
pub struct Steps {
    pml: &'static Pml,
    blocking: bool,
    /// Each with the least length that it must deliver.
    pending: RefCell<SmallVec<(Request, usize), 16>>,
    /// Whether `pending` holds any, at the price of one load.
    is_busy: Cell<bool>,
    outcome: Cell<Outcome>,
}

/// Memory that a step can move. It becomes a [`Buffer`] only as it is handed over, since a value
/// that must be dropped cannot stay in registers.
pub trait Data: Clone {
    fn len(&self) -> usize;
    fn into_buffer(self) -> Buffer;
}

impl Data for Buffer {
    #[inline(always)]
    fn len(&self) -> usize {
        Buffer::len(self)
    }

    #[inline(always)]
    fn into_buffer(self) -> Buffer {
        self
    }
}

/// A message to send.
pub struct Outgoing<D> {
    pub peer: Rank,
    pub envelope: Envelope,
    pub data: D,
    /// The sender has failed, and sends a message of the wrong length instead. Those who depend on
    /// it then fail too, rather than wait for ever or take bad data for good.
    pub is_spoiled: bool,
}

/// A message to receive. One shorter than `at_least` bytes is a failure.
pub struct Incoming<D> {
    pub pattern: Pattern,
    pub room: D,
    pub at_least: usize,
}

impl<D: Data> Outgoing<D> {
    #[inline(always)]
    fn into_parts(self) -> (Rank, Envelope, Buffer) {
        static ONE_BYTE: u8 = 0;
        let wrong_len = usize::from(self.data.len() == 0);
        // SAFETY: the byte is static, and a buffer that is sent is only read.
        let spoiled = || unsafe { Buffer::contiguous((&raw const ONE_BYTE).cast_mut(), wrong_len) };
        (
            self.peer,
            self.envelope,
            if self.is_spoiled { spoiled() } else { self.data.into_buffer() },
        )
    }
}

/// Ready once every transfer started so far has ended.
#[must_use = "the buffers are in use until this is awaited"]
pub struct Settled<'a>(&'a Steps);

impl Steps {
    #[inline]
    pub(crate) fn blocking(pml: &'static Pml) -> Self {
        Self {
            pml,
            blocking: true,
            pending: RefCell::default(),
            is_busy: Cell::new(false),
            outcome: Cell::new(Outcome::Done),
        }
    }

    pub(crate) fn deferred(pml: &'static Pml) -> Self {
        Self { blocking: false, ..Self::blocking(pml) }
    }

    /// Runs an operation whose steps are [`Steps::blocking`].
    #[inline(always)]
    pub(crate) fn block_on<T>(operation: impl Future<Output = T>) -> T {
        // A future that has ended holds nothing, and its drop would keep it out of registers.
        let mut operation = ManuallyDrop::new(operation);
        // SAFETY: it is never moved, and by the time it returns or unwinds it has dropped all that
        // it pinned.
        let operation = unsafe { Pin::new_unchecked(&mut *operation) };
        match operation.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => output,
            Poll::Pending => unreachable!("blocking steps are always ready"),
        }
    }

    #[inline]
    pub fn outcome(&self) -> Outcome {
        self.outcome.get()
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.outcome.get() != Outcome::Done
    }

    #[cold]
    pub fn fail(&self, outcome: Outcome) {
        if !self.has_failed() {
            self.outcome.set(outcome);
        }
    }

    #[inline(never)]
    pub fn post_send(&self, out: Outgoing<impl Data>) {
        let (peer, envelope, data) = out.into_parts();
        let request = self.pml.isend(peer, envelope, data, SendMode::Standard);
        if request != Request::SENT {
            self.track(request, 0);
        }
    }

    #[inline(never)]
    pub fn post_receive(&self, Incoming { pattern, room, at_least }: Incoming<impl Data>) {
        self.track(self.pml.irecv(pattern, room.into_buffer()), at_least);
    }

    #[inline]
    fn track(&self, request: Request, at_least: usize) {
        self.pending.borrow_mut().push((request, at_least));
        self.is_busy.set(true);
    }

    #[inline]
    pub fn settle(&self) -> Settled<'_> {
        Settled(self)
    }

    #[inline(always)]
    pub fn send(&self, out: Outgoing<impl Data>) -> Settled<'_> {
        if self.blocking {
            let (peer, envelope, data) = out.into_parts();
            self.note(self.pml.send(peer, envelope, data, SendMode::Standard), 0);
        } else {
            out_of_line(move || self.post_send(out));
        }
        self.settle()
    }

    #[inline(always)]
    pub fn receive(&self, incoming: Incoming<impl Data>) -> Settled<'_> {
        if self.blocking {
            self.note(
                self.pml.recv(incoming.pattern, incoming.room.into_buffer()),
                incoming.at_least,
            );
        } else {
            out_of_line(move || self.post_receive(incoming));
        }
        self.settle()
    }

    #[inline(always)]
    pub fn exchange(&self, out: Outgoing<impl Data>, incoming: Incoming<impl Data>) -> Settled<'_> {
        // `sendrecv` gives up its receive if its send fails, which would strand a third rank.
        if self.blocking && incoming.pattern.peer == Some(out.peer) {
            let Incoming { pattern, room, at_least } = incoming;
            let (peer, envelope, data) = out.into_parts();
            self.note(
                self.pml.sendrecv(peer, envelope, data, pattern, room.into_buffer()),
                at_least,
            );
            return self.settle();
        }
        out_of_line(move || {
            self.post_receive(incoming);
            self.send(out)
        })
    }

    /// Takes in the transfers that have ended, and names one that has not, if any.
    pub(crate) fn collect(&self, engine: &mut Engine) -> Option<Request> {
        let mut pending = self.pending.borrow_mut();
        while let Some(&(request, at_least)) = pending.last() {
            let Some(status) = engine.take(request).expect(OWN_REQUEST) else {
                return Some(request);
            };
            self.note(status, at_least);
            pending.pop();
        }
        self.is_busy.set(false);
        None
    }

    #[inline(always)]
    fn note(&self, status: Status, at_least: usize) {
        if status.outcome != Outcome::Done {
            self.fail(status.outcome);
        } else if status.len < at_least {
            self.fail(Outcome::Truncated);
        }
    }

    #[inline(never)]
    fn wait_for_pending(&self) {
        let mut pending = self.pending.borrow_mut();
        while let Some((request, at_least)) = pending.pop() {
            self.note(self.pml.wait(request).expect(OWN_REQUEST), at_least);
        }
        self.is_busy.set(false);
    }
}

/// Lets an `async` block carry `#[inline(always)]`, which on an `async fn` would not reach its body.
#[inline(always)]
pub fn inlined<F: Future>(future: F) -> F {
    future
}

impl Future for Settled<'_> {
    type Output = ();

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        let Settled(steps) = *self;
        if steps.is_busy.get() {
            if !steps.blocking {
                return Poll::Pending;
            }
            steps.wait_for_pending();
        }
        Poll::Ready(())
    }
}
