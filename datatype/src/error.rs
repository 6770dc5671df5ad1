//! What can be wrong with a datatype or a reduction.

use crate::{Builtin, MAX_DEPTH, Slice};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "the data's size or extent exceeds {} bytes; check the counts and displacements",
        isize::MAX
    )]
    TooLarge,
    #[error(
        "datatypes can be nested {MAX_DEPTH} deep at most; put the parts side by side in one \
         struct or indexed type"
    )]
    TooDeep,
    #[error("an array needs at least one dimension")]
    NoDimensions,
    #[error(
        "in dimension {dimension}, {} elements from index {} do not fit in an array of {}",
        slice.len, slice.start, slice.size
    )]
    SliceOutside { dimension: usize, slice: Slice },
    #[error("the process grid must have one place for each of the {processes} processes")]
    GridMismatch { processes: usize },
    #[error("rank {rank} is not among the grid's {processes} processes")]
    RankOutsideGrid { rank: usize, processes: usize },
    #[error(
        "in dimension {dimension}, blocks of {block} on {processes} processes cannot hold {size} \
         elements; use larger blocks"
    )]
    BlocksTooSmall { dimension: usize, block: usize, processes: usize, size: usize },
    #[error(
        "{} is not defined on {operand}; choose another datatype, or define the operation yourself",
        op.name()
    )]
    UndefinedOp { op: Builtin, operand: &'static str },
}
