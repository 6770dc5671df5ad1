//! Collectives. Each binding here serves both `MPI_X` and `MPI_IX`, and ends with the [`Form`].

pub mod movement;
pub mod neighbors;
mod operators;
pub mod reductions;
mod sides;

use weft_comm::Communicator;
use weft_comm::collective::{Collective, Root};

use crate::prelude::*;

#[derive(Clone, Copy)]
pub enum Form<'call> {
    Blocking,
    Immediate(Out<'call, MPI_Request>),
}

from_arg!(['call] *mut MPI_Request => Form<'call>, |request, name| {
    // SAFETY: The caller's promise is the same.
    unsafe { check(request, name) }.map(Form::Immediate)
});

impl Form<'_> {
    #[inline(always)]
    fn perform(self, comm: Ref<MPI_Comm>, collective: impl Collective) -> Result<()> {
        match self {
            Self::Blocking => comm.run(&collective)?,
            Self::Immediate(request) => {
                request.set(collective_request(comm, comm.start(collective))?)
            }
        }
        Ok(())
    }
}

/// The handle of a collective under way, whose errors go to the handler of `comm`.
pub fn collective_request(comm: Ref<MPI_Comm>, request: weft_pml::Request) -> Result<MPI_Request> {
    crate::request::deferred(request, comm.handle(), || Ok(()))
}

#[inline(always)]
fn root_of(comm: &Communicator, root: Arg<c_int>) -> Result<Root> {
    root.check(|root| match root {
        MPI_ROOT | MPI_PROC_NULL if comm.is_inter() => Root::in_own_group(comm, root == MPI_ROOT),
        rank => Root::rank(comm, rank),
    })
}
