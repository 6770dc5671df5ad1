//! Plain sends and receives: the hot path. A ready send is a standard one.

use weft_comm::request::completed;
use weft_pml::{Request, SendMode};

use super::{Data, Tag, TagOrAny};
use crate::prelude::*;
use crate::request;
use crate::status::{NO_PROCESS, deliver};

#[inline(always)]
fn send(mode: SendMode, data: Data, dest: Arg<c_int>, tag: Tag, comm: Ref<MPI_Comm>) -> Result<()> {
    let Some(to) = comm.to(dest, tag)? else { return data.checked().map(drop) };
    data.with(
        #[inline(always)]
        move |buffer| deliver(&comm.pml().send(to.peer, to.envelope, buffer, mode), None),
    )
}

#[inline(always)]
fn isend(
    mode: SendMode,
    data: Data,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
) -> Result<MPI_Request> {
    let Some(to) = comm.to(dest, tag)? else {
        return data.checked().map(|_| request::plain(Request::SENT));
    };
    data.with(
        #[inline(always)]
        move |buffer| Ok(request::plain(comm.pml().isend(to.peer, to.envelope, buffer, mode))),
    )
}

#[inline(always)]
pub fn mpi_send(data: Data, dest: Arg<c_int>, tag: Tag, comm: Ref<MPI_Comm>) -> Result<()> {
    send(SendMode::Standard, data, dest, tag, comm)
}

pub use self::mpi_send as mpi_rsend;

pub fn mpi_ssend(data: Data, dest: Arg<c_int>, tag: Tag, comm: Ref<MPI_Comm>) -> Result<()> {
    send(SendMode::Synchronous, data, dest, tag, comm)
}

#[inline(always)]
pub fn mpi_isend(
    data: Data,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    isend(SendMode::Standard, data, dest, tag, comm).map(|made| request.set(made))
}

pub use self::mpi_isend as mpi_irsend;

pub fn mpi_issend(
    data: Data,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    isend(SendMode::Synchronous, data, dest, tag, comm).map(|made| request.set(made))
}

#[inline(always)]
pub fn mpi_recv(
    data: Data,
    source: Arg<c_int>,
    tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    match comm.from(source, tag)? {
        Some(pattern) => data.with(
            #[inline(always)]
            move |buffer| deliver(&comm.pml().recv(pattern, buffer), status),
        ),
        None => data.checked().and_then(|_| deliver(&NO_PROCESS, status)),
    }
}

#[inline(always)]
pub fn mpi_irecv(
    data: Data,
    source: Arg<c_int>,
    tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    request.set(request::plain(match comm.from(source, tag)? {
        Some(pattern) => data.with(
            #[inline(always)]
            move |buffer| Ok(comm.pml().irecv(pattern, buffer)),
        )?,
        None => data.checked().map(|_| completed(&mut comm.pml().lock(), NO_PROCESS))?,
    }));
    Ok(())
}
