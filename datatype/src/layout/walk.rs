//! Finding the memory behind a range of packed bytes.
//!
//! Every function here has one safety contract: the range lies within the layout; the bytes that
//! the layout gives it, counted from `Ends::memory`, are valid; so are `range.len()` other bytes at
//! `Ends::packed`; and of the two, the side that is copied to is writable.

use std::ops::Range;

use super::copy::{self, Ends};
use super::{Entry, Layout, Repeat, Run, Shape};

/// Columns are copied for this many bytes of items at a time, so that the first-level cache still
/// holds the items when the next column is copied.
const COLUMN_BATCH: usize = 4096;
/// With fewer items than this, a loop per column costs more than it saves.
const MIN_COLUMN: usize = 4;

impl Repeat {
    /// # Safety
    /// The module's contract, with `out` as the packed end.
    pub unsafe fn pack(&self, base: *mut u8, range: Range<usize>, out: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe { self.copy(Ends::<true> { memory: base, packed: out }, range) }
    }

    /// # Safety
    /// The module's contract, with `bytes` as the packed end.
    pub unsafe fn unpack(&self, base: *mut u8, range: Range<usize>, bytes: *const u8) {
        // SAFETY: the caller's contract. Unpacking only reads the packed end.
        unsafe { self.copy(Ends::<false> { memory: base, packed: bytes.cast_mut() }, range) }
    }

    unsafe fn copy<const PACK: bool>(&self, ends: Ends<PACK>, range: Range<usize>) {
        // Most messages are one element, and short ones would feel the divisions below.
        if range.end <= self.item.size && !range.is_empty() {
            // SAFETY: the range lies within the first item.
            return unsafe { self.item.copy(ends, range) };
        }
        let Cut { head, whole, tail } = Cut::new(range, self.item.size);
        let at = |index: usize, done| ends.skip(self.stride.wrapping_mul(index as isize), done);
        let before_tail = head.len() + whole.len() * self.item.size;
        // SAFETY: the three pieces make up the range, and `at` finds each one's item and packed bytes.
        unsafe {
            self.copy_items(at(whole.start, head.len()), whole.len());
            if !head.is_empty() {
                self.item.copy(at(whole.start - 1, 0), head);
            }
            if !tail.is_empty() {
                self.item.copy(at(whole.end, before_tail), tail);
            }
        }
    }

    /// Copies `count` whole items.
    unsafe fn copy_items<const PACK: bool>(&self, mut ends: Ends<PACK>, count: usize) {
        let size = self.item.size;
        #[cfg(target_arch = "x86_64")]
        let count = self.sieve.map_or(count, |sieve| {
            let (windows, rest) = (count / sieve.items, count % sieve.items);
            // SAFETY: the sieve was made from the item's runs, for a processor that has its
            // instructions, and the windows hold no more than `count` items.
            unsafe { sieve.copy(ends, windows, self.stride) };
            ends = ends.skip(self.stride * (count - rest) as isize, size * (count - rest));
            rest
        });
        match self.columns.as_deref() {
            // SAFETY: the columns are the item's runs.
            Some(columns) if count >= MIN_COLUMN => unsafe {
                self.copy_columns(columns, ends, count);
            },
            _ => {
                for _ in 0..count {
                    // SAFETY: `ends` is at one of the `count` items.
                    unsafe { self.item.copy(ends, 0..size) };
                    ends = ends.skip(self.stride, size);
                }
            }
        }
    }

    unsafe fn copy_columns<const PACK: bool>(
        &self,
        columns: &[Run],
        ends: Ends<PACK>,
        count: usize,
    ) {
        let (size, stride) = (self.item.size, self.stride);
        if let [run] = columns {
            // SAFETY: the one run of each of `count` items.
            return unsafe { copy::strided(ends.skip(run.offset, 0), size, count, stride, size) };
        }
        let batch = (COLUMN_BATCH / size.max(stride.unsigned_abs())).max(2 * MIN_COLUMN);
        for first in (0..count).step_by(batch) {
            let mut ends = ends.skip(stride.wrapping_mul(first as isize), first * size);
            let items = batch.min(count - first);
            for run in columns {
                // SAFETY: this run of each of `items` items, none of them past the `count`th.
                unsafe { copy::strided(ends.skip(run.offset, 0), run.len, items, stride, size) };
                ends = ends.skip(0, run.len);
            }
        }
    }
}

