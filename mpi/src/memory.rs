//! `MPI_Alloc_mem`: memory whose lifetime is known, so that transports may keep it registered.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeMap;
use std::sync::Mutex;

use weft_btl::Span;

use crate::info::Info;
use crate::lifecycle::runtime;
use crate::lock;
use crate::prelude::*;

/// The live blocks, by address.
static BLOCKS: Mutex<BTreeMap<usize, Layout>> = Mutex::new(BTreeMap::new());

fn alignment(size: usize, hints: &Info) -> Result<usize> {
    let page = rustix::param::page_size();
    let natural = if size >= page { page } else { weft_btl::LINE };
    let Some(text) = hints.get("mpi_minimum_memory_alignment") else { return Ok(natural) };
    let asked = String::from_utf8_lossy(text).trim().parse::<usize>().ok();
    let asked = asked.filter(|asked| asked.is_power_of_two()).map(|asked| asked.max(natural));
    asked.ok_or_else(|| {
        error!(MPI_ERR_INFO_VALUE, "an alignment must be a power of two").about("info")
    })
}

pub fn mpi_alloc_mem(size: MPI_Aint, hints: Info, base: Out<*mut c_void>) -> Result<()> {
    let pml = &runtime()?.pml;
    ensure!(size >= 0, MPI_ERR_ARG, "`size` is {size}, which is negative");
    let size = (size as usize).max(1);
    let exhausted = || error!(MPI_ERR_NO_MEM, "cannot allocate {size} bytes");
    let layout =
        Layout::from_size_align(size, alignment(size, &hints)?).map_err(|_| exhausted())?;
    // SAFETY: The size is not zero.
    let start = unsafe { alloc(layout) };
    if start.is_null() {
        return Err(exhausted());
    }
    lock(&BLOCKS).insert(start.addr(), layout);
    pml.lock().remember(Span::new(start, size));
    base.set(start.cast());
    Ok(())
}

pub fn mpi_free_mem(base: *mut c_void) -> Result<()> {
    if base.is_null() {
        return Ok(());
    }
    let Some(layout) = lock(&BLOCKS).remove(&base.addr()) else {
        return Err(error!(MPI_ERR_BASE, "`base` is not a live block from MPI_Alloc_mem"));
    };
    if let Ok(runtime) = runtime() {
        runtime.pml.lock().forget(Span::new(base.cast(), layout.size()));
    }
    // SAFETY: `BLOCKS` held this block and its layout, and has just given it up.
    unsafe { dealloc(base.cast(), layout) };
    Ok(())
}
