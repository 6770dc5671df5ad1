//! A ring with one producer and one consumer, in different processes.
//!
//! Each fragment takes one slot, which is one cache line with its stamp, its header and a short
//! payload. A longer payload goes in a second ring of plain bytes. Neither end trusts an index or
//! a length that the other has written.

use crate::cells::{CELL, MOST_CELLS, PITCH, Stock};
use crate::copy::{self, LINE};
use crate::errand::{ERRANDS, Errand};
use crate::forecast::Forecast;
use crate::segment::{Segment, Shareable};
use bytemuck::{Pod, Zeroable};
use std::cell::UnsafeCell;
use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use weft_btl::Header;
use weft_btl::hint::likely;
use weft_btl::sync::{AtomicU32, AtomicU64};

/// The longest payload that shares its header's cache line.
pub const INLINE: usize = 32;
const PAGE: usize = 4096;
/// How far ahead the producer asks for the lines that it will write.
const WRITE_AHEAD: u32 = 4;
/// A few microseconds.
const PAUSES_WHEN_FULL: u32 = 128;
/// It does so too for payloads up to this long. For longer ones that costs more than it saves.
const LONGEST_WRITTEN_AHEAD: usize = 640;
/// A slot's length has the fragment's [`Kind`] in its top two bits.
const KIND_SHIFT: u32 = 30;
/// Marks a payload that begins one line into its room.
const INDENTED: u32 = 1 << 29;

/// What a fragment's payload is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The sink's.
    Plain = 0,
    /// The ticket for the cell that holds the sink's.
    Ticket = 1,
    /// The plan of a get.
    Plan = 2,
}

/// The sizes of a ring, both powers of two, and how many cells lie behind it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Shape {
    bulk: u32,
    slots: u32,
    cells: u64,
}

impl Shape {
    /// A shape that takes about `bytes`, within reason.
    pub fn within(bytes: usize) -> Self {
        let bulk = 1 << (bytes / 2).max(bytes.min(128 << 10)).clamp(32 << 10, 256 << 10).ilog2();
        let cells = (bytes.saturating_sub(bulk as usize) / CELL).min(MOST_CELLS as usize) as u64;
        Self { slots: bulk / 256, bulk, cells }
    }

    /// Several of these fit at once, so that both ends can work.
    pub fn longest_payload(self) -> usize {
        self.bulk as usize / 4
    }

    fn bulk_offset(self) -> usize {
        PAGE + self.slots as usize * LINE
    }

    fn cells_offset(self) -> usize {
        self.bulk_offset() + self.bulk as usize
    }

    fn len(self) -> usize {
        self.cells_offset() + self.cells as usize * PITCH
    }
}

/// Keeps a value off the lines, and the pairs of lines, that hold others.
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

/// All that the two ends share apart from the fragments.
#[repr(C)]
pub struct Control {
    /// How far the consumer has come, in slots and in bulk bytes.
    consumed: Apart<[AtomicU32; 2]>,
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
    segment: Segment,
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
            segment,
        }
    }

    fn stock(&self) -> Stock {
        let (offset, count) = (self.shape.cells_offset(), self.shape.cells as u32);
        let first = self.segment.place::<UnsafeCell<u8>>(offset, count as usize * PITCH);
        Stock { first: first.cast(), count }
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
    consumed: [u32; 2],
}

impl Producer {
    pub fn create(shape: Shape) -> io::Result<(Self, OwnedFd)> {
        let (segment, file) = Segment::create(shape.len())?;
        let cursor = Cursor::new(segment, shape);
        Ok((Self { cursor, consumed: [0; 2] }, file))
    }

    #[inline(always)]
    pub fn control(&self) -> &Control {
        self.cursor.control()
    }

    /// The cells that we begin with. They last as long as `self`.
    pub fn stock(&self) -> Stock {
        self.cursor.stock()
    }

    #[inline(always)]
    fn has_slot(&self) -> bool {
        self.cursor.position.wrapping_sub(self.consumed[0]) < self.cursor.shape.slots
    }

