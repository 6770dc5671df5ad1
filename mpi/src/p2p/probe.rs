//! Probes, and the receives of messages that matched probes have set aside.

use weft_comm::request::completed;
use weft_datatype::Buffer;
use weft_pml::{Engine, Message, Pattern, Pml, Request, Status, out_of_line};

use super::TagOrAny;
use crate::lifecycle::runtime;
use crate::prelude::*;
use crate::request;
use crate::status::{NO_PROCESS, deliver};

fn claim(engine: &mut Engine, pattern: Pattern) -> Option<(MPI_Message, Status)> {
    let (message, status) = engine.claim(pattern)?;
    Some((MPI_Message::wrap(message.to_bits()), status))
}

pub fn mpi_probe(
    source: Arg<c_int>,
    tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let wait = |pattern| comm.pml().wait_until(|engine| engine.probe(pattern));
    deliver(&comm.from(source, tag)?.map_or(NO_PROCESS, wait), status)
}

#[inline(always)]
pub fn mpi_iprobe(
    source: Arg<c_int>,
    tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    flag: Out<c_int>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let pattern = comm.from(source, tag)?;
    if pattern.is_some_and(
        #[inline(always)]
        |pattern| comm.pml().finds_nothing(pattern),
    ) {
        flag.set(0);
        return Ok(());
    }
    out_of_line(move || {
        let found = pattern.map_or(Some(NO_PROCESS), |pattern| comm.pml().lock().glance(pattern));
        flag.set(found.is_some().into());
        found.map_or(Ok(()), |found| deliver(&found, status))
    })
}

pub fn mpi_mprobe(
    source: Arg<c_int>,
    tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    message: Out<MPI_Message>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let wait = |pattern| comm.pml().wait_until(|engine| claim(engine, pattern));
    let (claimed, found) = comm.from(source, tag)?.map_or((MPI_MESSAGE_NO_PROC, NO_PROCESS), wait);
    message.set(claimed);
    deliver(&found, status)
}

pub fn mpi_improbe(
    source: Arg<c_int>,
    tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    flag: Out<c_int>,
    message: Out<MPI_Message>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let test = |pattern| comm.pml().test(|engine| claim(engine, pattern));
    let found = comm.from(source, tag)?.map_or(Some((MPI_MESSAGE_NO_PROC, NO_PROCESS)), test);
    flag.set(found.is_some().into());
    message.set(found.map_or(MPI_MESSAGE_NULL, |(claimed, _)| claimed));
    found.map_or(Ok(()), |(_, found)| deliver(&found, status))
}

fn receive(pml: &Pml, data: Buffer, message: Arg<Out<MPI_Message>>) -> Result<Request> {
    let handle = message.get();
    let started = match handle.wrapped() {
        Some(bits) => pml.lock().irecv_claimed(Message::from_bits(bits), data).ok(),
        None => (handle == MPI_MESSAGE_NO_PROC).then(|| completed(&mut pml.lock(), NO_PROCESS)),
    };
    let stale = || handle::invalid_as(MPI_ERR_REQUEST, handle).about(message.name);
    started.inspect(|_| message.set(MPI_MESSAGE_NULL)).ok_or_else(stale)
}

pub fn mpi_mrecv(
    data: Buffer,
    message: Arg<Out<MPI_Message>>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let pml = &runtime()?.pml;
    let received = pml.wait(receive(pml, data, message)?);
    deliver(&received.expect("nobody else has the request"), status)
}

pub fn mpi_imrecv(
    data: Buffer,
    message: Arg<Out<MPI_Message>>,
    request: Out<MPI_Request>,
) -> Result<()> {
    request.set(request::plain(receive(&runtime()?.pml, data, message)?));
    Ok(())
}
