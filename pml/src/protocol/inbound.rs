//! The receiver's side of a message that comes in parts.

use super::arrival::Offer;
use super::ranges::Missing;
use super::{Action, Chore, ModuleId, Protocol, Registration, Via};
use crate::slots::Id;
use crate::wire::{Ask, Packet, Terms, Violation};
use crate::{Envelope, Outcome, Request, Status};
use std::ops::Range;
use weft_btl::Rank;
use weft_datatype::Buffer;

/// Pieces striped over several rails are no longer than this, so that a slow rail holds up little.
const STRIPE: usize = 1 << 20;

pub(crate) struct Inbound {
    peer: Rank,
    envelope: Envelope,
    offer: Offer,
    pub target: Target,
    missing: Missing,
    /// What has yet to be asked for by `Put`, and in pieces of what length.
    unasked: Range<usize>,
    piece_len: usize,
    /// The parts that are registered for a put or a get.
    pub pieces: Vec<Piece>,
    /// The sender waits for `Done`, since we may have to ask again for any part.
    owes_done: bool,
}

pub(crate) enum Target {
    /// No receive has matched yet. These bytes come in order.
    Held(Vec<u8>),
    Receive {
        request: Request,
        buffer: Buffer,
    },
}

pub(crate) struct Piece {
    pub range: Range<usize>,
    pub local: Registration,
}

impl Inbound {
    fn new(peer: Rank, envelope: Envelope, offer: Offer, target: Target, wanted: usize) -> Self {
        let missing = Missing::all(wanted);
        let pieces = Vec::new();
        Self {
            peer,
            envelope,
            offer,
            target,
            missing,
            unasked: 0..0,
            piece_len: 0,
            pieces,
            owes_done: false,
        }
    }

    /// The receive's buffer, and the range of it that the message fills.
    pub fn destination(&self) -> Option<(&Buffer, Range<usize>)> {
        let Target::Receive { buffer, .. } = &self.target else { return None };
        Some((buffer, 0..self.missing.end()))
    }
}

impl Protocol {
    /// Starts to collect a paid-for message that has no receive.
    pub(super) fn collect(&mut self, rank: Rank, envelope: Envelope, offer: Offer) -> Id {
        self.inbound.insert(Inbound::new(
            rank,
            envelope,
            offer,
            Target::Held(Vec::new()),
            offer.len,
        ))
    }

    /// Gives what has been collected of a message to a receive, and the rest as it comes.
    pub(super) fn redirect(&mut self, receive: Id, request: Request, buffer: Buffer) {
        let inbound = &mut self.inbound[receive];
        if let Target::Held(bytes) = &mut inbound.target
            && bytes.capacity() > 0
        {
            buffer.unpack(0, &bytes[..bytes.len().min(buffer.len())]);
            self.spares.give(std::mem::take(bytes));
        }
        inbound.target = Target::Receive { request, buffer };
        self.receives_in_flight += 1;
        let (rank, Offer { send, terms, .. }) = (inbound.peer, inbound.offer);
        if terms == (Terms::Pushed { synchronous: true }) {
            self.peers.tell(rank, Packet::Done { send });
        }
        self.finish_if_whole(receive, None);
        self.fail_if_lost(receive, rank);
    }

    /// Starts a rendezvous for an offer that a receive has matched.
    pub(super) fn fetch(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        offer: Offer,
        request: Request,
        buffer: Buffer,
    ) {
        let wanted = offer.len.min(buffer.len());
        let contiguous = buffer.as_contiguous().is_some();
        let target = Target::Receive { request, buffer };
        let receive = self.inbound.insert(Inbound::new(rank, envelope, offer, target, wanted));
        self.receives_in_flight += 1;
        let (inbound, peer) = (&mut self.inbound[receive], self.peers.wake(rank));
        let direct = contiguous && wanted >= peer.limit(|rail| rail.min_rdma_size);
        let putters = peer.rails_up().filter(|rail| rail.attributes.operations.put).count();
        match (offer.terms, peer.rails.as_slice()) {
            _ if wanted == 0 => {
                inbound.owes_done = true;
                self.finish_if_whole(receive, None);
            }
            (Terms::Get(key), [rail]) if direct => {
                inbound.owes_done = true;
                let remote = Registration { module: rail.module, key };
                peer.bulk.push_back(Action::Get { receive, remote });
            }
            (Terms::Put | Terms::Get(_), _) if direct && putters > 0 => {
                inbound.owes_done = peer.may_be_redundant();
                let share =
                    if peer.is_redundant() { wanted.div_ceil(putters).min(STRIPE) } else { wanted };
                inbound.piece_len = share.min(peer.limit(|rail| rail.max_rdma_size)).max(1);
                inbound.unasked = 0..wanted;
                (0..putters * self.pipeline_depth).for_each(|_| self.ask_for_piece(receive));
            }
            _ => self.ask_for_fragments(receive, 0..wanted, true),
        }
        self.fail_if_lost(receive, rank);
    }

    fn ask_for_piece(&mut self, receive: Id) {
        let inbound = &mut self.inbound[receive];
        let Range { start, end } = inbound.unasked;
        if start < end {
            let range = start..end.min(start + inbound.piece_len);
            inbound.unasked.start = range.end;
            let last = range.end == end && !inbound.owes_done;
            let ask = Ask { send: inbound.offer.send, receive, range, last };
            self.peers.wake(inbound.peer).control.push_back(Action::AskPut(ask));
        }
    }

    pub fn ask_for_fragments(&mut self, receive: Id, range: Range<usize>, last: bool) {
        let inbound = &self.inbound[receive];
        let ask = Ask { send: inbound.offer.send, receive, range, last };
        self.peers.tell(inbound.peer, Packet::Ack(ask));
    }

