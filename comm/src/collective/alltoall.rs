//! A different block from every rank to every rank.

use weft_datatype::Buffer;

use super::gather::Packed;
use super::scratch::Scratch;
use super::team::wrap;
use super::{Blocks, Collective, Team};

/// Up to this many ranks, all the messages are under way at once anyway.
const FEW_RANKS: usize = 8;
/// Longer blocks cost more to pass on than to send on their own.
const SHORT_BLOCK: usize = 256;

pub struct Alltoall {
    /// `None` if the blocks to send are in `receive`, to be replaced.
    pub send: Option<Blocks>,
    pub receive: Blocks,
}

impl Collective for Alltoall {
    async fn schedule(&self, team: &Team<'_>) {
        let Self { send, receive } = self;
        let varied = receive.is_varied();
        let is_regular = !varied && !team.is_inter();
        if team.size() > FEW_RANKS && is_regular && receive.len_of(0..1) <= SHORT_BLOCK {
            return by_hops(team, send.as_ref().unwrap_or(receive), receive).await;
        }
        let peers = team.facing().allowing_short(varied);
        let Some(send) = send else { return in_place(&peers, receive).await };
        let span = team.size().max(peers.size());
        peers.trade_with_all(span, |to| wanted(send, to), |from| wanted(receive, from)).await;
        if !team.is_inter() {
            peers.copy(&send.block(team.rank), &receive.block(team.rank));
        }
    }
}

/// Where counts vary most are often zero, and those ranks exchange no message.
#[inline]
fn wanted(blocks: &Blocks, rank: usize) -> Option<Buffer> {
    Some(blocks.block(rank)).filter(|block| !block.is_empty() || !blocks.is_varied())
}

/// In each round the ranks pair off and swap one block, so one block of scratch is enough.
async fn in_place(team: &Team<'_>, blocks: &Blocks) {
    let size = team.size();
    let partners = (0..size).map(|round| wrap(round + size - team.rank, size));
    for partner in partners.filter(|&partner| partner != team.rank) {
        let Some(block) = wanted(blocks, partner) else { continue };
        let saved = Scratch::bytes(block.len());
        block.copy_to(&saved.buffer());
        team.exchange((partner, saved.buffer()), (partner, block)).await;
    }
}

/// Bruck's algorithm: a block that must go `d` ranks up hops once for each bit that is set in `d`.
async fn by_hops(team: &Team<'_>, send: &Blocks, receive: &Blocks) {
    let (rank, size, block_len) = (team.rank, team.size(), receive.len_of(0..1));
    let [by_distance, out, back] = [(); 3].map(|()| Packed::new(&(0..size), block_len));
    for distance in 0..size {
        team.copy(&send.block(wrap(rank + distance, size)), &by_distance.block(distance));
    }
    for hop in (0..=(size - 1).ilog2()).map(|bit| 1 << bit) {
        let hopping = || (0..size).filter(|distance| distance & hop != 0).enumerate();
        hopping()
            .for_each(|(slot, distance)| by_distance.block(distance).copy_to(&out.block(slot)));
        let slots = 0..hopping().count();
        let (to, from) = (wrap(rank + hop, size), wrap(rank + size - hop, size));
        team.exchange((to, out.blocks(slots.clone())), (from, back.blocks(slots))).await;
        hopping()
            .for_each(|(slot, distance)| back.block(slot).copy_to(&by_distance.block(distance)));
    }
    for distance in 0..size {
        by_distance.block(distance).copy_to(&receive.block(wrap(rank + size - distance, size)));
    }
}
