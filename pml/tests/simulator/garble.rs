//! Damage to a packet, of the kinds that get past a decoder's first checks.

use crate::scenario::pick;
use fastrand::Rng;
use weft_btl::Header;

pub fn garble(rng: &mut Rng, header: &mut Header, payload: &mut Vec<u8>) {
    for _ in 0..rng.u8(1..=2) {
        match rng.u8(..8) {
            // The kind, of a message or of a one-sided operation, and the flags.
            0 | 1 => header.0[0] = header.0[0] & !0xff | (pick(rng, &[0, 32]) + rng.u64(..18)),
            2 => header.0[0] ^= 1 << pick(rng, &[8, 9, 10, 16, 17, 32, 33, 63]),
            3 | 4 => {
                let word = &mut header.0[rng.usize(1..3)];
                *word = awkward(rng, *word);
            }
            5 => payload.resize(rng.usize(..payload.len() + 64), pick(rng, &[0, 1, 0xff])),
            _ => {
                if let Some(word) = payload.as_chunks_mut().0.get_mut(rng.usize(..6)) {
                    *word = awkward(rng, u64::from_ne_bytes(*word)).to_ne_bytes();
                }
            }
        }
    }
}

/// A value near `word`, or at the edge of some range.
fn awkward(rng: &mut Rng, word: u64) -> u64 {
    let choices = [
        word.wrapping_add(1),
        word.wrapping_sub(1),
        word ^ 1 << rng.u8(..64),
        rng.u64(..8),
        1 << 32 | rng.u64(..8),
        u64::MAX >> rng.u8(..4),
        rng.u64(..),
    ];
    pick(rng, &choices)
}
