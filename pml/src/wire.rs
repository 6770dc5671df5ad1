//! The packets that PMLs exchange, and their encoding as a header and a payload.
//!
//! A header's first word holds, from the low byte up: the kind, flags, the sender's name for the
//! rail, a spare byte, and a 32-bit sequence number. The spare byte and the other two words depend on the kind.

mod note;
mod plain;

pub(crate) use note::Note;
pub(crate) use plain::{
    Lead, as_plain_abridged, as_plain_eager, as_plain_part, as_plain_synchronous, plain_eager,
    plain_synchronous,
};

use crate::Envelope;
use crate::slots::Id;
use bytemuck::Pod;
use std::ops::Range;
use weft_btl::{Header, Key};

/// A peer has broken the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("it sent a packet of unknown kind {0}; do all ranks run the same version of Weft?")]
    UnknownKind(u8),
    #[error("it sent a packet of the wrong length")]
    WrongLength,
    #[error("it named bytes that lie outside the message")]
    OutOfRange,
    #[error("it named a transfer that is not in progress")]
    UnknownTransfer,
}

/// The part of a header that every packet has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub sequence: u32,
    /// The sender's name for the rail, if it keeps this packet until it has a receipt.
    pub kept_on: Option<u8>,
    /// The packet's first rail has failed.
    pub resent: bool,
}

const KEPT: u64 = 1 << 8;
const RESENT: u64 = 1 << 9;
const LAST: u64 = 1 << 10;
const SPARE_SHIFT: u32 = 24;
const SPARE: u64 = 0xff << SPARE_SHIFT;
const STAMP_BITS: u64 = !(0xff | LAST | SPARE);

impl Stamp {
    pub fn of(header: &Header) -> Self {
        let word = header.0[0];
        Self {
            sequence: (word >> 32) as u32,
            kept_on: (word & KEPT != 0).then_some((word >> 16) as u8),
            resent: word & RESENT != 0,
        }
    }

    /// Whether a packet has this number, and comes from a peer that keeps no copy of it.
    #[inline(always)]
    pub fn is_plain(header: &Header, sequence: u32) -> bool {
        header.0[0] & STAMP_BITS == u64::from(sequence) << 32 && !Packet::is_unnumbered(header)
    }

    #[inline]
    pub fn apply(self, header: &mut Header) {
        let kept = self.kept_on.map_or(0, |rail| KEPT | u64::from(rail) << 16);
        let resent = if self.resent { RESENT } else { 0 };
        header.0[0] = header.0[0] & !STAMP_BITS | kept | resent | u64::from(self.sequence) << 32;
    }
}

/// How the payload of an offered message can be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Terms {
    /// It is paid for and follows unasked. A synchronous sender waits for `Done`.
    Pushed { synchronous: bool },
    /// It would have been pushed but for lack of credit. Unless it is synchronous, `Pay` may follow.
    Starved { synchronous: bool },
    /// As fragments, on request.
    Fragments,
    /// As fragments or by `put`.
    Put,
    /// As fragments, by `put`, or by `get` with this key.
    Get(Key),
}

/// A receiver's request for a part of an offered message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ask {
    pub send: Id,
    pub receive: Id,
    pub range: Range<usize>,
    /// Nothing more will be asked, and no `Done` will follow.
    pub last: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Packet {
    /// A whole message.
    Eager(Envelope),
    /// It is read as the `Offer` that it stands for.
    Lead(Lead),
    /// A message's envelope. If it is pushed, the beginning of its payload may come along.
    Offer {
        envelope: Envelope,
        len: usize,
        send: Id,
        terms: Terms,
    },
    /// Payload, for a transfer or, with `Id::NONE`, for the latest message that was pushed.
    Data {
        receive: Id,
        offset: usize,
    },
    /// ACK: send this range as `Data`.
    Ack(Ask),
    /// PUT: write this range to the memory that the key names.
    Put(Ask, Key),
    /// FIN of a put: the range that begins at `offset` has landed.
    Landed {
        receive: Id,
        offset: usize,
    },
    /// FIN of a get, or word that a synchronous send has matched: nothing more will be asked.
    Done {
        send: Id,
    },
    Credit(u64),
    /// Credit spent on a starved offer, whose payload the receiver should now fetch.
    Pay {
        send: Id,
        cost: u64,
    },
    Cancel {
        send: Id,
    },
    Cancelled {
        send: Id,
    },
    /// Every packet before `sequence` has arrived. A receipt itself has no number.
    Receipt {
        sequence: u32,
    },
    /// The sender has closed the rail that it calls `ours` and the receiver calls `yours`.
    RailDown {
        ours: u8,
        yours: Option<u8>,
    },
    /// The sender is finishing, and waits for `Farewell` to know that all it sent was taken in.
    Leaving,
    Farewell,
    Note(Note),
}

