//! Buffered sends, and the buffers of the process and of communicators.
//!
//! An attached buffer sets how much may be waiting. The copies themselves are on the heap, where
//! messages that leave out of order cannot fragment the allowance.

use std::sync::{Arc, Mutex};

use weft_comm::buffered::{OVERHEAD, Outbox};
use weft_datatype::Buffer;
use weft_pml::Request;

use super::Tag;
use crate::attributes::Opaque;
use crate::lifecycle::runtime;
use crate::objects::Comm;
use crate::prelude::*;
use crate::{lock, request};

const _: () = assert!(OVERHEAD <= MPI_BSEND_OVERHEAD as usize);

/// A place for one attached buffer.
#[derive(Default)]
pub struct Socket(Mutex<Option<Attached>>);

#[derive(Clone)]
struct Attached {
    address: Opaque,
    size: usize,
    outbox: Arc<Outbox>,
}

static PROCESS: Socket = Socket(Mutex::new(None));

impl Socket {
    fn outbox(&self) -> Option<Arc<Outbox>> {
        lock(&self.0).as_ref().map(|attached| attached.outbox.clone())
    }

    fn attach(&self, address: *mut c_void, size: Arg<i64>) -> Result<()> {
        let automatic = address == MPI_BUFFER_AUTOMATIC;
        let size = if automatic { 0 } else { size.check(count)? };
        ensure!(size == 0 || !address.is_null(), MPI_ERR_BUFFER, "`buffer` is null");
        let mut socket = lock(&self.0);
        ensure!(socket.is_none(), MPI_ERR_BUFFER, "a buffer is attached already; detach it first");
        let outbox = Arc::new(Outbox::new(if automatic { usize::MAX } else { size }));
        *socket = Some(Attached { address: Opaque(address), size, outbox });
        Ok(())
    }

    fn detach(&self, address: Out<*mut c_void>, size: Number) -> Result<()> {
        let flushed = self.flush();
        let attached = lock(&self.0).take();
        address.set(attached.as_ref().map_or(std::ptr::null_mut(), |attached| attached.address.0));
        size.set(attached.map_or(0, |attached| attached.size as i64));
        flushed
    }

    fn iflush(&self) -> Result<MPI_Request> {
        self.outbox()
            .map_or(Ok(request::plain(Request::SENT)), |outbox| request::of(outbox.flush()))
    }

    fn flush(&self) -> Result<()> {
        request::single::mpi_wait(&self.iflush()?.into(), None)
    }
}

/// The communicator's own buffer, else the process's, else one with no room.
pub(super) fn outbox_of(comm: &Comm) -> Arc<Outbox> {
    comm.buffer.outbox().or_else(|| PROCESS.outbox()).unwrap_or_else(|| Arc::new(Outbox::new(0)))
}

pub fn mpi_bsend(data: Buffer, dest: Arg<c_int>, tag: Tag, comm: Ref<MPI_Comm>) -> Result<()> {
    let Some(to) = comm.to(dest, tag)? else { return Ok(()) };
    let outbox = outbox_of(&comm);
    // Progress comes first, because it may make room.
    Ok(comm.pml().test(|engine| outbox.send(engine, to, &data))?)
}

pub fn mpi_ibsend(
    data: Buffer,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    mpi_bsend(data, dest, tag, comm).map(|()| request.set(request::plain(Request::SENT)))
}

pub fn mpi_buffer_attach(buffer: *mut c_void, size: Arg<i64>) -> Result<()> {
    runtime().and_then(|_| PROCESS.attach(buffer, size))
}

pub fn mpi_buffer_detach(address: Out<*mut c_void>, size: Number) -> Result<()> {
    PROCESS.detach(address, size)
}

pub fn mpi_buffer_flush() -> Result<()> {
    PROCESS.flush()
}

pub fn mpi_buffer_iflush(request: Out<MPI_Request>) -> Result<()> {
    PROCESS.iflush().map(|made| request.set(made))
}

pub fn mpi_comm_attach_buffer(
    comm: Ref<MPI_Comm>,
    buffer: *mut c_void,
    size: Arg<i64>,
) -> Result<()> {
    comm.buffer.attach(buffer, size)
}

pub fn mpi_comm_detach_buffer(
    comm: Ref<MPI_Comm>,
    address: Out<*mut c_void>,
    size: Number,
) -> Result<()> {
    comm.buffer.detach(address, size)
}

pub fn mpi_comm_flush_buffer(comm: Ref<MPI_Comm>) -> Result<()> {
    comm.buffer.flush()
}

pub fn mpi_comm_iflush_buffer(comm: Ref<MPI_Comm>, request: Out<MPI_Request>) -> Result<()> {
    comm.buffer.iflush().map(|made| request.set(made))
}
