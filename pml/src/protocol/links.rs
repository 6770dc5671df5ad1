//! The life of the links to a peer: coming up, failing over, being lost, and taking leave.

use super::{Chore, ModuleId, Protocol, Rail, RailState};
use crate::Outcome;
use crate::wire::Packet;
use weft_btl::{Attributes, Rank};

impl Protocol {
    /// Counts a module among the rails to a peer.
    pub fn add_rail(&mut self, rank: Rank, module: ModuleId, attributes: Attributes) {
        let (peer, state) = (self.peers.get(rank), RailState::Connecting);
        peer.rails.push(Rail { module, attributes, state, far_name: None, load: 0 });
        peer.review_express();
    }

    pub fn on_connected(&mut self, rank: Rank, module: ModuleId, attributes: Attributes) {
        let peer = self.peers.get(rank);
        if peer.rail(module).is_none() {
            // What has been sent may not have been kept, or may be too long for this rail.
            if peer.lost || peer.sequence.has_sent() {
                return self.peers.chore(Chore::Disconnect(module, rank));
            }
            // The peer began this rail, and will have begun its like.
            self.add_rail(rank, module, attributes);
            self.peers.search(rank);
        }
        let peer = self.peers.wake(rank);
        let load = peer.rails_up().map(|rail| rail.load).min().unwrap_or(0);
        if let Some(rail) = peer.rail(module).filter(|rail| rail.state == RailState::Connecting) {
            (rail.state, rail.load) = (RailState::Up, load);
            peer.has_been_reached = true;
            peer.review_express();
        }
    }

    /// A rail has closed, or never came up.
    pub fn on_rail_lost(&mut self, rank: Rank, module: ModuleId, reason: String) {
        let peer = self.peers.wake(rank);
        let Some(rail) = peer.rail(module).filter(|rail| rail.state != RailState::Down) else {
            return;
        };
        let (was, far_name) = (std::mem::replace(&mut rail.state, RailState::Down), rail.far_name);
        peer.review_express();
        peer.note_failure(reason);
        if was == RailState::Up {
            peer.sequence.strand(module);
            self.peers.tell(rank, Packet::RailDown { ours: module, yours: far_name });
            self.abandon_operations(|operation| {
                operation.peer == rank && operation.via.module == module
            });
            self.refetch(rank, module);
        }
        self.review_rails(rank);
    }

    /// Deals with a peer that has no rail left, unless the engine may yet find one.
    pub fn review_rails(&mut self, rank: Rank) {
        let peer = self.peers.get(rank);
        let has_hope = peer.searching || peer.rails.iter().any(|it| it.state != RailState::Down);
        if has_hope || peer.lost {
            return;
        }
        if peer.has_been_reached {
            return self.fail_peer(rank);
        }
        // Nothing has crossed yet, so a less preferred transport may still serve.
        peer.rails.clear();
        self.peers.search(rank);
    }

    /// The peer has closed a rail. It is alive, so this is the moment to warn of the failover.
    pub(super) fn on_rail_down(
        &mut self,
        rank: Rank,
        heard_on: ModuleId,
        far_name: u8,
        our_name: Option<u8>,
    ) {
        const REASON: &str = "the peer closed this rail";
        let peer = self.peers.get(rank);
        let is_it = |rail: &&Rail| Some(rail.module) == our_name || rail.far_name == Some(far_name);
        let known = peer.rails.iter().find(is_it).map(|rail| (rail.module, rail.state));
        match known {
            Some((_, RailState::Down)) => {}
            Some((module, _)) => {
                self.peers.chore(Chore::Disconnect(module, rank));
                self.on_rail_lost(rank, module, REASON.into());
            }
            // Nothing has crossed it, so we cannot tell which it is until its transport says.
            None => peer.note_failure(REASON.into()),
        }
        self.peers.chore(Chore::Warn(known.map_or(heard_on, |(module, _)| module), rank));
    }

    /// Gives up on a peer, and fails every operation that needs it.
    pub fn lose_peer(&mut self, rank: Rank, reason: String) {
        self.peers.get(rank).note_failure(reason);
        self.fail_peer(rank);
    }

    fn fail_peer(&mut self, rank: Rank) {
        let peer = self.peers.get(rank);
        (peer.lost, peer.awaits_farewell) = (true, false);
        let open = std::mem::take(&mut peer.rails)
            .into_iter()
            .filter(|rail| rail.state != RailState::Down);
        peer.review_express();
        open.for_each(|rail| self.peers.chore(Chore::Disconnect(rail.module, rank)));
        if !self.survives_losses {
            self.doomed_by.get_or_insert(rank);
        }
        for send in self.outbound.select(|outbound| outbound.peer == rank) {
            self.finish_outbound(send, Outcome::PeerLost(rank));
        }
        self.abandon_operations(|operation| operation.peer == rank);
        self.fail_inbound(rank);
        self.fail_remote(rank);
        self.fail_claimants();
        for (request, pattern) in self.requests.posted().collect::<Vec<_>>() {
            if let Some(status) = self.hopeless(pattern) {
                self.withdraw(request, status.outcome);
            }
        }
        self.peers.wake(rank).sequence.abandon();
    }

    /// Asks every peer that we have sent to for word that it has taken everything in.
    pub fn take_leave(&mut self) {
        let used = self.peers.all_known().filter(|peer| peer.sequence.has_sent() && !peer.lost);
        for rank in used.map(|peer| peer.rank).collect::<Vec<_>>() {
            self.peers.get(rank).awaits_farewell = true;
            self.peers.tell(rank, Packet::Leaving);
        }
    }

    pub fn has_left(&self) -> bool {
        self.receives_in_flight == 0 && self.peers.all_known().all(|peer| !peer.awaits_farewell)
    }

    pub(super) fn on_leaving(&mut self, rank: Rank) {
        self.leavers.push(rank);
        self.bid_farewell();
    }

    /// A leaver stays until no receive could still need it.
    pub(super) fn bid_farewell(&mut self) {
        while self.receives_in_flight == 0
            && let Some(rank) = self.leavers.pop()
        {
            self.peers.tell(rank, Packet::Farewell);
        }
    }

    /// Whether a message is moving in parts, so that a peer may be waiting for our next step.
    pub fn is_transferring(&self) -> bool {
        self.receives_in_flight > 0 || self.sends_in_flight > 0
    }
}
