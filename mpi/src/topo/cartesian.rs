//! Cartesian topologies.

use weft_comm::topology::{Axis, Grid, balance_dimensions};

use super::fill;
use crate::comm::create::hand_out;
use crate::group::rank_or_undefined;
use crate::prelude::*;

/// Checks a dimension, or a number of them.
fn dimension(number: c_int) -> Result<usize> {
    usize::try_from(number).map_err(|_| error!(MPI_ERR_DIMS, "{number} is negative"))
}

/// # Safety
/// Both arrays must have `ndims` entries.
unsafe fn grid(ndims: Arg<c_int>, dims: Array<c_int>, periods: Array<c_int>) -> Result<Grid> {
    let ndims = ndims.check(dimension)?;
    // SAFETY: The caller's promise is the same.
    let axes = unsafe { dims.slice(ndims)?.iter().zip(periods.slice(ndims)?) };
    let axes =
        axes.map(|(&len, &periodic)| Ok(Axis { len: dimension(len)?, periodic: periodic != 0 }));
    dims.pointer().check(|_| axes.collect::<Result<_>>()).map(Grid::new)
}

/// Checks that arrays of `maxdims` entries can describe `grid`.
fn check_room(grid: &Grid, maxdims: Arg<c_int>) -> Result<()> {
    let ndims = grid.axes().len();
    maxdims.check(|room| {
        ensure!(
            i64::from(room) >= ndims as i64,
            MPI_ERR_ARG,
            "the grid has {ndims} dimensions, not {room}"
        );
        Ok(())
    })
}

pub unsafe fn mpi_dims_create(
    nnodes: Arg<c_int>,
    ndims: Arg<c_int>,
    dims: ArrayOut<c_int>,
) -> Result<()> {
    // SAFETY: The caller vouches for `ndims` entries.
    let cells = unsafe { dims.slice(ndims.check(dimension)?) }?;
    let sides = cells.iter().map(|side| Ok(dimension(side.get())? as u32));
    let mut sides: Vec<_> = dims.pointer().check(|_| sides.collect::<Result<_>>())?;
    balance_dimensions(nnodes.check(dimension)? as u32, &mut sides)?;
    cells.iter().zip(sides).for_each(|(cell, side)| cell.set(side as c_int));
    Ok(())
}

pub unsafe fn mpi_cart_create(
    comm: Ref<MPI_Comm>,
    ndims: Arg<c_int>,
    dims: Array<c_int>,
    periods: Array<c_int>,
    _reorder: bool,
    new: Out<MPI_Comm>,
) -> Result<()> {
    new.set(MPI_COMM_NULL);
    // SAFETY: The caller vouches for `ndims` entries in each array.
    hand_out(comm, comm.with_grid(unsafe { grid(ndims, dims, periods) }?)?, new)
}

pub unsafe fn mpi_cart_map(
    comm: Ref<MPI_Comm>,
    ndims: Arg<c_int>,
    dims: Array<c_int>,
    periods: Array<c_int>,
    rank: Out<c_int>,
) -> Result<()> {
    // SAFETY: The caller vouches for `ndims` entries in each array.
    rank.set(rank_or_undefined(comm.place_among(unsafe { grid(ndims, dims, periods) }?.size())?));
    Ok(())
}

pub unsafe fn mpi_cart_sub(
    comm: Ref<MPI_Comm>,
    remain: Array<c_int>,
    new: Out<MPI_Comm>,
) -> Result<()> {
    // SAFETY: The caller vouches for an entry for each dimension.
    let remain = unsafe { remain.slice(comm.topology()?.cartesian()?.axes().len()) }?;
    hand_out(comm, comm.subgrid(|axis| remain[axis] != 0)?, new)
}

pub fn mpi_cartdim_get(comm: Ref<MPI_Comm>, ndims: Out<c_int>) -> Result<()> {
    ndims.set(comm.topology()?.cartesian()?.axes().len() as c_int);
    Ok(())
}

pub unsafe fn mpi_cart_get(
    comm: Ref<MPI_Comm>,
    maxdims: Arg<c_int>,
    dims: ArrayOut<c_int>,
    periods: ArrayOut<c_int>,
    coords: ArrayOut<c_int>,
) -> Result<()> {
    let grid = comm.topology()?.cartesian()?;
    check_room(grid, maxdims)?;
    // SAFETY: The caller vouches for `maxdims` entries in each array.
    unsafe {
        fill(&dims, maxdims, grid.axes().iter().map(|axis| axis.len))?;
        fill(&periods, maxdims, grid.axes().iter().map(|axis| axis.periodic.into()))?;
        fill(&coords, maxdims, grid.coordinates(comm.rank()))
    }
}

pub unsafe fn mpi_cart_coords(
    comm: Ref<MPI_Comm>,
    rank: Arg<c_int>,
    maxdims: Arg<c_int>,
    coords: ArrayOut<c_int>,
) -> Result<()> {
    let grid = comm.topology()?.cartesian()?;
    let rank = rank.check(|rank| comm.group().check_rank(rank))?;
    check_room(grid, maxdims)?;
    // SAFETY: The caller vouches for `maxdims` entries.
    unsafe { fill(&coords, maxdims, grid.coordinates(rank)) }
}

pub unsafe fn mpi_cart_rank(
    comm: Ref<MPI_Comm>,
    coords: Array<c_int>,
    rank: Out<c_int>,
) -> Result<()> {
    let grid = comm.topology()?.cartesian()?;
    // SAFETY: The caller vouches for an entry for each dimension.
    rank.set(grid.rank_at(unsafe { coords.slice(grid.axes().len()) }?)? as c_int);
    Ok(())
}

pub fn mpi_cart_shift(
    comm: Ref<MPI_Comm>,
    direction: Arg<c_int>,
    steps: i64,
    source: Out<c_int>,
    destination: Out<c_int>,
) -> Result<()> {
    let grid = comm.topology()?.cartesian()?;
    let ndims = grid.axes().len();
    let axis = direction.check(|axis| {
        let found = usize::try_from(axis).ok().filter(|&axis| axis < ndims);
        found.ok_or_else(|| {
            error!(MPI_ERR_ARG, "the grid's {ndims} dimensions do not include {axis}")
        })
    })?;
    for (out, steps) in [(source, -steps), (destination, steps)] {
        out.set(grid.shifted(comm.rank(), axis, steps).map_or(MPI_PROC_NULL, |rank| rank as c_int));
    }
    Ok(())
}
