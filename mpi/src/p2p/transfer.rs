//! Plain sends and receives: the hot path. A ready send is a standard one.

use weft_comm::request::completed;
use weft_datatype::Buffer;
use weft_pml::{Request, SendMode};

use super::{Tag, TagOrAny};
use crate::prelude::*;
use crate::request;
use crate::status::{NO_PROCESS, deliver};

#[inline(always)]
fn send(
    mode: SendMode,
    data: Buffer,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
) -> Result<()> {
    let Some(to) = comm.to(dest, tag)? else { return Ok(()) };
    deliver(&comm.pml().send(to.peer, to.envelope, data, mode), None)
}

#[inline(always)]
fn isend(
    mode: SendMode,
    data: Buffer,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
) -> Result<MPI_Request> {
    Ok(request::plain(match comm.to(dest, tag)? {
        Some(to) => comm.pml().isend(to.peer, to.envelope, data, mode),
        None => Request::SENT,
    }))
}

#[inline(always)]
pub fn mpi_send(data: Buffer, dest: Arg<c_int>, tag: Tag, comm: Ref<MPI_Comm>) -> Result<()> {
    send(SendMode::Standard, data, dest, tag, comm)
}

pub use self::mpi_send as mpi_rsend;

pub fn mpi_ssend(data: Buffer, dest: Arg<c_int>, tag: Tag, comm: Ref<MPI_Comm>) -> Result<()> {
    send(SendMode::Synchronous, data, dest, tag, comm)
}

#[inline(always)]
pub fn mpi_isend(
    data: Buffer,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    isend(SendMode::Standard, data, dest, tag, comm).map(|made| request.set(made))
}

pub use self::mpi_isend as mpi_irsend;

pub fn mpi_issend(
    data: Buffer,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    isend(SendMode::Synchronous, data, dest, tag, comm).map(|made| request.set(made))
}

#[inline(always)]
pub fn mpi_recv(
    data: Buffer,
    source: Arg<c_int>,
    tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    match comm.from(source, tag)? {
        Some(pattern) => deliver(&comm.pml().recv(pattern, data), status),
        None => deliver(&NO_PROCESS, status),
    }
}

#[inline(always)]
pub fn mpi_irecv(
    data: Buffer,
    source: Arg<c_int>,
    tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    request.set(request::plain(match comm.from(source, tag)? {
        Some(pattern) => comm.pml().irecv(pattern, data),
        None => completed(&mut comm.pml().lock(), NO_PROCESS),
    }));
    Ok(())
}
