//! Every rank's operands combined, for one rank.

use weft_datatype::Reduction;

use super::combine::{Accumulator, SEGMENT};
use super::elements::{Elements, piece};
use super::scratch::Scratch;
use super::{Collective, Operands, Root, Team, tree};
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
            self.reduce_up_tree(root, op, send, total).await;
        } else if self.size() > 2 {
            for round in self.rounds(send) {
                self.reduce_and_gather(root, op, send.slice(round.clone()), total_of(round)).await;
            }
        } else {
            for part in send.segments(SEGMENT) {
                self.reduce_up_tree(root, op, send.slice(part.clone()), total_of(part)).await;
            }
        }
    }

    async fn reduce_up_tree(
        &self,
        root: usize,
        op: &Reduction,
        send: Elements<'_>,
        total: Elements<'_>,
    ) {
        let (ranks, above) = tree::subtree(self.rank, self.size(), root);
        let partial = (above.is_some() && ranks.len() > 1).then(|| Scratch::like(send));
        let (result, mut spare) = (partial.as_deref().copied().unwrap_or(total), None);
        let mut sum = Accumulator::new(op, send, result, &mut spare);
        for branch in tree::branches(self.rank, self.size(), root) {
            let is_lower = branch.start < self.rank;
            self.receive(tree::leader(branch, root), sum.inbox()).await;
            sum.absorb(is_lower);
        }
        match above {
            Some(above) => self.send(above, sum.value()).await,
            None => sum.finish(),
        }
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
