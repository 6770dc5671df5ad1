//! A block from every rank to one.

use std::ops::Range;

use weft_datatype::Buffer;

use super::scratch::Scratch;
use super::{Blocks, Collective, Root, Team, tree};

/// Up to this many ranks, a tree saves no step.
const FEW_RANKS: usize = 4;
/// Longer blocks cost more to pass along a tree than their messages cost the root.
const SHORT_BLOCK: usize = 1 << 10;

pub struct Gather {
    pub root: Root,
    /// `None` at a root whose block is already in place, or that has none.
    pub send: Option<Buffer>,
    pub receive: Blocks,
}

impl Collective for Gather {
    async fn schedule(&self, team: &Team<'_>) {
        let Self { root, send, receive } = self;
        if let Some((root, own)) = tree_route(team, *root, send, receive) {
            return up_tree(team, root, &own, receive).await;
        }
        let peers = team.facing().allowing_short(receive.is_varied());
        if root.is_caller() {
            // Long blocks arrive during the root's own copy. Short ones are quicker with no request.
            let blocks = || peers.others().map(|rank| (rank, receive.block(rank)));
            for (rank, room) in blocks().filter(|(_, room)| room.len() > SHORT_BLOCK) {
                peers.post_receive(rank, room);
            }
            send.iter().for_each(|own| peers.copy(own, &receive.block(team.rank)));
            for (rank, room) in blocks().filter(|(_, room)| room.len() <= SHORT_BLOCK) {
                peers.receive(rank, room).await;
            }
            peers.settle().await;
        } else if let (Some(root), Some(own)) = (root.rank, send) {
            peers.send(root, own.clone()).await;
        }
    }
}

/// The root and the caller's own block, if a gather or scatter should go by the tree. Where the
/// blocks vary only the root knows their lengths, so no other rank could pass them on.
#[inline(always)]
pub(super) fn tree_route(
    team: &Team,
    root: Root,
    own: &Option<Buffer>,
    blocks: &Blocks,
) -> Option<(usize, Buffer)> {
    if team.size() <= FEW_RANKS || team.is_inter() || blocks.is_varied() {
        return None;
    }
    let own = own.clone().unwrap_or_else(|| blocks.block(team.rank));
    root.rank.filter(|_| own.len() <= SHORT_BLOCK).map(|root| (root, own))
}

/// Packed blocks of one length, for a run of ranks.
pub(super) struct Packed {
    first: usize,
    block_len: usize,
    bytes: Scratch<'static>,
}

impl Packed {
    pub fn new(ranks: &Range<usize>, block_len: usize) -> Self {
        Self { first: ranks.start, block_len, bytes: Scratch::bytes(ranks.len() * block_len) }
    }

    pub fn blocks(&self, ranks: Range<usize>) -> Buffer {
        let offset = |rank| (rank - self.first) * self.block_len;
        self.bytes.part(offset(ranks.start)..offset(ranks.end))
    }

    pub fn block(&self, rank: usize) -> Buffer {
        self.blocks(rank..rank + 1)
    }
}

async fn up_tree(team: &Team<'_>, root: usize, own: &Buffer, receive: &Blocks) {
    let (ranks, above) = tree::subtree(team.rank, team.size(), root);
    let packed = Packed::new(&ranks, own.len());
    for branch in tree::branches(team.rank, team.size(), root) {
        team.post_receive(tree::leader(branch.clone(), root), packed.blocks(branch));
    }
    own.copy_to(&packed.block(team.rank));
    team.settle().await;
    match above {
        Some(above) => team.send(above, packed.blocks(ranks)).await,
        None => ranks.for_each(|rank| team.copy(&packed.block(rank), &receive.block(rank))),
    }
}
