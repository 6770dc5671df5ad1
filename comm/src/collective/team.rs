//! The ranks of one collective, and the steps between them.

use weft_btl::Rank;
use weft_datatype::Buffer;
use weft_pml::{Envelope, Outcome, Pattern, out_of_line};

use super::tree::Merge;
use crate::steps::{Data, Incoming, Outgoing, Settled, Steps};
use crate::{Error, Group, Result};

/// How many peers a rank trades with at once when it must trade with all.
const WINDOW: usize = 8;

/// A group as one collective sees it. Messages carry the sender's number in the job as their
/// source, so the two groups of an intercommunicator can share a context and a tag.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    steps: &'a Steps,
    envelope: Envelope,
    /// The caller's rank in its own group.
    pub(crate) rank: usize,
    /// Those whom the steps' ranks name.
    peers: &'a Group,
    remote: Option<&'a Group>,
    /// Whether a message must fill its buffer.
    exact: bool,
}

/// A rank, and the data that goes to it or the room for what comes from it.
pub(super) type Leg<D = Buffer> = (usize, D);

impl<'a> Team<'a> {
    #[inline]
    pub(crate) fn new(
        steps: &'a Steps,
        (context, tag): (u64, i32),
        caller: Rank,
        rank: usize,
        group: &'a Group,
        remote: Option<&'a Group>,
    ) -> Self {
        let envelope = Envelope { context, source: caller as i32, tag };
        Self { steps, envelope, rank, peers: group, remote, exact: true }
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.peers.size()
    }

    /// The caller's number in the job.
    pub(crate) fn caller(&self) -> Rank {
        self.envelope.source as Rank
    }

    /// On an intercommunicator, the team whose steps go to the other group.
    #[inline]
    pub(crate) fn across(&self) -> Option<Self> {
        self.remote.map(|peers| Self { peers, remote: None, ..*self })
    }

    /// The caller's own group, as if it were an intracommunicator.
    pub(super) fn within(&self) -> Self {
        Self { remote: None, ..*self }
    }

    /// The team whose steps go to the other group if there is one, and else to the caller's own.
    #[inline]
    pub(super) fn facing(&self) -> Self {
        self.across().unwrap_or(*self)
    }

    #[inline]
    pub(super) fn is_inter(&self) -> bool {
        self.remote.is_some()
    }

    /// The team, on another channel, whose rank 0 is the one process of `peer`.
    pub(crate) fn bridge_to(&self, peer: &'a Group, channel: (u64, i32)) -> Self {
        Self::new(self.steps, channel, self.caller(), 0, peer, None)
    }

    /// Programs often give the operations with a count for each rank more room than they need.
    /// That does no harm where nothing is passed on, so those operations may allow it.
    #[inline]
    pub(super) fn allowing_short(self, allow: bool) -> Self {
        Self { exact: !allow, ..self }
    }

