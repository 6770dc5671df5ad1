//! What names a message, what a receive asks for, and how either ended.

use weft_btl::Rank;
use weft_btl::hint::likely;

/// In a [`Pattern`], accepts every sender.
pub const ANY_SOURCE: i32 = -1;
/// In a [`Pattern`], accepts every tag.
pub const ANY_TAG: i32 = -2;

/// What a message is matched by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)] // The source and the tag can then be read as one word.
pub struct Envelope {
    /// Keeps one communicator's traffic apart from every other's.
    pub context: u64,
    /// The sender's rank in its communicator.
    pub source: i32,
    pub tag: i32,
}

impl Envelope {
    /// Whether this, which may hold wildcards, matches a message's envelope.
    #[inline(always)]
    pub(crate) fn accepts(self, sent: Self) -> bool {
        self.context == sent.context
            && (likely(self.label() == sent.label())
                || (self.source == sent.source || self.source == ANY_SOURCE)
                    && (self.tag == sent.tag || self.tag == ANY_TAG))
    }

    /// The source and the tag in one word.
    #[inline]
    pub(crate) fn label(self) -> u64 {
        u64::from(self.source as u32) | u64::from(self.tag as u32) << 32
    }

    #[inline]
    pub(crate) fn labelled(context: u64, label: u64) -> Self {
        Self { context, source: label as i32, tag: (label >> 32) as i32 }
    }
}

/// The messages that a receive or a probe accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub context: u64,
    /// A rank in the communicator, or [`ANY_SOURCE`].
    pub source: i32,
    /// A tag, or [`ANY_TAG`].
    pub tag: i32,
    /// The source's rank in the job, so that its death can end the wait.
    pub peer: Option<Rank>,
}

impl Pattern {
    /// The envelope that is asked for, wildcards and all.
    #[inline]
    pub fn envelope(self) -> Envelope {
        Envelope { context: self.context, source: self.source, tag: self.tag }
    }
}

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// As soon as its buffer may be reused.
    Standard,
    /// Not before a receive has matched it.
    Synchronous,
}

/// The result of a send, a receive or a probe.
#[repr(C)] // A fixed order, in which copying a status is word by word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub envelope: Envelope,
    /// The bytes that were received or, after a probe, are on offer.
    pub len: usize,
    pub outcome: Outcome,
}

impl Status {
    /// The status of a send that went well.
    pub const SENT: Self =
        Self::empty(Envelope { context: 0, source: ANY_SOURCE, tag: ANY_TAG }, Outcome::Done);

    /// The status of an operation that received nothing.
    pub const fn empty(envelope: Envelope, outcome: Outcome) -> Self {
        Self { envelope, len: 0, outcome }
    }

    /// The status of a receive with `room` bytes that met a message of `len`.
    #[inline]
    pub(crate) fn received(envelope: Envelope, len: usize, room: usize) -> Self {
        let outcome = if len > room { Outcome::Truncated } else { Outcome::Done };
        Self { envelope, len: len.min(room), outcome }
    }
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The message was longer than the buffer, which holds its beginning.
    Truncated,
    Cancelled,
    /// This rank of the job is gone; [`Engine::why_lost`](crate::Engine::why_lost) says why.
    PeerLost(Rank),
}
