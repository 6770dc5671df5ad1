//! Setting up persistent sends and receives.

use weft_comm::request::{Action, Persistent};
use weft_datatype::Buffer;
use weft_pml::{SendMode, Status};

use super::{Tag, TagOrAny, buffered};
use crate::objects::Comm;
use crate::prelude::*;
use crate::request;
use crate::status::NO_PROCESS;

pub(super) fn sending(comm: &Comm, dest: Arg<c_int>, tag: Tag, mode: SendMode) -> Result<Action> {
    Ok(comm.to(dest, tag)?.map_or(Action::Nothing(Status::SENT), |to| Action::Send(to, mode)))
}

pub(super) fn receiving(comm: &Comm, source: Arg<c_int>, tag: TagOrAny) -> Result<Action> {
    Ok(comm.from(source, tag)?.map_or(Action::Nothing(NO_PROCESS), Action::Receive))
}

fn set_up(
    action: Action,
    data: Buffer,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    let persistent = Persistent::new(&mut comm.pml().lock(), action, data);
    request.set(request::on(comm.handle(), persistent)?);
    Ok(())
}

pub fn mpi_send_init(
    data: Buffer,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    set_up(sending(&comm, dest, tag, SendMode::Standard)?, data, comm, request)
}

pub use self::mpi_send_init as mpi_rsend_init;

pub fn mpi_ssend_init(
    data: Buffer,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    set_up(sending(&comm, dest, tag, SendMode::Synchronous)?, data, comm, request)
}

pub fn mpi_bsend_init(
    data: Buffer,
    dest: Arg<c_int>,
    tag: Tag,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    let shared = comm.share();
    let outbox = Box::new(move || buffered::outbox_of(&shared));
    let action = comm.to(dest, tag)?.map(|to| Action::BufferedSend(to, outbox));
    set_up(action.unwrap_or(Action::Nothing(Status::SENT)), data, comm, request)
}

pub fn mpi_recv_init(
    data: Buffer,
    source: Arg<c_int>,
    tag: TagOrAny,
    comm: Ref<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    set_up(receiving(&comm, source, tag)?, data, comm, request)
}
