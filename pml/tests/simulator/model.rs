//! MPI's rules, checked with plain lists against the histories of a job that has come to rest.
//!
//! Which sender a wildcard meets is up to the network. Given that, the rules leave no choice: in
//! the order of posting, each receive takes the earliest of that sender's messages that it accepts.

use crate::cluster::Cluster;
use crate::history::{Fate, History, Receive, Send};
use crate::scenario::Scenario;
use weft_pml::{ANY_SOURCE, ANY_TAG, Envelope, Outcome, Pattern, Rank, SendMode, Status};

/// A message takes up at least its length and this much at its receiver, and at most twice that.
const OVERHEAD: usize = 128;

fn accepts(pattern: Pattern, envelope: Envelope) -> bool {
    pattern.context == envelope.context
        && [ANY_SOURCE, envelope.source].contains(&pattern.source)
        && [ANY_TAG, envelope.tag].contains(&pattern.tag)
}

fn outcome(send: &Send) -> Option<Outcome> {
    send.call.status().map(|status| status.outcome)
}

/// The traffic to one rank.
pub struct Model<'a> {
    scenario: &'a Scenario,
    rank: Rank,
    history: &'a History,
    /// By sender, the messages that no receive has taken.
    unmatched: Vec<Vec<&'a Send>>,
    /// By sender, whether it and this rank have lost each other.
    parted: Vec<bool>,
}

impl<'a> Model<'a> {
    /// Replays a rank's receives, and checks what each got.
    pub fn replay(
        scenario: &'a Scenario,
        cluster: &mut Cluster,
        histories: &'a [History],
        rank: Rank,
    ) -> Self {
        let counts = |send: &&Send| send.to == rank && outcome(send) != Some(Outcome::Cancelled);
        let has_parted = |peer| {
            let reasons = [(rank, peer), (peer, rank)].map(|(a, b)| {
                cluster.inspect(a).is_lost(b).then(|| cluster.inspect(a).why_lost(b))
            });
            let parted = reasons != [None, None] || cluster.is_dead(peer);
            assert!(!parted || scenario.may_part(rank, peer), "{rank} lost {peer}: {reasons:?}");
            parted
        };
        let mut model = Self {
            scenario,
            rank,
            history: &histories[rank as usize],
            unmatched: histories
                .iter()
                .map(|it| it.sends.iter().filter(counts).collect())
                .collect(),
            parted: (0..scenario.ranks).map(has_parted).collect(),
        };
        (0..model.history.receives.len()).for_each(|place| model.replay_receive(place));
        model
    }

