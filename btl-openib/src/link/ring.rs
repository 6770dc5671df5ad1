//! Eager RDMA: a ring of slots that the peer writes frames into, and that we poll.
//!
//! A frame and its footer end at the end of a slot. The footer is the frame's length and then a
//! flag, so the flag is always in one place, and is the last byte written.

use crate::verbs::{Pinned, Remote};
use crate::wire::{FOOTER, RingOffer, Violation};
use std::sync::atomic::{AtomicU8, Ordering};

pub const SLOT: usize = 1024;
const FULL: u8 = 0xff;

/// What follows a frame of `len` bytes.
#[inline]
pub fn footer(len: usize) -> [u8; FOOTER] {
    let [low, high] = (len as u16).to_le_bytes();
    [low, high, 0, FULL]
}

pub struct Reader {
    memory: Pinned,
    slots: u16,
    next: u16,
}

impl Reader {
    /// `memory` is zeroed, and holds that many slots.
    pub fn new(memory: Pinned, slots: u16) -> Self {
        Self { memory, slots, next: 0 }
    }

    pub fn slots(&self) -> u16 {
        self.slots
    }

    pub fn offer(&self) -> RingOffer {
        let Remote { address, key } = self.memory.remote();
        RingOffer { address, key, slots: self.slots.into() }
    }

    /// The frame in the next slot, if it has been written.
    #[inline]
    pub fn peek(&self) -> Result<Option<&[u8]>, Violation> {
        // Pairs with the adapter's placing of the last byte last.
        if self.flag().load(Ordering::Acquire) != FULL {
            return Ok(None);
        }
        // SAFETY: the slot is inside `memory`, and the peer leaves a full slot alone until we
        // return it, which takes `&mut self`.
        let slot = unsafe { std::slice::from_raw_parts(self.slot(), SLOT - 1) };
        let (room, footer) = slot.split_at(SLOT - FOOTER);
        let len = usize::from(u16::from_le_bytes([footer[0], footer[1]]));
        let start =
            room.len().checked_sub(len).ok_or(Violation("a frame that overfills its slot"))?;
        Ok(Some(&room[start..]))
    }

    /// Empties the slot that `peek` showed.
    #[inline]
    pub fn advance(&mut self) {
        self.flag().store(0, Ordering::Release);
        self.next = if self.next + 1 == self.slots { 0 } else { self.next + 1 };
    }

    #[inline]
    fn slot(&self) -> *mut u8 {
        self.memory.slice(usize::from(self.next) * SLOT, SLOT).start()
    }

    #[inline]
    fn flag(&self) -> &AtomicU8 {
        // SAFETY: the byte is the last of a slot, and this process only accesses it atomically.
        unsafe { AtomicU8::from_ptr(self.slot().add(SLOT - 1)) }
    }
}

pub struct Writer {
    ring: Remote,
    slots: u32,
    next: u32,
    free: u32,
    /// The reader may be asleep, so the next frame must go by a send.
    pub paused: bool,
}

impl Writer {
    pub fn new(offer: RingOffer) -> Self {
        let ring = Remote { address: offer.address, key: offer.key };
        Self { ring, slots: offer.slots, next: 0, free: offer.slots, paused: false }
    }

    /// Takes the next slot for a frame of `len` bytes, and says where to write it.
    #[inline]
    pub fn claim(&mut self, len: usize) -> Option<Remote> {
        if self.paused || self.free == 0 || len + FOOTER > SLOT {
            return None;
        }
        let end = (self.next as usize + 1) * SLOT;
        (self.next, self.free) = ((self.next + 1) % self.slots, self.free - 1);
        Some(self.ring.offset(end - FOOTER - len))
    }

    #[inline]
    pub fn regain(&mut self, slots: u16) -> Result<(), Violation> {
        self.free = self.free.saturating_add(slots.into());
        if self.free <= self.slots { Ok(()) } else { Err(Violation("slots that it did not owe")) }
    }
}
