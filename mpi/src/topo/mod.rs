//! Topologies. The bindings are unsafe because they trust the lengths of their arrays.

pub mod cartesian;
pub mod distributed;
pub mod graph;

use weft_comm::topology::{Shape, Topology};

use crate::group::length;
use crate::prelude::*;

pub fn mpi_topo_test(comm: Ref<MPI_Comm>, status: Out<c_int>) -> Result<()> {
    status.set(match comm.topology().map(Topology::shape) {
        Ok(Shape::Cartesian(_)) => MPI_CART,
        Ok(Shape::Graph(_)) => MPI_GRAPH,
        Ok(Shape::Distributed(_)) => MPI_DIST_GRAPH,
        Err(_) => MPI_UNDEFINED,
    });
    Ok(())
}

/// Writes as many of `values` as there is room for.
///
/// # Safety
/// `array` must have `room` entries, or one for each value.
unsafe fn fill(
    array: &ArrayOut<c_int>,
    room: Arg<c_int>,
    values: impl ExactSizeIterator<Item = usize>,
) -> Result<()> {
    // SAFETY: The caller vouches for the length, and the slice ends here.
    let cells = unsafe { array.slice(length(room)?.min(values.len())) }?;
    cells.iter().zip(values).for_each(|(cell, value)| cell.set(value as c_int));
    Ok(())
}
