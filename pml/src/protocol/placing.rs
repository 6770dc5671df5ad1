//! Fragments that are announced by their header, so that a transport can write them to their receive.
//!
//! The announcement takes the packet's place in the sequence. A whole message thereby becomes one
//! that comes in parts, which a probe can find and a receive can take before its bytes are read.

use super::arrival::Offer;
use super::{Goal, Protocol};
use crate::slots::Id;
use crate::wire::{Terms, as_plain_abridged, as_plain_eager, as_plain_part};
use std::ops::Range;
use weft_btl::{Header, Rank, Span};

/// A part of the message that a peer is pushing.
pub(crate) struct Announced {
    header: Header,
    range: Range<usize>,
}

impl Protocol {
    /// Where a fragment of `len` bytes is to go, if a receive has room for it in one piece.
    pub fn place(
        &mut self,
        rank: Rank,
        header: &Header,
        len: usize,
        goal: &mut Goal,
    ) -> Option<Span> {
        if self.peers.known(rank)?.announced.is_none() {
            self.announce(rank, header, len, goal)?;
        }
        let peer = self.peers.get(rank);
        let Announced { range, .. } = peer.announced.as_ref().filter(|it| it.header == *header)?;
        let (room, message) = match &peer.inflow {
            Some(inflow) => inflow.room_from(range.start).map(|room| (room, 0..room.len()))?,
            None => self.inbound.get(peer.pushing)?.destination()?,
        };
        Span::new(room.as_contiguous()?, room.len().min(message.end)).part(range.start, range.len())
    }

    fn announce(&mut self, rank: Rank, header: &Header, len: usize, goal: &mut Goal) -> Option<()> {
        let peer = self.peers.known(rank).filter(|peer| peer.is_in_step())?;
        let sequence = peer.sequence.received as u32;
        let offset = match as_plain_part(header, sequence) {
            Some(offset) => offset,
            None if peer.inflow.is_some() => return None,
            None => self.begin_announced(rank, header, sequence, len, goal).map(|()| 0)?,
        };
        let peer = self.peers.get(rank);
        peer.announced =
            Some(Announced { header: *header, range: offset..offset.checked_add(len)? });
        peer.sequence.received += 1;
        Some(())
    }

    /// Matches a whole message by its header, as if its bytes were to follow in a part.
    fn begin_announced(
        &mut self,
        rank: Rank,
        header: &Header,
        sequence: u32,
        len: usize,
        goal: &mut Goal,
    ) -> Option<()> {
        let (envelope, send, synchronous) = match as_plain_eager(header, sequence) {
            Some(envelope) => (envelope, Id::NONE, false),
            None => as_plain_abridged(header, sequence)
                .map(|(envelope, send)| (envelope, send, true))?,
        };
        self.give_request(goal);
        self.on_offer(
            rank,
            envelope,
            Offer { len, send, terms: Terms::Pushed { synchronous } },
            &[],
        )
        .ok()
    }

    /// The announced fragment has been written to its place.
    pub fn on_placed(&mut self, rank: Rank) {
        let peer = self.peers.get(rank);
        let Some(Announced { range, .. }) = peer.announced.take() else { return };
        if peer.inflow.is_some() {
            self.advance_inflow(rank, range.len());
        } else {
            let receive = peer.pushing;
            self.on_filled(receive, range);
        }
    }

    /// Takes a fragment that was announced and had no place.
    #[inline(always)]
    pub fn take_announced(&mut self, rank: Rank, header: &Header, payload: &[u8]) -> Option<()> {
        let announced = self.peers.known(rank)?.announced.take_if(|it| it.header == *header)?;
        if let Err(violation) = self.on_data(rank, Id::NONE, announced.range.start, payload) {
            self.lose_peer(rank, violation.to_string());
        }
        Some(())
    }
}
