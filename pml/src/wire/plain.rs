//! The headers of the hot paths, as they go to a peer with one rail. Each is made, or recognised
//! along with its place in the sequence, in a few instructions.

use super::{Packet, SPARE, SPARE_SHIFT, Terms, kind};
use crate::Envelope;
use crate::slots::Id;
use weft_btl::Header;

#[inline(always)]
pub(super) fn first_word(kind: u8, sequence: u32) -> u64 {
    u64::from(sequence) << 32 | u64::from(kind)
}

/// For a whole message.
#[inline]
pub(crate) fn plain_eager(sequence: u32, envelope: Envelope) -> Header {
    Header([first_word(kind::EAGER, sequence), envelope.context, envelope.label()])
}

#[inline]
pub(crate) fn as_plain_eager(header: &Header, sequence: u32) -> Option<Envelope> {
    let [first, context, label] = header.0;
    (first == first_word(kind::EAGER, sequence)).then(|| Envelope::labelled(context, label))
}

/// For a whole synchronous message, with its sender's abridged key. It is read as an offer, but
/// unlike one it fits a header.
#[inline]
pub(crate) fn plain_synchronous(sequence: u32, envelope: Envelope, send: u8) -> Header {
    let first = first_word(kind::SYNCHRONOUS, sequence) | u64::from(send) << SPARE_SHIFT;
    Header([first, envelope.context, envelope.label()])
}

#[inline]
pub(super) fn read_synchronous(&Header([first, context, label]): &Header) -> (Envelope, Id) {
    (Envelope::labelled(context, label), Id::from((first >> SPARE_SHIFT) as u8))
}

#[inline]
pub(crate) fn as_plain_abridged(header: &Header, sequence: u32) -> Option<(Envelope, Id)> {
    (header.0[0] & !SPARE == first_word(kind::SYNCHRONOUS, sequence))
        .then(|| read_synchronous(header))
}

/// The envelope, the length, the sender's key and the first bytes of a pushed synchronous message.
#[inline]
pub(crate) fn as_plain_synchronous<'a>(
    header: &Header,
    sequence: u32,
    payload: &'a [u8],
) -> Option<(Envelope, usize, Id, &'a [u8])> {
    if let Some((envelope, send)) = as_plain_abridged(header, sequence) {
        return Some((envelope, payload.len(), send, payload));
    }
    let is_next_offer = header.0[0] == first_word(kind::OFFER, sequence);
    match is_next_offer.then(|| Packet::decode_offer(header, payload))? {
        Ok((
            Packet::Offer { envelope, len, send, terms: Terms::Pushed { synchronous: true } },
            data,
        )) => Some((envelope, len, send, data)),
        _ => None,
    }
}

/// The offset of a part of the latest message that was pushed.
#[inline]
pub(crate) fn as_plain_part(
    &Header([first, receive, offset]): &Header,
    sequence: u32,
) -> Option<usize> {
    (first == first_word(kind::DATA, sequence) && Id(receive) == Id::NONE)
        .then_some(offset as usize)
}

/// The beginning of a pushed message that awaits no answer. Unlike an offer it fits a header, so
/// its payload need not be copied behind an extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lead {
    pub envelope: Envelope,
    units_to_follow: u8,
}

impl Lead {
    const UNIT: usize = 2048;

    /// For a message of `len` bytes, if what does not fit the first `fragment` can be told.
    #[inline]
    pub fn new(envelope: Envelope, len: usize, fragment: usize) -> Option<Self> {
        let units_to_follow = len.checked_sub(fragment)?.div_ceil(Self::UNIT).try_into().ok()?;
        Some(Self { envelope, units_to_follow }).filter(|lead| (1..=len).contains(&lead.rest()))
    }

    /// The bytes that follow in other packets.
    #[inline]
    pub fn rest(self) -> usize {
        usize::from(self.units_to_follow) * Self::UNIT
    }

    #[inline]
    pub(super) fn header(self) -> Header {
        let units = u64::from(self.units_to_follow) << SPARE_SHIFT;
        let Self { envelope, .. } = self;
        Header([u64::from(kind::LEAD) | units, envelope.context, envelope.label()])
    }

    #[inline]
    pub(super) fn of(&Header([first, context, label]): &Header) -> Self {
        let envelope = Envelope::labelled(context, label);
        Self { envelope, units_to_follow: (first >> SPARE_SHIFT) as u8 }
    }

    #[inline]
    pub fn as_plain(header: &Header, sequence: u32) -> Option<Self> {
        (header.0[0] & !SPARE == first_word(kind::LEAD, sequence)).then(|| Self::of(header))
    }
}