    /// The messages that could still be received.
    pub fn unmatched(&self) -> impl Iterator<Item = &'a Send> {
        let reachable = self.unmatched.iter().zip(&self.parted).filter(|(_, parted)| !**parted);
        reachable.flat_map(|(sends, _)| sends).copied()
    }

    fn take(&mut self, source: i32, pattern: Pattern) -> Option<&'a Send> {
        let sends = self.unmatched.get_mut(usize::try_from(source).ok()?)?;
        Some(sends.remove(sends.iter().position(|send| accepts(pattern, send.envelope))?))
    }

    fn replay_receive(&mut self, place: usize) {
        let (rank, receive) = (self.rank, &self.history.receives[place]);
        let Receive { call, pattern, .. } = receive;
        match &call.fate {
            Fate::Pending(_) => {}
            Fate::Released => {
                if let Some(send) = self.take(pattern.source, *pattern)
                    && !self.parted[pattern.source as usize]
                {
                    self.check_delivery(place, send, &call.area.snapshot());
                }
            }
            Fate::Complete { status, snapshot, .. } => match status.outcome {
                Outcome::Cancelled => {
                    assert!(call.cancelled_at.is_some(), "nobody cancelled {pattern:?}");
                    assert!(*snapshot == call.area.image(&[]), "a cancelled receive got data");
                }
                Outcome::PeerLost(peer) => {
                    assert!(self.parted[peer as usize], "{rank} has not lost {peer}");
                    let is_fair = status.envelope.source == peer as i32
                        || pattern.source == ANY_SOURCE && !self.scenario.survives_losses;
                    assert!(is_fair, "{pattern:?} failed with {peer}");
                    self.take(status.envelope.source, *pattern);
                }
                Outcome::Done | Outcome::Truncated => {
                    let send = self.take(status.envelope.source, *pattern);
                    let send = send.unwrap_or_else(|| panic!("{rank} made up {status:?}"));
                    check_status(receive, send, *status);
                    self.check_delivery(place, send, snapshot);
                }
            },
        }
    }

    fn check_delivery(&self, place: usize, send: &Send, snapshot: &[u8]) {
        let (rank, envelope, len) = (self.rank, send.envelope, send.payload.len());
        let (earlier, call) = (&self.history.receives[..place], &self.history.receives[place].call);
        let fitting = &send.payload[..len.min(call.area.room())];
        assert!(snapshot == call.area.image(fitting), "{rank} got wrong bytes: {envelope:?} {len}");
        for Receive { call: other, pattern, .. } in earlier {
            let was_waiting = match (other.status().map(|it| it.outcome), call.completed_at()) {
                (Some(Outcome::Cancelled), Some(moment)) => other.cancelled_at > Some(moment),
                _ => other.request().is_some(),
            };
            assert!(!(was_waiting && accepts(*pattern, envelope)), "{pattern:?} was passed over");
        }
        if send.mode == SendMode::Synchronous && outcome(send) == Some(Outcome::Done) {
            let waited = send.call.completed_at() >= Some(call.began);
            assert!(waited, "a synchronous send completed before its receive began");
        }
        let may_be_pending = self.parted[envelope.source as usize];
        assert!(send.call.request().is_none() || may_be_pending, "a received send hangs");
    }

    /// Checks that all that could have happened has, and no more.
    pub fn check_rest(&self, cluster: &mut Cluster) {
        self.check_waiting_receives();
        self.check_waiting_sends();
        self.check_budget();
        let arrived = cluster.inspect(self.rank).unmatched_messages();
        let arrived = arrived.filter(|&(from, ..)| !self.parted[from as usize]).count();
        assert_eq!(arrived, self.unmatched().count(), "every envelope must reach {}", self.rank);
    }

    fn check_waiting_receives(&self) {
        let rank = self.rank;
        for Receive { call, pattern, .. } in &self.history.receives {
            let is_moot = call.cancelled_at.is_some()
                || pattern.peer.is_some_and(|peer| self.parted[peer as usize])
                || self.unmatched().any(|send| accepts(*pattern, send.envelope));
            assert!(call.request().is_none() || !is_moot, "{rank} hangs in {pattern:?}");
        }
    }

    fn check_waiting_sends(&self) {
        let rank = self.rank;
        for send @ Send { call, envelope, .. } in &self.history.sends {
            let parted = self.parted[send.to as usize];
            assert!(call.request().is_none() || !parted, "{rank} hangs sending {envelope:?}");
            assert!(parted || !matches!(outcome(send), Some(Outcome::PeerLost(_))));
            assert!(call.cancelled_at.is_some() || outcome(send) != Some(Outcome::Cancelled));
        }
        for send @ Send { call, envelope, mode, .. } in self.unmatched() {
            let is_early = *mode == SendMode::Synchronous && outcome(send).is_some();
            assert!(!is_early, "a synchronous send completed unmatched: {envelope:?}");
            let is_stuck = call.cancelled_at.is_some() && call.request().is_some();
            assert!(!is_stuck || self.history.has_unclaimed, "a cancel hangs: {envelope:?}");
        }
    }

    /// The receiver holds no more than its budget, and keeps no sender waiting while it holds little.
    fn check_budget(&self) {
        let Scenario { budget, ranks, .. } = *self.scenario;
        let held = self.unmatched().filter(|send| outcome(send).is_some());
        let held: usize = held.map(|send| send.payload.len() + OVERHEAD).sum();
        assert!(held <= budget, "{} holds {held} bytes, over its budget of {budget}", self.rank);
        for (sends, _) in self.unmatched.iter().zip(&self.parted).filter(|(_, parted)| !**parted) {
            let cost: usize = sends.iter().map(|send| send.payload.len() + 2 * OVERHEAD).sum();
            let should_be_done = |send: &&&Send| {
                (send.mode, send.call.cancelled_at) == (SendMode::Standard, None)
                    && send.payload.len() <= self.scenario.limit(|rail| rail.eager_limit)
            };
            let waits = sends.iter().filter(should_be_done).any(|it| it.call.request().is_some());
            assert!(!waits || cost > budget / 4 / ranks as usize, "credit has gone missing");
        }
    }
}

fn check_status(receive: &Receive, send: &Send, status: Status) {
    let (len, room) = (send.payload.len(), receive.call.area.room());
    let outcome = if len > room { Outcome::Truncated } else { Outcome::Done };
    assert_eq!(status, Status { envelope: send.envelope, len: len.min(room), outcome });
    if let Some(foretold) = receive.foretold.filter(|it| it.outcome == Outcome::Done) {
        assert_eq!((foretold.envelope, foretold.len), (send.envelope, len), "a probe was wrong");
    }
}
