//! The end of a ring that sends.

use super::{Control, Cursor, INDENT_SHIFT, INLINE, KIND_SHIFT, Kind, Shape, indent};
use crate::cells::Stock;
use crate::copy::{self, LINE};
use crate::segment::Segment;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;
use weft_btl::Header;
use weft_btl::hint::likely;
use weft_btl::sync::{Instant, fence, hold_back};

/// How far ahead the producer asks for the lines that it will write.
const WRITE_AHEAD: u32 = 4;
/// It does so too for payloads up to this long. For longer ones that costs more than it saves.
const LONGEST_WRITTEN_AHEAD: usize = 640;
/// A few microseconds.
const PAUSES_WHEN_FULL: u32 = 128;
/// A line that comes sooner was in the cache already, which says nothing of the consumer.
const MISSED_FROM: Duration = Duration::from_nanos(15);

pub struct Producer {
    cursor: Cursor,
    /// The consumer's progress when we last looked. Looking costs a cache miss, so it is rare.
    consumed: [u32; 2],
    times_looks: bool,
    miss: Option<Duration>,
}

impl Producer {
    pub fn create(shape: Shape) -> io::Result<(Self, OwnedFd)> {
        let (segment, file) = Segment::create(shape.len())?;
        let cursor = Cursor::new(segment, shape);
        cursor.control().forecast_limit.0.store(u32::MAX, Relaxed);
        Ok((Self { cursor, consumed: [0; 2], times_looks: false, miss: None }, file))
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

    #[inline(always)]
    fn look(&self) -> [u32; 2] {
        // Pairs with the Releases in `Consumer::pop`.
        self.control().consumed.0.each_ref().map(|it| it.load(Acquire))
    }

    /// Looks at the consumer's progress; true if there has been any since the last look.
    #[cold]
    pub fn refresh(&mut self) -> bool {
        let consumed = if self.times_looks { self.look_by_the_clock() } else { self.look() };
        let moved = std::mem::replace(&mut self.consumed, consumed) != consumed;
        // Each look takes the line from a consumer that is working through a full ring, and slows it
        // to one fragment a look. It has plenty to do, so stay away for a moment.
        let in_use = self.cursor.position.wrapping_sub(consumed[0]);
        if moved && in_use + self.cursor.shape.slots / 8 > self.cursor.shape.slots {
            (0..PAUSES_WHEN_FULL).for_each(|_| std::hint::spin_loop());
        }
        moved
    }

    /// How long the consumer's progress has taken to get here. If that is not known yet, looks are
    /// timed until it is.
    #[cold]
    pub fn time_a_miss(&mut self) -> Option<Duration> {
        if self.miss.is_none() {
            self.times_looks = true;
            self.refresh();
        }
        self.miss.take()
    }

    #[inline(never)]
    fn look_by_the_clock(&mut self) -> [u32; 2] {
        let look = || {
            fence(SeqCst);
            let start = Instant::now();
            hold_back();
            (self.look(), start.elapsed())
        };
        let ((consumed, first), (_, second)) = (look(), look());
        let miss = first.saturating_sub(second);
        if consumed != self.consumed && miss >= MISSED_FROM {
            (self.miss, self.times_looks) = (Some(miss), false);
        }
        consumed
    }

    #[inline(always)]
    pub fn limit_forecasts(&self, len: u32) {
        let limit = &self.control().forecast_limit.0;
        if limit.load(Relaxed) != len {
            limit.store(len, Relaxed);
        }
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

    /// Sends a fragment whose payload `write` makes; false if there is no room. Room outside the slot
    /// is whole lines, with the indent.
    #[inline(always)]
    pub fn push_with(
        &mut self,
        header: &Header,
        len: usize,
        marks: u32,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        let room_len =
            if len <= INLINE { len } else { (indent(marks) + len).next_multiple_of(LINE) };
        let Some((room, bulk_end)) = self.find_room(room_len) else { return false };
        self.cursor.bulk_position = bulk_end;
        let slot = self.cursor.slot(0);
        // SAFETY: `find_room` has checked that the room lies in the slot or the bulk ring, and that
        // the consumer is done with it and with the slot. It stays away until the slot is stamped.
        unsafe {
            write(std::slice::from_raw_parts_mut(room, room_len));
            slot.header.get().write(header.word_by_word());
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
        self.push_by(
            header,
            payload,
            kind,
            #[inline(always)]
            |room, indent| copy::fill(&mut room[indent..], payload),
        )
    }

    /// Like `push`, with `fill` to copy the payload into its room, after the indent.
    #[inline(always)]
    pub fn push_by(
        &mut self,
        header: &Header,
        payload: &[u8],
        kind: Kind,
        fill: impl FnOnce(&mut [u8], usize),
    ) -> bool {
        let indent = copy::indent_for(payload);
        self.push_with(
            header,
            payload.len(),
            (kind as u32) << KIND_SHIFT | (indent as u32) << INDENT_SHIFT,
            #[inline(always)]
            |room| fill(room, indent),
        )
    }

    /// Whether a payload fits the next slot itself, and that is known to be free.
    #[inline(always)]
    pub fn has_slot_for(&self, payload: &[u8]) -> bool {
        likely(payload.len() <= INLINE) && likely(self.has_slot())
    }
}
