//! What is kept of a message that arrives before its receive.

use super::spares::Spares;
use crate::matcher::Unexpected;
use crate::slots::Id;
use crate::wire::Terms;
use weft_btl::Rank;

/// A message's envelope has come, and this says how to have the rest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer {
    pub len: usize,
    pub send: Id,
    pub terms: Terms,
}

pub(crate) struct Arrival {
    pub peer: Rank,
    pub body: Body,
}

const TINY: usize = 16;

pub(crate) enum Body {
    Tiny {
        len: u8,
        bytes: [u8; TINY],
    },
    Whole(Vec<u8>),
    /// The payload is paid for, and this inbound transfer collects it.
    Arriving {
        len: usize,
        send: Id,
        transfer: Id,
    },
    /// The sender had no credit. There may be any number of these, so they allocate nothing.
    Starved {
        len: usize,
        send: Id,
    },
    Offered(Box<Offer>),
    /// A receive had begun to take it, and has given it back.
    Returned {
        len: usize,
        payload: Id,
    },
}

// An envelope sent without credit, and its entry among the unpaid, cost at most 128 bytes.
const _: () = assert!(Unexpected::<Arrival>::FOOTPRINT + size_of::<Id>() <= 128);

impl Body {
    /// Room for a whole message, to be filled once it is in its place.
    #[inline(always)]
    pub fn room_for(len: usize, spares: &mut Spares) -> Self {
        match len {
            ..=TINY => Self::Tiny { len: len as u8, bytes: [0; TINY] },
            _ => Self::Whole(spares.take(len)),
        }
    }

    #[inline(always)]
    pub fn fill(&mut self, payload: &[u8]) {
        match self {
            Self::Tiny { bytes, .. } => bytes[..payload.len()].copy_from_slice(payload),
            Self::Whole(bytes) => bytes.extend_from_slice(payload),
            _ => unreachable!("only room for a whole message is filled"),
        }
    }

    /// The payload, if it came in one packet.
    #[inline(always)]
    pub fn whole(&self) -> Option<&[u8]> {
        match self {
            Self::Tiny { len, bytes } => bytes.get(..usize::from(*len)),
            Self::Whole(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The length of the message.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Tiny { len, .. } => usize::from(*len),
            Self::Whole(bytes) => bytes.len(),
            Self::Arriving { len, .. } | Self::Starved { len, .. } => *len,
            Self::Offered(offer) => offer.len,
            Self::Returned { len, .. } => *len,
        }
    }

    /// The sender's key for the message, if it still has one.
    pub fn send(&self) -> Option<Id> {
        match self {
            Self::Tiny { .. } | Self::Whole(_) | Self::Returned { .. } => None,
            Self::Arriving { send, .. } | Self::Starved { send, .. } => Some(*send),
            Self::Offered(offer) => Some(offer.send),
        }
    }
}
