//! The `external32` representation: big-endian, with sizes that are the same on every machine.

use crate::datatype::Kind;
use crate::predefined::Number;
use crate::{Datatype, Error};

impl Datatype {
    /// The bytes of `count` elements in `external32`.
    pub fn external_len(&self, count: usize) -> Result<usize, Error> {
        // No value is longer there than here.
        self.packed_len(count).map(|_| count * self.facts().external_size)
    }

    /// Converts whole elements from packed bytes to `external32`, which they must fill exactly.
    pub fn to_external(&self, mut packed: &[u8], mut external: &mut [u8]) {
        let count = packed.len().checked_div(self.size()).unwrap_or(0);
        self.for_numbers(count, &mut |number, external_size, count| {
            let from = packed.split_off(..count * number.size()).expect("whole elements");
            let to = external.split_off_mut(..count * external_size).expect("room for them");
            for (from, to) in from.chunks(number.size()).zip(to.chunks_mut(external_size)) {
                encode(number, from, to);
            }
        });
    }

    /// Converts whole elements from `external32` to packed bytes, which they must fill exactly.
    pub fn from_external(&self, mut external: &[u8], mut packed: &mut [u8]) {
        let count = packed.len().checked_div(self.size()).unwrap_or(0);
        self.for_numbers(count, &mut |number, external_size, count| {
            let from = external.split_off(..count * external_size).expect("whole elements");
            let to = packed.split_off_mut(..count * number.size()).expect("room for them");
            for (from, to) in from.chunks(external_size).zip(to.chunks_mut(number.size())) {
                decode(number, from, to);
            }
        });
    }

    /// Visits the numbers of `count` elements in order, as (kind, external size, how many).
    fn for_numbers(&self, count: usize, visit: &mut dyn FnMut(Number, usize, usize)) {
        let mut repeat = |parts: &[(usize, Self)]| match parts {
            [(each, only)] => only.for_numbers(count * each, visit),
            _ => (0..count).flat_map(|_| parts).for_each(|(n, part)| part.for_numbers(*n, visit)),
        };
        match &self.0 {
            Kind::Derived(derived) => repeat(&derived.signature),
            Kind::Predefined(basic) => match basic.pair() {
                Some((value, index)) => repeat(&[(1, Self::of(value)), (1, Self::of(index))]),
                None => {
                    let numbers = basic.size() / basic.number().size();
                    visit(basic.number(), basic.external_size() / numbers, count * numbers);
                }
            },
        }
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "external32 assumes a little-endian host");
const X87: bool = cfg!(target_arch = "x86_64");

/// An integer that is narrower outside keeps its low bytes, as the standard says.
fn encode(number: Number, native: &[u8], external: &mut [u8]) {
    external.copy_from_slice(&native[..external.len()]);
    if number == Number::LongDouble && X87 {
        recode(external, x87_to_binary128);
    }
    external.reverse();
}

fn decode(number: Number, external: &[u8], native: &mut [u8]) {
    let (low, high) = native.split_at_mut(external.len());
    low.copy_from_slice(external);
    low.reverse();
    let negative = matches!(number, Number::Signed(_)) && external[0] >= 0x80;
    high.fill(if negative { 0xff } else { 0 });
    if number == Number::LongDouble && X87 {
        recode(native, binary128_to_x87);
    }
}

fn recode(bytes: &mut [u8], convert: fn(u128) -> u128) {
    let bytes: &mut [u8; 16] = bytes.try_into().expect("a long double has 16 bytes");
    *bytes = convert(u128::from_le_bytes(*bytes)).to_le_bytes();
}

// Both formats have a sign and the same 15-bit exponent. Below those, binary128 has 112 bits of
// fraction, and x87 an explicit integer bit and 63 bits of fraction.
const X87_FRACTION: u128 = (1 << 63) - 1;
const EXTRA_BITS: u32 = 112 - 63;
const EXPONENT: u128 = 0x7fff;

fn x87_to_binary128(x87: u128) -> u128 {
    (x87 >> 64 & 0xffff) << 112 | (x87 & X87_FRACTION) << EXTRA_BITS
}

fn binary128_to_x87(quad: u128) -> u128 {
    let (kept, dropped) = (quad >> EXTRA_BITS, quad & ((1 << EXTRA_BITS) - 1));
    let half = 1 << (EXTRA_BITS - 1);
    let rounded = if kept >> 63 & EXPONENT == EXPONENT {
        // A NaN must not turn into an infinity.
        kept | u128::from(dropped != 0)
    } else {
        // To nearest, ties to even. A carry out of the fraction rightly raises the exponent.
        kept + u128::from(dropped + (kept & 1) > half)
    };
    let integer_bit = u128::from(rounded >> 63 & EXPONENT != 0) << 63;
    (rounded >> 63) << 64 | integer_bit | rounded & X87_FRACTION
}
