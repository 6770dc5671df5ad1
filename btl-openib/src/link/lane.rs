//! One queue pair to one peer: the room in its send queue, and its credits.

use super::Outbox;
use crate::buffers::{Buffer, Ledger, Posted, Purpose};
use crate::config::{Queue, Supply};
use crate::verbs::{self, Operation, QueuePair, Remote, Slice, Work};
use crate::wire::Violation;
use std::sync::Arc;
use std::time::Instant;
use weft_btl::Descriptor;

/// Entries of a send queue beyond those for fragments: for transfers, credits and probes.
const EXTRA_SLOTS: u32 = 16;
/// The longest run of sends that make no completion.
const LONGEST_SILENCE: u32 = 32;

/// A frame that is being filled, or waits for its turn.
pub struct Frame {
    pub buffer: Buffer,
    pub pool: u8,
    pub len: usize,
    /// None of its fragments came with an order tag.
    pub may_take_ring: bool,
}

/// How a frame goes.
#[derive(Clone, Copy)]
pub enum Way {
    /// An urgent send wakes a peer that is computing.
    Send {
        urgent: bool,
    },
    Ring(Remote),
}

impl Way {
    #[inline(always)]
    fn work(self, id: u64, bytes: Slice, inline: bool) -> Work<'static> {
        let (operation, solicited) = match self {
            Self::Send { urgent } => (Operation::Send, urgent),
            Self::Ring(slot) => (Operation::Write(slot), false),
        };
        Work { id, operation, bytes, signalled: id != Ledger::UNSIGNALLED, inline, solicited }
    }
}

/// Flow control on a lane whose receive buffers are the peer's own.
pub struct Credits {
    pub held: u32,
    pub owed: u32,
    window: u32,
    most: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    Answered,
    Due(Instant),
    Posted(Instant),
}

pub struct Lane {
    pub queue_pair: Arc<QueuePair>,
    /// The longest payload that it carries.
    pub size: usize,
    /// Whether we may send. On iWARP the end that was called must first hear from the caller.
    pub open: bool,
    /// We are the caller, and have yet to be heard.
    pub owes_first_frame: bool,
    pub credits: Option<Credits>,
    pub staged: Option<Frame>,
    /// The turn in which it last took a fragment that could have been held.
    pub burst: u64,
    pub probe: Probe,
    pub free_slots: u32,
    unsignalled: u32,
    signal_every: u32,
}

impl Lane {
    /// The entries that a send queue needs, on an adapter that allows `most`.
    pub fn depth(queue: &Queue, most: u32) -> u32 {
        let fragments = match queue.supply {
            Supply::PerPeer { .. } => queue.buffers,
            Supply::Shared { sends, .. } => sends,
        };
        (fragments + EXTRA_SLOTS).min(most)
    }

    pub fn new(queue_pair: QueuePair, queue: &Queue, depth: u32) -> Self {
        let credits = match queue.supply {
            Supply::PerPeer { window, .. } => {
                Some(Credits { held: queue.buffers, owed: 0, window, most: queue.buffers })
            }
            Supply::Shared { .. } => None,
        };
        Self {
            queue_pair: Arc::new(queue_pair),
            size: queue.size,
            open: false,
            owes_first_frame: false,
            credits,
            staged: None,
            burst: 0,
            probe: Probe::Answered,
            free_slots: depth,
            unsignalled: 0,
            // So a full queue always holds a send whose completion will free it.
            signal_every: (depth / 2).clamp(1, LONGEST_SILENCE),
        }
    }

    #[inline]
    pub fn has_slot(&self, outbox: &Outbox) -> bool {
        self.open && self.free_slots > 0 && outbox.completions_left > 0
    }

    /// Whether a fragment may wait for others. The first of a burst may not.
    #[inline]
    pub fn may_hold(&self, outbox: &Outbox, descriptor: &Descriptor) -> bool {
        descriptor.may_hold && outbox.coalesce && self.burst == outbox.turn
    }

