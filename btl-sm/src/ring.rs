//! A ring with one producer and one consumer, in different processes.
//!
//! Each fragment takes one slot, which is one cache line with its stamp, its header and a short
//! payload. A longer payload goes in a second ring of plain bytes. Neither end trusts an index or
//! a length that the other has written.

use crate::copy;
use crate::errand::{ERRANDS, Errand};
use crate::segment::{Segment, Shareable};
use bytemuck::{Pod, Zeroable};
use std::cell::UnsafeCell;
use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use weft_btl::Header;
use weft_btl::sync::{AtomicU32, AtomicU64};

/// The longest payload that shares its header's cache line.
pub const INLINE: usize = 32;
const LINE: usize = 64;
const PAGE: usize = 4096;
/// How far ahead the producer asks for the lines that it will write.
const WRITE_AHEAD: u32 = 4;
/// A few microseconds.
const PAUSES_WHEN_FULL: u32 = 128;
/// The longest payload that a waiting consumer asks for ahead of time.
const READ_AHEAD: usize = 1024;
/// Marks a fragment that is for the transport itself.
const INTERNAL: u32 = 1 << 31;

/// The sizes of a ring, both powers of two.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Shape {
    slots: u32,
    bulk: u32,
}

impl Shape {
    /// A shape that takes about `bytes`, within reason.
    pub fn within(bytes: usize) -> Self {
        let bulk = 1 << bytes.clamp(32 << 10, 256 << 10).ilog2();
        Self { slots: bulk / 256, bulk }
    }

    /// Several of these fit at once, so that both ends can work.
    pub fn longest_payload(self) -> usize {
        self.bulk as usize / 4
    }

    fn bulk_offset(self) -> usize {
        PAGE + self.slots as usize * LINE
    }

    fn len(self) -> usize {
        self.bulk_offset() + self.bulk as usize
    }
}

/// Keeps a value off the lines, and the pairs of lines, that hold others.
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

/// All that the two ends share apart from the fragments.
#[repr(C)]
pub struct Control {
    /// How far the consumer has come: slots in the low half, bulk bytes in the high half.
    consumed: Apart<AtomicU64>,
    /// The consumer is not watching this ring, and wants to be told of the next fragment.
    pub wants_notice: Apart<AtomicU32>,
    /// The producer is going to sleep, and wants to be told when there is room.
    pub wants_room: Apart<AtomicU32>,
    /// The consumer's registration that the producer is copying to or from, or zero.
    pub touching: Apart<AtomicU64>,
    /// The producer has closed the link, and its memory is out of bounds.
    pub closed: Apart<AtomicU32>,
    pub errands: [Apart<Errand>; ERRANDS],
}

const _: () = assert!(size_of::<Control>() <= PAGE && size_of::<Slot>() == LINE);

#[repr(C, align(64))]
struct Slot {
    /// The fragment's position plus one. It is written last.
    stamp: AtomicU32,
    len: AtomicU32,
    header: UnsafeCell<Header>,
    inline: UnsafeCell<[u8; INLINE]>,
}

// SAFETY: it holds only atomics.
unsafe impl Shareable for Control {}
// SAFETY: it holds only atomics, and cells of plain integers.
unsafe impl Shareable for Slot {}
// SAFETY: it is a cell of a plain integer.
unsafe impl Shareable for UnsafeCell<u8> {}

/// One end's view of a ring, and how far that end has come.
struct Cursor {
    control: NonNull<Control>,
    slots: NonNull<Slot>,
    bulk: NonNull<u8>,
    shape: Shape,
    position: u32,
    bulk_position: u32,
    _segment: Segment,
}

// SAFETY: the pointers lead into the segment, which moves with them.
unsafe impl Send for Cursor {}

impl Cursor {
    fn new(segment: Segment, shape: Shape) -> Self {
        Self {
            control: segment.place(0, 1),
            slots: segment.place(PAGE, shape.slots as usize),
            bulk: segment.place::<UnsafeCell<u8>>(shape.bulk_offset(), shape.bulk as usize).cast(),
            shape,
            position: 0,
            bulk_position: 0,
            _segment: segment,
        }
    }

    #[inline(always)]
    fn control(&self) -> &Control {
        // SAFETY: `place` checked it, and the segment lives as long as `self`.
        unsafe { self.control.as_ref() }
    }

    #[inline(always)]
    fn slot(&self, ahead: u32) -> &Slot {
        let index = self.position.wrapping_add(ahead) & (self.shape.slots - 1);
        // SAFETY: the mask keeps the index among the slots that `place` checked.
        unsafe { self.slots.add(index as usize).as_ref() }
    }

