//! Datatypes compiled into loops over runs of bytes.
//!
//! A layout knows nothing of values or bounds. It shares its parts with the layouts that it was made
//! from, so its memory follows the length of the description, never the counts in it. Offsets wrap,
//! because a datatype may hold absolute addresses; the sums that are used were checked as bounds.

mod copy;
mod lease;
mod sequence;
#[cfg(target_arch = "x86_64")]
mod sieve;
mod walk;

use std::sync::Arc;

use crate::reduce::Combiner;

pub(crate) use lease::Lease;
pub(crate) use sequence::SequenceBuilder;

/// A layout with no more runs than this is worth spelling out.
const FEW_RUNS: usize = 16;

/// Where `size` packed bytes lie, relative to some address.
#[derive(Clone)]
pub(crate) struct Layout {
    /// Added to all offsets in the shape.
    start: isize,
    size: usize,
    shape: Shape,
}

#[derive(Clone)]
enum Shape {
    Run,
    /// So many items, which make up the size.
    Repeat(Arc<Repeat>, usize),
    /// Runs of this length at these offsets.
    EqualRuns(usize, Arc<[isize]>),
    Runs(Arc<[Entry<isize>]>),
    Parts(Arc<[Entry<Layout>]>),
}

/// A member of a list that can be searched by packed offset.
#[derive(Clone, Copy)]
struct Entry<T> {
    /// The packed offset at which it ends, and the next begins.
    end: usize,
    place: T,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Run {
    offset: isize,
    len: usize,
}

/// Copies of an item without end, `stride` bytes apart.
pub(crate) struct Repeat {
    item: Layout,
    stride: isize,
    /// The item's runs, if they are few. Each is then copied for many items in one tight loop.
    pub columns: Option<Box<[Run]>>,
    /// Takes what is unpacked, in place of the runs.
    pub combiner: Option<Box<Combiner>>,
    #[cfg(target_arch = "x86_64")]
    sieve: Option<sieve::Sieve>,
}

impl Repeat {
    pub fn new(item: Layout, stride: isize) -> Arc<Self> {
        let columns = item.few_runs();
        Arc::new(Self {
            #[cfg(target_arch = "x86_64")]
            sieve: columns.as_ref().and_then(|runs| sieve::Sieve::new(runs, stride)),
            columns: columns.map(Vec::into),
            combiner: None,
            item,
            stride,
        })
    }

    /// One run without end, whose bytes go to `combiner`.
    pub fn combining(combiner: Combiner) -> Arc<Self> {
        let mut endless = Self::new(Layout::run(isize::MAX as usize), 0);
        Arc::get_mut(&mut endless).expect("it is new").combiner = Some(Box::new(combiner));
        endless
    }

    /// The first `count` items.
    pub fn take(self: &Arc<Self>, count: usize) -> Layout {
        self.item.merged(count, self.stride).unwrap_or_else(|| self.unmerged(count))
    }

    fn unmerged(self: &Arc<Self>, count: usize) -> Layout {
        Layout { start: 0, size: count * self.item.size, shape: Shape::Repeat(self.clone(), count) }
    }
}

impl Layout {
    pub fn run(size: usize) -> Self {
        Self { start: 0, size, shape: Shape::Run }
    }

    pub fn sequence(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut builder = SequenceBuilder::default();
        parts.into_iter().for_each(|part| builder.push(part));
        builder.finish()
    }

    pub fn is_run(&self) -> bool {
        matches!(self.shape, Shape::Run)
    }

    fn is_sieved(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if let Shape::Repeat(repeat, _) = &self.shape {
            return repeat.sieve.is_some();
        }
        false
    }

    pub fn shifted(self, offset: isize) -> Self {
        Self { start: self.start.wrapping_add(offset), ..self }
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeated(self, count: usize, stride: isize) -> Self {
        self.merged(count, stride).unwrap_or_else(|| Repeat::new(self, stride).unmerged(count))
    }

    /// The copies without a new loop, if each just carries on where the last left off.
    fn merged(&self, count: usize, stride: isize) -> Option<Self> {
        let size = count * self.size;
        match &self.shape {
            _ if count == 1 => Some(self.clone()),
            Shape::Run if self.size as isize == stride => Some(Self { size, ..self.clone() }),
            Shape::Repeat(inner, items)
                if inner.stride.checked_mul(*items as isize) == Some(stride) =>
            {
                Some(inner.unmerged(count * items).shifted(self.start))
            }
            _ => None,
        }
    }

    /// All the runs in packed order, unless there are more than `FEW_RUNS`.
    fn few_runs(&self) -> Option<Vec<Run>> {
        let mut runs = Vec::new();
        self.list_runs(0, &mut runs).map(|()| runs)
    }

    fn list_runs(&self, origin: isize, runs: &mut Vec<Run>) -> Option<()> {
        let origin = origin.wrapping_add(self.start);
        let mut add = |offset: isize, len: usize| {
            (runs.len() < FEW_RUNS)
                .then(|| runs.push(Run { offset: origin.wrapping_add(offset), len }))
        };
        match &self.shape {
            Shape::Run => add(0, self.size),
            Shape::EqualRuns(len, offsets) => offsets.iter().try_for_each(|&at| add(at, *len)),
            Shape::Runs(entries) => {
                let add_entry = |begin, entry: &Entry<isize>| {
                    add(entry.place, entry.end - begin).map(|()| entry.end)
                };
                entries.iter().try_fold(0, add_entry).map(drop)
            }
            Shape::Repeat(repeat, count) => (0..*count).try_for_each(|index| {
                let item = repeat.stride.wrapping_mul(index as isize);
                let columns = repeat.columns.as_ref()?;
                columns.iter().try_for_each(|run| add(item.wrapping_add(run.offset), run.len))
            }),
            // Only a part with many runs keeps a sequence from being flattened.
            Shape::Parts(_) => None,
        }
    }
}
