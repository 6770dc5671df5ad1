//! What each end of a new connection says: who it is, with proof, and on what terms.

use crate::verbs::{Reliability, Remote};
use bytemuck::{Pod, Zeroable};
use weft_btl::{Job, Rank};

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Not an answer: this is the call.
    Calling = 1,
    Accepted,
    /// We called at the same time, and the lower rank's call stands.
    Crossed,
    Closed,
    QueuesDiffer,
    NoResources,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Greeting {
    /// Memory that may be read at any time, to see whether this end's adapter still answers.
    pub beacon_address: u64,
    pub beacon_key: u32,
    pub from: Rank,
    /// The signature of the receive queues.
    pub queues: [u8; 3],
    /// Tells the lanes of one call from those of an earlier one that was given up.
    pub attempt: u8,
    pub lane: u8,
    pub verdict: u8,
    /// In units of 256 bytes.
    pub mtu: u8,
    pub reads: u8,
    pub proof: [u8; 32],
}

// The most that rdma_cm carries with a call.
const _: () = assert!(size_of::<Greeting>() == 56);

impl Greeting {
    /// The greeting at the start of `bytes`, which managers may pad.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let greeting: Self = bytemuck::pod_read_unaligned(bytes.get(..size_of::<Self>())?);
        greeting.verdict().map(|_| greeting)
    }

    pub fn verdict(&self) -> Option<Verdict> {
        use Verdict::*;
        let all = [Calling, Accepted, Crossed, Closed, QueuesDiffer, NoResources];
        all.into_iter().find(|&verdict| verdict as u8 == self.verdict)
    }

    pub fn beacon(&self) -> Remote {
        Remote { address: self.beacon_address, key: self.beacon_key }
    }

    /// What both `ours` and the sender of this greeting can do.
    pub fn agree(&self, ours: &Reliability) -> Reliability {
        let mtu = ours.mtu.min(u32::from(self.mtu) * 256);
        Reliability { mtu, reads: ours.reads.min(self.reads), ..*ours }
    }

    /// This greeting, proved for `to`. The nonce is that of the port which is called.
    pub fn signed(mut self, job: &Job, to: Rank, nonce: [u8; 8]) -> Self {
        self.proof = job.prove(&[&self.statement(to, nonce)]);
        self
    }

    /// Whether another rank of this job signed it for us.
    pub fn is_genuine(&self, job: &Job, nonce: [u8; 8]) -> bool {
        job.verify(&[&self.statement(job.rank, nonce)], &self.proof)
            && self.from < job.size
            && self.from != job.rank
    }

    fn statement(&self, to: Rank, nonce: [u8; 8]) -> Vec<u8> {
        let claims = &bytemuck::bytes_of(self)[..std::mem::offset_of!(Self, proof)];
        [b"openib", &nonce[..], &to.to_le_bytes(), claims].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCE: [u8; 8] = [9; 8];

    fn job(rank: Rank) -> Job {
        Job { rank, size: 3, local_size: 1, host: [0; 16], secret: [5; 32] }
    }

    fn from_0_to_1() -> Greeting {
        Greeting { verdict: Verdict::Calling as u8, ..Zeroable::zeroed() }.signed(&job(0), 1, NONCE)
    }

    #[test]
    fn a_greeting_is_good_for_one_port_of_one_rank_of_one_job() {
        let greeting = from_0_to_1();
        assert!(greeting.is_genuine(&job(1), NONCE));
        assert!(!greeting.is_genuine(&job(2), NONCE));
        assert!(!greeting.is_genuine(&job(1), [8; 8]));
        assert!(!greeting.is_genuine(&Job { secret: [6; 32], ..job(1) }, NONCE));
    }

    #[test]
    fn no_greeting_survives_a_changed_bit_or_a_cut() {
        let whole = bytemuck::bytes_of(&from_0_to_1()).to_vec();
        let passes =
            |bytes: &[u8]| Greeting::decode(bytes).is_some_and(|g| g.is_genuine(&job(1), NONCE));
        assert!(passes(&[&whole[..], &[0; 92]].concat()));
        for bit in 0..whole.len() * 8 {
            let mut changed = whole.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert!(!passes(&changed) && !passes(&whole[..bit / 8]), "bit {bit}");
        }
    }
}
