//! Every rank's operands combined, for every rank.

use super::combine::Accumulator;
use super::elements::piece;
use super::scratch::Scratch;
use super::{Collective, Operands, Team, allgather, tree};
use crate::tasks::Threads;

pub struct Allreduce(pub Operands);

impl Collective for Allreduce {
    async fn schedule(&self, team: &Team<'_>) {
        let (send, receive, op) = self.0.parts();
        if let Some(remote) = team.across() {
            let total = Scratch::like(send);
            team.reduce(0, op, send, *total).await;
            return team.swap_groups(&remote, total.buffer(), &receive.buffer()).await;
        }
        if team.should_share_work(send) {
            let piece = |rank| piece(send.count(), team.size(), rank);
            let own = receive.slice(piece(team.rank));
            team.reduce_pieces(op, send, piece, own).await;
            return allgather::ring(team, own.buffer(), |rank| receive.part(piece(rank)), None)
                .await;
        }
        let mut sum = Accumulator::new(op, send, receive);
        for merge in tree::merges(team.rank, team.size()) {
            team.swap_halves(&merge, sum.value(), sum.inbox()).await;
            sum.absorb(!merge.is_in_lower_half());
        }
        sum.finish();
    }

    fn threads(&self) -> Threads {
        self.0.threads()
    }
}
