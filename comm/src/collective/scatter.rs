//! A block from one rank to every rank.

use weft_datatype::Buffer;

use super::gather::{Packed, tree_route};
use super::{Blocks, Collective, Root, Team, tree};

pub struct Scatter {
    pub root: Root,
    pub send: Blocks,
    /// `None` at a root whose block stays in place, or that has none.
    pub receive: Option<Buffer>,
}

impl Collective for Scatter {
    async fn schedule(&self, team: &Team<'_>) {
        let Self { root, send, receive } = self;
        if let Some((root, own)) = tree_route(team, *root, receive, send) {
            return self.down_tree(team, root, own.len()).await;
        }
        let peers = team.facing().allowing_short(send.is_varied());
        if root.is_caller() {
            peers.others().for_each(|rank| peers.post_send(rank, send.block(rank)));
            receive.iter().for_each(|own| peers.copy(&send.block(team.rank), own));
            peers.settle().await;
        } else if let (Some(root), Some(own)) = (root.rank, receive) {
            peers.receive(root, own.clone()).await;
        }
    }
}

impl Scatter {
    async fn down_tree(&self, team: &Team<'_>, root: usize, block_len: usize) {
        let (ranks, above) = tree::subtree(team.rank, team.size(), root);
        let packed = Packed::new(&ranks, block_len);
        match above {
            Some(above) => team.receive(above, packed.blocks(ranks)).await,
            None => ranks.for_each(|rank| team.copy(&self.send.block(rank), &packed.block(rank))),
        }
        for branch in tree::branches(team.rank, team.size(), root).rev() {
            team.post_send(tree::leader(branch.clone(), root), packed.blocks(branch));
        }
        self.receive.iter().for_each(|own| packed.block(team.rank).copy_to(own));
        team.settle().await;
    }
}
