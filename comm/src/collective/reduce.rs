//! Every rank's operands combined, for one rank.

use weft_datatype::Reduction;
use weft_pml::out_of_line;

use super::combine::{Accumulator, SEGMENT};
use super::elements::{Elements, piece};
use super::scratch::Scratch;
use super::tree::Merge;
use super::{Collective, Operands, Root, Team, tree};
use crate::steps::{Steps, inlined};
use crate::tasks::Threads;

pub struct Reduce {
    pub root: Root,
    /// Only the root needs room for the result.
    pub operands: Operands,
}

impl Collective for Reduce {
    async fn schedule(&self, team: &Team<'_>) {
        let (send, receive, op) = self.operands.parts();
        match (team.across(), self.root.rank) {
            (None, Some(root)) => team.reduce(root, op, send, receive).await,
            (Some(remote), Some(root)) => {
                let total = Scratch::like(send);
                team.reduce(0, op, send, *total).await;
                if team.rank == 0 {
                    remote.send(root, total.buffer()).await;
                }
            }
            (Some(remote), None) if self.root.is_caller() => {
                remote.receive(0, receive.buffer()).await;
            }
            (_, None) => {}
        }
    }

    #[inline(always)]
    fn complete(&self, team: Team) {
        let (send, total, op) = self.operands.parts();
        let Some(root) = self.root.rank.filter(|_| team.is_usual(send)) else {
            return out_of_line(move || Steps::block_on(self.schedule(&team)));
        };
        Steps::block_on(team.reduce_up_tree(root, op, (send, total), &mut [None, None]));
    }

    fn threads(&self) -> Threads {
        self.operands.threads()
    }
}

impl Team<'_> {
    /// Reduces within the caller's own group. Only the root's `total` is touched.
    pub(super) async fn reduce(
        &self,
        root: usize,
        op: &Reduction,
        send: Elements<'_>,
        total: Elements<'_>,
    ) {
        let total_of = |part| if self.rank == root { total.slice(part) } else { total };
        if !self.should_share_work(send) {
            self.reduce_up_tree(root, op, (send, total), &mut [None, None]).await;
        } else if self.size() > 2 {
            for round in self.rounds(send) {
                self.reduce_and_gather(root, op, send.slice(round.clone()), total_of(round)).await;
            }
        } else {
            for part in send.segments(SEGMENT) {
                let part = (send.slice(part.clone()), total_of(part));
                self.reduce_up_tree(root, op, part, &mut [None, None]).await;
            }
        }
    }

    #[inline(always)]
    fn reduce_up_tree<'a>(
        &self,
        root: usize,
        op: &'a Reduction,
        (send, total): (Elements<'a>, Elements<'a>),
        [partial, spare]: &mut [Option<Scratch<'a>>; 2],
    ) -> impl Future<Output = ()> {
        inlined(
            #[inline(always)]
            async move {
                let merges = tree::merges(self.rank, self.size());
                let leader = |merge: &Merge| tree::leader(merge.whole(), root);
                let relays = self.rank != root
                    && merges.clone().next().is_some_and(|first| leader(&first) == self.rank);
                let result = if relays { send.stand_in(partial) } else { total };
                let mut sum = Accumulator::new(op, send, result, spare);
                for merge in merges {
                    if leader(&merge) != self.rank {
                        return self.send(leader(&merge), sum.value()).await;
                    }
                    self.receive(tree::leader(merge.theirs(), root), sum.inbox()).await;
                    sum.absorb(!merge.is_in_lower_half());
                }
                sum.finish();
            },
        )
    }

    async fn reduce_and_gather(
        &self,
        root: usize,
        op: &Reduction,
        send: Elements<'_>,
        total: Elements<'_>,
    ) {
        let piece = |rank| piece(send.count(), self.size(), rank);
        if self.rank == root {
            self.reduce_pieces(op, send, piece, total.slice(piece(root))).await;
            self.others().for_each(|rank| self.post_receive(rank, total.part(piece(rank))));
            self.settle().await;
        } else {
            let own = Scratch::like(send.slice(piece(self.rank)));
            self.reduce_pieces(op, send, piece, *own).await;
            self.send(root, own.buffer()).await;
        }
    }
}
