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
    #[inline]
    pub unsafe fn pack(&self, base: *mut u8, range: Range<usize>, out: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe { self.copy(Ends::<true> { memory: base, packed: out }, range) }
    }

    /// # Safety
    /// The module's contract, with `bytes` as the packed end.
    #[inline]
    pub unsafe fn unpack(&self, base: *mut u8, range: Range<usize>, bytes: *const u8) {
        // SAFETY: the caller's contract. Unpacking only reads the packed end.
        unsafe { self.copy(Ends::<false> { memory: base, packed: bytes.cast_mut() }, range) }
    }

    #[inline(always)]
    unsafe fn copy<const PACK: bool>(&self, ends: Ends<PACK>, range: Range<usize>) {
        // SAFETY: the caller's contract.
        unsafe {
            // Most messages are one element, and short ones would feel any search or division.
            if range == (0..self.item.size) {
                self.item.copy_whole(ends);
            } else {
                self.cut_and_copy(ends, range);
            }
        }
    }

    #[inline(never)]
    unsafe fn cut_and_copy<const PACK: bool>(&self, ends: Ends<PACK>, range: Range<usize>) {
        let Cut { head, whole, tail } = Cut::new(range, self.item.size);
        let at = |index: usize, done| ends.skip(self.stride.wrapping_mul(index as isize), done);
        let before_tail = head.len() + whole.len() * self.item.size;
        // SAFETY: the three pieces make up the range, and `at` finds each one's item and packed bytes.
        unsafe {
            if !head.is_empty() {
                self.item.copy(at(whole.start - 1, 0), head.clone());
            }
            self.copy_items(at(whole.start, head.len()), whole.len());
            if !tail.is_empty() {
                self.item.copy(at(whole.end, before_tail), tail);
            }
        }
    }

    /// Copies `count` whole items.
    #[inline(always)]
    unsafe fn copy_items<const PACK: bool>(&self, ends: Ends<PACK>, count: usize) {
        #[cfg(target_arch = "x86_64")]
        if let Some(sieve) = &self.sieve {
            // SAFETY: the sieve was made from the item's runs and this stride, for a processor that
            // has its instructions.
            return unsafe { sieve.copy(ends, count) };
        }
        // SAFETY: the columns are the item's runs.
        unsafe {
            match self.columns.as_deref() {
                Some([run]) => copy::column(ends.skip(run.offset, 0), run.len, count, self.stride),
                Some(columns) if count >= MIN_COLUMN => self.copy_columns(columns, ends, count),
                _ => self.copy_one_by_one(ends, count),
            }
        }
    }

    #[inline(never)]
    unsafe fn copy_one_by_one<const PACK: bool>(&self, mut ends: Ends<PACK>, count: usize) {
        for _ in 0..count {
            // SAFETY: `ends` is at one of the `count` items.
            unsafe { self.item.copy_whole(ends) };
            ends = ends.skip(self.stride, self.item.size);
        }
    }

    #[inline(never)]
    unsafe fn copy_columns<const PACK: bool>(
        &self,
        columns: &[Run],
        ends: Ends<PACK>,
        count: usize,
    ) {
        let (size, stride) = (self.item.size, self.stride);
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
    /// Copies all of it. Each arm is a jump to a loop, so that this saves no registers.
    #[inline(never)]
    unsafe fn copy_whole<const PACK: bool>(&self, ends: Ends<PACK>) {
        let ends = ends.skip(self.start, 0);
        // SAFETY: each arm narrows the caller's contract to the shape's members.
        unsafe {
            match &self.shape {
                Shape::Run => copy::run(ends, self.size),
                Shape::Repeat(repeat, count) => repeat.copy_items(ends, *count),
                Shape::EqualRuns(len, offsets) => copy::listed(ends, *len, offsets),
                Shape::Runs(runs) => copy_runs(runs, ends, 0),
                Shape::Parts(parts) => copy_parts(parts, ends, 0),
            }
        }
    }

    /// Copies a range that is not empty.
    unsafe fn copy<const PACK: bool>(&self, ends: Ends<PACK>, range: Range<usize>) {
        let ends = ends.skip(self.start, 0);
        // SAFETY: each arm narrows the caller's contract to the shape's members.
        unsafe {
            match &self.shape {
                Shape::Run => copy_run(ends, 0, range),
                Shape::Repeat(repeat, _) => repeat.cut_and_copy(ends, range),
                Shape::EqualRuns(len, offsets) => copy_equal_runs(offsets, *len, ends, range),
                Shape::Runs(runs) => {
                    copy_entries(runs, ends, range, copy_runs, |&at, ends, part| {
                        copy_run(ends, at, part);
                    })
                }
                Shape::Parts(parts) => {
                    copy_entries(parts, ends, range, copy_parts, |it, ends, part| {
                        it.copy(ends, part);
                    })
                }
            }
        }
    }
}

/// Copies whole runs, of which the first is at the packed offset `begin`.
#[inline(never)]
unsafe fn copy_runs<const PACK: bool>(
    runs: &[Entry<isize>],
    mut ends: Ends<PACK>,
    mut begin: usize,
) {
    for &Entry { end, place } in runs {
        ends.read_ahead();
        // SAFETY: `ends` is at this run's packed bytes.
        unsafe { copy::run(ends.skip(place, 0), end - begin) };
        (ends, begin) = (ends.skip(0, end - begin), end);
    }
}

/// As [`copy_runs`], for parts.
#[inline(never)]
unsafe fn copy_parts<const PACK: bool>(parts: &[Entry<Layout>], ends: Ends<PACK>, begin: usize) {
    for Entry { end, place } in parts {
        // SAFETY: these are the part's packed bytes.
        unsafe { place.copy_whole(ends.skip(0, end - place.size - begin)) };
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

/// Copies a range that is not empty: its first and last entries by `copy_part`, which is given each
/// one's own part of the range, and those between by `copy_whole`.
#[inline(always)]
unsafe fn copy_entries<T, const PACK: bool>(
    entries: &[Entry<T>],
    ends: Ends<PACK>,
    range: Range<usize>,
    copy_whole: unsafe fn(&[Entry<T>], Ends<PACK>, usize),
    copy_part: impl Fn(&T, Ends<PACK>, Range<usize>),
) {
    let first = entries.partition_point(|it| it.end <= range.start);
    let last = first + entries[first..].partition_point(|it| it.end < range.end);
    let begin_of = |index: usize| entries[..index].last().map_or(0, |previous| previous.end);
    let at = |position: usize| ends.skip(0, position - range.start);
    let (begin, end) = (begin_of(first), entries[first].end.min(range.end));
    copy_part(&entries[first].place, ends, range.start - begin..end - begin);
    if last > first {
        // SAFETY: these entries lie wholly in the range, from `end` on.
        unsafe { copy_whole(&entries[first + 1..last], at(end), end) };
        copy_part(&entries[last].place, at(begin_of(last)), 0..range.end - begin_of(last));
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