mod kind {
    pub const EAGER: u8 = 1;
    pub const OFFER: u8 = 2;
    pub const DATA: u8 = 3;
    pub const ACK: u8 = 4;
    pub const PUT: u8 = 5;
    pub const LANDED: u8 = 6;
    pub const DONE: u8 = 7;
    pub const CREDIT: u8 = 8;
    pub const PAY: u8 = 9;
    pub const CANCEL: u8 = 10;
    pub const CANCELLED: u8 = 11;
    pub const RECEIPT: u8 = 12;
    pub const RAIL_DOWN: u8 = 13;
    pub const LEAVING: u8 = 14;
    pub const FAREWELL: u8 = 15;
    pub const LEAD: u8 = 16;
    pub const SYNCHRONOUS: u8 = 17;
}

/// The fields that do not fit in a header. They go at the front of the payload.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extension {
    words: [u64; Self::MOST / 8],
    used: usize,
}

impl Extension {
    /// The length of the longest, in bytes.
    pub const MOST: usize = 48;

    #[inline(always)]
    fn of(fields: &[u64], key: Option<Key>) -> Self {
        let mut extension = Self::default();
        for &word in fields.iter().chain(key.iter().flat_map(|key| &key.0)) {
            extension.words[extension.used] = word;
            extension.used += 1;
        }
        extension
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words[..self.used])
    }
}

#[inline(always)]
fn read<T: Pod>(payload: &mut &[u8]) -> Result<T, Violation> {
    let bytes = payload.split_off(..size_of::<T>()).ok_or(Violation::WrongLength)?;
    Ok(bytemuck::pod_read_unaligned(bytes))
}

/// A length that some address space could hold, so that sums of them stay far from overflow.
fn plausible(len: u64) -> Result<u64, Violation> {
    if len < 1 << 48 { Ok(len) } else { Err(Violation::WrongLength) }
}

impl Packet {
    /// The first packet of a pushed message, and how much of the message it carries.
    #[inline(always)]
    pub fn beginning(
        envelope: Envelope,
        len: usize,
        send: Id,
        synchronous: bool,
        fragment: usize,
    ) -> (Self, usize) {
        /// Behind an extension a payload is copied once more, which in the end costs more than a packet.
        const LONGEST_BEHIND_OFFER: usize = 128 << 10;
        if !synchronous && len <= fragment {
            return (Self::Eager(envelope), len);
        }
        if !synchronous && let Some(lead) = Lead::new(envelope, len, fragment) {
            return (Self::Lead(lead), len - lead.rest());
        }
        let fits = len + Extension::MOST <= fragment.min(LONGEST_BEHIND_OFFER);
        // Nothing will name a standard send again, and it may never have a key of its own.
        let (send, terms) =
            (if synchronous { send } else { Id::NONE }, Terms::Pushed { synchronous });
        (Self::Offer { envelope, len, send, terms }, if fits { len } else { 0 })
    }

    /// Whether this is the header of a packet that stands outside the sequence.
    pub fn is_unnumbered(header: &Header) -> bool {
        header.0[0] as u8 == kind::RECEIPT
    }

