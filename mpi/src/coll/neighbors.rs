//! Collectives among the neighbours in a topology.

use weft_comm::Communicator;
use weft_comm::collective::NeighborExchange;

use super::Form;
use super::sides::{PerPeer, Side, VariedSide};
use crate::prelude::*;

pub fn mpi_neighbor_allgather(
    send: Side,
    receive: Side,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    form.perform(comm, allgather(send, receive, &comm)?)
}

pub fn mpi_neighbor_allgatherv(
    send: Side,
    receive: VariedSide,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    form.perform(comm, allgather(send, receive, &comm)?)
}

pub fn mpi_neighbor_alltoall(
    send: Side,
    receive: Side,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    form.perform(comm, alltoall(send, receive, &comm)?)
}

pub fn mpi_neighbor_alltoallv(
    send: VariedSide,
    receive: VariedSide,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    form.perform(comm, alltoall(send, receive, &comm)?)
}

pub fn mpi_neighbor_alltoallw(
    send: VariedSide,
    receive: VariedSide,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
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
