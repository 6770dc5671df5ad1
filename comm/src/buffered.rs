//! Sends that go from a copy, so that the caller need not wait for the receiver.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use weft_datatype::Buffer;
use weft_pml::{Engine, Outcome, Request, SendMode, Status};

use crate::request::{Operation, State};
use crate::{Class, Destination, Error, Result};

/// What a message costs an [`Outbox`] beyond its bytes.
pub const OVERHEAD: usize = 128;

/// Parcels that nobody waits for. They stay here until they have left.
static ABANDONED: Mutex<Queue> = Mutex::new(Queue::new());

/// A send under way that owns its bytes. One that is merely dropped leaks them, since the
/// transport may still be reading.
pub struct Parcel {
    request: Request,
    bytes: std::mem::ManuallyDrop<Vec<u8>>,
}

impl Parcel {
    pub fn send(engine: &mut Engine, to: Destination, mut bytes: Vec<u8>) -> Self {
        // SAFETY: A vector's bytes stay where they are when it moves, and only `reap` frees them,
        // after the send has completed.
        let buffer = unsafe { Buffer::contiguous(bytes.as_mut_ptr(), bytes.len()) };
        let request = to.isend(engine, buffer, SendMode::Standard);
        Self { request, bytes: std::mem::ManuallyDrop::new(bytes) }
    }

    pub fn request(&self) -> Request {
        self.request
    }

    /// Lets the send finish unobserved.
    pub fn abandon(self, engine: &mut Engine) {
        lock(&ABANDONED).push(engine, self);
    }

    /// Frees the request and the bytes if the send has ended, and tells how it did.
    fn reap(&mut self, engine: &mut Engine) -> Option<Outcome> {
        let status = engine.take(self.request).ok()??;
        drop(std::mem::take(&mut *self.bytes));
        Some(status.outcome)
    }
}

/// Parcels in the order of their sending, each with its number in that order.
struct Queue {
    parcels: VecDeque<(u64, Parcel)>,
    sent: u64,
    cost: usize,
    /// The length at which to look past the oldest. It doubles, so that looking stays cheap.
    next_sweep: usize,
    /// How the first send that failed since the last flush ended.
    failure: Option<Outcome>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

impl Queue {
    const fn new() -> Self {
        Self { parcels: VecDeque::new(), sent: 0, cost: 0, next_sweep: 0, failure: None }
    }

    fn push(&mut self, engine: &mut Engine, parcel: Parcel) {
        self.cost += parcel.bytes.len() + OVERHEAD;
        self.parcels.push_back((self.sent, parcel));
        self.sent += 1;
        self.reap_oldest(engine);
        if self.parcels.len() > self.next_sweep {
            self.sweep(engine);
        }
    }

    /// Whether the send has ended. If so, the caller drops the parcel.
    fn settle(&mut self, engine: &mut Engine, parcel: &mut Parcel) -> bool {
        let cost = parcel.bytes.len() + OVERHEAD;
        let Some(outcome) = parcel.reap(engine) else { return false };
        self.cost -= cost;
        self.failure = self.failure.or((outcome != Outcome::Done).then_some(outcome));
        true
    }

    fn reap_oldest(&mut self, engine: &mut Engine) {
        while let Some((number, mut parcel)) = self.parcels.pop_front() {
            if !self.settle(engine, &mut parcel) {
                return self.parcels.push_front((number, parcel));
            }
        }
    }

    fn sweep(&mut self, engine: &mut Engine) {
        let mut parcels = std::mem::take(&mut self.parcels);
        parcels.retain_mut(|(_, parcel)| !self.settle(engine, parcel));
        self.next_sweep = 2 * parcels.len();
        self.parcels = parcels;
    }
}

/// Holds copies of messages until they have left, up to a total size.
pub struct Outbox {
    capacity: usize,
    queue: Mutex<Queue>,
}

impl Outbox {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, queue: Mutex::new(Queue::new()) }
    }

    pub fn send(&self, engine: &mut Engine, to: Destination, data: &Buffer) -> Result<()> {
        let mut queue = lock(&self.queue);
        let (len, capacity) = (data.len(), self.capacity);
        let fits = |queue: &Queue| len.saturating_add(OVERHEAD) <= capacity - queue.cost;
        queue.reap_oldest(engine);
        if !fits(&queue) {
            queue.sweep(engine);
        }
        if !fits(&queue) {
            let free = capacity - queue.cost;
            let reason = format!(
                "a buffered message of {len} bytes does not fit: the attached buffer has {free} \
                 of {capacity} bytes free; attach a larger one, or MPI_BUFFER_AUTOMATIC"
            );
            return Err(Error::invalid(Class::Buffer, reason));
        }
        let parcel = Parcel::send(engine, to, data.to_vec());
        queue.push(engine, parcel);
        Ok(())
    }

    /// An operation that completes when every message sent so far has left.
    pub fn flush(self: Arc<Self>) -> Flush {
        let end = lock(&self.queue).sent;
        Flush { outbox: self, end }
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        let (mut own, mut abandoned) = (lock(&self.queue), lock(&ABANDONED));
        abandoned.cost += own.cost;
        abandoned.parcels.append(&mut own.parcels);
    }
}

pub struct Flush {
    outbox: Arc<Outbox>,
    /// The number of the first message that is not waited for.
    end: u64,
}

impl Operation for Flush {
    fn state(&self, engine: &mut Engine) -> State {
        let mut queue = lock(&self.outbox.queue);
        queue.reap_oldest(engine);
        if queue.parcels.front().is_some_and(|(number, _)| *number < self.end) {
            return State::Pending;
        }
        State::Complete(Status { outcome: queue.failure.unwrap_or(Outcome::Done), ..Status::SENT })
    }

    fn retire(&self, _engine: &mut Engine) {
        lock(&self.outbox.queue).failure = None;
    }
}
