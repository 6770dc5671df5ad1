//! Distributed graph topologies.

use weft_comm::Communicator;
use weft_comm::topology::{Edge, Neighbor, Neighborhood};

use super::fill;
use crate::comm::create::hand_out;
use crate::group::length;
use crate::info::Info;
use crate::prelude::*;

fn is_weighted<T>(weights: &Array<T>) -> bool {
    weights.pointer().addr() != MPI_UNWEIGHTED.addr()
}

/// Checks each number of an array, and blames the array for a bad one.
///
/// # Safety
/// `array` must have `len` entries.
unsafe fn each(
    array: Array<c_int>,
    len: usize,
    check: impl Fn(Arg<c_int>) -> Result<usize>,
) -> Result<Vec<usize>> {
    let name = array.pointer().name;
    // SAFETY: The caller's promise is the same.
    unsafe { array.slice(len) }?.iter().map(|&value| check(Arg { value, name })).collect()
}

/// # Safety
/// As for [`each`].
unsafe fn ranks(comm: &Communicator, array: Array<c_int>, len: usize) -> Result<Vec<usize>> {
    // SAFETY: The caller's promise is the same.
    unsafe { each(array, len, |rank| rank.check(|rank| comm.group().check_rank(rank))) }
}

/// # Safety
/// Each array must have `len` entries, unless `weights` is one of the standard's markers.
unsafe fn neighbors(
    comm: &Communicator,
    len: usize,
    list: Array<c_int>,
    weights: Array<c_int>,
) -> Result<Vec<Neighbor>> {
    weights.pointer().check(|weights| {
        let is_missing = weights == MPI_WEIGHTS_EMPTY && len > 0;
        ensure!(!is_missing, MPI_ERR_ARG, "MPI_WEIGHTS_EMPTY cannot weigh {len} edges");
        Ok(())
    })?;
    // SAFETY: The caller's promise is the same, and neither marker is read.
    let (list, weights) = unsafe {
        let weights =
            if is_weighted(&weights) { each(weights, len, length)? } else { vec![1; len] };
        (ranks(comm, list, len)?, weights)
    };
    Ok(list.into_iter().zip(weights).map(|(rank, weight)| Neighbor { rank, weight }).collect())
}

pub unsafe fn mpi_dist_graph_create_adjacent(
    comm: Ref<MPI_Comm>,
    indegree: Arg<c_int>,
    sources: Array<c_int>,
    source_weights: Array<c_int>,
    outdegree: Arg<c_int>,
    destinations: Array<c_int>,
    destination_weights: Array<c_int>,
    _hints: Info,
    _reorder: bool,
    new: Out<MPI_Comm>,
) -> Result<()> {
    // SAFETY: The caller vouches for as many entries as the degrees say.
    let neighborhood = unsafe {
        Neighborhood {
            sources: neighbors(&comm, length(indegree)?, sources, source_weights)?,
            destinations: neighbors(&comm, length(outdegree)?, destinations, destination_weights)?,
            weighted: is_weighted(&source_weights) && is_weighted(&destination_weights),
        }
    };
    hand_out(comm, Some(comm.with_neighborhood(neighborhood)?), new)
}

pub unsafe fn mpi_dist_graph_create(
    comm: Ref<MPI_Comm>,
    n: Arg<c_int>,
    sources: Array<c_int>,
    degrees: Array<c_int>,
    destinations: Array<c_int>,
    weights: Array<c_int>,
    _hints: Info,
    _reorder: bool,
    new: Out<MPI_Comm>,
) -> Result<()> {
    let n = length(n)?;
    // SAFETY: The caller vouches for `n` sources and degrees, and for the edges that they add up to.
    let (sources, degrees, ends) = unsafe {
        let degrees = each(degrees, n, length)?;
        let ends = neighbors(&comm, degrees.iter().sum(), destinations, weights)?;
        (ranks(&comm, sources, n)?, degrees, ends)
    };
    let starts = sources
        .into_iter()
        .zip(degrees)
        .flat_map(|(rank, degree)| std::iter::repeat_n(rank, degree));
    let edges: Vec<_> =
        starts.zip(ends).map(|(source, destination)| Edge { source, destination }).collect();
    hand_out(comm, Some(comm.with_edges(&edges, is_weighted(&weights))?), new)
}

pub fn mpi_dist_graph_neighbors_count(
    comm: Ref<MPI_Comm>,
    indegree: Out<c_int>,
    outdegree: Out<c_int>,
    weighted: Out<c_int>,
) -> Result<()> {
    let neighborhood = comm.topology()?.distributed()?;
    indegree.set(neighborhood.sources.len() as c_int);
    outdegree.set(neighborhood.destinations.len() as c_int);
    weighted.set(neighborhood.weighted.into());
    Ok(())
}

pub unsafe fn mpi_dist_graph_neighbors(
    comm: Ref<MPI_Comm>,
    maxindegree: Arg<c_int>,
    sources: ArrayOut<c_int>,
    source_weights: ArrayOut<c_int>,
    maxoutdegree: Arg<c_int>,
    destinations: ArrayOut<c_int>,
    destination_weights: ArrayOut<c_int>,
) -> Result<()> {
    let neighborhood = comm.topology()?.distributed()?;
    for (list, room, ranks, weights) in [
        (&neighborhood.sources, maxindegree, sources, source_weights),
        (&neighborhood.destinations, maxoutdegree, destinations, destination_weights),
    ] {
        let is_marker =
            !is_weighted(&weights) || weights.pointer().addr() == MPI_WEIGHTS_EMPTY.addr();
        // SAFETY: The caller vouches for the room that it names, in arrays that are not markers.
        unsafe {
            fill(&ranks, room, list.iter().map(|neighbor| neighbor.rank))?;
            if neighborhood.weighted && !is_marker {
                fill(&weights, room, list.iter().map(|neighbor| neighbor.weight))?;
            }
        }
    }
    Ok(())
}
