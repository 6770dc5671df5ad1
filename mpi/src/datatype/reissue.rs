//! A simple datatype that is freed and at once made again gets its handle back.
//!
//! Programs that kept a copy of the first handle work on other MPIs, which reuse handles freely, and
//! one of MPICH's own tests does so. The copy then names the same values in the same places, so it
//! cannot move a wrong byte. Any other freed handle stays invalid.

use std::sync::Mutex;

use weft_datatype::Outline;

use super::Type;
use crate::lock;
use crate::prelude::*;

static LAST_FREED: Mutex<Option<(MPI_Datatype, Outline)>> = Mutex::new(None);

pub fn remove(datatype: MPI_Datatype) -> Result<()> {
    let outline = handle::remove(datatype)?.outline();
    *lock(&LAST_FREED) = outline.map(|outline| (datatype, outline));
    Ok(())
}

pub fn insert(object: Type) -> Result<MPI_Datatype> {
    let freed = lock(&LAST_FREED).take();
    if let Some((datatype, outline)) = freed
        && object.outline() == Some(outline)
    {
        handle::rewind(datatype);
    }
    handle::insert(object)
}
