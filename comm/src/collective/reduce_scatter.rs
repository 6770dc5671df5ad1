//! Every rank's operands combined, with a piece of the result for each rank.

use std::ops::Range;

use smallvec::SmallVec;
use weft_datatype::{Buffer, Reduction, Side};

use super::combine::{combine, inlet};
use super::elements::Elements;
use super::scratch::Scratch;
use super::{Collective, Operands, Team, tree};
use crate::steps::Data;
use crate::tasks::Threads;

/// From this many bytes in all, and [`LONG_PIECE`] for each rank, the ranks each reduce one piece.
const LONG: usize = 64 << 10;
const LONG_PIECE: usize = 1 << 10;
const LONGEST_PIECE: usize = 256 << 10;
/// Up to this many ranks, sending each piece straight to its owner takes the fewest steps too.
const FEW_RANKS: usize = 4;

pub struct ReduceScatter {
    /// They send all the pieces and receive one. In place, both start at the same address.
    pub operands: Operands,
    pub pieces: Pieces,
}

/// Which elements of the result each rank of the caller's group gets.
pub enum Pieces {
    /// This many each.
    Even(usize),
    /// Where each piece starts, and then where the last ends.
    Varied(SmallVec<usize, 9>),
}

impl Pieces {
    #[inline]
    pub fn varied<E>(ranks: usize, count: impl Fn(usize) -> Result<usize, E>) -> Result<Self, E> {
        let mut bounds = SmallVec::from_iter(std::iter::repeat_n(0, ranks + 1));
        for rank in 0..ranks {
            bounds[rank + 1] = count(rank)?.saturating_add(bounds[rank]);
        }
        Ok(Self::Varied(bounds))
    }

    #[inline]
    pub fn of(&self, rank: usize) -> Range<usize> {
        match self {
            Self::Even(count) => rank * count..(rank + 1) * count,
            Self::Varied(bounds) => bounds[rank]..bounds[rank + 1],
        }
    }
}

impl ReduceScatter {
    /// A piece's owner takes in that piece from every rank, so none may be much above the average.
    fn suits_owners(&self, team: &Team) -> bool {
        let ((send, ..), size) = (self.operands.parts(), team.size());
        let is_fair = |rank| self.pieces.of(rank).len() * size <= FEW_RANKS * send.count();
        size <= FEW_RANKS || (team.should_share_work(send) && (0..size).all(is_fair))
    }

    async fn through_first_rank(&self, team: &Team<'_>) {
        let (send, receive, op) = self.operands.parts();
        if team.rank != 0 {
            team.reduce(0, op, send, receive).await;
            return team.receive(0, receive.buffer()).await;
        }
        let mut total = Scratch::like(send);
        team.reduce(0, op, send, *total).await;
        if let Some(remote) = team.across() {
            let ours = std::mem::replace(&mut total, Scratch::like(send));
            remote.exchange((0, ours.buffer()), (0, total.buffer())).await;
        }
        team.others().for_each(|rank| team.post_send(rank, total.part(self.pieces.of(rank))));
        total.slice(self.pieces.of(0)).copy_to(receive);
        team.settle().await;
    }
}

impl Collective for ReduceScatter {
    async fn schedule(&self, team: &Team<'_>) {
        let (send, receive, op) = self.operands.parts();
        if team.is_inter() || !self.suits_owners(team) {
            return self.through_first_rank(team).await;
        }
        // In place, the result's room holds other ranks' pieces until they have been sent.
        let is_taken = send.is(receive) && self.pieces.of(team.rank).start > 0;
        let aside = is_taken.then(|| Scratch::like(receive));
        let own = aside.as_deref().copied().unwrap_or(receive);
        team.reduce_pieces(op, send, |rank| self.pieces.of(rank), own).await;
        own.copy_to(receive);
    }

    fn threads(&self) -> Threads {
        self.operands.threads()
    }
}

