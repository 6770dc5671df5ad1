//! Filling in and reading `MPI_Status`.

use weft_pml::{Envelope, Outcome, Status};

use crate::lifecycle::runtime;
use crate::prelude::*;

/// What a receive from `MPI_PROC_NULL` gets.
pub const NO_PROCESS: Status =
    Status::empty(Envelope { context: 0, source: MPI_PROC_NULL, tag: MPI_ANY_TAG }, Outcome::Done);

/// Copies a status out. The error field is left alone, as the standard demands.
#[inline(always)]
pub fn write(status: &Status, out: Option<&MPI_Status>) {
    if let Some(out) = out {
        out.source.set(status.envelope.source);
        out.tag.set(status.envelope.tag);
        out.cancelled.set((status.outcome == Outcome::Cancelled).into());
        out.set_bytes(status.len);
    }
}

/// Writes the status of a null or inactive request.
pub fn write_empty(out: Option<&MPI_Status>) {
    write(&Status::SENT, out);
    out.inspect(|out| out.error.set(MPI_SUCCESS));
}

/// Copies a status out and turns a failure into an error. The engine must not be locked.
#[inline(always)]
pub fn deliver(status: &Status, out: Option<&MPI_Status>) -> Result<()> {
    write(status, out);
    if matches!(status.outcome, Outcome::Done) {
        return Ok(());
    }
    let status = *status;
    weft_pml::out_of_line(move || verdict(&status))
}

#[cold]
fn verdict(status: &Status) -> Result<()> {
    let Status { envelope: Envelope { context, source, tag }, len, outcome } = *status;
    let error = match outcome {
        Outcome::Done | Outcome::Cancelled => return Ok(()),
        Outcome::Truncated => error!(
            MPI_ERR_TRUNCATE,
            "the message from rank {source} with tag {tag} is longer than the {len} bytes that \
             the receive's `count` and `datatype` make room for"
        ),
        Outcome::PeerLost(rank) => {
            let why = runtime()?.pml.lock().why_lost(rank);
            error!(MPI_ERR_PROC_ABORTED, "rank {rank} of the job is lost: {why}").losing(rank)
        }
    };
    Err(error.in_context(context))
}

pub fn mpi_test_cancelled(status: &MPI_Status, flag: Out<c_int>) -> Result<()> {
    flag.set((status.cancelled.get() != 0).into());
    Ok(())
}

pub fn mpi_status_set_cancelled(status: &MPI_Status, flag: bool) -> Result<()> {
    status.cancelled.set(flag.into());
    Ok(())
}

pub fn mpi_status_get_source(status: &MPI_Status, source: Out<c_int>) -> Result<()> {
    source.set(status.source.get());
    Ok(())
}

pub fn mpi_status_set_source(status: &MPI_Status, source: c_int) -> Result<()> {
    status.source.set(source);
    Ok(())
}

pub fn mpi_status_get_tag(status: &MPI_Status, tag: Out<c_int>) -> Result<()> {
    tag.set(status.tag.get());
    Ok(())
}

pub fn mpi_status_set_tag(status: &MPI_Status, tag: c_int) -> Result<()> {
    status.tag.set(tag);
    Ok(())
}

pub fn mpi_status_get_error(status: &MPI_Status, error: Out<c_int>) -> Result<()> {
    error.set(status.error.get());
    Ok(())
}

pub fn mpi_status_set_error(status: &MPI_Status, error: c_int) -> Result<()> {
    status.error.set(error);
    Ok(())
}
