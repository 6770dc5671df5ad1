//! The sender's side of a message that could not leave at once.

use super::{Action, Chore, Protocol, Registration, Via, cost_of};
use crate::request::State;
use crate::slots::Id;
use crate::wire::{Ask, Packet, Terms, Violation};
use crate::{Delivery, Envelope, Outcome, Request, SendMode, Status};
use weft_btl::Rank;
use weft_datatype::{Buffer, Bytes};

pub(crate) struct Outbound {
    pub request: Request,
    pub peer: Rank,
    pub envelope: Envelope,
    pub buffer: Buffer,
    pub mode: SendMode,
    pub phase: Phase,
    pub delivery: Delivery,
    /// Set while the receiver may get the whole message.
    pub registration: Option<Registration>,
    /// Ranges that were asked for and have not left yet.
    parts_in_hand: usize,
    /// The receiver will ask for nothing more.
    answered: bool,
    cancel_wanted: bool,
    /// The receiver knows it by its abridged key.
    is_abridged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The envelope has not left.
    Queued,
    /// This much of the payload has followed it.
    Pushing(usize),
    /// The envelope has left without credit.
    Unpaid,
    /// The receiver may still give the message up.
    Offered,
    /// It is too late to cancel.
    Committed,
}

/// A put or a get that a transport has accepted.
pub(crate) struct Operation {
    pub peer: Rank,
    /// The rail and the queue that it took, which its FIN must take too.
    pub via: Via,
    pub kind: OperationKind,
}

pub(crate) enum OperationKind {
    Put(Ask, Registration),
    Get {
        receive: Id,
    },
    /// These hold the key of a remote operation.
    RemotePut(Id),
    RemoteGet(Id),
}

