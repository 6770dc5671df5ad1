//! The rank that a rooted collective starts from or ends at.

use super::{Collective, Team};
use crate::{Communicator, Error, Result};

/// A root, checked against its communicator.
#[derive(Clone, Copy, Debug)]
pub struct Root {
    /// Its rank among the caller's peers. In the root's group of an intercommunicator it has none.
    pub(super) rank: Option<usize>,
    is_caller: bool,
}

impl Root {
    /// The peer `rank`: on an intercommunicator, a rank of the other group.
    #[inline]
    pub fn rank(comm: &Communicator, rank: impl Into<i64>) -> Result<Self> {
        let (root, size) = (rank.into(), comm.peers().size());
        let rank = comm.peers().check_rank(root).map_err(|_| Error::NoSuchRoot { root, size })?;
        Ok(Self { rank: Some(rank), is_caller: !comm.is_inter() && rank == comm.rank() })
    }

    /// A root in the caller's own group of an intercommunicator: the caller, or another.
    pub fn in_own_group(comm: &Communicator, is_caller: bool) -> Result<Self> {
        comm.require_inter().map(|_| Self { rank: None, is_caller })
    }

    #[inline]
    pub fn is_caller(self) -> bool {
        self.is_caller
    }

    /// Whether the caller is one of the ranks that the root collects from or hands out to.
    #[inline]
    pub fn serves_caller(self) -> bool {
        self.rank.is_some()
    }
}

/// The part of a rank in the root's group of an intercommunicator, other than the root: it only
/// keeps count of the collectives.
pub struct Bystander;

impl Collective for Bystander {
    async fn schedule(&self, _: &Team<'_>) {}
}
