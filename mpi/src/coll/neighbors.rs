//! Collectives among the neighbours in a topology.

use weft_comm::Communicator;
use weft_comm::collective::NeighborExchange;

use super::Form;
use super::sides::{Address, Count, PerPeer, Side, Type, Types, VariedSide};
use crate::prelude::*;

#[inline(always)]
pub unsafe fn mpi_neighbor_allgather(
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
    form.perform(comm, allgather(send, receive, &comm)?)
}

#[inline(always)]
pub unsafe fn mpi_neighbor_allgatherv(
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
pub unsafe fn mpi_neighbor_alltoall(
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
    form.perform(comm, alltoall(send, receive, &comm)?)
}

#[inline(always)]
pub unsafe fn mpi_neighbor_alltoallv(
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
pub unsafe fn mpi_neighbor_alltoallw(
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

fn allgather(send: Side, receive: impl PerPeer, comm: &Communicator) -> Result<NeighborExchange> {
    let topology = comm.topology()?;
    let (send, receive) = (send.buffer()?, receive.blocks(topology.sources().len())?);
    Ok(NeighborExchange::new(topology, |_| send.clone(), |index| receive.block(index)))
}

fn alltoall<S: PerPeer>(send: S, receive: S, comm: &Communicator) -> Result<NeighborExchange> {
    let topology = comm.topology()?;
    let send = send.blocks(topology.destinations().len())?;
    let receive = receive.blocks(topology.sources().len())?;
    Ok(NeighborExchange::new(topology, |index| send.block(index), |index| receive.block(index)))
}