impl Layout {
    /// Copies a range that is not empty.
    unsafe fn copy<const PACK: bool>(&self, ends: Ends<PACK>, range: Range<usize>) {
        let ends = ends.skip(self.start, 0);
        // SAFETY: each arm narrows the caller's contract to the shape's members.
        unsafe {
            match &self.shape {
                Shape::Run => copy_run(ends, 0, range),
                Shape::Repeat(repeat) => repeat.copy(ends, range),
                Shape::EqualRuns(offsets) => {
                    copy_equal_runs(offsets, self.size / offsets.len(), ends, range);
                }
                Shape::Runs(runs) => for_entries(runs, range, |&offset, done, range| {
                    copy_run(ends.skip(0, done), offset, range);
                }),
                Shape::Parts(parts) => for_entries(parts, range, |part, done, range| {
                    part.copy(ends.skip(0, done), range);
                }),
            }
        }
    }
}

/// Copies part of the run at `offset`.
#[inline(always)]
unsafe fn copy_run<const PACK: bool>(ends: Ends<PACK>, offset: isize, part: Range<usize>) {
    let ends = ends.skip(offset.wrapping_add_unsigned(part.start), 0);
    // SAFETY: the caller's contract.
    unsafe { copy::run(ends, part.end - part.start) }
}

unsafe fn copy_equal_runs<const PACK: bool>(
    offsets: &[isize],
    len: usize,
    ends: Ends<PACK>,
    range: Range<usize>,
) {
    let Cut { head, whole, tail } = Cut::new(range, len);
    let before_tail = head.len() + whole.len() * len;
    // SAFETY: the three pieces make up the range, and each is paired with its own offsets.
    unsafe {
        copy::listed(ends.skip(0, head.len()), len, &offsets[whole.clone()]);
        if !head.is_empty() {
            copy_run(ends, offsets[whole.start - 1], head);
        }
        if !tail.is_empty() {
            copy_run(ends.skip(0, before_tail), offsets[whole.end], tail);
        }
    }
}

/// Visits the entries that a range, not empty, touches: each with the number of bytes of the range
/// that come before it, and its own part of the range.
#[inline(always)]
fn for_entries<T>(
    entries: &[Entry<T>],
    range: Range<usize>,
    mut visit: impl FnMut(&T, usize, Range<usize>),
) {
    let first =
        if range.start == 0 { 0 } else { entries.partition_point(|it| it.end <= range.start) };
    let mut skipped = range.start - entries[..first].last().map_or(0, |previous| previous.end);
    let mut position = range.start;
    for entry in &entries[first..] {
        let end = entry.end.min(range.end);
        visit(&entry.place, position - range.start, skipped..skipped + (end - position));
        if end == range.end {
            break;
        }
        (position, skipped) = (end, 0);
    }
}

/// A range of packed bytes, cut at the borders between items of one size.
struct Cut {
    /// Bytes of the item before the whole ones.
    head: Range<usize>,
    /// Indices of the items that lie wholly inside.
    whole: Range<usize>,
    /// Bytes of the item after them.
    tail: Range<usize>,
}

impl Cut {
    #[inline]
    fn new(range: Range<usize>, size: usize) -> Self {
        let (first, skipped) = match range.start {
            0 => (0, 0),
            start => (start / size, start % size),
        };
        let head = if skipped == 0 { 0..0 } else { skipped..size.min(skipped + range.len()) };
        let (first, rest) = (first + usize::from(skipped > 0), range.len() - head.len());
        Self { head, whole: first..first + rest / size, tail: 0..rest % size }
    }
}
