//! Waiting until every rank has arrived.

use weft_datatype::Buffer;
use weft_pml::out_of_line;

use super::elements::Elements;
use super::{Collective, Team, tree};
use crate::steps::{Steps, inlined};

pub struct Barrier;

impl Collective for Barrier {
    async fn schedule(&self, team: &Team<'_>) {
        within_group(team).await;
        if let Some(remote) = team.across() {
            team.swap_groups(&remote, Buffer::EMPTY, &Buffer::EMPTY).await;
        }
    }

    #[inline(always)]
    fn complete(&self, team: Team) {
        if team.is_inter() {
            return out_of_line(move || Steps::block_on(self.schedule(&team)));
        }
        Steps::block_on(within_group(&team));
    }
}

#[inline(always)]
fn within_group(team: &Team) -> impl Future<Output = ()> {
    inlined(
        #[inline(always)]
        async move {
            for merge in tree::merges(team.rank, team.size()) {
                team.swap_halves(&merge, Elements::NONE, Elements::NONE).await;
            }
        },
    )
}
