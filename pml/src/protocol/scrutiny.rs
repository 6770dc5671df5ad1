//! Looking into the protocols, for reports on a job that is stuck and on its traffic.

use super::outbound::Outbound;
use super::{ModuleId, Protocol, RailState};
use crate::request::State;
use crate::{Delivery, Envelope, Pattern, Pending, PendingKind, Request, SendMode};
use std::collections::BTreeMap;
use weft_btl::Rank;

/// What is done to each send on request. Either closes the express path, which stays as it is.
#[derive(Default)]
pub(crate) struct Scrutiny {
    /// Accepts the contexts in which every send is synchronous.
    pub synchronous_in: Option<fn(u64) -> bool>,
    pub tallies: Option<BTreeMap<(Rank, Delivery), Tally>>,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub modules: Vec<ModuleId>,
    pub messages: u64,
    pub bytes: u64,
}

impl Scrutiny {
    #[inline]
    pub fn mode_for(&self, envelope: Envelope, asked: SendMode) -> SendMode {
        match self.synchronous_in {
            Some(accepts) if accepts(envelope.context) => SendMode::Synchronous,
            _ => asked,
        }
    }
}

impl Pending {
    pub(crate) fn wanting(kind: PendingKind, pattern: Pattern, len: usize) -> Self {
        Self { kind, peer: pattern.peer, envelope: pattern.envelope(), len }
    }
}

impl Protocol {
    /// Counts a send that has ended well, if counting was asked for.
    #[inline]
    pub(super) fn tally(&mut self, sent: &Outbound) {
        let Some(tallies) = &mut self.scrutiny.tallies else { return };
        let tally = tallies.entry((sent.peer, sent.delivery)).or_default();
        tally.messages += 1;
        tally.bytes += sent.buffer.len() as u64;
        for rail in self.peers.get(sent.peer).rails_up() {
            if !tally.modules.contains(&rail.module) {
                tally.modules.push(rail.module);
            }
        }
    }

    /// What a request waits for, if it is a send or an unmatched receive.
    pub fn pending(&mut self, request: Request) -> Option<Pending> {
        match self.requests.state(request)? {
            State::Posted { pattern, buffer, .. } => {
                Some(Pending::wanting(PendingKind::Receive, *pattern, buffer.len()))
            }
            State::Sending(send) => {
                let &Outbound { peer, envelope, ref buffer, .. } = self.outbound.get(*send)?;
                Some(Pending {
                    kind: PendingKind::Send,
                    peer: Some(peer),
                    envelope,
                    len: buffer.len(),
                })
            }
            _ => None,
        }
    }

    /// The first `limit` unmatched receives, the first `limit` sends, and as many unmatched messages.
    pub fn backlog(&mut self, limit: usize) -> Vec<Pending> {
        let receives = self.requests.posted().map(|(request, _)| request).take(limit);
        let sends = self.outbound.iter().map(|(_, send)| send.request).take(limit);
        let requests: Vec<Request> = receives.chain(sends).collect();
        let mut backlog: Vec<_> = requests.into_iter().filter_map(|it| self.pending(it)).collect();
        backlog.extend(self.unmatched().take(limit).map(|(peer, envelope, len)| Pending {
            kind: PendingKind::Unmatched,
            peer: Some(peer),
            envelope,
            len,
        }));
        backlog
    }

    /// Whether a link is being made, work is queued, or a matched payload is on its way.
    pub fn is_moving(&self) -> bool {
        let mut rails = self.peers.all_known().flat_map(|peer| &peer.rails);
        self.peers.unsettled
            || self.receives_in_flight > 0
            || self.operations.iter().next().is_some()
            || rails.any(|rail| rail.state == RailState::Connecting)
    }

    pub fn is_short_of_budget(&mut self) -> bool {
        let ranks: Vec<Rank> = self.peers.all_known().map(|peer| peer.rank).collect();
        ranks.into_iter().any(|rank| self.oldest_unpaid(rank).is_some())
    }
}
