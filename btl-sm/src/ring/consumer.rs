//! The end of a ring that receives.

use super::{Control, Cursor, INLINE, KIND_SHIFT, Kind, LEN_LIMIT, Shape, indent};
use crate::cells::{MOST_CELLS, Stock};
use crate::copy::{self, LINE};
use crate::forecast::Forecast;
use crate::segment::Segment;
use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use weft_btl::Header;
use weft_btl::sync::AtomicU32;

/// A fragment in the ring.
pub struct Fragment<'a> {
    pub header: &'a Header,
    pub payload: &'a [u8],
    pub kind: Kind,
    /// The line in which the next fragment will be announced.
    pub next_slot: *const u8,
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
            && (LINE..LEN_LIMIT as usize).contains(&(shape.bulk as usize)))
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
        let Some((len, asked)) = self.forecast.next() else { return false };
        copy::lines(self.cursor.next_bulk(len).0, asked).for_each(copy::prefetch);
        true
    }

    /// A quicker form of `is_ready`.
    pub fn tripwire(&self) -> Tripwire {
        let awaited = self.cursor.position.wrapping_add(1);
        Tripwire { stamp: (&self.cursor.slot(0).stamp).into(), awaited }
    }

    /// Whether the next fragment, which must be ready, has nothing in the ring but its slot.
    #[inline(always)]
    pub fn is_next_short(&self) -> bool {
        (self.cursor.slot(0).len.load(Relaxed) % LEN_LIMIT) as usize <= INLINE
    }

    pub fn is_ticket_next(&self) -> bool {
        self.is_ready()
            && self.cursor.slot(0).len.load(Relaxed) >> KIND_SHIFT == Kind::Ticket as u32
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
        let next_slot = std::ptr::from_ref(self.cursor.slot(1)).cast();
        let taken = if let Some(payload) = inline.get(..marked_len as usize) {
            Ok(take(Fragment { header, payload, kind: Kind::Plain, next_slot }))
        } else if let Some(payload) = inline.get(..(marked_len % LEN_LIMIT) as usize) {
            self.forecast = Forecast::default();
            Ok(take(Fragment { header, payload, kind, next_slot }))
        } else {
            self.pop_bulk(marked_len, |payload| take(Fragment { header, payload, kind, next_slot }))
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
        let (indent, len) = (indent(marked_len), (marked_len % LEN_LIMIT) as usize);
        if indent + len > self.cursor.shape.bulk as usize {
            return Err(Corrupt);
        }
        let (room, bulk_end) = self.cursor.next_bulk(indent + len);
        // SAFETY: it lies in the mapping, by the check above. The slot's stamp shows that the
        // producer has written it, and it stays away until it sees the new bulk position.
        let taken = take(unsafe { std::slice::from_raw_parts(room.add(indent), len) });
        let forecast = Forecast::after(len, self.control().forecast_limit.0.load(Relaxed));
        (self.cursor.bulk_position, self.forecast) = (bulk_end, forecast);
        self.control().consumed.0[1].store(bulk_end, Release);
        Ok(taken)
    }
}