    /// Gives up on RDMA for all that has not been asked for yet.
    pub fn ask_for_the_rest(&mut self, receive: Id) {
        let inbound = &mut self.inbound[receive];
        let (rest, last) = (std::mem::take(&mut inbound.unasked), !inbound.owes_done);
        if !rest.is_empty() {
            self.ask_for_fragments(receive, rest, last);
        }
    }

    pub(super) fn on_data(
        &mut self,
        rank: Rank,
        receive: Id,
        offset: usize,
        data: &[u8],
    ) -> Result<(), Violation> {
        if receive == Id::NONE && self.peers.get(rank).inflow.is_some() {
            return self.on_inflow(rank, offset, data).map(drop);
        }
        let receive = if receive == Id::NONE { self.peers.get(rank).pushing } else { receive };
        // A transfer may end before a part that was asked for twice, or be cancelled.
        let Some(inbound) = self.inbound.get_mut(receive) else { return Ok(()) };
        let end = offset.checked_add(data.len()).filter(|&end| end <= inbound.missing.end());
        let end = end.filter(|_| inbound.peer == rank).ok_or(Violation::OutOfRange)?;
        match &mut inbound.target {
            Target::Held(bytes) if bytes.len() == offset => {
                if bytes.capacity() == 0 {
                    *bytes = self.spares.take(inbound.offer.len);
                }
                bytes
                    .try_reserve_exact(inbound.offer.len - offset)
                    .map_err(|_| Violation::WrongLength)?;
                bytes.extend_from_slice(data);
            }
            Target::Held(_) => return Err(Violation::OutOfRange),
            Target::Receive { buffer, .. } if offset < buffer.len() => {
                let fitting = &data[..end.min(buffer.len()) - offset];
                buffer.unpack_part(offset, fitting, inbound.missing.end());
            }
            Target::Receive { .. } => {}
        }
        self.on_filled(receive, offset..end);
        Ok(())
    }

    #[inline]
    pub(super) fn on_filled(&mut self, receive: Id, range: Range<usize>) {
        if let Some(inbound) = self.inbound.get_mut(receive) {
            inbound.missing.fill(range);
            self.finish_if_whole(receive, None);
        }
    }

    /// Ends the registration of the first piece that `chosen` accepts.
    fn retire_piece(
        &mut self,
        receive: Id,
        chosen: impl Fn(&Piece) -> bool,
    ) -> Option<Range<usize>> {
        let pieces = &mut self.inbound.get_mut(receive)?.pieces;
        let Piece { range, local } = pieces.swap_remove(pieces.iter().position(chosen)?);
        self.peers.chore(Chore::Deregister(local));
        Some(range)
    }

    pub(super) fn on_landed(&mut self, receive: Id, offset: usize) {
        if let Some(range) = self.retire_piece(receive, |piece| piece.range.start == offset) {
            self.inbound[receive].missing.fill(range);
            self.ask_for_piece(receive);
            self.finish_if_whole(receive, None);
        }
    }

    pub(super) fn on_got(&mut self, receive: Id, via: Via, succeeded: bool) {
        let Some(range) = self.retire_piece(receive, |_| true) else { return };
        if succeeded {
            self.inbound[receive].missing.fill(range);
            self.finish_if_whole(receive, Some(via));
        } else {
            self.ask_for_fragments(receive, range, false);
        }
    }

    /// Asks again, as fragments, for the pieces that were to come on a rail that is now closed.
    pub(super) fn refetch(&mut self, rank: Rank, module: ModuleId) {
        for receive in self.inbound.select(|inbound| inbound.peer == rank) {
            while let Some(range) = self.retire_piece(receive, |piece| piece.local.module == module)
            {
                self.ask_for_fragments(receive, range, false);
                self.ask_for_piece(receive);
            }
        }
    }

    fn finish_if_whole(&mut self, receive: Id, via: Option<Via>) {
        let inbound = &self.inbound[receive];
        if let Target::Receive { buffer, .. } = &inbound.target
            && inbound.missing.is_empty()
            && inbound.pieces.is_empty()
        {
            let status = Status::received(inbound.envelope, inbound.offer.len, buffer.len());
            if inbound.owes_done {
                let done = Packet::Done { send: inbound.offer.send };
                self.peers.wake(inbound.peer).control.push_back(Action::Send(done, via));
            }
            self.finish_inbound(receive, status);
        }
    }

    fn fail_if_lost(&mut self, receive: Id, rank: Rank) {
        if self.peers.get(rank).lost
            && let Some(inbound) = self.inbound.get(receive)
        {
            self.finish_inbound(receive, Status::empty(inbound.envelope, Outcome::PeerLost(rank)));
        }
    }

    /// Fails the receives that a lost peer has left unfinished.
    pub(super) fn fail_inbound(&mut self, rank: Rank) {
        self.end_inflow(rank, Outcome::PeerLost(rank));
        let is_its_receive =
            |inbound: &Inbound| inbound.peer == rank && inbound.destination().is_some();
        for receive in self.inbound.select(is_its_receive) {
            self.fail_if_lost(receive, rank);
        }
    }

    fn finish_inbound(&mut self, receive: Id, status: Status) {
        while self.retire_piece(receive, |_| true).is_some() {}
        if let Some(Inbound { target: Target::Receive { request, .. }, .. }) =
            self.inbound.remove(receive)
        {
            self.requests.finish(request, status);
            self.receives_in_flight -= 1;
            self.bid_farewell();
        }
    }
}
