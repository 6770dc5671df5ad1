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

#[cfg(test)]
mod tests {
    use std::ptr::null_mut;

    use super::*;
    use crate::lifecycle::runtime;

    unsafe extern "C" {
        fn MPI_Init(argc: *mut c_int, argv: *mut c_void) -> c_int;
        safe fn MPI_Comm_set_errhandler(comm: MPI_Comm, handler: MPI_Errhandler) -> c_int;
        safe fn MPI_Barrier(comm: MPI_Comm) -> c_int;
        safe fn MPI_Finalize() -> c_int;
    }

    #[test]
    fn a_panic_becomes_an_error_and_the_library_goes_on() {
        // SAFETY: The standard allows both pointers to be null.
        assert_eq!(unsafe { MPI_Init(null_mut(), null_mut()) }, MPI_SUCCESS);
        assert_eq!(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), MPI_SUCCESS);
        let code = run("MPI_Send", MPI_COMM_WORLD, || {
            let _held = runtime()?.pml.lock();
            panic!("planted");
        });
        assert_eq!(code, MPI_ERR_INTERN);
        assert_eq!(MPI_Barrier(MPI_COMM_WORLD), MPI_SUCCESS);
        assert_eq!(MPI_Finalize(), MPI_SUCCESS);
    }
}
