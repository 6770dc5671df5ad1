//! Starting sends. Most go straight to a transport, with no request.

use super::pump::outlet;
use super::{Engine, Transport};
use crate::protocol::{Goal, Pace, Peer, Via, cost_of};
use crate::slots::Id;
use crate::wire::{Packet, plain_eager, plain_synchronous};
use crate::{Envelope, Pattern, Request, SendMode, Sweep, out_of_line};
use weft_btl::hint::{likely, usually};
use weft_btl::{Descriptor, Header, Order, Priority, Rank, Sent};
use weft_datatype::{Buffer, Bytes};

impl Peer {
    /// Whether a message that costs this much can be paid for, and has none to wait behind.
    #[inline(always)]
    fn is_free_for(&self, cost: u64) -> bool {
        likely(self.credit >= cost) && likely(self.envelopes.is_empty())
    }

    #[inline(always)]
    fn has_express_for(&self, len: usize) -> bool {
        likely(len < self.express_limit) && self.is_free_for(cost_of(len))
    }

    /// Hands a whole message to the express transport, and pays for it if that takes it.
    #[inline(always)]
    fn send_whole(
        &mut self,
        transports: &mut [Transport],
        header: &Header,
        bytes: &[u8],
        may_hold: bool,
    ) -> Option<Sent> {
        let mut descriptor = Descriptor { may_hold, ..Descriptor::new(self.rank, Priority::High) };
        let btl = &mut transports[usize::from(self.express_module)].btl;
        let sent = btl.send_inline(&mut descriptor, header, bytes).ok()?;
        self.sequence.sent += 1;
        self.credit -= cost_of(bytes.len());
        Some(sent)
    }

    /// Of this rank itself: whether no packet is on its way that another could overtake.
    #[inline(always)]
    fn has_looped_back(&self) -> bool {
        self.sequence.sent == self.sequence.received
    }
}

