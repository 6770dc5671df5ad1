//! Packing into a program's own buffer, as in a message or in `external32`.

use weft_datatype::Buffer;

use super::{buffer, committed};
use crate::prelude::*;

/// Takes the `len` bytes at `position` in a program's packed buffer, and moves `position` past them.
///
/// # Safety
/// `packed` must be `size` bytes that stay valid while the result is used.
unsafe fn advance(
    packed: Arg<*const c_void>,
    size: usize,
    position: Arg<Number>,
    len: usize,
) -> Result<Buffer> {
    let start = position.check(|position| {
        let start = position.get();
        let inside = usize::try_from(start).ok().filter(|&start| start <= size);
        inside.ok_or_else(|| error!(MPI_ERR_ARG, "{start} is outside the buffer of {size} bytes"))
    })?;
    ensure!(
        len <= size - start,
        MPI_ERR_TRUNCATE,
        "the data has {len} bytes, but the packed buffer of {size} has {} left after position {start}",
        size - start
    );
    let base = super::address(packed, len, &weft_datatype::Datatype::BYTE)?;
    position.set((start + len) as i64);
    // SAFETY: These bytes lie among the `size` for which the caller vouches.
    Ok(unsafe { Buffer::contiguous(base.wrapping_add(start), len) })
}

pub unsafe fn mpi_pack(
    data: Buffer,
    outbuf: Arg<*const c_void>,
    outsize: usize,
    position: Arg<Number>,
    _comm: Ref<MPI_Comm>,
) -> Result<()> {
    // SAFETY: The program vouches for the packed buffer.
    data.copy_to(&unsafe { advance(outbuf, outsize, position, data.len()) }?);
    Ok(())
}

pub unsafe fn mpi_unpack(
    inbuf: Arg<*const c_void>,
    insize: usize,
    position: Arg<Number>,
    data: Buffer,
    _comm: Ref<MPI_Comm>,
) -> Result<()> {
    // SAFETY: The program vouches for the packed buffer.
    unsafe { advance(inbuf, insize, position, data.len()) }?.copy_to(&data);
    Ok(())
}

pub fn mpi_pack_size(
    incount: usize,
    datatype: Ref<MPI_Datatype>,
    _comm: Ref<MPI_Comm>,
    size: Number,
) -> Result<()> {
    size.set(datatype.packed_len(incount)? as i64);
    Ok(())
}

/// The name of the only external representation there is.
pub struct External32;

from_arg!([] *const std::ffi::c_char => External32, |text, name| {
    // SAFETY: The caller's promise is the same.
    let text: &CStr = unsafe { check(text, name) }?;
    let known = text == c"external32";
    ensure!(known, MPI_ERR_UNSUPPORTED_DATAREP, "{text:?} is unknown; use \"external32\"");
    Ok(External32)
});

pub unsafe fn mpi_pack_external(
    _: External32,
    inbuf: Arg<*const c_void>,
    incount: usize,
    datatype: Arg<MPI_Datatype>,
    outbuf: Arg<*const c_void>,
    outsize: usize,
    position: Arg<Number>,
) -> Result<()> {
    let layout = committed(datatype)?;
    // SAFETY: The program vouches for both buffers.
    let (data, out) = unsafe {
        let data = buffer(inbuf, incount, datatype)?;
        (data, advance(outbuf, outsize, position, layout.external_len(incount)?)?)
    };
    let mut external = vec![0; out.len()];
    layout.to_external(&data.to_vec(), &mut external);
    out.unpack(0, &external);
    Ok(())
}

pub unsafe fn mpi_unpack_external(
    _: External32,
    inbuf: Arg<*const c_void>,
    insize: usize,
    position: Arg<Number>,
    outbuf: Arg<*const c_void>,
    outcount: usize,
    datatype: Arg<MPI_Datatype>,
) -> Result<()> {
    let layout = committed(datatype)?;
    // SAFETY: The program vouches for both buffers.
    let (data, external) = unsafe {
        let data = buffer(outbuf, outcount, datatype)?;
        (data, advance(inbuf, insize, position, layout.external_len(outcount)?)?)
    };
    let mut packed = vec![0; data.len()];
    layout.from_external(&external.to_vec(), &mut packed);
    data.unpack(0, &packed);
    Ok(())
}

pub fn mpi_pack_external_size(
    _: External32,
    incount: usize,
    datatype: Ref<MPI_Datatype>,
    size: Number,
) -> Result<()> {
    size.set(datatype.external_len(incount)? as i64);
    Ok(())
}
