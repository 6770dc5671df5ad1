//! Partitioned sends and receives.

use std::any::Any;

use weft_comm::partitioned::{PartitionedReceive, PartitionedSend};
use weft_datatype::Buffer;
use weft_pml::SendMode;

use super::persistent::{receiving, sending};
use super::{Tag, TagOrAny};
use crate::info::Info;
use crate::lifecycle::runtime;
use crate::prelude::*;
use crate::request::{self, Object};

/// # Safety
/// `buf` must hold `partitions` times `count` elements for as long as the request lives.
unsafe fn whole(
    buf: Arg<*const c_void>,
    partitions: usize,
    count: usize,
    datatype: Arg<MPI_Datatype>,
) -> Result<Buffer> {
    // SAFETY: The caller's promise is the same. A product too large to count is refused there.
    unsafe { crate::datatype::buffer(buf, partitions.saturating_mul(count), datatype) }
}

/// # Safety
/// As for [`whole`].
pub unsafe fn mpi_psend_init(
    buf: Arg<*const c_void>,
    partitions: usize,
    count: usize,
    datatype: Arg<MPI_Datatype>,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
    _hints: Info,
    request: Out<MPI_Request>,
) -> Result<()> {
    // SAFETY: The caller's promise is the same.
    let data = unsafe { whole(buf, partitions, count, datatype) }?;
    let action = sending(&comm, dest, tag, SendMode::Standard)?;
    let send = PartitionedSend::new(&comm, &comm.channels, action, data, partitions);
    request::on(comm.handle(), send).map(|made| request.set(made))
}

/// # Safety
/// As for [`whole`].
pub unsafe fn mpi_precv_init(
    buf: Arg<*const c_void>,
    partitions: usize,
    count: usize,
    datatype: Arg<MPI_Datatype>,
    source: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
    _hints: Info,
    request: Out<MPI_Request>,
) -> Result<()> {
    // SAFETY: The caller's promise is the same.
    let data = unsafe { whole(buf, partitions, count, datatype) }?;
    ensure!(*source != MPI_ANY_SOURCE, MPI_ERR_RANK, "`source` cannot be MPI_ANY_SOURCE here");
    let action = receiving(&comm, source, TagOrAny(tag.0))?;
    let receive = PartitionedReceive::new(&comm, &comm.channels, action, data, partitions);
    request::on(comm.handle(), receive).map(|made| request.set(made))
}

/// Runs `action` on a request of the kind `T`, which the call `maker` makes.
fn with<T: Any, U>(
    request: &Object,
    maker: &'static str,
    action: impl FnOnce(&T) -> weft_comm::Result<U>,
) -> Result<U> {
    let wrong_kind = || error!(MPI_ERR_REQUEST, "it does not come from {maker}").about("request");
    let result = request.downcast().ok_or_else(wrong_kind).and_then(|kind| Ok(action(kind)?));
    result.map_err(|error| request.claim(error))
}

fn mark_ready(request: &Object, partitions: impl IntoIterator<Item = c_int>) -> Result<()> {
    let engine = &mut runtime()?.pml.lock();
    with(request, "MPI_Psend_init", |send: &PartitionedSend| {
        partitions.into_iter().try_for_each(|partition| send.mark_ready(engine, partition.into()))
    })
}

pub fn mpi_pready(partition: c_int, request: Ref<MPI_Request>) -> Result<()> {
    mark_ready(&request, [partition])
}

pub fn mpi_pready_range(first: c_int, last: c_int, request: Ref<MPI_Request>) -> Result<()> {
    mark_ready(&request, first..=last)
}

/// # Safety
/// `partitions` must have `len` entries.
pub unsafe fn mpi_pready_list(
    len: usize,
    partitions: Array<c_int>,
    request: Ref<MPI_Request>,
) -> Result<()> {
    // SAFETY: The caller's promise is the same.
    mark_ready(&request, unsafe { partitions.slice(len) }?.iter().copied())
}

pub fn mpi_parrived(
    request: Option<Ref<MPI_Request>>,
    partition: i64,
    flag: Out<c_int>,
) -> Result<()> {
    let pml = &runtime()?.pml;
    let arrived = request.map_or(Ok(true), |request| {
        with(&request, "MPI_Precv_init", |receive: &PartitionedReceive| {
            pml.test(|engine| receive.has_arrived(engine, partition))
        })
    });
    arrived.map(|arrived| flag.set(arrived.into()))
}
