//! Matching messages with receives, by MPI's rules and in constant time.
//!
//! Most programs match in the order they post, so both queues look at their front first. They hash
//! their entries only once a search has had to pass over many.

mod chain;
mod fifo;
mod posted;
#[cfg(test)]
mod tests;
mod unexpected;

pub(crate) use posted::{Posted, Ticket};
pub(crate) use unexpected::Unexpected;

use crate::{ANY_SOURCE, ANY_TAG, Envelope};
use std::hash::{Hash, Hasher};

/// How many entries a search compares one by one before it turns to hashing.
const SHORT_QUEUE: usize = 8;

/// The ways to use wildcards: none, on the tag, on the source, on both.
const CLASSES: usize = 4;

/// An envelope that may hold wildcards.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Filter(Envelope);

impl Filter {
    /// The one filter of `class` that accepts `envelope`.
    #[inline]
    fn accepting(envelope: Envelope, class: usize) -> Self {
        Self(Envelope {
            context: envelope.context,
            source: if class & 2 == 0 { envelope.source } else { ANY_SOURCE },
            tag: if class & 1 == 0 { envelope.tag } else { ANY_TAG },
        })
    }

    #[inline]
    fn class(self) -> usize {
        usize::from(self.0.source == ANY_SOURCE) << 1 | usize::from(self.0.tag == ANY_TAG)
    }

    #[inline]
    fn accepts(self, envelope: Envelope) -> bool {
        self.0.accepts(envelope)
    }
}

impl Hash for Filter {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        // The tag varies most, so it goes in the low bits, which a multiplying hash spreads best.
        hasher.write_u64(self.0.context);
        hasher.write_u64(self.0.label().rotate_left(32));
    }
}
