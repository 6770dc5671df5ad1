//! Groups.

use weft_comm::{Comparison, Group, RankRange};

use crate::prelude::*;

/// Gives the user a handle for `group`.
pub fn hand_out(group: Group, handle: Out<MPI_Group>) -> Result<()> {
    handle.set(if group.size() == 0 { MPI_GROUP_EMPTY } else { handle::insert(group)? });
    Ok(())
}

pub fn comparison_code(comparison: Comparison) -> c_int {
    match comparison {
        Comparison::Identical => MPI_IDENT,
        Comparison::Congruent => MPI_CONGRUENT,
        Comparison::Similar => MPI_SIMILAR,
        Comparison::Unequal => MPI_UNEQUAL,
    }
}

pub fn rank_or_undefined(rank: Option<usize>) -> c_int {
    rank.map_or(MPI_UNDEFINED, |rank| rank as c_int)
}

/// Checks the length of an array. Unlike a bad count, a bad length is of the class `MPI_ERR_ARG`.
pub fn length(number: Arg<c_int>) -> Result<usize> {
    number.check(|number| {
        usize::try_from(number).map_err(|_| error!(MPI_ERR_ARG, "{number} is negative"))
    })
}

pub fn mpi_group_size(group: Ref<MPI_Group>, size: Out<c_int>) -> Result<()> {
    size.set(group.size() as c_int);
    Ok(())
}

pub fn mpi_group_rank(group: Ref<MPI_Group>, rank: Out<c_int>) -> Result<()> {
    let caller = handle::get(MPI_COMM_WORLD)?.world_rank();
    rank.set(rank_or_undefined(group.rank_of(caller)));
    Ok(())
}

pub fn mpi_group_free(group: Arg<Out<MPI_Group>>) -> Result<()> {
    // Constructors return `MPI_GROUP_EMPTY`, so programs free it like any other result.
    if group.get() != MPI_GROUP_EMPTY {
        group.check(|group| handle::remove(group.get()))?;
    }
    group.set(MPI_GROUP_NULL);
    Ok(())
}

pub fn mpi_group_compare(
    first: Ref<MPI_Group>,
    second: Ref<MPI_Group>,
    result: Out<c_int>,
) -> Result<()> {
    result.set(comparison_code(first.compare(&second)));
    Ok(())
}

pub unsafe fn mpi_group_translate_ranks(
    from: Ref<MPI_Group>,
    n: Arg<c_int>,
    ranks: Array<c_int>,
    to: Ref<MPI_Group>,
    translated: ArrayOut<c_int>,
) -> Result<()> {
    let n = length(n)?;
    // SAFETY: The caller vouches for `n` entries in each. The copy lets them be the same array.
    let (ranks, translated) = unsafe { (ranks.slice(n)?.to_vec(), translated.slice(n)?) };
    for (rank, translated) in ranks.into_iter().zip(translated) {
        translated.set(match rank {
            MPI_PROC_NULL => MPI_PROC_NULL,
            _ => rank_or_undefined(from.translate(rank, &to)?),
        });
    }
    Ok(())
}

pub fn mpi_group_union(
    first: Ref<MPI_Group>,
    second: Ref<MPI_Group>,
    new: Out<MPI_Group>,
) -> Result<()> {
    hand_out(first.union(&second), new)
}

pub fn mpi_group_intersection(
    first: Ref<MPI_Group>,
    second: Ref<MPI_Group>,
    new: Out<MPI_Group>,
) -> Result<()> {
    hand_out(first.intersection(&second), new)
}

pub fn mpi_group_difference(
    first: Ref<MPI_Group>,
    second: Ref<MPI_Group>,
    new: Out<MPI_Group>,
) -> Result<()> {
    hand_out(first.difference(&second), new)
}

pub unsafe fn mpi_group_incl(
    group: Ref<MPI_Group>,
    n: Arg<c_int>,
    ranks: Array<c_int>,
    new: Out<MPI_Group>,
) -> Result<()> {
    // SAFETY: The caller vouches for `n` ranks.
    hand_out(unsafe { listed(&group, n, ranks) }?, new)
}

pub unsafe fn mpi_group_excl(
    group: Ref<MPI_Group>,
    n: Arg<c_int>,
    ranks: Array<c_int>,
    new: Out<MPI_Group>,
) -> Result<()> {
    // SAFETY: The caller vouches for `n` ranks.
    hand_out(group.difference(&unsafe { listed(&group, n, ranks) }?), new)
}

pub unsafe fn mpi_group_range_incl(
    group: Ref<MPI_Group>,
    n: Arg<c_int>,
    ranges: Array<[c_int; 3]>,
    new: Out<MPI_Group>,
) -> Result<()> {
    // SAFETY: The caller vouches for `n` ranges.
    hand_out(unsafe { in_ranges(&group, n, ranges) }?, new)
}

pub unsafe fn mpi_group_range_excl(
    group: Ref<MPI_Group>,
    n: Arg<c_int>,
    ranges: Array<[c_int; 3]>,
    new: Out<MPI_Group>,
) -> Result<()> {
    // SAFETY: The caller vouches for `n` ranges.
    hand_out(group.difference(&unsafe { in_ranges(&group, n, ranges) }?), new)
}

/// # Safety
/// `ranks` must have `n` entries.
unsafe fn listed(group: &Group, n: Arg<c_int>, ranks: Array<c_int>) -> Result<Group> {
    // SAFETY: The caller's promise is the same.
    let list = unsafe { ranks.slice(length(n)?) }?;
    ranks.pointer().check(|_| group.include(list.iter().copied()))
}

/// # Safety
/// `ranges` must have `n` entries.
unsafe fn in_ranges(group: &Group, n: Arg<c_int>, ranges: Array<[c_int; 3]>) -> Result<Group> {
    // SAFETY: The caller's promise is the same.
    let list = unsafe { ranges.slice(length(n)?) }?.iter();
    let list: Vec<_> =
        list.map(|&[first, last, stride]| RankRange { first, last, stride }).collect();
    ranges.pointer().check(|_| group.include_ranges(&list))
}
