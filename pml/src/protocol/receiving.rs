//! Where envelopes meet receives, whichever comes first.

use super::arrival::{Arrival, Body, Offer};
use super::{Goal, Protocol, cost_of};
use crate::request::State;
use crate::slots::Id;
use crate::wire::{Packet, Terms, Violation};
use crate::{Envelope, Message, Outcome, Pattern, Request, Stale, Status};
use weft_btl::Rank;
use weft_datatype::{Buffer, Bytes};

/// Copies what fits of a whole message into a receive's buffer.
#[inline(always)]
fn deliver(envelope: Envelope, payload: &[u8], buffer: &Buffer) -> Status {
    let status = Status::received(envelope, payload.len(), buffer.len());
    buffer.unpack(0, &payload[..status.len]);
    status
}

impl Protocol {
    /// Starts a receive.
    #[inline(always)]
    pub fn receive(&mut self, pattern: Pattern, buffer: impl Into<Buffer>) -> Request {
        if let Some(message) = self.unexpected.find(pattern.envelope()) {
            return self.receive_arrived(message, buffer.into());
        }
        if let Some(status) = self.hopeless(pattern) {
            return self.requests.completed(status);
        }
        self.post(pattern, buffer)
    }

    #[inline(always)]
    pub(super) fn post(&mut self, pattern: Pattern, buffer: impl Into<Buffer>) -> Request {
        let requests = &mut self.requests;
        self.posted.post(
            pattern.envelope(),
            #[inline(always)]
            move |ticket| {
                requests.begin_with(
                    #[inline(always)]
                    move || State::Posted { pattern, ticket, buffer: buffer.into() },
                )
            },
        )
    }

    /// The status of a wait for `pattern`, if a loss means that it should not go on.
    #[inline(always)]
    pub(super) fn hopeless(&mut self, pattern: Pattern) -> Option<Status> {
        let lost = match pattern.peer {
            // This links us to the source, without which its death would go unnoticed.
            Some(rank) => self.peers.get(rank).lost.then_some(rank),
            None => self.doomed_by,
        };
        lost.map(|rank| Status::empty(pattern.envelope(), Outcome::PeerLost(rank)))
    }

    #[inline]
    pub(super) fn receive_arrived(&mut self, message: Id, buffer: Buffer) -> Request {
        if let Some(status) = self.take_whole(message, &buffer) {
            return self.requests.completed(status);
        }
        let request = self.requests.begin(State::Running);
        self.consume(message, request, buffer);
        request
    }

    /// A whole receive with no request, if its message has come in one packet.
    #[inline(always)]
    pub fn receive_at_once(&mut self, pattern: Pattern, room: Bytes) -> Option<Status> {
        let message = self.unexpected.find(pattern.envelope())?;
        self.take_whole(message, &room.into())
    }

    /// Delivers an unexpected message, if all of it came in one packet.
    #[inline(always)]
    fn take_whole(&mut self, message: Id, buffer: &Buffer) -> Option<Status> {
        let (envelope, Arrival { peer, body }) = self.unexpected.get(message)?;
        let (rank, payload) = (*peer, body.whole()?);
        let (status, paid) = (deliver(envelope, payload, buffer), cost_of(payload.len()));
        if let (_, Arrival { body: Body::Whole(bytes), .. }) = self.unexpected.remove(message) {
            self.spares.give(bytes);
        }
        self.release_credit(rank, paid);
        Some(status)
    }

    /// Gives an unexpected message to a receive.
    #[inline(never)]
    fn consume(&mut self, message: Id, request: Request, buffer: Buffer) {
        if let Some(status) = self.take_whole(message, &buffer) {
            return self.requests.finish(request, status);
        }
        let (envelope, Arrival { peer: rank, body }) = self.unexpected.remove(message);
        match body {
            Body::Tiny { .. } | Body::Whole(_) => unreachable!("it would have been taken whole"),
            Body::Arriving { len, transfer, .. } => {
                self.redirect(transfer, request, buffer);
                self.release_credit(rank, cost_of(len));
            }
            Body::Starved { len, send } => {
                let offer = Offer { len, send, terms: Terms::Fragments };
                self.fetch(rank, envelope, offer, request, buffer);
            }
            Body::Returned { payload, .. } => self.inherit(payload, request, buffer),
            Body::Offered(offer) => self.fetch(rank, envelope, *offer, request, buffer),
        }
    }

