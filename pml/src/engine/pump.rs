//! Working through each peer's queues until they are empty or the transports are full.

use super::Engine;
use super::transmit::{Outlet, Stalled};
use crate::SendMode;
use crate::protocol::{Action, Pace, Peer, Phase, cost_of};
use crate::slots::Id;
use crate::wire::{Packet, Terms};
use std::collections::VecDeque;
use weft_btl::Rank;

/// The way out to a peer. A macro, so that the engine's other fields stay free to borrow.
macro_rules! outlet {
    ($engine:expr, $rank:expr) => {
        $crate::engine::transmit::Outlet {
            transports: &mut $engine.transports,
            peer: $engine.protocol.peers.get($rank),
            may_hold: $engine.holds_sends,
            unflushed: &mut $engine.unflushed,
        }
    };
}
pub(super) use outlet;

impl Engine {
    /// Does all queued work that can be done now. Transports may hold some of it for a flush.
    #[inline(never)]
    pub(super) fn pump(&mut self) {
        let mut place = 0;
        loop {
            while let Some(chore) = self.protocol.peers.chores.pop() {
                self.do_chore(chore);
                self.stir();
            }
            let Some(&rank) = self.protocol.peers.listed.get(place) else { break };
            let before = self.events;
            self.serve(rank);
            if !self.protocol.peers.get(rank).has_work() {
                self.protocol.peers.unlist(place);
            } else if self.events == before {
                place += 1;
            }
        }
        self.review_settled();
    }

    pub(super) fn review_settled(&mut self) {
        let peers = &mut self.protocol.peers;
        peers.unsettled = self.unflushed || !peers.listed.is_empty();
    }

    /// Gives each of a peer's queues a turn, since one that is stalled need not stop the others.
    fn serve(&mut self, rank: Rank) {
        let peer = self.protocol.peers.get(rank);
        if peer.lost {
            (peer.envelopes, peer.control, peer.bulk) = Default::default();
            return;
        }
        if peer.sequence.has_work() && Outlet::upkeep(&mut outlet!(self, rank)).is_err() {
            return;
        }
        self.drain(rank, |peer| &mut peer.control);
        if self.protocol.peers.get(rank).dealings.has_work() {
            self.serve_dealings(rank);
        }
        while let Some(&send) = self.protocol.peers.get(rank).envelopes.front()
            && self.advance_first_send(rank, send).is_ok()
        {
            self.stir();
        }
        self.drain(rank, |peer| &mut peer.bulk);
    }

    fn drain(&mut self, rank: Rank, queue: impl Fn(&mut Peer) -> &mut VecDeque<Action>) {
        while let Some(mut action) = queue(self.protocol.peers.get(rank)).pop_front() {
            if self.perform(rank, &mut action).is_err() {
                return queue(self.protocol.peers.get(rank)).push_front(action);
            }
            self.stir();
        }
    }

    /// Performs an action. One that stalls is left holding what remains of it.
    fn perform(&mut self, rank: Rank, action: &mut Action) -> Result<(), Stalled> {
        match action {
            Action::Send(packet, via) => outlet!(self, rank).control(packet, *via),
            Action::Data { send, receive, range } => {
                let pace = self.pace();
                while range.start < range.end {
                    let packet = Packet::Data { receive: *receive, offset: range.start };
                    let message = &self.protocol.outbound[*send].buffer;
                    range.start =
                        outlet!(self, rank).data(&packet, message, range.clone(), pace)?;
                    self.stir();
                }
                self.protocol.on_part_sent(*send);
                Ok(())
            }
            Action::AskPut(ask) => self.ask_put(rank, ask),
            Action::Put(ask, target) => self.put(rank, ask, *target),
            Action::Get { receive, remote } => self.get(rank, *receive, *remote),
        }
    }

    /// Sends the envelope of the oldest queued send, or the next fragment that it pushes.
    fn advance_first_send(&mut self, rank: Rank, send: Id) -> Result<(), Stalled> {
        match self.protocol.outbound.get(send).map(|outbound| (outbound.phase, &outbound.buffer)) {
            Some((Phase::Pushing(offset), message)) => {
                let packet = Packet::Data { receive: Id::NONE, offset };
                let rest = offset..message.len();
                let pushed = outlet!(self, rank).data(&packet, message, rest, Pace::Crowded)?;
                self.pushed_in_turn = self.turn;
                self.protocol.on_pushed(send, pushed);
            }
            Some(_) => self.offer(rank, send)?,
            // It was cancelled while it waited.
            None => drop(self.protocol.peers.get(rank).envelopes.pop_front()),
        }
        Ok(())
    }

    /// Chooses a message's protocol, and sends its envelope.
    fn offer(&mut self, rank: Rank, send: Id) -> Result<(), Stalled> {
        let pace = self.pace();
        self.pushed_in_turn = self.turn;
        let (peer, outbound) = (self.protocol.peers.get(rank), &self.protocol.outbound[send]);
        peer.quickest_rail()?;
        let (envelope, len) = (outbound.envelope, outbound.buffer.len());
        let fragment = peer.fragment_len(&outbound.buffer, pace);
        let synchronous = outbound.mode == SendMode::Synchronous;
        let terms = if len > peer.limit(|rail| rail.eager_limit) {
            self.rendezvous_terms(rank, send)
        } else if peer.credit < cost_of(len) {
            Terms::Starved { synchronous }
        } else {
            Terms::Pushed { synchronous }
        };
        let (packet, carried) = match terms {
            Terms::Pushed { .. } => Packet::beginning(envelope, len, send, synchronous, fragment),
            _ => (Packet::Offer { envelope, len, send, terms }, 0),
        };
        outlet!(self, rank).envelope(&packet, &self.protocol.outbound[send].buffer, 0..carried)?;
        self.protocol.on_offered(send, terms, carried);
        Ok(())
    }
}
