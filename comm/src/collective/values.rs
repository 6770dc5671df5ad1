//! Collective steps on plain Rust values, from which communicators are made.
//!
//! The slices are borrowed until the steps have ended, since a schedule is never dropped half-way.

use bytemuck::Pod;
use weft_datatype::{Buffer, Datatype};

use super::{Allgather, Alltoall, Blocks, Collective, Team};

impl Team<'_> {
    /// Gives every rank of the caller's group the root's `values`.
    pub(crate) async fn share<T: Pod>(&self, root: usize, values: &mut [T]) {
        self.broadcast(root, &bytes(values)).await;
    }

    pub(crate) async fn swap<T: Pod>(&self, peer: usize, ours: &mut [T], theirs: &mut [T]) {
        self.exchange((peer, bytes(ours)), (peer, bytes(theirs))).await;
    }

    /// What the first rank of the caller's group says, and then that of the other group. An
    /// intracommunicator's first rank speaks for both.
    pub(crate) async fn hear_leaders<T: Pod>(&self, own: T) -> [T; 2] {
        let mut said = [own; 2];
        if let Some(remote) = self.across().filter(|_| self.rank == 0) {
            remote.swap(0, &mut [own], &mut said[1..]).await;
        }
        self.share(0, &mut said).await;
        said
    }

    /// What each rank of the caller's group says, and then each of the other group, if any.
    pub(crate) async fn hear_all<T: Pod>(&self, own: T) -> [Vec<T>; 2] {
        let mut ours = vec![own; self.size()];
        Allgather { send: None, receive: one_each(&mut ours) }.schedule(&self.within()).await;
        let mut theirs = Vec::new();
        if let Some(remote) = self.across() {
            theirs.resize(remote.size(), own);
            self.swap_groups(&remote, bytes(&mut ours), &bytes(&mut theirs)).await;
        }
        [ours, theirs]
    }

    /// Sends each rank its list, and returns the list from each.
    pub(crate) async fn deal<T: Pod>(&self, mut lists: Vec<Vec<T>>) -> Vec<Vec<T>> {
        let mut lens: Vec<usize> = lists.iter().map(Vec::len).collect();
        Alltoall { send: None, receive: one_each(&mut lens) }.schedule(self).await;
        let mut dealt: Vec<_> = lens.into_iter().map(|len| vec![T::zeroed(); len]).collect();
        let [send, receive] = [&mut lists, &mut dealt].map(|lists| {
            let Ok(blocks) =
                Blocks::varied(lists.len(), |rank| Ok::<_, !>(bytes(&mut lists[rank])));
            blocks
        });
        Alltoall { send: Some(send), receive }.schedule(self).await;
        dealt
    }
}

fn one_each<T: Pod>(values: &mut [T]) -> Blocks {
    // SAFETY: as in `bytes`.
    unsafe {
        Blocks::even(values.as_mut_ptr().cast(), size_of::<T>(), values.len(), &Datatype::BYTE)
    }
}

fn bytes<T: Pod>(values: &mut [T]) -> Buffer {
    // SAFETY: any bytes are a valid `T`, and every caller above leaves `values` alone until it has
    // awaited the steps that use them.
    unsafe { Buffer::contiguous(values.as_mut_ptr().cast(), size_of_val(values)) }
}
