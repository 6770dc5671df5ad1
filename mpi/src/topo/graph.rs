//! Graph topologies that every rank knows whole.

use weft_comm::Communicator;
use weft_comm::topology::Graph;

use super::fill;
use crate::comm::create::hand_out;
use crate::group::{length, rank_or_undefined};
use crate::prelude::*;

/// # Safety
/// `index` must have `nnodes` entries, and `edges` as many as the last of those says.
unsafe fn graph(nnodes: Arg<c_int>, index: Array<c_int>, edges: Array<c_int>) -> Result<Graph> {
    // SAFETY: The caller's promise is the same.
    unsafe {
        let ends = index.slice(length(nnodes)?)?;
        let nedges = ends.last().map_or(0, |&end| end.max(0) as usize);
        Ok(Graph::new(ends, edges.slice(nedges)?)?)
    }
}

fn neighbors_of(comm: &Communicator, rank: Arg<c_int>) -> Result<&[usize]> {
    let graph = comm.topology()?.graph()?;
    Ok(graph.neighbors(rank.check(|rank| comm.group().check_rank(rank))?))
}

pub unsafe fn mpi_graph_create(
    comm: Ref<MPI_Comm>,
    nnodes: Arg<c_int>,
    index: Array<c_int>,
    edges: Array<c_int>,
    _reorder: bool,
    new: Out<MPI_Comm>,
) -> Result<()> {
    new.set(MPI_COMM_NULL);
    // SAFETY: The caller vouches for the arrays.
    hand_out(comm, comm.with_graph(unsafe { graph(nnodes, index, edges) }?)?, new)
}

pub unsafe fn mpi_graph_map(
    comm: Ref<MPI_Comm>,
    nnodes: Arg<c_int>,
    index: Array<c_int>,
    edges: Array<c_int>,
    rank: Out<c_int>,
) -> Result<()> {
    // SAFETY: The caller vouches for the arrays.
    rank.set(rank_or_undefined(comm.place_among(unsafe { graph(nnodes, index, edges) }?.size())?));
    Ok(())
}

pub fn mpi_graphdims_get(
    comm: Ref<MPI_Comm>,
    nnodes: Out<c_int>,
    nedges: Out<c_int>,
) -> Result<()> {
    let graph = comm.topology()?.graph()?;
    nnodes.set(graph.size() as c_int);
    nedges.set(graph.edges().len() as c_int);
    Ok(())
}

pub unsafe fn mpi_graph_get(
    comm: Ref<MPI_Comm>,
    maxindex: Arg<c_int>,
    maxedges: Arg<c_int>,
    index: ArrayOut<c_int>,
    edges: ArrayOut<c_int>,
) -> Result<()> {
    let graph = comm.topology()?.graph()?;
    // SAFETY: The caller vouches for the room that it names.
    unsafe {
        fill(&index, maxindex, graph.ends().iter().copied())?;
        fill(&edges, maxedges, graph.edges().iter().copied())
    }
}

pub fn mpi_graph_neighbors_count(
    comm: Ref<MPI_Comm>,
    rank: Arg<c_int>,
    count: Out<c_int>,
) -> Result<()> {
    count.set(neighbors_of(&comm, rank)?.len() as c_int);
    Ok(())
}

pub unsafe fn mpi_graph_neighbors(
    comm: Ref<MPI_Comm>,
    rank: Arg<c_int>,
    room: Arg<c_int>,
    neighbors: ArrayOut<c_int>,
) -> Result<()> {
    // SAFETY: The caller vouches for the room that it names.
    unsafe { fill(&neighbors, room, neighbors_of(&comm, rank)?.iter().copied()) }
}