    #[inline(always)]
    fn fits(&self, len: usize, bulk_end: u32) -> bool {
        let bulk_in_use = bulk_end.wrapping_sub(self.consumed[1]);
        self.has_slot() && (len <= INLINE || bulk_in_use <= self.cursor.shape.bulk)
    }

    /// Looks at the consumer's progress; true if there has been any since the last look.
    #[cold]
    pub fn refresh(&mut self) -> bool {
        // Pairs with the Releases in `Consumer::pop`.
        let consumed = self.control().consumed.0.each_ref().map(|it| it.load(Acquire));
        let moved = std::mem::replace(&mut self.consumed, consumed) != consumed;
        // Each look takes the line from a consumer that is working through a full ring, and slows it
        // to one fragment a look. It has plenty to do, so stay away for a moment.
        let in_use = self.cursor.position.wrapping_sub(consumed[0]);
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
        self.consumed[0] == self.cursor.position
    }

    /// Starts to take the next slot over from the consumer, which may be spinning on it.
    #[inline(always)]
    pub fn prepare(&self) {
        copy::prefetch_for_write(std::ptr::from_ref(self.cursor.slot(0)).cast());
    }

    /// Where the next payload goes, and the bulk position after it, if there is room.
    #[inline(always)]
    fn find_room(&mut self, len: usize) -> Option<(*mut u8, u32)> {
        let (room, bulk_end) = match len {
            ..=INLINE => (self.cursor.slot(0).inline.get().cast(), self.cursor.bulk_position),
            _ if len <= self.cursor.shape.bulk as usize => self.cursor.next_bulk(len),
            _ => return None,
        };
        (self.fits(len, bulk_end) || self.refresh() && self.fits(len, bulk_end))
            .then_some((room, bulk_end))
    }

    /// Whether `push` is sure to take a payload of `len` bytes.
    pub fn has_room(&mut self, len: usize) -> bool {
        self.find_room(if len > INLINE { LINE + len } else { len }).is_some()
    }

    /// Sends a fragment whose payload `write` makes; false if there is no room.
    #[inline(always)]
    pub fn push_with(
        &mut self,
        header: &Header,
        len: usize,
        marks: u32,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        let indent = indent(marks);
        let Some((room, bulk_end)) = self.find_room(indent + len) else { return false };
        self.cursor.bulk_position = bulk_end;
        let slot = self.cursor.slot(0);
        // SAFETY: `find_room` has checked that the room lies in the slot or the bulk ring, and that
        // the consumer is done with it and with the slot. It stays away until the slot is stamped.
        unsafe {
            write(std::slice::from_raw_parts_mut(room.add(indent), len));
            slot.header.get().write(*header);
        }
        slot.len.store(len as u32 | marks, Relaxed);
        let next = self.cursor.position.wrapping_add(1);
        slot.stamp.store(next, Release); // Pairs with the Acquire in `Consumer::is_ready`.
        copy::prefetch_for_write(std::ptr::from_ref(self.cursor.slot(WRITE_AHEAD)).cast());
        if (INLINE + 1..=LONGEST_WRITTEN_AHEAD).contains(&len) {
            let later = room.wrapping_add(WRITE_AHEAD as usize * len.next_multiple_of(LINE));
            copy::lines(later, len).for_each(copy::prefetch_for_write);
        }
        self.cursor.position = next;
        true
    }

    /// Sends a fragment; false if there is no room.
    #[inline(always)]
    pub fn push(&mut self, header: &Header, payload: &[u8], kind: Kind) -> bool {
        let is_indented = payload.len() > INLINE
            && copy::would_crawl(self.cursor.next_bulk(payload.len()).0, payload);
        self.push_with(
            header,
            payload.len(),
            (kind as u32) << KIND_SHIFT | if is_indented { INDENTED } else { 0 },
            #[inline(always)]
            |room| copy::fill(room, payload),
        )
    }

    /// Whether a payload fits the next slot itself, and that is known to be free.
    #[inline(always)]
    pub fn has_slot_for(&self, payload: &[u8]) -> bool {
        likely(payload.len() <= INLINE) && likely(self.has_slot())
    }
}

#[inline(always)]
fn indent(marks: u32) -> usize {
    if marks & INDENTED == 0 { 0 } else { LINE }
}