    /// Takes a whole message; true if that may have met the `goal`, or leaves no receive to meet.
    #[inline(always)]
    pub fn on_eager(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        payload: &[u8],
        goal: &mut Goal,
    ) -> bool {
        self.match_whole(rank, envelope, payload, goal).unwrap_or_else(|| {
            let may_end_probe = self.unexpected.is_empty() && goal.takes_whatever_comes();
            self.keep_eager(rank, envelope, payload);
            may_end_probe
        })
    }

    /// Like [`on_eager`](Self::on_eager), but it does nothing unless a receive is waiting.
    #[inline(always)]
    pub(super) fn match_whole(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        payload: &[u8],
        goal: &mut Goal,
    ) -> Option<bool> {
        let is_enough = if let Some(request) = self.posted.take(envelope) {
            let status = Status { envelope, len: payload.len(), outcome: Outcome::Done };
            match self.requests.finish_plainly(request, status) {
                Some(room) => room.fill(payload),
                None => self.requests.finish_with(request, move |state| match state {
                    State::Posted { buffer, .. } => deliver(envelope, payload, buffer),
                    _ => unreachable!("the matcher holds only posted receives"),
                }),
            }
            goal.is_met_by(request, self.posted.is_empty())
        } else {
            goal.serve(envelope, payload.len())?.fill(payload);
            true
        };
        self.refund_credit(rank, cost_of(payload.len()));
        Some(is_enough)
    }

    #[inline]
    fn keep_eager(&mut self, rank: Rank, envelope: Envelope, payload: &[u8]) {
        let arrival =
            || Arrival { peer: rank, body: Body::room_for(payload.len(), &mut self.spares) };
        let message = self.unexpected.push_with(envelope, arrival);
        if let Some((_, arrival)) = self.unexpected.get(message) {
            arrival.body.fill(payload);
        }
        self.hold_credit(rank, cost_of(payload.len()));
    }

    pub(super) fn on_offer(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        offer: Offer,
        data: &[u8],
    ) -> Result<(), Violation> {
        let Offer { len, send, terms } = offer;
        if matches!(terms, Terms::Starved { .. }) {
            self.relieve(rank, len);
        }
        let receive = self
            .posted
            .take(envelope)
            .map(|request| (request, self.requests.start_running(request)));
        match (terms, receive) {
            (Terms::Pushed { .. }, receive) => {
                let transfer = self.collect(rank, envelope, offer);
                if let Some((request, buffer)) = receive {
                    self.refund_credit(rank, cost_of(len));
                    self.redirect(transfer, request, buffer);
                } else {
                    self.hold_credit(rank, cost_of(len));
                    let body = Body::Arriving { len, send, transfer };
                    self.unexpected.push(envelope, Arrival { peer: rank, body });
                }
                self.peers.get(rank).pushing = transfer;
                return self.on_data(rank, transfer, 0, data);
            }
            (_, Some((request, buffer))) => self.fetch(rank, envelope, offer, request, buffer),
            (Terms::Starved { synchronous }, None) => {
                let message = self
                    .unexpected
                    .push(envelope, Arrival { peer: rank, body: Body::Starved { len, send } });
                if !synchronous {
                    self.oldest_unpaid(rank);
                    self.peers.get(rank).unpaid_arrivals.push_back(message);
                }
            }
            (_, None) => {
                self.unexpected
                    .push(envelope, Arrival { peer: rank, body: Body::Offered(offer.into()) });
            }
        }
        Ok(())
    }

    /// The peer's oldest starved offer that is still unmatched. Forgets the matched ones before it.
    pub(super) fn oldest_unpaid(&mut self, rank: Rank) -> Option<Id> {
        let unpaid = &mut self.peers.get(rank).unpaid_arrivals;
        while unpaid.pop_front_if(|message| self.unexpected.get(*message).is_none()).is_some() {}
        unpaid.front().copied()
    }

    /// Fetches the payload of a starved offer, so that its sender need not wait for a match.
    pub(super) fn on_pay(&mut self, rank: Rank, paid_for: Id, cost: u64) {
        // Offers are paid for in order, so any other oldest means that this one has matched.
        if let Some(message) = self.oldest_unpaid(rank)
            && let Some((envelope, &mut Arrival { body: Body::Starved { len, send }, .. })) =
                self.unexpected.get(message)
            && send == paid_for
        {
            self.peers.get(rank).unpaid_arrivals.pop_front();
            let transfer =
                self.collect(rank, envelope, Offer { len, send, terms: Terms::Fragments });
            self.ask_for_fragments(transfer, 0..len, true);
            if let Some((_, arrival)) = self.unexpected.get(message) {
                arrival.body = Body::Arriving { len, send, transfer };
            }
            self.hold_credit(rank, cost_of(len));
        } else {
            self.refund_credit(rank, cost);
        }
    }

