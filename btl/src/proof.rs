//! Showing that one knows the job's secret, without giving it away.

use crate::Job;
use blake2s_simd::{Hash, Params};

/// A keyed hash of some statement.
pub type Proof = [u8; 32];

impl Job {
    /// Vouches for the concatenation of `statement`. To be of no use to an eavesdropper, it should
    /// name the transport, the step and both ranks, and hold a number that the verifier chose.
    pub fn prove(&self, statement: &[&[u8]]) -> Proof {
        *self.keyed_hash(statement).as_array()
    }

    /// Whether a member of this job made `proof` for `statement`. It takes constant time.
    pub fn verify(&self, statement: &[&[u8]], proof: &Proof) -> bool {
        self.keyed_hash(statement) == proof[..]
    }

    fn keyed_hash(&self, statement: &[&[u8]]) -> Hash {
        let mut state = Params::new().key(&self.secret).to_state();
        for part in statement {
            state.update(part);
        }
        state.finalize()
    }
}