/// A fragment in the ring.
pub struct Fragment<'a> {
    pub header: &'a Header,
    pub payload: &'a [u8],
    pub kind: Kind,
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
    forecast: Forecast,
}

impl Consumer {
    pub fn map(file: OwnedFd, shape: Shape) -> io::Result<Self> {
        if !(shape.slots.is_power_of_two()
            && shape.bulk.is_power_of_two()
            && shape.cells <= MOST_CELLS.into()
            && (LINE..INDENTED as usize).contains(&(shape.bulk as usize)))
        {
            return Err(io::Error::other("its ring has an impossible size"));
        }
        let cursor = Cursor::new(Segment::map(file, shape.len())?, shape);
        Ok(Self { cursor, forecast: Forecast::default() })
    }

    #[inline(always)]
    pub fn control(&self) -> &Control {
        self.cursor.control()
    }

    /// The cells that the peer begins with. They last as long as `self`.
    pub fn stock(&self) -> Stock {
        self.cursor.stock()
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

    /// Asks for the lines in which the next payload should come; false if none is expected.
    #[inline(always)]
    pub fn read_ahead(&mut self) -> bool {
        let Some(len) = self.forecast.next() else { return false };
        copy::lines(self.cursor.next_bulk(len).0, len).for_each(copy::prefetch);
        true
    }

    /// A quicker form of `is_ready`.
    pub fn tripwire(&self) -> Tripwire {
        let awaited = self.cursor.position.wrapping_add(1);
        Tripwire { stamp: (&self.cursor.slot(0).stamp).into(), awaited }
    }

    /// Whether the next fragment, which must be ready, fits its slot.
    #[inline(always)]
    pub fn is_next_short(&self) -> bool {
        self.cursor.slot(0).len.load(Relaxed) as usize <= INLINE
    }

    /// Shows the next fragment to `take`, and then gives its room back.
    #[inline(always)]
    pub fn pop<T>(&mut self, take: impl FnOnce(Fragment) -> T) -> Option<Result<T, Corrupt>> {
        let (slot, next) = (self.cursor.slot(0), self.cursor.position.wrapping_add(1));
        if slot.stamp.load(Acquire) != next {
            return None;
        }
        // SAFETY: the stamp shows that the producer has written the slot. It stays away until it
        // sees the new position.
        let (header, inline) = unsafe { (&*slot.header.get(), &*slot.inline.get()) };
        let marked_len = slot.len.load(Relaxed);
        let kind = match marked_len >> KIND_SHIFT {
            0 => Kind::Plain,
            1 => Kind::Ticket,
            _ => Kind::Plan,
        };
        let taken = if let Some(payload) = inline.get(..marked_len as usize) {
            Ok(take(Fragment { header, payload, kind: Kind::Plain }))
        } else if let Some(payload) = inline.get(..(marked_len % INDENTED) as usize) {
            // A ticket stands for a long copy, which hides the miss on the next slot.
            copy::prefetch(std::ptr::from_ref(self.cursor.slot(1)).cast());
            self.forecast = Forecast::default();
            Ok(take(Fragment { header, payload, kind }))
        } else {
            self.pop_bulk(marked_len, |payload| take(Fragment { header, payload, kind }))
        };
        self.cursor.position = next;
        self.control().consumed.0[0].store(next, Release);
        Some(taken)
    }

    #[inline(always)]
    fn pop_bulk<T>(
        &mut self,
        marked_len: u32,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Corrupt> {
        let (indent, len) = (indent(marked_len), (marked_len % INDENTED) as usize);
        if indent + len > self.cursor.shape.bulk as usize {
            return Err(Corrupt);
        }
        let (room, bulk_end) = self.cursor.next_bulk(indent + len);
        // SAFETY: it lies in the mapping, by the check above. The slot's stamp shows that the
        // producer has written it, and it stays away until it sees the new bulk position.
        let taken = take(unsafe { std::slice::from_raw_parts(room.add(indent), len) });
        (self.cursor.bulk_position, self.forecast) = (bulk_end, Forecast::after(len));
        self.control().consumed.0[1].store(bulk_end, Release);
        Ok(taken)
    }
}
