//! Each predefined operation on each predefined datatype is prepared once, at its first use.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use weft_comm::collective::{Held, Operator};
use weft_pml::out_of_line;

use crate::op;
use crate::prelude::*;

/// By how far each handle lies above its kind's null. An entry is null or leads to a leaked box.
static PREPARED: [[AtomicPtr<Operator>; 256]; 32] =
    [const { [const { AtomicPtr::new(std::ptr::null_mut()) }; 256] }; 32];

#[inline(always)]
fn entry(op: MPI_Op, datatype: MPI_Datatype) -> Option<&'static AtomicPtr<Operator>> {
    let row = PREPARED.get(op.bits().wrapping_sub(MPI_OP_NULL.bits()))?;
    row.get(datatype.bits().wrapping_sub(MPI_DATATYPE_NULL.bits()))
}

/// Checks a reduction's operation and datatype.
#[inline(always)]
pub fn of(op: Arg<MPI_Op>, datatype: Arg<MPI_Datatype>) -> Result<Held> {
    // SAFETY: What an entry leads to is never freed or changed. Pairs with the Release in `prepare`.
    match entry(*op, *datatype).and_then(|entry| unsafe { entry.load(Acquire).as_ref() }) {
        Some(operator) => Ok(Held::Lasting(operator)),
        None => out_of_line(move || prepare(op, datatype)),
    }
}

/// Threads that get here together each leak one operator, which does no harm.
fn prepare(op: Arg<MPI_Op>, datatype: Arg<MPI_Datatype>) -> Result<Held> {
    let reduction = op::reduction(op, datatype)?;
    let Some(entry) = entry(*op, *datatype) else { return Ok(reduction.into()) };
    let operator: &Operator = Box::leak(Box::new(Operator::new(reduction)));
    entry.store(std::ptr::from_ref(operator).cast_mut(), Release);
    Ok(Held::Lasting(operator))
}
