//! Collectives that only move data.

use weft_comm::Communicator;
use weft_comm::collective::{
    Allgather, Alltoall, Barrier, Blocks, Broadcast, Gather, Root, Scatter,
};
use weft_datatype::Buffer;

use super::sides::{PerPeer, Side, VariedSide, is_in_place};
use super::{Form, root_of};
use crate::prelude::*;

#[inline(always)]
pub fn mpi_barrier(comm: Ref<MPI_Comm>, form: Form) -> Result<()> {
    form.perform(comm, Barrier)
}

#[inline(always)]
pub fn mpi_bcast(data: Side, root: Arg<c_int>, comm: Ref<MPI_Comm>, form: Form) -> Result<()> {
    let root = root_of(&comm, root)?;
    let takes_part = root.is_caller() || root.serves_caller();
    let data = if takes_part { data.buffer()? } else { Buffer::EMPTY };
    form.perform(comm, Broadcast { root, data })
}

#[inline(always)]
pub fn mpi_gather(
    send: Side,
    receive: Side,
    root: Arg<c_int>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    let root = root_of(&comm, root)?;
    if root.is_caller() && root.serves_caller() && comm.rank() > 0 {
        send.check_apart_from(receive)?;
    }
    form.perform(comm, gather(send, receive, root, &comm)?)
}

#[inline(always)]
pub fn mpi_gatherv(
    send: Side,
    receive: VariedSide,
    root: Arg<c_int>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    let root = root_of(&comm, root)?;
    form.perform(comm, gather(send, receive, root, &comm)?)
}

#[inline(always)]
pub fn mpi_scatter(
    send: Side,
    receive: Side,
    root: Arg<c_int>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    let root = root_of(&comm, root)?;
    if root.is_caller() && root.serves_caller() && comm.rank() > 0 {
        send.check_apart_from(receive)?;
    }
    form.perform(comm, scatter(send, receive, root, &comm)?)
}

#[inline(always)]
pub fn mpi_scatterv(
    send: VariedSide,
    receive: Side,
    root: Arg<c_int>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    let root = root_of(&comm, root)?;
    form.perform(comm, scatter(send, receive, root, &comm)?)
}

#[inline(always)]
pub fn mpi_allgather(send: Side, receive: Side, comm: Ref<MPI_Comm>, form: Form) -> Result<()> {
    if comm.rank() > 0 {
        send.check_apart_from(receive)?;
    }
    form.perform(comm, allgather(send, receive, &comm)?)
}

#[inline(always)]
pub fn mpi_allgatherv(
    send: Side,
    receive: VariedSide,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    form.perform(comm, allgather(send, receive, &comm)?)
}

#[inline(always)]
pub fn mpi_alltoall(send: Side, receive: Side, comm: Ref<MPI_Comm>, form: Form) -> Result<()> {
    send.check_apart_from(receive)?;
    form.perform(comm, alltoall(send, receive, &comm)?)
}

#[inline(always)]
pub fn mpi_alltoallv(
    send: VariedSide,
    receive: VariedSide,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    form.perform(comm, alltoall(send, receive, &comm)?)
}

#[inline(always)]
pub fn mpi_alltoallw(
    send: VariedSide,
    receive: VariedSide,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    form.perform(comm, alltoall(send, receive, &comm)?)
}

/// The caller's own block and the root's blocks, each checked only where it counts.
#[inline(always)]
fn rooted<S: PerPeer>(
    own: Side,
    all: S,
    root: Root,
    comm: &Communicator,
) -> Result<(Option<Buffer>, Blocks)> {
    let own = match (root.serves_caller(), root.is_caller()) {
        (false, _) => None,
        (true, true) => own.unless_in_place(comm)?,
        (true, false) => Some(own.buffer()?),
    };
    Ok((own, if root.is_caller() { all.blocks(comm.peers().size())? } else { S::elsewhere() }))
}

#[inline(always)]
fn gather(send: Side, receive: impl PerPeer, root: Root, comm: &Communicator) -> Result<Gather> {
    let (send, receive) = rooted(send, receive, root, comm)?;
    Ok(Gather { root, send, receive })
}

#[inline(always)]
fn scatter(send: impl PerPeer, receive: Side, root: Root, comm: &Communicator) -> Result<Scatter> {
    let (receive, send) = rooted(receive, send, root, comm)?;
    Ok(Scatter { root, send, receive })
}

#[inline(always)]
fn allgather(send: Side, receive: impl PerPeer, comm: &Communicator) -> Result<Allgather> {
    Ok(Allgather {
        send: send.unless_in_place(comm)?,
        receive: receive.blocks(comm.peers().size())?,
    })
}

#[inline(always)]
fn alltoall<S: PerPeer>(send: S, receive: S, comm: &Communicator) -> Result<Alltoall> {
    let peers = comm.peers().size();
    let send = if is_in_place(send.address(), comm) { None } else { Some(send.blocks(peers)?) };
    Ok(Alltoall { send, receive: receive.blocks(peers)? })
}
