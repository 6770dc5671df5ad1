//! Collectives that only move data.

use weft_comm::Communicator;
use weft_comm::collective::{
    Allgather, Alltoall, Barrier, Blocks, Broadcast, Gather, Root, Scatter,
};
use weft_datatype::Buffer;

use super::sides::{Address, Count, PerPeer, Side, Type, Types, VariedSide, is_in_place};
use super::{Form, root_of};
use crate::prelude::*;

#[inline(always)]
pub fn mpi_barrier(comm: Ref<MPI_Comm>, form: Form) -> Result<()> {
    form.perform(comm, Barrier)
}

#[inline(always)]
pub unsafe fn mpi_bcast(
    buffer: Address,
    count: Count,
    datatype: Type,
    root: Arg<c_int>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for the buffer.
    let side = unsafe { Side::new(buffer, count, datatype) };
    let root = root_of(&comm, root)?;
    let takes_part = root.is_caller() || root.serves_caller();
    let data = if takes_part { side.buffer()? } else { Buffer::EMPTY };
    form.perform(comm, Broadcast { root, data })
}

#[inline(always)]
pub unsafe fn mpi_gather(
    sendbuf: Address,
    sendcount: Count,
    sendtype: Type,
    recvbuf: Address,
    recvcount: Count,
    recvtype: Type,
    root: Arg<c_int>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for both sides.
    let (send, receive) = unsafe {
        (Side::new(sendbuf, sendcount, sendtype), Side::new(recvbuf, recvcount, recvtype))
    };
    let root = root_of(&comm, root)?;
    if root.is_caller() && root.serves_caller() && comm.rank() > 0 {
        send.check_apart_from(receive)?;
    }
    form.perform(comm, gather(send, receive, root, &comm)?)
}

#[inline(always)]
pub unsafe fn mpi_gatherv(
    sendbuf: Address,
    sendcount: Count,
    sendtype: Type,
    recvbuf: Address,
    recvcounts: Numbers,
    displs: Numbers,
    recvtype: Type,
    root: Arg<c_int>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for both sides.
    let (send, receive) = unsafe {
        (
            Side::new(sendbuf, sendcount, sendtype),
            VariedSide::new(recvbuf, recvcounts, displs, Types::One(recvtype)),
        )
    };
    let root = root_of(&comm, root)?;
    form.perform(comm, gather(send, receive, root, &comm)?)
}

#[inline(always)]
pub unsafe fn mpi_scatter(
    sendbuf: Address,
    sendcount: Count,
    sendtype: Type,
    recvbuf: Address,
    recvcount: Count,
    recvtype: Type,
    root: Arg<c_int>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for both sides.
    let (send, receive) = unsafe {
        (Side::new(sendbuf, sendcount, sendtype), Side::new(recvbuf, recvcount, recvtype))
    };
    let root = root_of(&comm, root)?;
    if root.is_caller() && root.serves_caller() && comm.rank() > 0 {
        send.check_apart_from(receive)?;
    }
    form.perform(comm, scatter(send, receive, root, &comm)?)
}

#[inline(always)]
pub unsafe fn mpi_scatterv(
    sendbuf: Address,
    sendcounts: Numbers,
    displs: Numbers,
    sendtype: Type,
    recvbuf: Address,
    recvcount: Count,
    recvtype: Type,
    root: Arg<c_int>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for both sides.
    let (send, receive) = unsafe {
        (
            VariedSide::new(sendbuf, sendcounts, displs, Types::One(sendtype)),
            Side::new(recvbuf, recvcount, recvtype),
        )
    };
    let root = root_of(&comm, root)?;
    form.perform(comm, scatter(send, receive, root, &comm)?)
}

#[inline(always)]
pub unsafe fn mpi_allgather(
    sendbuf: Address,
    sendcount: Count,
    sendtype: Type,
    recvbuf: Address,
    recvcount: Count,
    recvtype: Type,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for both sides.
    let (send, receive) = unsafe {
        (Side::new(sendbuf, sendcount, sendtype), Side::new(recvbuf, recvcount, recvtype))
    };
    if comm.rank() > 0 {
        send.check_apart_from(receive)?;
    }
    form.perform(comm, allgather(send, receive, &comm)?)
}

#[inline(always)]
pub unsafe fn mpi_allgatherv(
    sendbuf: Address,
    sendcount: Count,
    sendtype: Type,
    recvbuf: Address,
    recvcounts: Numbers,
    displs: Numbers,
    recvtype: Type,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for both sides.
    let (send, receive) = unsafe {
        (
            Side::new(sendbuf, sendcount, sendtype),
            VariedSide::new(recvbuf, recvcounts, displs, Types::One(recvtype)),
        )
    };
    form.perform(comm, allgather(send, receive, &comm)?)
}

#[inline(always)]
pub unsafe fn mpi_alltoall(
    sendbuf: Address,
    sendcount: Count,
    sendtype: Type,
    recvbuf: Address,
    recvcount: Count,
    recvtype: Type,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for both sides.
    let (send, receive) = unsafe {
        (Side::new(sendbuf, sendcount, sendtype), Side::new(recvbuf, recvcount, recvtype))
    };
    send.check_apart_from(receive)?;
    form.perform(comm, alltoall(send, receive, &comm)?)
}

#[inline(always)]
pub unsafe fn mpi_alltoallv(
    sendbuf: Address,
    sendcounts: Numbers,
    sdispls: Numbers,
    sendtype: Type,
    recvbuf: Address,
    recvcounts: Numbers,
    rdispls: Numbers,
    recvtype: Type,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for both sides.
    let (send, receive) = unsafe {
        (
            VariedSide::new(sendbuf, sendcounts, sdispls, Types::One(sendtype)),
            VariedSide::new(recvbuf, recvcounts, rdispls, Types::One(recvtype)),
        )
    };
    form.perform(comm, alltoall(send, receive, &comm)?)
}

#[inline(always)]
pub unsafe fn mpi_alltoallw(
    sendbuf: Address,
    sendcounts: Numbers,
    sdispls: Numbers,
    sendtypes: Array<MPI_Datatype>,
    recvbuf: Address,
    recvcounts: Numbers,
    rdispls: Numbers,
    recvtypes: Array<MPI_Datatype>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for both sides.
    let (send, receive) = unsafe {
        (
            VariedSide::new(sendbuf, sendcounts, sdispls, Types::Each(sendtypes)),
            VariedSide::new(recvbuf, recvcounts, rdispls, Types::Each(recvtypes)),
        )
    };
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