impl Team<'_> {
    /// Whether `operands` are long enough for each rank to reduce one piece of them.
    #[inline(always)]
    pub(super) fn should_share_work(&self, operands: Elements<'_>) -> bool {
        let len = operands.len();
        len >= LONG && len >= LONG_PIECE * self.size() && operands.count() >= self.size()
    }

    /// Whether a reduction of `operands` is the usual one: short, plain and within one group.
    #[inline(always)]
    pub(super) fn is_usual(&self, operands: Elements) -> bool {
        operands.kind().scattered.is_none() && !self.is_inter() && !self.should_share_work(operands)
    }

    /// The parts of long `operands` that are shared out one after another. Each piece is then
    /// still in the cache when it is combined and sent on, and scratch stays small.
    pub(super) fn rounds(&self, operands: Elements) -> impl Iterator<Item = Range<usize>> + use<> {
        operands.segments(LONGEST_PIECE * self.size())
    }

    /// Sends each piece of `send` to its owner, and reduces the caller's own piece into `result`.
    pub(super) async fn reduce_pieces(
        &self,
        op: &Reduction,
        send: Elements<'_>,
        piece: impl Fn(usize) -> Range<usize>,
        result: Elements<'_>,
    ) {
        let operands = Contributions::new(self, send.slice(piece(self.rank)), result);
        let data_for = |rank| Some(send.part(piece(rank)));
        let sibling = operands.inlet_for_sibling(op, self.size());
        let room_for = |rank| match &sibling {
            Some((sibling, inlet)) if rank == *sibling => Some(inlet.clone()),
            _ => Some(operands.of(rank).buffer()),
        };
        self.trade_with_all(self.size(), data_for, room_for).await;
        operands.of(operands.reduce(op, 0..self.size(), sibling.is_some())).copy_to(result);
    }
}

/// Every rank's operands for one piece. One rank's lie in the room for the result, which saves a
/// copy, and on two ranks all scratch.
struct Contributions<'a> {
    caller: usize,
    own: Elements<'a>,
    /// The rank whose operands lie in `result`.
    resident: usize,
    result: Elements<'a>,
    others: Option<Scratch<'a>>,
}

impl<'a> Contributions<'a> {
    #[inline]
    fn new(team: &Team, own: Elements<'a>, result: Elements<'a>) -> Self {
        let (caller, size) = (team.rank, team.size());
        let last_other = (0..size).rev().find(|&rank| rank != caller);
        let resident = last_other.filter(|_| !own.is(result)).unwrap_or(caller);
        let others = size - 1 - usize::from(resident != caller);
        let others = (others > 0).then(|| Scratch::arrays(own.kind(), own.count(), others));
        Self { caller, own, resident, result, others }
    }

    #[inline]
    fn of(&self, rank: usize) -> Elements<'a> {
        match &self.others {
            _ if rank == self.caller => self.own,
            // A resident other than the caller is the last of the rest, so it leaves no gap.
            Some(others) if rank != self.resident => {
                others.array(rank - usize::from(rank > self.caller))
            }
            _ => self.result,
        }
    }

    /// Whose place takes the combination of these two's.
    fn place_of(&self, left: usize, right: usize) -> usize {
        let is_read_only = right == self.caller && right != self.resident;
        if left == self.resident || is_read_only { left } else { right }
    }

    /// The rank whose operands the tree combines first with the caller's, and room that does so.
    #[inline]
    fn inlet_for_sibling(&self, op: &Reduction, size: usize) -> Option<(usize, Buffer)> {
        let pair = tree::merges(self.caller, size).next()?.whole();
        let (left, right) = (pair.len() == 2).then_some((pair.start, pair.start + 1))?;
        let (sibling, side) =
            if left == self.caller { (right, Side::Right) } else { (left, Side::Left) };
        Some((sibling, inlet(op, side, self.own, self.of(self.place_of(left, right)))?))
    }

    /// Combines the operands of `ranks` as the tree would, and tells whose place holds the outcome.
    fn reduce(&self, op: &Reduction, ranks: Range<usize>, is_own_pair_done: bool) -> usize {
        if ranks.len() == 1 {
            return ranks.start;
        }
        let middle = tree::middle(&ranks);
        let left = self.reduce(op, ranks.start..middle, is_own_pair_done);
        let right = self.reduce(op, middle..ranks.end, is_own_pair_done);
        let out = self.place_of(left, right);
        if !(is_own_pair_done && ranks.len() == 2 && ranks.contains(&self.caller)) {
            combine(op, self.of(left), self.of(right), self.of(out));
        }
        out
    }
}
