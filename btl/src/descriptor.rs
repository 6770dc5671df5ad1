//! Descriptors: where an operation goes, on which queue, and how it was taken.

use crate::Rank;
use bytemuck::{Pod, Zeroable};

/// The fixed part of every fragment. Transports carry it and never look inside.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Header(pub [u64; 3]);

impl Header {
    /// A copy that is read as the header was written. A wider load could not be served from those
    /// stores, and would wait for them behind every earlier store that missed the cache.
    #[inline(always)]
    pub fn word_by_word(&self) -> Self {
        // SAFETY: each word is behind a reference. Volatile only keeps the loads from being merged.
        Self(self.0.each_ref().map(|word| unsafe { std::ptr::read_volatile(word) }))
    }
}

/// Names one of a module's queues to a peer.
///
/// Fragments and puts that go to one peer under one tag take effect in the order they were given.
/// Nothing is promised between tags, nor about a `get`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)] // No `Ord`: a tag names a queue, it does not rank one.
pub struct Order(u8);

impl Order {
    /// No queue is named, so priority chooses.
    pub const NO_ORDER: Self = Self(u8::MAX);

    /// The tag of a module's `index`th queue.
    pub const fn of_queue(index: u8) -> Self {
        assert!(index != Self::NO_ORDER.0, "a module has at most 255 queues");
        Self(index)
    }

    /// The queue that this tag names, if any.
    pub const fn queue(self) -> Option<u8> {
        if self.0 == Self::NO_ORDER.0 { None } else { Some(self.0) }
    }
}

/// Who goes first when the order tag leaves a choice.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Takes the first queue that fits.
    High,
    /// Takes the last queue, as `put` and `get` do.
    Bulk,
}

/// How one operation is to travel.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub peer: Rank,
    /// Set beforehand, it chooses the queue whatever the priority, and rules out side paths.
    /// An operation that is accepted sets it to the queue that was used.
    pub order: Order,
    pub priority: Priority,
    /// The fragment may wait for others, to share a system call, until the next `flush`.
    pub may_hold: bool,
    /// A `get` may end as `Unavailable` merely because fragments would be quicker.
    pub may_decline: bool,
}

impl Descriptor {
    /// A descriptor with no order tag, for an operation that leaves at once.
    pub const fn new(peer: Rank, priority: Priority) -> Self {
        Self { peer, order: Order::NO_ORDER, priority, may_hold: false, may_decline: false }
    }

    /// The same, bound to the queue that `order` names.
    pub const fn ordered(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// Settles the order tag for a module that has one queue per peer.
    #[inline]
    pub fn take_only_queue(&mut self) -> Result<(), Refusal> {
        match self.order.queue() {
            None | Some(0) => self.order = Order::of_queue(0),
            Some(_) => return Err(Refusal::WrongQueue),
        }
        Ok(())
    }
}

/// What became of a fragment that was accepted. Either way the caller's bytes may be reused.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// It will arrive with no further call on this side.
    Gone,
    /// It waits in the module, until `flush` answers true.
    Queued,
}

/// Why an operation was not done.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Try again after the next `poll`. Once armed, the module wakes its owner when it has room.
    #[error("the transport has no room just now")]
    Busy,
    /// The peer was never connected, or its loss has been or will be reported to the sink.
    #[error("the peer is not connected")]
    NotConnected,
    #[error("the order tag names a queue that cannot carry this operation")]
    WrongQueue,
    #[error("the operation is longer than the transport allows")]
    TooLong,
    /// Move these bytes as fragments instead.
    #[error("the transport cannot reach this memory directly")]
    Unavailable,
    #[error("the key is revoked, or the range lies outside its region")]
    BadKey,
}
