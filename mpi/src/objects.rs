//! What communicator and group handles stand for, and the life of a communicator's handle.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use weft_comm::{Communicator, Group};

use crate::errhandler::Handler;
use crate::info::Info;
use crate::prelude::*;
use crate::{attributes, lock};

/// A communicator with what only C programs can put on it.
pub struct Comm {
    inner: Communicator,
    pub name: Mutex<Vec<u8>>,
    pub info: Mutex<Info>,
}

impl Kind for MPI_Comm {
    type Object = Comm;
    const ERROR: c_int = MPI_ERR_COMM;
}

impl Kind for MPI_Group {
    type Object = Group;
    const ERROR: c_int = MPI_ERR_GROUP;
}

impl Deref for Comm {
    type Target = Communicator;

    #[inline(always)]
    fn deref(&self) -> &Communicator {
        &self.inner
    }
}

impl Comm {
    pub fn new(inner: Communicator) -> Self {
        Self { inner, name: Mutex::default(), info: Mutex::default() }
    }
}

/// Makes the handle of a new communicator. A child's handler is `Handler::of(parent)`.
pub fn register(communicator: Communicator, handler: Handler) -> Result<MPI_Comm> {
    let comm = handle::insert(Comm::new(communicator))?;
    handler.install(comm);
    Ok(comm)
}

/// Deletes a communicator's attributes and frees its handle.
pub fn free(comm: MPI_Comm) -> Result<()> {
    if !comm.is_predefined() {
        attributes::delete_all(handle::get(comm)?.handle())?;
    }
    handle::remove(comm)?;
    Handler::uninstall(comm);
    Ok(())
}
