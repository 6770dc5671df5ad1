//! What communicator and group handles stand for, and the life of a communicator's handle.

use std::ops::Deref;
use std::sync::Mutex;

use weft_comm::partitioned::Channels;
use weft_comm::{Communicator, Group};

use crate::errhandler::Handler;
use crate::info::Info;
use crate::p2p::buffered::Socket;
use crate::prelude::*;
use crate::{attributes, lock};

/// A communicator with what only C programs can put on it.
pub struct Comm {
    inner: Communicator,
    pub name: Mutex<Vec<u8>>,
    pub info: Mutex<Info>,
    pub buffer: Socket,
    pub channels: Channels,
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
    fn new(inner: Communicator) -> Self {
        let (buffer, channels) = Default::default();
        Self { inner, name: Mutex::default(), info: Mutex::default(), buffer, channels }
    }
}

/// Gives `MPI_COMM_WORLD` or `MPI_COMM_SELF` its communicator.
pub fn define(handle: MPI_Comm, communicator: Communicator) {
    let comm = Comm::new(communicator);
    *lock(&comm.name) = handle.name().unwrap_or_default().into();
    handle::define(handle, comm);
    Handler::FATAL.install(handle);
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
        Handler::retire(handle::get(comm)?);
    }
    handle::remove(comm).map(drop)
}

/// Makes every communicator's handle invalid, so that no call reaches a runtime that has ended.
pub fn invalidate_all() {
    for comm in Handler::retire_all() {
        if comm.is_predefined() { handle::undefine(comm) } else { drop(handle::remove(comm)) }
    }
}