    /// Where the next long payload lies, and the bulk position after it. Both ends work this out
    /// alike: payloads begin on a line and never wrap. `len` must not exceed the bulk ring.
    #[inline(always)]
    fn next_bulk(&self, len: usize) -> (*mut u8, u32) {
        let (size, len) = (self.shape.bulk, len.next_multiple_of(LINE) as u32);
        let offset = self.bulk_position & (size - 1);
        let (offset, skipped) = if offset + len <= size { (offset, 0) } else { (0, size - offset) };
        (
            self.bulk.as_ptr().wrapping_add(offset as usize),
            self.bulk_position.wrapping_add(skipped + len),
        )
    }
}

pub struct Producer {
    cursor: Cursor,
    /// The consumer's progress when we last looked. Looking costs a cache miss, so it is rare.
    consumed: u64,
    /// The length of the payload that has been lent, and the bulk position after it.
    lent: (u32, u32),
}

impl Producer {
    pub fn create(shape: Shape) -> io::Result<(Self, OwnedFd)> {
        let (segment, file) = Segment::create(shape.len())?;
        let cursor = Cursor::new(segment, shape);
        Ok((Self { cursor, consumed: 0, lent: (0, 0) }, file))
    }

    #[inline(always)]
    pub fn control(&self) -> &Control {
        self.cursor.control()
    }

    #[inline(always)]
    fn has_slot(&self) -> bool {
        self.cursor.position.wrapping_sub(self.consumed as u32) < self.cursor.shape.slots
    }

    #[inline(always)]
    fn fits(&self, len: usize, bulk_end: u32) -> bool {
        let bulk_in_use = bulk_end.wrapping_sub((self.consumed >> 32) as u32);
        self.has_slot() && (len <= INLINE || bulk_in_use <= self.cursor.shape.bulk)
    }

    /// Looks at the consumer's progress; true if there has been any since the last look.
    #[cold]
    pub fn refresh(&mut self) -> bool {
        // Pairs with the Release in `Consumer::release`.
        let consumed = self.control().consumed.0.load(Acquire);
        let moved = std::mem::replace(&mut self.consumed, consumed) != consumed;
        // Each look takes the line from a consumer that is working through a full ring, and slows it
        // to one fragment a look. It has plenty to do, so stay away for a moment.
        let in_use = self.cursor.position.wrapping_sub(consumed as u32);
        if moved && in_use + self.cursor.shape.slots / 8 > self.cursor.shape.slots {
            (0..PAUSES_WHEN_FULL).for_each(|_| std::hint::spin_loop());
        }
        moved
    }

    /// How many fragments have been sent.
    pub fn position(&self) -> u32 {
        self.cursor.position
    }

    /// Whether the consumer had taken everything at the last look.
    pub fn was_drained(&self) -> bool {
        self.consumed as u32 == self.cursor.position
    }

    /// Starts to take the next slot over from the consumer, which may be spinning on it.
    #[inline(always)]
    pub fn prepare(&self) {
        copy::prefetch_for_write(std::ptr::from_ref(self.cursor.slot(0)).cast());
    }

    /// Lends room for the next fragment's payload, if there is any.
    #[inline(always)]
    pub fn lend(&mut self, len: usize) -> Option<&mut [u8]> {
        let (room, bulk_end) = match len {
            ..=INLINE => (self.cursor.slot(0).inline.get().cast(), self.cursor.bulk_position),
            _ if len <= self.cursor.shape.bulk as usize => self.cursor.next_bulk(len),
            _ => return None,
        };
        if !(self.fits(len, bulk_end) || self.refresh() && self.fits(len, bulk_end)) {
            return None;
        }
        self.lent = (len as u32, bulk_end);
        // SAFETY: the room lies in the slot or the bulk ring, by the checks on `len` above. `fits`
        // has shown that the consumer is done with it, and it stays away until `publish`.
        Some(unsafe { std::slice::from_raw_parts_mut(room, len) })
    }

    /// Sends the payload that `lend` has just lent.
    #[inline(always)]
    pub fn publish(&mut self, header: &Header, internal: bool) {
        let (slot, (len, bulk_end)) = (self.cursor.slot(0), self.lent);
        let next = self.cursor.position.wrapping_add(1);
        // SAFETY: the slot is ours until it is stamped, as `lend` has shown.
        unsafe { slot.header.get().write(*header) };
        slot.len.store(len | if internal { INTERNAL } else { 0 }, Relaxed);
        slot.stamp.store(next, Release); // Pairs with the Acquire in `Consumer::is_ready`.
        copy::prefetch_for_write(std::ptr::from_ref(self.cursor.slot(WRITE_AHEAD)).cast());
        (self.cursor.position, self.cursor.bulk_position) = (next, bulk_end);
    }

    /// Sends a fragment; false if there is no room.
    #[inline(always)]
    pub fn push(&mut self, header: &Header, payload: &[u8], internal: bool) -> bool {
        let Some(room) = self.lend(payload.len()) else { return false };
        copy::fill(room, payload);
        self.publish(header, internal);
        true
    }