impl Engine {
    /// Starts a send to the rank `peer` of the job.
    #[inline(always)]
    pub fn isend(
        &mut self,
        peer: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> Request {
        let bytes = match buffer.into_bytes() {
            Ok(bytes) => bytes,
            Err(buffer) => return self.send_in_turn(peer, envelope, buffer, mode),
        };
        self.isend_express(peer, envelope, bytes, mode).unwrap_or_else(|| {
            out_of_line(move || self.send_in_turn(peer, envelope, bytes.into(), mode))
        })
    }

    #[inline(always)]
    pub(crate) fn isend_express(
        &mut self,
        peer: Rank,
        envelope: Envelope,
        bytes: Bytes,
        mode: SendMode,
    ) -> Option<Request> {
        (mode == SendMode::Standard
            && self.send_express(peer, envelope, bytes.as_slice(), self.holds_sends))
        .then_some(Request::SENT)
    }

    /// Whether a message to `rank` would go straight to a new receive of this rank for `pattern`,
    /// given that [`is_clear_for`](Self::is_clear_for) holds.
    #[inline(always)]
    pub(crate) fn would_return(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        pattern: Pattern,
    ) -> bool {
        self.is_self(rank)
            && self.protocol.posted.is_empty()
            && pattern.envelope().accepts(envelope)
            && self.protocol.peers.known(rank).is_some_and(|peer| {
                peer.express_limit > 0 && peer.envelopes.is_empty() && peer.has_looped_back()
            })
    }

    /// Sends a short message in one call to its transport; false if anything stands in the way.
    #[inline(always)]
    pub(crate) fn send_express(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        bytes: &[u8],
        may_hold: bool,
    ) -> bool {
        let Some(peer) = self.protocol.peers.known(rank) else { return false };
        if !peer.has_express_for(bytes.len()) {
            return false;
        }
        self.events = self.events.wrapping_add(1);
        if rank == self.rank && peer.has_looped_back() {
            peer.credit -= cost_of(bytes.len());
            let protocol = &mut self.protocol;
            out_of_line(move || protocol.on_eager(rank, envelope, bytes, &mut Goal::Everything));
            return true;
        }
        let header = plain_eager(peer.sequence.sent as u32, envelope);
        let sent = peer.send_whole(&mut self.transports, &header, bytes, may_hold);
        self.note_sent(sent)
    }

    /// Sends a short synchronous message in one call to its transport, if nothing stands in the way.
    #[inline(always)]
    fn send_abridged(&mut self, rank: Rank, envelope: Envelope, bytes: Bytes) -> Option<Request> {
        let send = self.protocol.outbound.next_key().abridged()?;
        let peer =
            self.protocol.peers.known(rank).filter(|peer| peer.has_express_for(bytes.len()))?;
        // A `Cancel` for the last send of this abridged key must not be overtaken.
        usually(peer.control.is_empty())?;
        let header = plain_synchronous(peer.sequence.sent as u32, envelope, send);
        let sent =
            peer.send_whole(&mut self.transports, &header, bytes.as_slice(), self.holds_sends);
        self.stir();
        self.note_sent(sent).then(|| self.protocol.adopt_abridged(rank, envelope, bytes))
    }

    /// Answers whether a transport has taken a packet.
    #[inline(always)]
    fn note_sent(&mut self, sent: Option<Sent>) -> bool {
        if sent == Some(Sent::Queued) {
            (self.unflushed, self.protocol.peers.unsettled) = (true, true);
        }
        sent.is_some()
    }

    #[inline(never)]
    pub(crate) fn send_in_turn(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> Request {
        if mode == SendMode::Synchronous
            && let Some(request) =
                Bytes::of(&buffer).and_then(|it| self.send_abridged(rank, envelope, it))
        {
            return request;
        }
        if let Some(request) = self.push_at_once(rank, envelope, &buffer, mode) {
            return request;
        }
        // A rank that only sends never polls, so the credit that it lacks may well have arrived.
        if let Some(peer) = self.protocol.peers.known(rank)
            && peer.credit < cost_of(buffer.len())
            && buffer.len() <= peer.limit(|rail| rail.eager_limit)
        {
            self.progress(Sweep::Full);
        }
        let request = self.protocol.send(rank, envelope, buffer, mode);
        self.stir();
        self.pump();
        request
    }

    /// A send that follows another, or a receive, is taken to be one of a burst or an exchange.
    #[inline(always)]
    pub(super) fn pace(&self) -> Pace {
        let is_alone = self.pushed_in_turn != self.turn && self.protocol.posted.is_empty();
        if is_alone { Pace::Alone } else { Pace::Crowded }
    }

    /// Pushes an eager message ahead of all book-keeping, unless anything stands in the way of its
    /// first packet. It gets a request only if it is synchronous or the transport fills up.
    #[inline(always)]
    fn push_at_once(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        message: &Buffer,
        mode: SendMode,
    ) -> Option<Request> {
        let (len, send) = (message.len(), self.protocol.outbound.next_key());
        let pace = self.pace();
        let peer = self.protocol.peers.known(rank).filter(|peer| peer.express_limit > 0)?;
        let via = Via { module: peer.express_module, order: Order::NO_ORDER };
        let attributes = &self.transports[usize::from(via.module)].attributes;
        let is_eager = len <= attributes.eager_limit;
        let fragment = (is_eager && peer.is_free_for(cost_of(len)))
            .then(|| pace.fragment_len(attributes, message))?;
        self.pushed_in_turn = self.turn;
        let synchronous = mode == SendMode::Synchronous;
        let mut outlet = outlet!(self, rank);
        let (first, mut pushed) = Packet::beginning(envelope, len, send, synchronous, fragment);
        outlet.numbered(&first, message, 0..pushed, via, Priority::High).ok()?;
        while pushed < len {
            let part = Packet::Data { receive: Id::NONE, offset: pushed };
            let end = len.min(pushed + fragment);
            let Ok(()) = outlet.numbered(&part, message, pushed..end, via, Priority::Bulk) else {
                break;
            };
            pushed = end;
        }
        outlet.peer.credit -= cost_of(len);
        self.protocol.peers.unsettled |= self.unflushed;
        self.stir();
        Some(if synchronous || pushed < len {
            self.protocol.adopt_pushed(rank, envelope, message.clone(), mode, pushed)
        } else {
            Request::SENT
        })
    }
}