impl Protocol {
    /// Queues a send behind all earlier ones to its peer.
    pub fn send(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> Request {
        if self.peers.get(rank).lost {
            return self.requests.completed(Status::empty(envelope, Outcome::PeerLost(rank)));
        }
        let (request, send) = self.begin_outbound(rank, envelope, buffer, mode);
        self.peers.wake(rank).envelopes.push_back(send);
        request
    }

    #[inline(always)]
    fn begin_outbound(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> (Request, Id) {
        let request = self.requests.begin(State::Sending(self.outbound.next_key()));
        let send = self.outbound.insert(Outbound {
            request,
            peer: rank,
            envelope,
            buffer,
            mode: self.scrutiny.mode_for(envelope, mode),
            phase: Phase::Queued,
            // A payload that is neither pushed nor asked for has been fetched.
            delivery: Delivery::Get,
            registration: None,
            parts_in_hand: 0,
            answered: false,
            cancel_wanted: false,
            is_abridged: false,
        });
        self.sends_in_flight += 1;
        (request, send)
    }

    /// Takes over a paid-for send whose first `pushed` bytes have left, while its peer had none
    /// queued. It must be synchronous, or have more to push.
    #[inline(always)]
    pub fn adopt_pushed(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
        pushed: usize,
    ) -> Request {
        let is_whole = pushed == buffer.len();
        let (request, send) = self.begin_outbound(rank, envelope, buffer, mode);
        let outbound = &mut self.outbound[send];
        (outbound.answered, outbound.delivery) = (mode != SendMode::Synchronous, Delivery::Eager);
        outbound.phase = if is_whole { Phase::Offered } else { Phase::Pushing(pushed) };
        if !is_whole {
            self.peers.wake(rank).envelopes.push_back(send);
        }
        request
    }

    /// Takes over a synchronous send that has left whole, under its abridged key.
    #[inline(always)]
    pub fn adopt_abridged(&mut self, rank: Rank, envelope: Envelope, bytes: Bytes) -> Request {
        let (request, send) =
            self.begin_outbound(rank, envelope, bytes.into(), SendMode::Synchronous);
        let outbound = &mut self.outbound[send];
        (outbound.phase, outbound.delivery, outbound.is_abridged) =
            (Phase::Offered, Delivery::Eager, true);
        request
    }

    /// The envelope of a peer's first queued send has left, with `carried` bytes of its payload.
    pub fn on_offered(&mut self, send: Id, terms: Terms, carried: usize) {
        let outbound = &mut self.outbound[send];
        let peer = self.peers.get(outbound.peer);
        if let Terms::Pushed { synchronous } = terms {
            peer.credit -= cost_of(outbound.buffer.len());
            (outbound.answered, outbound.delivery) = (!synchronous, Delivery::Eager);
            return self.on_pushed(send, carried);
        }
        peer.envelopes.pop_front();
        outbound.phase = Phase::Offered;
        // Paying for a synchronous send would complete it before it has matched.
        if terms == (Terms::Starved { synchronous: false }) {
            outbound.phase = Phase::Unpaid;
            while peer
                .unpaid_sends
                .pop_front_if(|send| self.outbound.get(*send).is_none())
                .is_some()
            {}
            peer.unpaid_sends.push_back(send);
        }
    }

    /// The first `pushed` bytes of a peer's first queued send have left.
    pub fn on_pushed(&mut self, send: Id, pushed: usize) {
        let outbound = &mut self.outbound[send];
        outbound.phase = Phase::Pushing(pushed);
        if pushed == outbound.buffer.len() {
            outbound.phase = Phase::Offered;
            self.peers.get(outbound.peer).envelopes.pop_front();
            if outbound.cancel_wanted && !outbound.answered {
                self.cancel_send(send);
            }
            self.finish_if_served(send);
        }
    }

    /// Spends new credit on starved offers, oldest first.
    pub(super) fn on_credit(&mut self, rank: Rank, amount: u64) {
        let peer = self.peers.wake(rank);
        peer.credit = peer.credit.saturating_add(amount);
        while let Some(&send) = peer.unpaid_sends.front() {
            if let Some(outbound) =
                self.outbound.get_mut(send).filter(|it| it.phase == Phase::Unpaid)
            {
                let cost = cost_of(outbound.buffer.len());
                let Some(left) = peer.credit.checked_sub(cost) else { return };
                (peer.credit, outbound.phase) = (left, Phase::Committed);
                peer.control.push_back(Action::Send(Packet::Pay { send, cost }, None));
            }
            peer.unpaid_sends.pop_front();
        }
    }

    fn offered_to(&mut self, rank: Rank, send: Id) -> Result<&mut Outbound, Violation> {
        let outbound = self.outbound.get_mut(send);
        outbound
            .filter(|it| it.peer == rank && it.phase != Phase::Queued)
            .ok_or(Violation::UnknownTransfer)
    }

    /// The receiver wants a range: put into `target` if there is one, else as fragments.
    pub(super) fn on_ask(
        &mut self,
        rank: Rank,
        ask: Ask,
        target: Option<Registration>,
    ) -> Result<(), Violation> {
        let outbound = self.offered_to(rank, ask.send)?;
        if ask.range.end > outbound.buffer.len() || matches!(outbound.phase, Phase::Pushing(_)) {
            return Err(Violation::OutOfRange);
        }
        outbound.phase = Phase::Committed;
        outbound.delivery = if target.is_some() { Delivery::Put } else { Delivery::Fragments };
        outbound.parts_in_hand += 1;
        outbound.answered |= ask.last;
        self.peers.wake(rank).bulk.push_back(match target {
            Some(target) => Action::Put(ask, target),
            None => Action::Data { send: ask.send, receive: ask.receive, range: ask.range },
        });
        Ok(())
    }

    /// A put could not be done, so its range goes as fragments, and then the FIN that frees it.
    pub fn put_as_fragments(
        &mut self,
        rank: Rank,
        Ask { send, receive, range, .. }: Ask,
        via: Via,
    ) {
        let landed = Packet::Landed { receive, offset: range.start };
        let data = Action::Data { send, receive, range };
        self.peers.wake(rank).bulk.extend([data, Action::Send(landed, Some(via))]);
    }

    /// A put or a get has completed here.
    pub fn on_completed(&mut self, token: u64, succeeded: bool) {
        let Some(Operation { peer: rank, via, kind }) = self.operations.remove(Id(token)) else {
            return;
        };
        match kind {
            OperationKind::RemotePut(call) | OperationKind::RemoteGet(call) => {
                self.on_piece_moved(call, via, succeeded);
            }
            OperationKind::Get { receive } => self.on_got(receive, via, succeeded),
            OperationKind::Put(ask, source) => {
                self.peers.chore(Chore::Deregister(source));
                if !succeeded {
                    return self.put_as_fragments(rank, ask, via);
                }
                // The data may not have landed yet, and only its own queue keeps the FIN behind it.
                let landed = Packet::Landed { receive: ask.receive, offset: ask.range.start };
                self.peers.wake(rank).control.push_back(Action::Send(landed, Some(via)));
                self.on_part_sent(ask.send);
            }
        }
    }

    /// Forgets the operations that `chosen` accepts, whose rail has been closed.
    pub(super) fn abandon_operations(&mut self, chosen: impl Fn(&Operation) -> bool) {
        for token in self.operations.select(chosen) {
            if let Some(Operation { kind: OperationKind::Put(ask, source), .. }) =
                self.operations.remove(token)
            {
                self.peers.chore(Chore::Deregister(source));
                self.on_part_sent(ask.send);
            }
        }
    }

    /// A range that was asked for has left, or will be asked for again.
    pub fn on_part_sent(&mut self, send: Id) {
        if let Some(outbound) = self.outbound.get_mut(send) {
            outbound.parts_in_hand -= 1;
            self.finish_if_served(send);
        }
    }

    pub(super) fn on_done(&mut self, rank: Rank, send: Id) -> Result<(), Violation> {
        let send = self.outbound.unabridged(send);
        self.offered_to(rank, send)?.answered = true;
        self.finish_if_served(send);
        Ok(())
    }

    pub(super) fn on_cancelled(&mut self, rank: Rank, send: Id) -> Result<(), Violation> {
        let send = self.outbound.unabridged(send);
        let outbound = self.offered_to(rank, send)?;
        if !outbound.cancel_wanted
            || outbound.phase != Phase::Committed
            || outbound.parts_in_hand > 0
        {
            return Err(Violation::UnknownTransfer);
        }
        self.finish_outbound(send, Outcome::Cancelled);
        Ok(())
    }

    /// Cancels a receive or a send, unless it has been matched or its payload has been given away.
    pub fn cancel(&mut self, request: Request) {
        match self.requests.state(request) {
            Some(&mut State::Sending(send)) => self.cancel_send(send),
            _ => self.withdraw(request, Outcome::Cancelled),
        }
    }

    /// Whom a send that is under way is for.
    pub fn destination(&mut self, request: Request) -> Option<Rank> {
        let &mut State::Sending(send) = self.requests.state(request)? else { return None };
        Some(self.outbound[send].peer)
    }

    fn cancel_send(&mut self, send: Id) {
        let outbound = &mut self.outbound[send];
        outbound.cancel_wanted = true;
        match outbound.phase {
            Phase::Queued => self.finish_outbound(send, Outcome::Cancelled),
            Phase::Unpaid | Phase::Offered => {
                outbound.phase = Phase::Committed;
                let send = send.abridged().filter(|_| outbound.is_abridged).map_or(send, Id::from);
                self.peers.tell(outbound.peer, Packet::Cancel { send });
            }
            Phase::Pushing(_) | Phase::Committed => {}
        }
    }

    fn finish_if_served(&mut self, send: Id) {
        let outbound = &self.outbound[send];
        if outbound.answered
            && outbound.parts_in_hand == 0
            && !matches!(outbound.phase, Phase::Pushing(_))
        {
            self.finish_outbound(send, Outcome::Done);
        }
    }

    /// Completes a send. Queued work that names it is skipped when its turn comes.
    pub(super) fn finish_outbound(&mut self, send: Id, outcome: Outcome) {
        let Some(outbound) = self.outbound.remove(send) else { return };
        self.sends_in_flight -= 1;
        if outcome == Outcome::Done {
            self.tally(&outbound);
        }
        if let Some(registration) = outbound.registration {
            self.peers.chore(Chore::Deregister(registration));
        }
        self.requests.finish(outbound.request, Status::empty(outbound.envelope, outcome));
    }
}