    /// Withdraws an offer, unless it has been matched, which its sender will hear of anyway.
    pub(super) fn on_cancel(&mut self, rank: Rank, send: Id) {
        let is_it = |arrival: &Arrival| arrival.peer == rank && arrival.body.send() == Some(send);
        let Some(message) = self.unexpected.find_by(is_it) else { return };
        if let (_, Arrival { body: Body::Arriving { len, transfer, .. }, .. }) =
            self.unexpected.remove(message)
        {
            self.inbound.remove(transfer);
            self.release_credit(rank, cost_of(len));
        }
        self.peers.tell(rank, Packet::Cancelled { send });
    }

    /// The status that a receive for `pattern` would have now, and the message that it would get.
    #[inline(always)]
    pub fn probe(&mut self, pattern: Pattern) -> Option<(Message, Status)> {
        let Some(message) = self.unexpected.find(pattern.envelope()) else {
            return self.hopeless(pattern).map(|status| (Message(Id::NONE), status));
        };
        let (envelope, arrival) = self.unexpected.get(message)?;
        Some((
            Message(message),
            Status { envelope, len: arrival.body.len(), outcome: Outcome::Done },
        ))
    }

    pub fn claim(&mut self, pattern: Pattern) -> Option<(Message, Status)> {
        let (message, status) = self.probe(pattern)?;
        if status.outcome == Outcome::Done {
            self.unexpected.set_aside(message.0);
        }
        Some((message, status))
    }

    pub fn receive_claimed(
        &mut self,
        Message(message): Message,
        buffer: Buffer,
    ) -> Result<Request, Stale> {
        if !self.unexpected.is_set_aside(message) {
            return Err(Stale);
        }
        Ok(self.receive_arrived(message, buffer))
    }

    /// Returns a claimed message to its place, or gives it to a receive that was posted since.
    pub fn unclaim(&mut self, Message(message): Message) {
        if !self.unexpected.is_set_aside(message) {
            return;
        }
        match self.unexpected.get(message).and_then(|(envelope, _)| self.posted.take(envelope)) {
            Some(request) => {
                let buffer = self.requests.start_running(request);
                self.consume(message, request, buffer);
            }
            None => self.unexpected.put_back(message),
        }
    }

    /// Ends a receive that nothing has matched.
    pub(super) fn withdraw(&mut self, request: Request, outcome: Outcome) {
        if let Some(&mut State::Posted { pattern, ticket, .. }) = self.requests.state(request) {
            self.posted.withdraw(pattern.envelope(), ticket);
            self.requests.finish(request, Status::empty(pattern.envelope(), outcome));
        }
    }

    /// Every message that no receive has taken: its sender, its envelope and its length.
    pub fn unmatched(&self) -> impl Iterator<Item = (Rank, Envelope, usize)> {
        self.unexpected
            .iter()
            .map(|(envelope, arrival)| (arrival.peer, envelope, arrival.body.len()))
    }

    /// Adds to the budget, and shares it among the senders that wait for credit; true if any do.
    pub fn raise_budget(&mut self, bytes: usize) -> bool {
        let ranks: Vec<Rank> = self.peers.all_known().map(|peer| peer.rank).collect();
        let mut any = false;
        for rank in ranks {
            if let Some((_, arrival)) =
                self.oldest_unpaid(rank).and_then(|id| self.unexpected.get(id))
            {
                let len = arrival.body.len();
                if !std::mem::replace(&mut any, true) {
                    self.budget.raise(bytes);
                }
                self.relieve(rank, len);
            }
        }
        any
    }

    fn relieve(&mut self, rank: Rank, len: usize) {
        let due = self.peers.get(rank).grant.relieve(cost_of(len), &mut self.budget);
        self.peers.repay(rank, due);
    }

    #[inline]
    fn hold_credit(&mut self, rank: Rank, cost: u64) {
        let due = self.peers.get(rank).grant.hold(cost, &mut self.budget);
        self.peers.repay(rank, due);
    }

    #[inline]
    fn release_credit(&mut self, rank: Rank, cost: u64) {
        let due = self.peers.get(rank).grant.release(cost, &mut self.budget);
        self.peers.repay(rank, due);
    }

    #[inline(always)]
    pub(super) fn refund_credit(&mut self, rank: Rank, cost: u64) {
        let due = self.peers.get(rank).grant.refund(cost, &mut self.budget);
        self.peers.repay(rank, due);
    }
}
