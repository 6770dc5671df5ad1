//! Making communicators.

use weft_comm::{Bridge, Communicator};

use super::mpi_comm_set_info;
use crate::coll::collective_request;
use crate::errhandler::Handler;
use crate::info::Info;
use crate::prelude::*;
use crate::{attributes, objects};

/// Gives the user the handle of a new communicator, which has its parent's error handler.
pub fn hand_out(
    parent: Ref<MPI_Comm>,
    child: Option<Communicator>,
    new: Out<MPI_Comm>,
) -> Result<()> {
    new.set(match child {
        Some(child) => objects::register(child, Handler::of(parent.handle())?)?,
        None => MPI_COMM_NULL,
    });
    Ok(())
}

/// The handle of a duplicate, with the attributes that their callbacks grant it.
fn register_duplicate(
    original: Ref<MPI_Comm>,
    duplicate: Communicator,
    hints: Info,
) -> Result<Ref<MPI_Comm>> {
    let duplicate = objects::register(duplicate, Handler::of(original.handle())?)?;
    mpi_comm_set_info(handle::get(duplicate)?, hints)?;
    // The copy's error is the one to report, even if undoing it fails too.
    attributes::copy_all(original.handle(), duplicate)
        .inspect_err(|_| drop(objects::free(duplicate)))?;
    handle::get(duplicate)
}

pub fn mpi_comm_dup(comm: Ref<MPI_Comm>, new: Out<MPI_Comm>) -> Result<()> {
    mpi_comm_dup_with_info(comm, Info::default(), new)
}

pub fn mpi_comm_dup_with_info(comm: Ref<MPI_Comm>, hints: Info, new: Out<MPI_Comm>) -> Result<()> {
    new.set(MPI_COMM_NULL);
    new.set(register_duplicate(comm, comm.duplicate()?, hints)?.handle());
    Ok(())
}

pub fn mpi_comm_idup(
    comm: Ref<MPI_Comm>,
    new: Out<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    mpi_comm_idup_with_info(comm, Info::default(), new, request)
}

pub fn mpi_comm_idup_with_info(
    comm: Ref<MPI_Comm>,
    hints: Info,
    new: Out<MPI_Comm>,
    request: Out<MPI_Request>,
) -> Result<()> {
    new.set(MPI_COMM_NULL);
    let duplicate = register_duplicate(comm, comm.unready_duplicate(), hints)?;
    let shared = duplicate.share();
    request.set(collective_request(
        comm,
        comm.start_new_context(move |context| shared.adopt(context)),
    )?);
    new.set(duplicate.handle());
    Ok(())
}

pub fn mpi_comm_split(
    comm: Ref<MPI_Comm>,
    color: Arg<c_int>,
    key: c_int,
    new: Out<MPI_Comm>,
) -> Result<()> {
    let color = color.check(|color| {
        let is_valid = color >= 0 || color == MPI_UNDEFINED;
        ensure!(is_valid, MPI_ERR_ARG, "{color} is negative, and not MPI_UNDEFINED");
        Ok(u32::try_from(color).ok())
    })?;
    hand_out(comm, comm.split(color, key)?, new)
}

/// A host is the only piece of hardware that Weft knows its ranks to share.
pub fn mpi_comm_split_type(
    comm: Ref<MPI_Comm>,
    split_type: Arg<c_int>,
    key: c_int,
    hints: Info,
    new: Out<MPI_Comm>,
) -> Result<()> {
    let by_host = split_type.check(|split_type| match split_type {
        MPI_COMM_TYPE_SHARED => Ok(true),
        MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED => {
            Ok(hints.get("mpi_hw_resource_type") == Some(b"mpi_shared_memory"))
        }
        MPI_COMM_TYPE_HW_UNGUIDED => Ok(comm.spans_hosts()),
        MPI_UNDEFINED => Ok(false),
        _ => Err(error!(MPI_ERR_ARG, "{split_type} is not an MPI_COMM_TYPE_ or MPI_UNDEFINED")),
    })?;
    hand_out(comm, comm.split(by_host.then(|| comm.host()), key)?, new)
}

