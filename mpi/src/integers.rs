//! Handles as integers: every `MPI_*_toint` and `MPI_*_fromint`.

use crate::handle::RESERVED;
use crate::prelude::*;

/// What a bad handle converts to, in either direction. No kind has it.
const INVALID: c_int = 0;

pub fn to_int<H: Handle>(handle: H) -> c_int {
    if handle.is_predefined() {
        return handle.bits() as c_int;
    }
    handle::index_of(handle).map_or(INVALID, |index| index as c_int)
}

pub fn from_int<H: Handle>(number: c_int) -> H {
    let found = match u32::try_from(number) {
        Ok(index) if (index as usize) < RESERVED => Some(H::from_bits(index as usize)),
        Ok(index) => handle::at_index(index),
        Err(_) => None,
    };
    found.unwrap_or(H::from_bits(INVALID as usize))
}
