//! `libmpi_abi.so.1`: Weft behind the MPI 5.0 standard ABI.
//!
//! To implement `MPI_Type_vector` and `MPI_Type_vector_c`, write a top-level
//! `pub fn mpi_type_vector(..) -> Result<()>` in any module. It takes the C function's arguments in
//! their order, each as a type that says how to check it (see [`args`]). The build script finds
//! it and writes the entry points, which check the arguments, catch panics and pass an error to
//! the handler of the first communicator among them.

#![allow(clippy::too_many_arguments, reason = "the standard fixes the argument lists")]

#[macro_use]
mod error;

mod abi;
mod args;
mod attributes;
mod coll;
mod comm;
mod datatype;
mod entry;
mod errhandler;
mod error_codes;
mod group;
mod handle;
mod info;
mod inquiry;
mod integers;
mod lifecycle;
mod memory;
mod objects;
mod op;
mod p2p;
mod request;
mod status;
mod topo;

/// What every module of bindings uses.
mod prelude {
    pub use std::ffi::{CStr, c_int, c_void};

    pub use crate::abi::*;
    pub(crate) use crate::args::from_arg;
    pub use crate::args::*;
    pub use crate::error::{Error, Result};
    pub(crate) use crate::handle::{self, Handle, Kind, Ref};
}

/// Locks one of the library's registries. A panic is reported as an error of the call that met it,
/// and must not disable later calls.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