    /// The header, not yet stamped, and its extension.
    #[inline(always)]
    pub fn encode(&self) -> (Header, Extension) {
        let short = |kind: u8, a, b| (Header([kind.into(), a, b]), Extension::default());
        let asking = |kind: u8, ask: &Ask, key| {
            let first = u64::from(kind) | if ask.last { LAST } else { 0 };
            let range = [ask.range.start as u64, ask.range.end as u64];
            (Header([first, ask.send.0, ask.receive.0]), Extension::of(&range, key))
        };
        match *self {
            Self::Eager(envelope) => short(kind::EAGER, envelope.context, envelope.label()),
            Self::Lead(lead) => (lead.header(), Extension::default()),
            Self::Offer { envelope, len, send, terms } => {
                let (code, key) = match terms {
                    Terms::Pushed { synchronous } => (u64::from(synchronous), None),
                    Terms::Starved { synchronous } => (2 + u64::from(synchronous), None),
                    Terms::Fragments => (4, None),
                    Terms::Put => (5, None),
                    Terms::Get(key) => (6, Some(key)),
                };
                let header = Header([kind::OFFER.into(), envelope.context, envelope.label()]);
                (header, Extension::of(&[len as u64, send.0, code], key))
            }
            Self::Data { receive, offset } => short(kind::DATA, receive.0, offset as u64),
            Self::Ack(ref ask) => asking(kind::ACK, ask, None),
            Self::Put(ref ask, key) => asking(kind::PUT, ask, Some(key)),
            Self::Landed { receive, offset } => short(kind::LANDED, receive.0, offset as u64),
            Self::Done { send } => short(kind::DONE, send.0, 0),
            Self::Credit(amount) => short(kind::CREDIT, amount, 0),
            Self::Pay { send, cost } => short(kind::PAY, send.0, cost),
            Self::Cancel { send } => short(kind::CANCEL, send.0, 0),
            Self::Cancelled { send } => short(kind::CANCELLED, send.0, 0),
            Self::Receipt { sequence } => short(kind::RECEIPT, sequence.into(), 0),
            Self::RailDown { ours, yours } => {
                short(kind::RAIL_DOWN, ours.into(), yours.map_or(u64::MAX, u64::from))
            }
            Self::Leaving => short(kind::LEAVING, 0, 0),
            Self::Farewell => short(kind::FAREWELL, 0, 0),
            Self::Note(note) => note.encode(),
        }
    }

    #[inline(always)]
    fn decode_offer<'a>(
        &Header([_, a, b]): &Header,
        mut payload: &'a [u8],
    ) -> Result<(Self, &'a [u8]), Violation> {
        let [len, send, code] = read::<[u64; 3]>(&mut payload)?;
        let terms = match code {
            0 | 1 => Terms::Pushed { synchronous: code == 1 },
            2 | 3 => Terms::Starved { synchronous: code == 3 },
            4 => Terms::Fragments,
            5 => Terms::Put,
            6 => Terms::Get(read(&mut payload)?),
            _ => return Err(Violation::UnknownKind(kind::OFFER)),
        };
        let offer = Self::Offer {
            envelope: Envelope::labelled(a, b),
            len: plausible(len)? as usize,
            send: Id(send),
            terms,
        };
        Ok((offer, payload))
    }

    /// The packet, and what is left of `payload` after its extension.
    pub fn decode<'a>(
        header: &Header,
        mut payload: &'a [u8],
    ) -> Result<(Self, &'a [u8]), Violation> {
        let [first, a, b] = header.0;
        let ask = |payload: &mut &[u8]| {
            let [start, end] = read::<[u64; 2]>(payload)?.map(|bound| bound as usize);
            let ask =
                Ask { send: Id(a), receive: Id(b), range: start..end, last: first & LAST != 0 };
            if start <= end { Ok(ask) } else { Err(Violation::OutOfRange) }
        };
        let packet = match first as u8 {
            kind::EAGER => Self::Eager(Envelope::labelled(a, b)),
            kind::LEAD => {
                let lead = Lead::of(header);
                let (len, terms) =
                    (payload.len() + lead.rest(), Terms::Pushed { synchronous: false });
                Self::Offer { envelope: lead.envelope, len, send: Id::NONE, terms }
            }
            kind::SYNCHRONOUS => {
                let (envelope, send) = plain::read_synchronous(header);
                let terms = Terms::Pushed { synchronous: true };
                Self::Offer { envelope, len: payload.len(), send, terms }
            }
            kind::OFFER => return Self::decode_offer(header, payload),
            kind::DATA => Self::Data { receive: Id(a), offset: b as usize },
            kind::ACK => Self::Ack(ask(&mut payload)?),
            kind::PUT => Self::Put(ask(&mut payload)?, read(&mut payload)?),
            kind::LANDED => Self::Landed { receive: Id(a), offset: b as usize },
            kind::DONE => Self::Done { send: Id(a) },
            kind::CREDIT => Self::Credit(a),
            kind::PAY => Self::Pay { send: Id(a), cost: plausible(b)? },
            kind::CANCEL => Self::Cancel { send: Id(a) },
            kind::CANCELLED => Self::Cancelled { send: Id(a) },
            kind::RECEIPT => Self::Receipt { sequence: a as u32 },
            kind::RAIL_DOWN => Self::RailDown { ours: a as u8, yours: b.try_into().ok() },
            kind::LEAVING => Self::Leaving,
            kind::FAREWELL => Self::Farewell,
            Note::FIRST_KIND.. => Self::Note(Note::decode(header, &mut payload)?),
            unknown => return Err(Violation::UnknownKind(unknown)),
        };
        Ok((packet, payload))
    }
}
