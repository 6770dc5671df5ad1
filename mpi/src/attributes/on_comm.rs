//! The attribute calls of communicators, with the predefined attributes.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::{CopyFn, DeleteFn};
use crate::error_codes::LAST_USED;
use crate::objects::Comm;
use crate::prelude::*;

/// The integer behind a predefined key.
fn predefined(comm: &Comm, keyval: c_int) -> Option<&'static AtomicI32> {
    static VALUES: [AtomicI32; 7] = [const { AtomicI32::new(0) }; 7];
    let value = match keyval {
        MPI_TAG_UB => c_int::MAX,
        MPI_IO => MPI_ANY_SOURCE,
        MPI_HOST => MPI_PROC_NULL,
        MPI_WTIME_IS_GLOBAL => 0,
        MPI_APPNUM => comm.runtime().rte.appnum() as c_int,
        MPI_UNIVERSE_SIZE => comm.runtime().rte.universe_size() as c_int,
        MPI_LASTUSEDCODE => return Some(&LAST_USED),
        _ => return None,
    };
    let place = &VALUES[(keyval - MPI_TAG_UB) as usize];
    place.store(value, Relaxed);
    Some(place)
}

pub fn mpi_comm_create_keyval(
    copy: Callback<CopyFn<MPI_Comm>>,
    delete: Callback<DeleteFn<MPI_Comm>>,
    keyval: Out<c_int>,
    extra_state: *mut c_void,
) -> Result<()> {
    super::create_keyval(copy, delete, keyval, extra_state)
}

pub fn mpi_comm_free_keyval(keyval: Arg<Out<c_int>>) -> Result<()> {
    super::free_keyval::<MPI_Comm>(keyval)
}

pub fn mpi_comm_set_attr(
    comm: Ref<MPI_Comm>,
    keyval: Arg<c_int>,
    value: *mut c_void,
) -> Result<()> {
    super::set(comm.handle(), keyval, value)
}

pub fn mpi_comm_get_attr(
    comm: Ref<MPI_Comm>,
    keyval: Arg<c_int>,
    value: Out<*mut c_void>,
    flag: Out<c_int>,
) -> Result<()> {
    let Some(integer) = predefined(&comm, keyval.value) else {
        return super::get(comm.handle(), keyval, value, flag);
    };
    value.set(integer.as_ptr().cast());
    flag.set(1);
    Ok(())
}

pub fn mpi_comm_delete_attr(comm: Ref<MPI_Comm>, keyval: Arg<c_int>) -> Result<()> {
    super::delete(comm.handle(), keyval)
}

pub use self::mpi_comm_create_keyval as mpi_keyval_create;
pub use self::mpi_comm_delete_attr as mpi_attr_delete;
pub use self::mpi_comm_free_keyval as mpi_keyval_free;
pub use self::mpi_comm_get_attr as mpi_attr_get;
pub use self::mpi_comm_set_attr as mpi_attr_put;
