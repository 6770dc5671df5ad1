//! Point-to-point addresses: from ranks in a communicator to what the messaging layer needs.

use weft_btl::Rank;
use weft_datatype::Buffer;
use weft_pml::{ANY_SOURCE, Engine, Envelope, Pattern, Request, SendMode};

use crate::Communicator;

/// Where a message goes, and what it will be matched by.
#[derive(Clone, Copy, Debug)]
pub struct Destination {
    pub peer: Rank,
    pub envelope: Envelope,
}

impl Destination {
    #[inline]
    pub fn isend(self, engine: &mut Engine, buffer: Buffer, mode: SendMode) -> Request {
        engine.isend(self.peer, self.envelope, buffer, mode)
    }
}

impl Communicator {
    /// The address of a message to `rank`, if there is such a rank.
    #[inline(always)]
    pub fn destination(&self, rank: i32, tag: i32) -> Option<Destination> {
        let envelope = Envelope { context: self.context(), source: self.rank() as i32, tag };
        Some(Destination { peer: self.peer(rank as usize)?, envelope })
    }

    /// The messages from `source`, if that is a rank or [`ANY_SOURCE`].
    #[inline(always)]
    pub fn pattern(&self, source: i32, tag: i32) -> Option<Pattern> {
        let peer = self.peer(source as usize);
        let pattern = Pattern { context: self.context(), source, tag, peer };
        (peer.is_some() || source == ANY_SOURCE).then_some(pattern)
    }
}
