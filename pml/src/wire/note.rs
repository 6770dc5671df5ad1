//! The packets of remote operations.

use super::{Extension, Violation, plausible, read};
use crate::slots::Id;
use crate::{Atomic, Fault, Place, Signal};
use weft_btl::{Header, Key};

/// In these, `call` is the origin's key for an operation that awaits an answer, or `Id::NONE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    /// An active message. Its header and its data follow.
    Short {
        handler: u32,
        header_len: u8,
        call: Id,
    },
    /// An active message whose header follows, and whose data is a tagged message.
    Long {
        handler: u32,
        call: Id,
        len: usize,
        tag: i32,
    },
    /// Handlers have dealt with this much.
    Window(u64),
    /// Data follows.
    Put(Place, Option<Signal>),
    Get {
        place: Place,
        len: usize,
        call: Id,
    },
    /// The data at this offset in the region follows.
    Got {
        call: Id,
        offset: usize,
    },
    Atomic {
        place: Place,
        operation: Atomic,
        call: Id,
    },
    Value {
        call: Id,
        value: u64,
    },
    /// Asks for an answer, which is a fault if a region is named and does not exist.
    Confirm {
        region: Option<u64>,
        call: Id,
    },
    /// With no call, it tells of the first fault since the last `Confirm`.
    Answer {
        call: Id,
        fault: Option<Fault>,
    },
    /// Asks for a key with which the transport can reach a region.
    Lease {
        region: u64,
    },
    Leased {
        region: u64,
        key: Option<Key>,
    },
    Revoke {
        region: u64,
    },
    /// The key will not be used again, and all that was put with it has landed.
    Release {
        region: u64,
    },
}

mod kind {
    pub const SHORT: u8 = 32;
    pub const LONG: u8 = 33;
    pub const WINDOW: u8 = 34;
    pub const PUT: u8 = 35;
    pub const PUT_SIGNAL: u8 = 36;
    pub const GET: u8 = 37;
    pub const GOT: u8 = 38;
    pub const ADD: u8 = 39;
    pub const SWAP: u8 = 40;
    pub const VALUE: u8 = 41;
    pub const FLUSH: u8 = 42;
    pub const CONFIRM: u8 = 43;
    pub const ANSWER: u8 = 44;
    pub const LEASE: u8 = 45;
    pub const LEASED: u8 = 46;
    pub const REVOKE: u8 = 47;
    pub const RELEASE: u8 = 48;
    /// A `PUT_SIGNAL` whose two offsets share a word, so that more data fits a transport's slot.
    pub const LOW_SIGNAL: u8 = 49;
}

const BAD_KEY: u64 = 1;
const NO_HANDLER: u64 = 2;

impl Note {
    pub const FIRST_KIND: u8 = kind::SHORT;
    pub const SHORT: u8 = kind::SHORT;
    pub const LOW_SIGNAL: u8 = kind::LOW_SIGNAL;

    #[inline(always)]
    pub fn kind_of(header: &Header) -> u8 {
        header.0[0] as u8
    }

    /// Decodes a note of this `kind`, if it has the number `sequence` and its sender has one rail.
    #[inline(always)]
    pub fn as_plain(
        &Header([first, a, b]): &Header,
        kind: u8,
        sequence: u32,
        payload: &mut &[u8],
    ) -> Option<Self> {
        // A constant kind leaves little of the decoder.
        let is_plain = first == super::plain::first_word(kind, sequence);
        is_plain.then(|| Self::decode(&Header([kind.into(), a, b]), payload))?.ok()
    }

    /// Whether a put and its signal both begin in the first 4 GiB of their region.
    #[inline(always)]
    pub fn is_low(place: Place, signal: Signal) -> bool {
        u32::try_from(place.offset | signal.offset).is_ok()
    }

