//! What the messaging layer can tell of itself: why a wait goes on, and what has been sent.

use crate::{Envelope, Pml};
use weft_btl::Rank;

/// An operation that has not ended, or a message that no receive has taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub kind: PendingKind,
    /// The other end's rank in the job. A wildcard has none.
    pub peer: Option<Rank>,
    pub envelope: Envelope,
    /// A message's length, or a receive's room.
    pub len: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PendingKind {
    Send,
    Receive,
    Probe,
    Unmatched,
}

/// An engine's account of its traffic at one instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standstill {
    /// It stays the same for as long as nothing happens.
    pub events: u32,
    /// Packets to and from all the peers that are not lost.
    pub sent: u64,
    pub received: u64,
    /// Something is under way that will go on with no further call anywhere.
    pub is_moving: bool,
    /// A sender waits only because this rank's budget is spent.
    pub is_short_of_budget: bool,
}

/// A thread that has been asleep in a wait for a while.
#[derive(Clone, Copy, Debug)]
pub struct Doze {
    /// What it waits for, if that is one operation.
    pub awaited: Option<Pending>,
    /// [`Standstill::events`] when it fell asleep.
    pub events: u32,
    /// One sleeper watches the transports. It is noticed again and again, and the others once.
    pub is_watcher: bool,
}

/// Hears of long sleeps, on the sleeping thread and outside the lock.
pub trait Observer: Send + Sync {
    fn dozing(&self, pml: &Pml, doze: Doze);
    /// The watcher has woken after at least one call of [`dozing`](Self::dozing).
    fn woke(&self);
}

/// How a message's payload travelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Delivery {
    /// With its envelope, unasked.
    Eager,
    /// The receiver read it.
    Get,
    /// The sender wrote it where the receiver said.
    Put,
    /// In fragments, once the receiver asked.
    Fragments,
}

/// The messages that went to one peer in one way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traffic {
    pub peer: Rank,
    /// The components of the rails to that peer.
    pub transports: Vec<String>,
    pub delivery: Delivery,
    pub messages: u64,
    pub bytes: u64,
}
