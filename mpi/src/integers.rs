//! Handles as integers: every `MPI_*_toint` and `MPI_*_fromint`.
//!
//! The integer is the index of the handle's slot, in the handle table or in the messaging layer's.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::handle::RESERVED;
use crate::lock;
use crate::prelude::*;

/// What a bad handle converts to, in either direction. No kind has it.
const INVALID: c_int = 0;
/// Above every index of the handle table.
const FIRST_WRAPPED: c_int = 1 << 30;

/// The latest wrapper to be given each integer, by kind. Slots are reused, so this stays small.
static WRAPPERS: Mutex<BTreeMap<(usize, c_int), usize>> = Mutex::new(BTreeMap::new());

pub fn to_int<H: Handle>(handle: H) -> c_int {
    if handle.is_predefined() {
        handle.bits() as c_int
    } else if let Some(number) = handle.wrapped() {
        let integer = FIRST_WRAPPED | number as c_int & c_int::MAX;
        lock(&WRAPPERS).insert((H::kind(), integer), handle.bits());
        integer
    } else {
        handle::index_of(handle).map_or(INVALID, |index| index as c_int)
    }
}

pub fn from_int<H: Handle>(integer: c_int) -> H {
    let found = match integer {
        ..0 => None,
        FIRST_WRAPPED.. => lock(&WRAPPERS).get(&(H::kind(), integer)).copied().map(H::from_bits),
        _ if (integer as usize) < RESERVED => Some(H::from_bits(integer as usize)),
        _ => handle::at_index(integer as u32),
    };
    found.unwrap_or(H::from_bits(INVALID as usize))
}
