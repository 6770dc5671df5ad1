//! Waiting until every rank has arrived.

use weft_datatype::Buffer;

use super::{Collective, Team, tree};

pub struct Barrier;

impl Collective for Barrier {
    async fn schedule(&self, team: &Team<'_>) {
        for merge in tree::merges(team.rank, team.size()) {
            team.swap_halves(&merge, Buffer::EMPTY, Buffer::EMPTY).await;
        }
        if let Some(remote) = team.across() {
            team.swap_groups(&remote, Buffer::EMPTY, &Buffer::EMPTY).await;
        }
    }
}
