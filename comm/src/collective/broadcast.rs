//! One rank's data to every rank.

use weft_datatype::Buffer;

use super::elements::{Elements, piece};
use super::scratch::Scratch;
use super::{Collective, Root, Team, allgather, tree};

/// From this many bytes for each rank, the data is cut into pieces that take different ways.
const LONG_PIECE: usize = 32 << 10;

pub struct Broadcast {
    pub root: Root,
    pub data: Buffer,
}

impl Collective for Broadcast {
    async fn schedule(&self, team: &Team<'_>) {
        let root = match (team.across(), self.root.rank) {
            (None, Some(root)) => root,
            (Some(remote), Some(root)) => {
                if team.rank == 0 {
                    remote.receive(root, self.data.clone()).await;
                }
                0
            }
            (Some(remote), None) if self.root.is_caller() => {
                return remote.send(0, self.data.clone()).await;
            }
            (_, None) => return,
        };
        team.broadcast(root, &self.data).await;
    }
}

impl Team<'_> {
    /// Broadcasts within the caller's own group.
    pub(crate) async fn broadcast(&self, root: usize, data: &Buffer) {
        if self.size() > 2 && data.len() >= LONG_PIECE * self.size() {
            return in_pieces(self, root, data).await;
        }
        for merge in tree::merges(self.rank, self.size()).rev() {
            let source = tree::leader(merge.whole(), root);
            if self.rank == source {
                self.send(tree::leader(merge.theirs(), root), data.clone()).await;
            } else if self.rank == tree::leader(merge.ours(), root) {
                self.receive(source, data.clone()).await;
            }
        }
    }

    /// The first ranks of two groups swap data, and each passes what it got to its whole group.
    pub(crate) async fn swap_groups(&self, remote: &Team<'_>, ours: Buffer, theirs: &Buffer) {
        if self.rank == 0 {
            remote.exchange((0, ours), (0, theirs.clone())).await;
        }
        self.broadcast(0, theirs).await;
    }
}

/// The ranks' datatypes may differ, so pieces are cut from the packed bytes.
async fn in_pieces(team: &Team<'_>, root: usize, data: &Buffer) {
    if let Some(bytes) = Elements::bytes_of(data) {
        return scatter_and_circulate(team, root, bytes).await;
    }
    let packed = Scratch::bytes(data.len());
    if team.rank == root {
        data.copy_to(&packed.buffer());
    }
    scatter_and_circulate(team, root, *packed).await;
    if team.rank != root {
        packed.buffer().copy_to(data);
    }
}

async fn scatter_and_circulate(team: &Team<'_>, root: usize, bytes: Elements<'_>) {
    let block = |rank| bytes.part(piece(bytes.count(), team.size(), rank));
    if team.rank == root {
        team.others().for_each(|rank| team.post_send(rank, block(rank)));
        team.settle().await;
    } else {
        team.receive(root, block(team.rank)).await;
    }
    allgather::ring(team, block(team.rank), block, Some(root)).await;
}
