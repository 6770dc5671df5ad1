//! The exported functions, and what every one of them does around its binding.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::errhandler::raise;
use crate::prelude::*;

/// Turns what a binding returns, or its panic, into an error code.
#[inline(always)]
fn run(call: &'static str, comm: MPI_Comm, binding: impl FnOnce() -> Result<()>) -> c_int {
    match catch_unwind(AssertUnwindSafe(binding)) {
        Ok(Ok(())) => MPI_SUCCESS,
        Ok(Err(error)) => raise(call, comm, error),
        Err(panic) => raise(call, comm, internal(panic)),
    }
}

#[cold]
fn internal(panic: Box<dyn Any + Send>) -> Error {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let reason = formatted.or(panic.downcast_ref().copied()).unwrap_or("no reason given");
    error!(MPI_ERR_INTERN, "this is a bug in Weft, please report it: {reason}")
}

#[cold]
fn unsupported(call: &'static str, comm: MPI_Comm) -> c_int {
    let reason = "Weft does not implement this function; docs/mpi-functions.md lists those it does";
    raise(call, comm, error!(MPI_ERR_UNSUPPORTED_OPERATION, "{reason}"))
}

/// Each function's safety contract is the one that the MPI standard gives it.
#[allow(unused_variables, unused_unsafe)]
#[allow(clippy::redundant_closure, clippy::undocumented_unsafe_blocks)]
mod exported {
    use std::ffi::{c_char, c_double};

    use super::{run, unsupported};
    use crate::prelude::*;

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