    #[inline]
    pub fn note_burst(&mut self, outbox: &Outbox, descriptor: &Descriptor) {
        if descriptor.may_hold {
            self.burst = outbox.turn;
        }
    }

    #[inline]
    pub fn has_credit(&self) -> bool {
        self.credits.as_ref().is_none_or(|credits| credits.held > 0)
    }

    /// True if that was the last, in which case the peer must be roused to give more.
    #[inline]
    pub fn spend_credit(&mut self) -> bool {
        self.credits.as_mut().is_some_and(|credits| {
            credits.held -= 1;
            credits.held == 0
        })
    }

    #[inline]
    pub fn regain(&mut self, returned: u16) -> Result<(), Violation> {
        let Some(credits) = &mut self.credits else { return Ok(()) };
        credits.held += u32::from(returned);
        if credits.held <= credits.most { Ok(()) } else { Err(Violation("credits it did not owe")) }
    }

    #[inline]
    pub fn take_owed(&mut self) -> u16 {
        self.credits.as_mut().map_or(0, |credits| std::mem::take(&mut credits.owed) as u16)
    }

    /// Whether a frame must go for the sake of its head alone.
    #[inline]
    pub fn owes_credit_frame(&self) -> bool {
        self.owes_first_frame || self.credits.as_ref().is_some_and(|own| own.owed >= own.window)
    }

    /// Posts a frame, by a send or a write. There must be a slot.
    #[inline]
    pub fn post_frame(
        &mut self,
        outbox: &mut Outbox,
        Frame { buffer, pool, len, .. }: Frame,
        way: Way,
    ) -> verbs::Result<()> {
        let bytes = buffer.slice().first(len);
        if len <= outbox.inline_bytes {
            outbox.put_back(pool, buffer);
            // SAFETY: the bytes are still mapped in the pool.
            return unsafe { self.post_inline(outbox, bytes, way) };
        }
        let id = self.occupy(outbox, Some(Purpose::Frame { pool, buffer }));
        // SAFETY: the ledger has the bytes until the completion.
        unsafe { self.queue_pair.post(way.work(id, bytes, false)) }
    }

    /// Posts a frame that the adapter copies at once. There must be a slot.
    ///
    /// # Safety
    /// `bytes` must be readable.
    #[inline(always)]
    pub unsafe fn post_inline(
        &mut self,
        outbox: &mut Outbox,
        bytes: Slice,
        way: Way,
    ) -> verbs::Result<()> {
        let signalled = self.unsignalled + 1 >= self.signal_every;
        let id = self.occupy(outbox, signalled.then_some(Purpose::Slots));
        // SAFETY: the caller answers for the bytes.
        unsafe { self.queue_pair.post(way.work(id, bytes, true)) }
    }

    /// Posts a read or a write. There must be a slot.
    ///
    /// # Safety
    /// `bytes` belong to the adapter until the completion.
    pub unsafe fn post_direct(
        &mut self,
        outbox: &mut Outbox,
        operation: Operation<'_>,
        bytes: Slice,
        purpose: Purpose,
    ) -> verbs::Result<()> {
        let id = self.occupy(outbox, Some(purpose));
        let work = Work { id, operation, bytes, signalled: true, inline: false, solicited: false };
        // SAFETY: the caller answers for the bytes.
        unsafe { self.queue_pair.post(work) }
    }

    /// Takes a slot, for work that is signalled if it has a purpose. Returns its identifier.
    #[inline(always)]
    fn occupy(&mut self, outbox: &mut Outbox, purpose: Option<Purpose>) -> u64 {
        outbox.posted += 1;
        self.free_slots -= 1;
        self.unsignalled += 1;
        purpose.map_or(Ledger::UNSIGNALLED, |purpose| self.enter(outbox, purpose))
    }

    #[inline(never)]
    fn enter(&mut self, outbox: &mut Outbox, purpose: Purpose) -> u64 {
        outbox.completions_left -= 1;
        let (queue_pair, slots) = (self.queue_pair.number(), std::mem::take(&mut self.unsignalled));
        outbox.ledger.enter(Posted::Sent { queue_pair, slots, purpose })
    }
}
