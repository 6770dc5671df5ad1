//! Asking about communicators, naming them and freeing them.

pub mod create;

use weft_comm::collective::Barrier;

use crate::group::{comparison_code, hand_out};
use crate::info::Info;
use crate::prelude::*;
use crate::{lock, objects};

#[inline(always)]
pub fn mpi_comm_rank(comm: Ref<MPI_Comm>, rank: Out<c_int>) -> Result<()> {
    rank.set(comm.rank() as c_int);
    Ok(())
}

#[inline(always)]
pub fn mpi_comm_size(comm: Ref<MPI_Comm>, size: Out<c_int>) -> Result<()> {
    size.set(comm.size() as c_int);
    Ok(())
}

pub fn mpi_comm_remote_size(comm: Ref<MPI_Comm>, size: Out<c_int>) -> Result<()> {
    size.set(comm.require_inter()?.size() as c_int);
    Ok(())
}

pub fn mpi_comm_test_inter(comm: Ref<MPI_Comm>, flag: Out<c_int>) -> Result<()> {
    flag.set(comm.is_inter().into());
    Ok(())
}

pub fn mpi_comm_group(comm: Ref<MPI_Comm>, group: Out<MPI_Group>) -> Result<()> {
    hand_out(comm.group().clone(), group)
}

pub fn mpi_comm_remote_group(comm: Ref<MPI_Comm>, group: Out<MPI_Group>) -> Result<()> {
    hand_out(comm.require_inter()?.clone(), group)
}

pub fn mpi_comm_compare(
    first: Ref<MPI_Comm>,
    second: Ref<MPI_Comm>,
    result: Out<c_int>,
) -> Result<()> {
    result.set(comparison_code(first.compare(&second)));
    Ok(())
}

pub fn mpi_comm_set_name(comm: Ref<MPI_Comm>, name: &CStr) -> Result<()> {
    let name = name.to_bytes();
    let kept = &name[..name.len().min(MPI_MAX_OBJECT_NAME as usize - 1)];
    comm.set_name(&String::from_utf8_lossy(kept));
    *lock(&comm.name) = kept.trim_ascii_end().to_vec();
    Ok(())
}

pub unsafe fn mpi_comm_get_name(comm: Arg<MPI_Comm>, name: TextOut, len: Out<c_int>) -> Result<()> {
    let text = match comm.value {
        MPI_COMM_NULL => b"MPI_COMM_NULL".to_vec(),
        _ => lock(&comm.check(handle::get)?.name).clone(),
    };
    // SAFETY: The standard promises this much room.
    len.set(unsafe { name.write(text, MPI_MAX_OBJECT_NAME) });
    Ok(())
}

/// The promises that a program can make about its use of a communicator. Weft needs none of them
/// to be fast, but keeps them for libraries that ask.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_allow_overtaking",
    "mpi_assert_exact_length",
    "mpi_assert_no_any_source",
    "mpi_assert_no_any_tag",
    "mpi_assert_strict_persistent_collective_ordering",
];

pub fn mpi_comm_set_info(comm: Ref<MPI_Comm>, hints: Info) -> Result<()> {
    let mut kept = lock(&comm.info);
    for key in ASSERTIONS {
        if let Some(value @ (b"true" | b"false")) = hints.get(key).map(<[u8]>::trim_ascii) {
            kept.set(key, value);
        }
    }
    Ok(())
}

pub fn mpi_comm_get_info(comm: Ref<MPI_Comm>, info: Out<MPI_Info>) -> Result<()> {
    let kept = lock(&comm.info);
    let mut hints = Info::default();
    for key in ASSERTIONS {
        hints.set(key, kept.get(key).unwrap_or(b"false"));
    }
    info.set(hints.into_handle()?);
    Ok(())
}

pub fn mpi_comm_free(comm: Arg<Out<MPI_Comm>>) -> Result<()> {
    comm.check(|comm| objects::free(comm.get()))?;
    comm.set(MPI_COMM_NULL);
    Ok(())
}

pub fn mpi_comm_disconnect(comm: Arg<Out<MPI_Comm>>) -> Result<()> {
    if !comm.get().is_predefined() {
        comm.check(|comm| handle::get(comm.get()))?.run(&Barrier)?;
    }
    mpi_comm_free(comm)
}
