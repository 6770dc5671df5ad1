//! For each rank, the operands of the ranks up to it combined.

use weft_datatype::Reduction;

use super::combine::{Accumulator, SEGMENT};
use super::elements::Elements;
use super::scratch::Scratch;
use super::{Collective, Operands, Team};
use crate::steps::Data;
use crate::tasks::Threads;
use crate::{Communicator, Result};

pub struct Scan {
    operands: Operands,
    inclusive: bool,
}

impl Scan {
    /// If not `inclusive`, a rank's own operands are left out, and rank 0 receives nothing.
    #[inline]
    pub fn new(comm: &Communicator, operands: Operands, inclusive: bool) -> Result<Self> {
        comm.require_intra().map(|()| Self { operands, inclusive })
    }
}

impl Collective for Scan {
    async fn schedule(&self, team: &Team<'_>) {
        let (send, receive, op) = self.operands.parts();
        if self.inclusive {
            return scan(team, 0, op, send, receive).await;
        }
        shift_up(team, send, receive).await;
        if team.rank > 0 {
            scan(team, 1, op, receive, receive).await;
        }
    }

    fn threads(&self) -> Threads {
        self.operands.threads()
    }
}

/// Moves each rank's operands to the next rank.
async fn shift_up(team: &Team<'_>, send: Elements<'_>, receive: Elements<'_>) {
    let (next, previous) = around(team, 0, 1);
    let aside = (send.is(receive) && next.and(previous).is_some()).then(|| Scratch::like(send));
    let room = aside.as_deref().copied().unwrap_or(receive);
    team.trade(next.map(|to| (to, send)), previous.map(|from| (from, room))).await;
    room.copy_to(receive);
}

/// The ranks `distance` above and below the caller, among those from `first` on.
#[inline]
fn around(team: &Team, first: usize, distance: usize) -> (Option<usize>, Option<usize>) {
    let above = Some(team.rank + distance).filter(|&rank| rank < team.size());
    (above, team.rank.checked_sub(distance).filter(|&rank| rank >= first))
}

/// An inclusive scan over the ranks from `first` on.
async fn scan(
    team: &Team<'_>,
    first: usize,
    op: &Reduction,
    send: Elements<'_>,
    out: Elements<'_>,
) {
    let ranks = team.size() - first;
    if ranks > 1 && send.len() >= SEGMENT * ranks {
        return along_chain(team, first, op, send, out).await;
    }
    let mut spare = None;
    let mut sum = Accumulator::new(op, send, out, &mut spare);
    for distance in (0..usize::BITS).map(|bit| 1 << bit).take_while(|&distance| distance < ranks) {
        let (above, below) = around(team, first, distance);
        team.trade(above.map(|to| (to, sum.value())), below.map(|from| (from, sum.inbox()))).await;
        if below.is_some() {
            sum.absorb(true);
        }
    }
    sum.finish();
}

/// Each rank takes a segment from the one before, adds its own part and passes it on.
async fn along_chain(
    team: &Team<'_>,
    first: usize,
    op: &Reduction,
    send: Elements<'_>,
    out: Elements<'_>,
) {
    let (next, previous) = around(team, first, 1);
    let mut spare = None;
    for segment in send.segments(SEGMENT) {
        let (own, out) = (send.slice(segment.clone()), out.slice(segment));
        let mut sum = Accumulator::new(op, own, out, &mut spare);
        if let Some(previous) = previous {
            team.receive(previous, sum.inbox()).await;
            sum.absorb(true);
        }
        next.into_iter().for_each(|next| team.post_send(next, sum.value()));
        sum.finish();
    }
    team.settle().await;
}
