//! A send and a receive in one call.

use weft_comm::Destination;
use weft_comm::buffered::Parcel;
use weft_comm::request::{Exchange, completed};
use weft_datatype::Buffer;
use weft_pml::{Engine, Pattern, Pml, Request, SendMode, out_of_line};

use super::{Data, Tag, TagOrAny};
use crate::prelude::*;
use crate::request;
use crate::status::{NO_PROCESS, deliver};

#[inline(always)]
pub fn mpi_sendrecv(
    outgoing: Data,
    dest: Arg<c_int>,
    send_tag: Tag,
    incoming: Data,
    source: Arg<c_int>,
    receive_tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let (pml, to, from) = (comm.pml(), comm.to(dest, send_tag)?, comm.from(source, receive_tag)?);
    if let (Some(to), Some(from), Some(outgoing), Some(incoming)) =
        (to, from, outgoing.plain(), incoming.plain())
    {
        return deliver(&pml.sendrecv(to.peer, to.envelope, outgoing, from, incoming), status);
    }
    out_of_line(move || {
        exchange(pml, (to, outgoing.checked()?), (from, incoming.checked()?), status)
    })
}

fn exchange(
    pml: &Pml,
    (to, outgoing): (Option<Destination>, Buffer),
    (from, incoming): (Option<Pattern>, Buffer),
    status: Option<&MPI_Status>,
) -> Result<()> {
    let received = match (to, from) {
        (Some(to), Some(from)) => pml.sendrecv(to.peer, to.envelope, outgoing, from, incoming),
        (Some(to), None) => {
            deliver(&pml.send(to.peer, to.envelope, outgoing, SendMode::Standard), None)?;
            NO_PROCESS
        }
        (None, Some(from)) => pml.recv(from, incoming),
        (None, None) => NO_PROCESS,
    };
    deliver(&received, status)
}

pub fn mpi_sendrecv_replace(
    data: Buffer,
    dest: Arg<c_int>,
    send_tag: Tag,
    source: Arg<c_int>,
    receive_tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    status: Option<&MPI_Status>,
) -> Result<()> {
    let mut copy = data.to_vec();
    // SAFETY: The copy outlives the exchange, which is complete when the call returns.
    let outgoing = unsafe { Buffer::contiguous(copy.as_mut_ptr(), copy.len()) };
    exchange(
        comm.pml(),
        (comm.to(dest, send_tag)?, outgoing),
        (comm.from(source, receive_tag)?, data),
        status,
    )
}

fn irecv(engine: &mut Engine, from: Option<Pattern>, data: Buffer) -> Request {
    match from {
        Some(pattern) => engine.irecv(pattern, data),
        None => completed(engine, NO_PROCESS),
    }
}

pub fn mpi_isendrecv(
    outgoing: Buffer,
    dest: Arg<c_int>,
    send_tag: Tag,
    incoming: Buffer,
    source: Arg<c_int>,
    receive_tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    let (to, from) = (comm.to(dest, send_tag)?, comm.from(source, receive_tag)?);
    let engine = &mut comm.pml().lock();
    let receive = irecv(engine, from, incoming);
    let send = to.map_or(Request::SENT, |to| to.isend(engine, outgoing, SendMode::Standard));
    request.set(request::of(Exchange::new(send, receive))?);
    Ok(())
}

pub fn mpi_isendrecv_replace(
    data: Buffer,
    dest: Arg<c_int>,
    send_tag: Tag,
    source: Arg<c_int>,
    receive_tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    let (to, from) = (comm.to(dest, send_tag)?, comm.from(source, receive_tag)?);
    let outgoing = to.map(|to| (to, data.to_vec()));
    let engine = &mut comm.pml().lock();
    let receive = irecv(engine, from, data);
    request.set(match outgoing {
        Some((to, copy)) => {
            request::of(Exchange::replacing(Parcel::send(engine, to, copy), receive))?
        }
        None => request::plain(receive),
    });
    Ok(())
}
