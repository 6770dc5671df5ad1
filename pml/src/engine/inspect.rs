//! The engine's answers to those who watch a job.

use super::Engine;
use crate::{Pending, PendingKind, Request, Standstill, Traffic};

impl Engine {
    pub fn standstill(&mut self) -> Standstill {
        let peers = || self.protocol.peers.all_known().filter(|peer| !peer.lost);
        Standstill {
            events: self.events,
            sent: peers().map(|peer| peer.sequence.counts().0).sum(),
            received: peers().map(|peer| peer.sequence.counts().1).sum(),
            is_moving: self.protocol.is_moving(),
            is_short_of_budget: self.protocol.is_short_of_budget(),
        }
    }

    /// Receives, sends and unmatched messages that are pending, up to `limit` of each.
    pub fn backlog(&mut self, limit: usize) -> Vec<Pending> {
        self.protocol.backlog(limit)
    }

    /// What a wait that has just found itself unready is for: its request, or else its probe.
    pub(crate) fn awaited(&mut self, request: Request) -> Option<Pending> {
        let probe = self.missed_probe.filter(|&(turn, _)| turn == self.turn);
        let probe = probe.map(|(_, pattern)| Pending::wanting(PendingKind::Probe, pattern, 0));
        self.protocol.pending(request).or(probe)
    }

    /// Makes every send synchronous in the contexts that `accepts`. Call it before any traffic.
    pub fn make_synchronous(&mut self, accepts: fn(u64) -> bool) {
        self.protocol.scrutiny.synchronous_in = Some(accepts);
        self.protocol.peers.allows_express = false;
    }

    /// Starts to count for [`traffic`](Self::traffic). Call it before any traffic.
    pub fn count_traffic(&mut self) {
        self.protocol.scrutiny.tallies.get_or_insert_default();
        self.protocol.peers.allows_express = false;
    }

    /// The sends that have ended well, by peer and by protocol.
    pub fn traffic(&self) -> Vec<Traffic> {
        let component = |&module| self.transports[usize::from(module)].component.clone();
        let tallies = self.protocol.scrutiny.tallies.iter().flatten();
        tallies
            .map(|(&(peer, delivery), tally)| Traffic {
                peer,
                transports: tally.modules.iter().map(component).collect(),
                delivery,
                messages: tally.messages,
                bytes: tally.bytes,
            })
            .collect()
    }
}