    /// Whether a payload fits the next slot itself, and that is known to be free.
    #[inline(always)]
    pub fn has_slot_for(&self, payload: &[u8]) -> bool {
        payload.len() <= INLINE && self.has_slot()
    }
}

/// A fragment in the ring.
pub struct Fragment<'a> {
    pub header: &'a Header,
    pub payload: &'a [u8],
    pub internal: bool,
}

/// The producer has written a length that cannot be.
pub struct Corrupt;

/// The word that changes when a ring's next fragment comes, within reach of a single load.
#[derive(Clone, Copy)]
pub struct Tripwire {
    stamp: NonNull<AtomicU32>,
    awaited: u32,
}

// SAFETY: it only ever reads an atomic.
unsafe impl Send for Tripwire {}

impl Tripwire {
    /// Whether the fragment has yet to come. It says nothing of later ones.
    ///
    /// # Safety
    /// The consumer that made it must not have been dropped.
    #[inline(always)]
    pub unsafe fn is_intact(self) -> bool {
        // SAFETY: the stamp lies in that consumer's mapping.
        unsafe { self.stamp.as_ref() }.load(Relaxed) != self.awaited
    }
}

pub struct Consumer {
    cursor: Cursor,
    /// The length of the last payload, if it was in the bulk ring and short.
    expected: usize,
}

impl Consumer {
    pub fn map(file: OwnedFd, shape: Shape) -> io::Result<Self> {
        if !(shape.slots.is_power_of_two()
            && shape.bulk.is_power_of_two()
            && (LINE..1 << 30).contains(&(shape.bulk as usize)))
        {
            return Err(io::Error::other("its ring has an impossible size"));
        }
        Ok(Self { cursor: Cursor::new(Segment::map(file, shape.len())?, shape), expected: 0 })
    }

    #[inline(always)]
    pub fn control(&self) -> &Control {
        self.cursor.control()
    }

    pub fn capacity(&self) -> u32 {
        self.cursor.shape.slots
    }

    /// How many fragments have been taken.
    pub fn position(&self) -> u32 {
        self.cursor.position
    }

    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.cursor.slot(0).stamp.load(Acquire) == self.cursor.position.wrapping_add(1)
    }

    /// Whether there is nothing to take. If so, it asks for the lines in which a payload like the
    /// last would come, so that their misses overlap with that of its slot rather than follow it.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        if self.is_ready() {
            return false;
        }
        if self.expected != 0 {
            copy::lines(self.cursor.next_bulk(self.expected).0, self.expected)
                .for_each(copy::prefetch);
        }
        true
    }

    /// A quicker form of `is_idle`, unless that has lines to ask for.
    pub fn tripwire(&self) -> Option<Tripwire> {
        let (stamp, awaited) =
            ((&self.cursor.slot(0).stamp).into(), self.cursor.position.wrapping_add(1));
        (self.expected == 0).then_some(Tripwire { stamp, awaited })
    }

    /// Whether the next fragment, which must be ready, fits its slot.
    #[inline(always)]
    pub fn is_next_short(&self) -> bool {
        self.cursor.slot(0).len.load(Relaxed) as usize <= INLINE
    }

    /// Shows the next fragment to `take`, and then gives its room back.
    #[inline(always)]
    pub fn pop<T>(&mut self, take: impl FnOnce(Fragment) -> T) -> Option<Result<T, Corrupt>> {
        if !self.is_ready() {
            return None;
        }
        let slot = self.cursor.slot(0);
        let marked_len = slot.len.load(Relaxed);
        let len = (marked_len & !INTERNAL) as usize;
        let (start, bulk_end) = match len {
            ..=INLINE => (slot.inline.get().cast(), self.cursor.bulk_position),
            _ if len <= self.cursor.shape.bulk as usize => self.cursor.next_bulk(len),
            _ => return Some(Err(Corrupt)),
        };
        // SAFETY: both lie in the mapping, by the checks on `len` above. The stamp shows that the
        // producer has written them, and it stays away until `release`.
        let (header, payload) =
            unsafe { (&*slot.header.get(), std::slice::from_raw_parts(start, len)) };
        let taken = take(Fragment { header, payload, internal: marked_len & INTERNAL != 0 });
        self.release(bulk_end);
        self.expected = if (INLINE + 1..=READ_AHEAD).contains(&len) { len } else { 0 };
        Some(Ok(taken))
    }

    #[inline(always)]
    fn release(&mut self, bulk_end: u32) {
        let next = self.cursor.position.wrapping_add(1);
        (self.cursor.position, self.cursor.bulk_position) = (next, bulk_end);
        self.control().consumed.0.store(u64::from(bulk_end) << 32 | u64::from(next), Release);
    }
}
