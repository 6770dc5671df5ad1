//! A block from every rank to every rank.

use std::ops::Range;

use weft_datatype::Buffer;

use super::scratch::Scratch;
use super::team::wrap;
use super::{Blocks, Collective, Team, tree};

/// Up to this many ranks, the ring takes no more steps than the tree.
const FEW_RANKS: usize = 3;
/// Past this many bytes a rank, on average, packing costs more than the steps that it saves.
const SHORT_BLOCK: usize = 8 << 10;

pub struct Allgather {
    /// `None` if the caller's block is already in place.
    pub send: Option<Buffer>,
    pub receive: Blocks,
}

impl Collective for Allgather {
    async fn schedule(&self, team: &Team<'_>) {
        let Self { send, receive } = self;
        if let Some(remote) = team.across() {
            let span = team.size().max(remote.size());
            let room_for = |rank| Some(receive.block(rank));
            return remote.trade_with_all(span, |_| send.clone(), room_for).await;
        }
        let own = send.clone().unwrap_or_else(|| receive.block(team.rank));
        let size = team.size();
        if size > FEW_RANKS && receive.len_of(0..size) <= SHORT_BLOCK * size {
            return by_doubling(team, &own, receive).await;
        }
        ring(team, own, |rank| receive.block(rank), None).await;
        send.iter().for_each(|own| team.copy(own, &receive.block(team.rank)));
    }
}

/// Passes every rank's block round the ring, starting with `own`. A rank that is `full` has all
/// the blocks already, and is sent none.
pub(super) async fn ring(
    team: &Team<'_>,
    own: Buffer,
    block: impl Fn(usize) -> Buffer,
    full: Option<usize>,
) {
    let size = team.size();
    let (next, previous) = (wrap(team.rank + 1, size), wrap(team.rank + size - 1, size));
    let mut newest = own;
    for step in 1..size {
        let room = block(wrap(team.rank + size - step, size));
        let data = std::mem::replace(&mut newest, room.clone());
        let out = (Some(next) != full).then_some((next, data));
        team.trade(out, (Some(team.rank) != full).then_some((previous, room))).await;
    }
}

async fn by_doubling(team: &Team<'_>, own: &Buffer, receive: &Blocks) {
    let packed = Scratch::bytes(receive.len_of(0..team.size()));
    let blocks = |ranks: Range<usize>| {
        let start = receive.len_of(0..ranks.start);
        packed.part(start..start + receive.len_of(ranks))
    };
    team.copy(own, &blocks(team.rank..team.rank + 1));
    for merge in tree::merges(team.rank, team.size()) {
        team.swap_halves(&merge, blocks(merge.ours()), blocks(merge.theirs())).await;
    }
    let mut start = 0;
    for room in (0..team.size()).map(|rank| receive.block(rank)) {
        packed.part(start..start + room.len()).copy_to(&room);
        start += room.len();
    }
}
