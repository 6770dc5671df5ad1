//! Parts of arrays with several dimensions.

use crate::construct::{Blocks, Builder};
use crate::{Datatype, Error};

/// How an array is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// As in C: the last index varies fastest.
    RowMajor,
    /// As in Fortran: the first index varies fastest.
    ColumnMajor,
}

/// One dimension of a subarray: `len` of the array's `size` indices, from `start` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub size: usize,
    pub start: usize,
    pub len: usize,
}

/// How the indices of one dimension are dealt out to processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// They are not: the first process has them all.
    None,
    /// One block each, by default the smallest that will do.
    Block(Option<usize>),
    /// Blocks in turn, by default of one index.
    Cyclic(Option<usize>),
}

/// One dimension of a distributed array: `size` indices over `processes` processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub size: usize,
    pub distribution: Distribution,
    pub processes: usize,
}

/// Of `size` indices, blocks of `block` that begin `period` apart from `start` on, up to the end.
struct Selection {
    size: usize,
    start: usize,
    block: usize,
    period: usize,
}

impl Datatype {
    /// A box inside an array of these elements. Its extent is the whole array's.
    pub fn subarray(&self, slices: &[Slice], order: Order) -> Result<Self, Error> {
        let select = |(dimension, &slice): (usize, &Slice)| {
            let Slice { size, start, len } = slice;
            if len > size || start > size - len {
                return Err(Error::SliceOutside { dimension, slice });
            }
            Ok(Selection { size, start, block: len, period: size })
        };
        self.select(slices.iter().enumerate().map(select).collect::<Result<_, _>>()?, order)
    }

    /// What `rank` holds of an array that is distributed over a row-major grid of `processes`.
    pub fn darray(
        &self,
        processes: usize,
        rank: usize,
        shares: &[Share],
        order: Order,
    ) -> Result<Self, Error> {
        let places = shares.iter().try_fold(1usize, |all, share| all.checked_mul(share.processes));
        if places != Some(processes) {
            return Err(Error::GridMismatch { processes });
        }
        if rank >= processes {
            return Err(Error::RankOutsideGrid { rank, processes });
        }
        let mut ranks_per_step = processes;
        let select = |(dimension, share): (usize, &Share)| {
            ranks_per_step /= share.processes;
            share.held_by(rank / ranks_per_step % share.processes, dimension)
        };
        self.select(shares.iter().enumerate().map(select).collect::<Result<_, _>>()?, order)
    }

    fn select(&self, mut dimensions: Vec<Selection>, order: Order) -> Result<Self, Error> {
        if dimensions.is_empty() {
            return Err(Error::NoDimensions);
        }
        if order == Order::RowMajor {
            dimensions.reverse();
        }
        dimensions.iter().try_fold(self.clone(), |element, selection| selection.of(&element))
    }
}

impl Share {
    fn held_by(&self, coordinate: usize, dimension: usize) -> Result<Selection, Error> {
        let Self { size, distribution, processes } = *self;
        let block = match distribution {
            Distribution::None => size.max(1),
            Distribution::Block(block) => block.unwrap_or(size.div_ceil(processes).max(1)),
            Distribution::Cyclic(block) => block.unwrap_or(1),
        };
        let period = block.saturating_mul(processes);
        if block == 0 || (period < size && matches!(distribution, Distribution::Block(_))) {
            return Err(Error::BlocksTooSmall { dimension, block, processes, size });
        }
        let start = block.saturating_mul(coordinate).min(size);
        Ok(Selection { size, start, block: block.min(size), period: period.min(size) })
    }
}

impl Selection {
    fn of(&self, element: &Datatype) -> Result<Datatype, Error> {
        let Self { size, start, block, period } = *self;
        let bytes = |index: usize| element.offset_of(index.try_into().or(Err(Error::TooLarge))?);
        let count = (size - start).checked_div(period).unwrap_or(0);
        let rest = start + count * period;
        let mut builder = Builder::default();
        let whole = Blocks { offset: bytes(start)?, count, stride: bytes(period)?, len: block };
        builder.add(whole, element)?;
        builder.add(Blocks::one(bytes(rest)?, block.min(size - rest)), element)?;
        builder.finish_resized(0, bytes(size)?)
    }
}
