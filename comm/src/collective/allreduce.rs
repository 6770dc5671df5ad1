//! Every rank's operands combined, for every rank.

use weft_datatype::Reduction;
use weft_pml::out_of_line;

use super::combine::Accumulator;
use super::elements::{Elements, piece};
use super::scratch::Scratch;
use super::{Collective, Operands, Team, allgather, tree};
use crate::steps::{Steps, inlined};
use crate::tasks::Threads;

pub struct Allreduce(pub Operands);

impl Collective for Allreduce {
    async fn schedule(&self, team: &Team<'_>) {
        let (send, receive, op) = self.0.parts();
        if let Some(remote) = team.across() {
            let total = Scratch::like(send);
            team.reduce(0, op, send, *total).await;
            team.swap_groups(&remote, total.buffer(), &receive.buffer()).await;
        } else if team.should_share_work(send) {
            for round in team.rounds(send) {
                in_pieces(team, op, send.slice(round.clone()), receive.slice(round)).await;
            }
        } else {
            by_doubling(team, Accumulator::new(op, send, receive, &mut None)).await;
        }
    }

    /// Solvers wait on short sums more than on anything else, so those are compiled into the caller.
    #[inline(always)]
    fn complete(&self, team: Team) {
        let (send, receive, op) = self.0.parts();
        if !team.is_usual(send) {
            return out_of_line(move || Steps::block_on(self.schedule(&team)));
        }
        Steps::block_on(by_doubling(&team, Accumulator::new(op, send, receive, &mut None)));
    }

    fn threads(&self) -> Threads {
        self.0.threads()
    }
}

#[inline(always)]
fn by_doubling(team: &Team, mut sum: Accumulator) -> impl Future<Output = ()> {
    inlined(
        #[inline(always)]
        async move {
            for merge in tree::merges(team.rank, team.size()) {
                team.swap_halves(&merge, sum.value(), sum.inbox()).await;
                sum.absorb(!merge.is_in_lower_half());
            }
            sum.finish();
        },
    )
}

async fn in_pieces(team: &Team<'_>, op: &Reduction, send: Elements<'_>, receive: Elements<'_>) {
    let piece = |rank| piece(send.count(), team.size(), rank);
    let own = receive.slice(piece(team.rank));
    team.reduce_pieces(op, send, piece, own).await;
    allgather::ring(team, own.buffer(), |rank| receive.part(piece(rank)), None).await;
}
