//! A ring with one producer and one consumer, in different processes.
//!
//! Each fragment takes one slot, which is one cache line with its stamp, its header and a short
//! payload. A longer payload goes in a second ring of plain bytes. Neither end trusts an index or
//! a length that the other has written.

mod consumer;
mod producer;

pub use consumer::{Consumer, Corrupt, Fragment, Tripwire};
pub use producer::Producer;

use crate::cells::{CELL, MOST_CELLS, PITCH, Stock};
use crate::copy::LINE;
use crate::errand::{ERRANDS, Errand};
use crate::segment::{Segment, Shareable};
use bytemuck::{Pod, Zeroable};
use std::cell::UnsafeCell;
use std::ptr::NonNull;
use weft_btl::Header;
use weft_btl::sync::{AtomicU32, AtomicU64};

/// The longest payload that shares its header's cache line.
pub const INLINE: usize = 32;
const PAGE: usize = 4096;
/// A slot's length has the fragment's [`Kind`] in its top two bits, and below them how far into its
/// room the payload begins.
const KIND_SHIFT: u32 = 30;
const INDENT_SHIFT: u32 = 24;
const LEN_LIMIT: u32 = 1 << INDENT_SHIFT;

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
        let bulk = 1 << (bytes / 2).max(bytes.min(128 << 10)).clamp(32 << 10, 1 << 20).ilog2();
        let cells = (bytes.saturating_sub(bulk as usize) / CELL).min(MOST_CELLS as usize) as u64;
        Self { slots: (bulk / 256).min(1024), bulk, cells }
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
    /// The producer's advice on how much of a payload to ask for before it is announced.
    forecast_limit: Apart<AtomicU32>,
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

#[inline(always)]
fn indent(marks: u32) -> usize {
    (marks >> INDENT_SHIFT) as usize % LINE
}
