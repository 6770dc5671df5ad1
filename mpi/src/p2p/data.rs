//! The buffer, count and datatype of a call on the hot path.

use weft_datatype::Buffer;
use weft_pml::out_of_line;

use crate::args::check;
use crate::datatype::{of_ordinary_buffer, plain_bytes};
use crate::prelude::*;

/// Like a [`Buffer`] argument, but checked where it is used. Contiguous data then never meets the
/// general case, and stays in registers all the way down to the transport.
#[derive(Clone, Copy)]
pub struct Data {
    start: Arg<*const c_void>,
    count: Arg<i64>,
    datatype: Arg<MPI_Datatype>,
}

from_arg!([N: Into<i64>] (Arg<*const c_void>, Arg<N>, Arg<MPI_Datatype>) => Data, |data, _| {
    let (start, Arg { value, name }, datatype) = data;
    Ok(Data { start, count: Arg { value: value.into(), name }, datatype })
});
from_arg!([N: Into<i64>] (Arg<*mut c_void>, Arg<N>, Arg<MPI_Datatype>) => Data, |data, name| {
    let start = Arg { value: data.0.cast_const(), name: data.0.name };
    // SAFETY: The caller's promise is the same.
    unsafe { Self::from_arg((start, data.1, data.2), name) }
});

impl Data {
    /// The buffer, if it is in order and contiguous.
    #[inline(always)]
    pub fn plain(self) -> Option<Buffer> {
        // SAFETY: `from_arg`'s caller vouches for the memory.
        unsafe { plain_bytes(*self.start, *self.count as usize, *self.datatype) }.map(Buffer::from)
    }

    #[inline(always)]
    pub fn checked(self) -> Result<Buffer> {
        // SAFETY: `from_arg`'s caller vouches for the memory.
        out_of_line(move || unsafe { check((self.start, self.count, self.datatype), "") })
    }

    /// Calls `operation`, of which there is one copy for plain data, one for other ordinary data and
    /// one for the rest.
    #[inline(always)]
    pub fn with<T>(self, operation: impl FnOnce(Buffer) -> Result<T>) -> Result<T> {
        if let Some(buffer) = self.plain() {
            return operation(buffer);
        }
        let (start, count) = (*self.start, *self.count as usize);
        let Some(datatype) = of_ordinary_buffer(start, count, *self.datatype) else {
            return out_of_line(move || operation(self.checked()?));
        };
        out_of_line(move || {
            // SAFETY: `from_arg`'s caller vouches for the memory.
            operation(unsafe { Buffer::typed(start.cast_mut().cast(), count, &datatype) })
        })
    }
}
