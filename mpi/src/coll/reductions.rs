//! Collectives that combine data.

use weft_comm::Communicator;
use weft_comm::collective::{Allreduce, Bystander, Operands, Pieces, Reduce, ReduceScatter, Scan};

use super::sides::{Ends, Type, check_apart, checked_address, is_in_place, nth};
use super::{Form, operators, root_of};
use crate::prelude::*;

/// The arguments that every reduction has.
#[derive(Clone, Copy)]
struct Call {
    ends: Ends,
    datatype: Type,
    op: Arg<MPI_Op>,
}

impl Call {
    /// With no count to receive, `recvbuf` means nothing on this rank and is not checked.
    ///
    /// # Safety
    /// The buffers must hold these many elements until the collective ends.
    #[inline(always)]
    unsafe fn operands(
        self,
        comm: &Communicator,
        sent: usize,
        received: Option<usize>,
    ) -> Result<Operands> {
        let Self { ends: Ends { send: sendbuf, receive: recvbuf }, datatype, op } = self;
        let source =
            if received.is_some() && is_in_place(sendbuf, comm) { recvbuf } else { sendbuf };
        if sent > 0 && received.is_some_and(|count| count > 0) {
            check_apart(sendbuf, recvbuf)?;
        }
        let operator = operators::of(op, datatype)?;
        let send = (checked_address(source, sent, datatype, operator.size())?, sent);
        let receive = match received {
            Some(count) => (checked_address(recvbuf, count, datatype, operator.size())?, count),
            None => (std::ptr::null_mut(), 0),
        };
        // SAFETY: The caller's promise is the same.
        Ok(unsafe { Operands::new(send, receive, operator) })
    }
}

#[inline(always)]
pub unsafe fn mpi_allreduce(
    ends: Ends,
    count: usize,
    datatype: Type,
    op: Arg<MPI_Op>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    let call = Call { ends, datatype, op };
    // SAFETY: The caller vouches for both buffers.
    form.perform(comm, Allreduce(unsafe { call.operands(&comm, count, Some(count)) }?))
}

#[inline(always)]
pub unsafe fn mpi_reduce(
    ends: Ends,
    count: usize,
    datatype: Type,
    op: Arg<MPI_Op>,
    root: Arg<c_int>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    let root = root_of(&comm, root)?;
    if !root.serves_caller() && !root.is_caller() {
        return form.perform(comm, Bystander);
    }
    // The root of an intercommunicator has no operands of its own.
    let (send, sent) = if root.serves_caller() { (ends.send, count) } else { (ends.receive, 0) };
    let ends = Ends { send, ..ends };
    let call = Call { ends, datatype, op };
    // SAFETY: The caller vouches for both buffers.
    let operands = unsafe { call.operands(&comm, sent, root.is_caller().then_some(count)) }?;
    form.perform(comm, Reduce { root, operands })
}

#[inline(always)]
pub unsafe fn mpi_scan(
    ends: Ends,
    count: usize,
    datatype: Type,
    op: Arg<MPI_Op>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    let call = Call { ends, datatype, op };
    // SAFETY: The caller vouches for both buffers.
    let operands = unsafe { call.operands(&comm, count, Some(count)) }?;
    form.perform(comm, Scan::new(&comm, operands, true)?)
}

#[inline(always)]
pub unsafe fn mpi_exscan(
    ends: Ends,
    count: usize,
    datatype: Type,
    op: Arg<MPI_Op>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    let uses_recvbuf = comm.rank() > 0 || is_in_place(ends.send, &comm);
    let call = Call { ends, datatype, op };
    // SAFETY: The caller vouches for both buffers.
    let operands = unsafe { call.operands(&comm, count, uses_recvbuf.then_some(count)) }?;
    form.perform(comm, Scan::new(&comm, operands, false)?)
}

#[inline(always)]
pub unsafe fn mpi_reduce_scatter_block(
    ends: Ends,
    recvcount: usize,
    datatype: Type,
    op: Arg<MPI_Op>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    let total = recvcount.saturating_mul(comm.size());
    let call = Call { ends, datatype, op };
    // SAFETY: The caller vouches for both buffers.
    let operands = unsafe { call.operands(&comm, total, Some(recvcount)) }?;
    form.perform(comm, ReduceScatter { operands, pieces: Pieces::Even(recvcount) })
}

#[inline(always)]
pub unsafe fn mpi_reduce_scatter(
    ends: Ends,
    recvcounts: Numbers,
    datatype: Type,
    op: Arg<MPI_Op>,
    comm: Ref<MPI_Comm>,
    form: Form,
) -> Result<()> {
    // SAFETY: The caller vouches for a count for each rank of its group.
    let pieces =
        Pieces::varied(comm.size(), |rank| unsafe { nth(recvcounts, rank) }?.check(count))?;
    let (total, own) = (pieces.of(comm.size() - 1).end, pieces.of(comm.rank()).len());
    let call = Call { ends, datatype, op };
    // SAFETY: The caller vouches for both buffers.
    let operands = unsafe { call.operands(&comm, total, Some(own)) }?;
    form.perform(comm, ReduceScatter { operands, pieces })
}