pub fn mpi_comm_create(
    comm: Ref<MPI_Comm>,
    group: Ref<MPI_Group>,
    new: Out<MPI_Comm>,
) -> Result<()> {
    hand_out(comm, comm.create(&group)?, new)
}

pub fn mpi_comm_create_group(
    comm: Ref<MPI_Comm>,
    group: Ref<MPI_Group>,
    tag: c_int,
    new: Out<MPI_Comm>,
) -> Result<()> {
    hand_out(comm, comm.create_among(&group, tag)?, new)
}

pub fn mpi_comm_create_from_group(
    group: Ref<MPI_Group>,
    name: Arg<&CStr>,
    hints: Info,
    errhandler: Arg<MPI_Errhandler>,
    new: Out<MPI_Comm>,
) -> Result<()> {
    let (name, handler) = (name.check(string_tag)?, errhandler.check(Handler::hold)?);
    let comm = Communicator::of_group(handle::get(MPI_COMM_WORLD)?.runtime(), &group, name)?;
    hand_out_orphan(comm, hints, handler, new)
}

pub fn mpi_intercomm_create(
    comm: Ref<MPI_Comm>,
    local_leader: Arg<c_int>,
    peer_comm: Arg<MPI_Comm>,
    remote_leader: c_int,
    tag: c_int,
    new: Out<MPI_Comm>,
) -> Result<()> {
    let leader = local_leader.check(|rank| comm.group().check_rank(rank))?;
    let bridge = (comm.rank() == leader)
        .then(|| -> Result<_> { Ok(Bridge::new(&peer_comm.object()?.value, remote_leader, tag)?) });
    // A leader with bad arguments still takes part, so that its group does not wait for ever.
    let inter = comm.connect(leader, bridge.clone().and_then(Result::ok));
    bridge.transpose()?;
    hand_out(comm, Some(inter?), new)
}

pub fn mpi_intercomm_create_from_groups(
    local: Ref<MPI_Group>,
    local_leader: Arg<c_int>,
    remote: Ref<MPI_Group>,
    remote_leader: Arg<c_int>,
    name: Arg<&CStr>,
    hints: Info,
    errhandler: Arg<MPI_Errhandler>,
    new: Out<MPI_Comm>,
) -> Result<()> {
    let (name, handler) = (name.check(string_tag)?, errhandler.check(Handler::hold)?);
    if local.size() == 0 || remote.size() == 0 {
        return hand_out_orphan(None, hints, handler, new);
    }
    let leader = local_leader.check(|rank| local.check_rank(rank))?;
    let remote_leader = remote_leader.check(|rank| remote.member(rank))?;
    let runtime = handle::get(MPI_COMM_WORLD)?.runtime();
    let inter = Communicator::of_groups(runtime, (&local, leader), remote_leader, name)?;
    hand_out_orphan(Some(inter), hints, handler, new)
}

pub fn mpi_intercomm_merge(comm: Ref<MPI_Comm>, high: bool, new: Out<MPI_Comm>) -> Result<()> {
    hand_out(comm, Some(comm.merge(high)?), new)
}

fn string_tag(name: &CStr) -> Result<&[u8]> {
    let (len, longest) = (name.count_bytes(), MPI_MAX_STRINGTAG_LEN as usize - 1);
    ensure!(len <= longest, MPI_ERR_ARG, "the tag has {len} bytes; the limit is {longest}");
    Ok(name.to_bytes())
}

fn hand_out_orphan(
    comm: Option<Communicator>,
    hints: Info,
    handler: Handler,
    new: Out<MPI_Comm>,
) -> Result<()> {
    new.set(MPI_COMM_NULL);
    let Some(comm) = comm else { return Ok(()) };
    new.set(objects::register(comm, handler)?);
    mpi_comm_set_info(handle::get(new.get())?, hints)
}