    #[inline(always)]
    pub fn encode(self) -> (Header, Extension) {
        let note =
            |kind: u8, a, b, more: &[u64]| (Header([kind.into(), a, b]), Extension::of(more, None));
        let at =
            |kind, place: Place, more: &[u64]| note(kind, place.region, place.offset as u64, more);
        match self {
            Self::Short { handler, header_len, call } => {
                note(kind::SHORT, u64::from(header_len) << 32 | u64::from(handler), call.0, &[])
            }
            Self::Long { handler, call, len, tag } => {
                note(kind::LONG, (tag as u64) << 32 | u64::from(handler), call.0, &[len as u64])
            }
            Self::Window(amount) => note(kind::WINDOW, amount, 0, &[]),
            Self::Put(place, None) => at(kind::PUT, place, &[]),
            Self::Put(place, Some(signal)) if Self::is_low(place, signal) => {
                let offsets = (signal.offset as u64) << 32 | place.offset as u64;
                note(kind::LOW_SIGNAL, place.region, offsets, &[signal.value])
            }
            Self::Put(place, Some(Signal { offset, value })) => {
                at(kind::PUT_SIGNAL, place, &[offset as u64, value])
            }
            Self::Get { place, len, call } => at(kind::GET, place, &[call.0, len as u64]),
            Self::Got { call, offset } => note(kind::GOT, call.0, offset as u64, &[]),
            Self::Atomic { place, operation: Atomic::Add(amount), call } => {
                at(kind::ADD, place, &[call.0, amount])
            }
            Self::Atomic { place, operation: Atomic::Swap { expected, new }, call } => {
                at(kind::SWAP, place, &[call.0, expected, new])
            }
            Self::Value { call, value } => note(kind::VALUE, call.0, value, &[]),
            Self::Confirm { region: None, call } => note(kind::FLUSH, call.0, 0, &[]),
            Self::Confirm { region: Some(region), call } => {
                note(kind::CONFIRM, call.0, region, &[])
            }
            Self::Answer { call, fault } => note(kind::ANSWER, call.0, code_of(fault), &[]),
            Self::Lease { region } => note(kind::LEASE, region, 0, &[]),
            Self::Leased { region, key: None } => note(kind::LEASED, region, 0, &[]),
            Self::Leased { region, key: Some(Key(key)) } => note(kind::LEASED, region, 1, &key),
            Self::Revoke { region } => note(kind::REVOKE, region, 0, &[]),
            Self::Release { region } => note(kind::RELEASE, region, 0, &[]),
        }
    }

    /// Takes the note's extension off the front of `payload`.
    #[inline(always)]
    pub fn decode(header: &Header, payload: &mut &[u8]) -> Result<Self, Violation> {
        let [first, a, b] = header.0;
        let place = Place { region: a, offset: b as usize };
        Ok(match first as u8 {
            kind::SHORT => {
                Self::Short { handler: a as u32, header_len: (a >> 32) as u8, call: Id(b) }
            }
            kind::LONG => {
                let len = plausible(read(payload)?)? as usize;
                Self::Long { handler: a as u32, call: Id(b), len, tag: (a >> 32) as i32 & i32::MAX }
            }
            kind::WINDOW => Self::Window(plausible(a)?),
            kind::PUT => Self::Put(place, None),
            kind::PUT_SIGNAL => {
                let [offset, value] = read::<[u64; 2]>(payload)?;
                Self::Put(place, Some(Signal { offset: offset as usize, value }))
            }
            kind::LOW_SIGNAL => {
                let signal = Signal { offset: (b >> 32) as usize, value: read(payload)? };
                Self::Put(Place { offset: b as u32 as usize, ..place }, Some(signal))
            }
            kind::GET => {
                let [call, len] = read::<[u64; 2]>(payload)?;
                Self::Get { place, len: len as usize, call: Id(call) }
            }
            kind::GOT => Self::Got { call: Id(a), offset: b as usize },
            kind::ADD => {
                let [call, amount] = read(payload)?;
                Self::Atomic { place, operation: Atomic::Add(amount), call: Id(call) }
            }
            kind::SWAP => {
                let [call, expected, new] = read(payload)?;
                Self::Atomic { place, operation: Atomic::Swap { expected, new }, call: Id(call) }
            }
            kind::VALUE => Self::Value { call: Id(a), value: b },
            kind::FLUSH => Self::Confirm { region: None, call: Id(a) },
            kind::CONFIRM => Self::Confirm { region: Some(b), call: Id(a) },
            kind::ANSWER => Self::Answer { call: Id(a), fault: fault_of(b) },
            kind::LEASE => Self::Lease { region: a },
            kind::LEASED => {
                Self::Leased { region: a, key: (b != 0).then(|| read(payload)).transpose()? }
            }
            kind::REVOKE => Self::Revoke { region: a },
            kind::RELEASE => Self::Release { region: a },
            unknown => return Err(Violation::UnknownKind(unknown)),
        })
    }
}

fn code_of(fault: Option<Fault>) -> u64 {
    match fault {
        None => 0,
        Some(Fault::NoHandler(handler)) => u64::from(handler) << 32 | NO_HANDLER,
        Some(Fault::BadKey | Fault::PeerLost(_)) => BAD_KEY,
    }
}

fn fault_of(code: u64) -> Option<Fault> {
    match code & u64::from(u32::MAX) {
        0 => None,
        NO_HANDLER => Some(Fault::NoHandler((code >> 32) as u32)),
        _ => Some(Fault::BadKey),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_reads_back_on_both_sides_of_4_gib() {
        let offsets = [0, 8, u32::MAX as usize, 1 << 32, 5 << 40];
        for (offset, flag) in offsets.into_iter().flat_map(|it| offsets.map(|flag| (it, flag))) {
            let signal = Signal { offset: flag, value: u64::MAX - 1 };
            let note = Note::Put(Place { region: 7, offset }, Some(signal));
            let (header, extension) = note.encode();
            let mut payload = extension.bytes();
            assert_eq!(Note::decode(&header, &mut payload).ok(), Some(note));
            assert!(payload.is_empty());
        }
    }
}