    /// Every rank but the caller's.
    #[inline]
    pub(super) fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.size()).filter(|&rank| !self.is_caller(rank))
    }

    #[inline(always)]
    fn is_caller(&self, rank: usize) -> bool {
        self.peers.world_rank(rank) == Some(self.caller())
    }

    #[inline]
    pub(super) fn post_send(&self, to: usize, data: impl Data) {
        self.steps.post_send(self.outgoing(to, data));
    }

    #[inline]
    pub(super) fn post_receive(&self, from: usize, room: impl Data) {
        self.steps.post_receive(self.incoming(from, room));
    }

    /// Like every step that is awaited, this ends only when all that was posted has ended too.
    #[inline]
    pub(super) fn settle(&self) -> Settled<'a> {
        self.steps.settle()
    }

    #[inline(always)]
    pub(crate) fn send(&self, to: usize, data: impl Data) -> Settled<'a> {
        self.steps.send(self.outgoing(to, data))
    }

    #[inline(always)]
    pub(crate) fn receive(&self, from: usize, room: impl Data) -> Settled<'a> {
        self.steps.receive(self.incoming(from, room))
    }

    #[inline(always)]
    pub(crate) fn exchange<D: Data>(
        &self,
        (to, data): Leg<D>,
        (from, room): Leg<D>,
    ) -> Settled<'a> {
        self.steps.exchange(self.outgoing(to, data), self.incoming(from, room))
    }

    /// An exchange in which either leg may be missing.
    #[inline(always)]
    pub(super) fn trade<D: Data>(&self, out: Option<Leg<D>>, back: Option<Leg<D>>) -> Settled<'a> {
        match (out, back) {
            (Some(out), Some(back)) => self.exchange(out, back),
            (Some((to, data)), None) => self.send(to, data),
            (None, Some((from, room))) => self.receive(from, room),
            (None, None) => self.settle(),
        }
    }

    /// Each rank of a merge, holding what its half knows, learns what the other half knows.
    #[inline(always)]
    pub(super) fn swap_halves<D: Data>(&self, merge: &Merge, ours: D, theirs: D) -> Settled<'a> {
        let partner = merge.partner();
        if merge.is_odd_one_out() {
            let team = *self;
            return out_of_line(move || team.receive(partner, theirs));
        }
        if let Some(odd_one) = merge.odd_one_to_serve() {
            let (team, ours) = (*self, ours.clone());
            out_of_line(move || team.post_send(odd_one, ours));
        }
        self.exchange((partner, ours), (partner, theirs))
    }

    /// Trades with every peer but the caller, a few at a time. In round `k` each rank sends to the
    /// rank `k` above it, so no receiver is swamped. `span` is the size of the larger group.
    pub(super) async fn trade_with_all(
        &self,
        span: usize,
        data_for: impl Fn(usize) -> Option<Buffer>,
        room_for: impl Fn(usize) -> Option<Buffer>,
    ) {
        let peer = |rank| Some(wrap(rank, span)).filter(|&rank| rank < self.size());
        for round in usize::from(self.is_caller(self.rank))..span {
            let out = peer(self.rank + round).and_then(|to| Some((to, data_for(to)?)));
            let back =
                peer(self.rank + span - round).and_then(|from| Some((from, room_for(from)?)));
            if round + 1 == span || (round + 1) % WINDOW == 0 {
                self.trade(out, back).await;
            } else {
                back.into_iter().for_each(|(from, room)| self.post_receive(from, room));
                out.into_iter().for_each(|(to, data)| self.post_send(to, data));
            }
        }
    }

    /// The caller's message to itself.
    #[inline(always)]
    pub(super) fn copy(&self, data: &Buffer, room: &Buffer) {
        if data.len() > room.len() || (self.exact && data.len() < room.len()) {
            return self.steps.fail(Outcome::Truncated);
        }
        data.copy_to(room);
    }

    #[inline(always)]
    fn world_rank(&self, rank: usize) -> Rank {
        self.peers.world_rank(rank).expect("a schedule names only ranks of its team")
    }

    #[inline(always)]
    fn outgoing<D>(&self, to: usize, data: D) -> Outgoing<D> {
        let is_spoiled = self.exact && self.steps.has_failed();
        Outgoing { peer: self.world_rank(to), envelope: self.envelope, data, is_spoiled }
    }

    #[inline(always)]
    fn incoming<D: Data>(&self, from: usize, room: D) -> Incoming<D> {
        let peer = self.world_rank(from);
        let Envelope { context, tag, .. } = self.envelope;
        let pattern = Pattern { context, source: peer as i32, tag, peer: Some(peer) };
        Incoming { pattern, at_least: if self.exact { room.len() } else { 0 }, room }
    }
}

/// `rank` modulo `size`, without a division, for a rank under twice the size.
#[inline]
pub(super) fn wrap(rank: usize, size: usize) -> usize {
    if rank < size { rank } else { rank - size }
}

/// How a collective whose steps have all ended went.
#[inline(always)]
pub(crate) fn verdict(steps: &Steps) -> Result<()> {
    match steps.outcome() {
        Outcome::Done => Ok(()),
        Outcome::PeerLost(rank) => Err(Error::PeerLost(rank)),
        Outcome::Truncated | Outcome::Cancelled => Err(Error::LengthMismatch),
    }
}
