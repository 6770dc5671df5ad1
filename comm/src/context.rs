//! The numbers that keep one communicator's messages apart from every other's.
//!
//! One member of a new communicator mints its context and tells the others. A context holds the
//! minter's rank and a count, so none is ever reused and no agreement is needed.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use weft_btl::Rank;

const LANE_BITS: u32 = 3;
/// Enough for one process to mint a context every microsecond for three days.
const COUNT_BITS: u32 = 38;

/// The minter in contexts that are made from a name. It limits a job to 8,388,607 ranks.
const NOBODY: Rank = (1 << (u64::BITS - COUNT_BITS - LANE_BITS)) - 1;

/// A kind of traffic on one communicator. Messages never match across lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    PointToPoint,
    Collective,
    /// Making a communicator from some of this one's members, under a tag of the user's.
    Subgroup,
    /// Two leaders joining their groups into an intercommunicator, under a tag of the user's.
    Bridge,
    Partitioned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context(u64);

impl Context {
    pub(crate) const WORLD: Self = Self::new(0, 0);
    /// Every process's communicator of itself alone: they share no member, so they can share this.
    pub(crate) const ALONE: Self = Self::new(0, 1);

    const fn new(minter: Rank, count: u64) -> Self {
        Self(((minter as u64) << COUNT_BITS | count) << LANE_BITS)
    }

    /// A context that no process has had before. `minter` is this process's rank in the job.
    pub(crate) fn mint(minter: Rank) -> Self {
        static MINTED: AtomicU64 = AtomicU64::new(2);
        Self::new(minter, MINTED.fetch_add(1, Relaxed))
    }

    /// The context and tag under which processes with no common communicator meet. Only meetings
    /// that one process holds at the same time need them to differ, and 69 bits see to that.
    pub(crate) fn meeting_place(name: &[u8]) -> (u64, i32) {
        let hash = |salt: u8| BuildHasherDefault::<DefaultHasher>::new().hash_one((salt, name));
        let context = Self::new(NOBODY, hash(0) >> (u64::BITS - COUNT_BITS));
        (context.lane(Lane::Subgroup), hash(1) as i32 & i32::MAX)
    }

    /// The number that messages of `lane` carry.
    #[inline]
    pub const fn lane(self, lane: Lane) -> u64 {
        self.0 | lane as u64
    }

    /// The context and the number of the lane that a message's number stands for.
    pub(crate) const fn split(carried: u64) -> (Self, u64) {
        (Self(carried >> LANE_BITS << LANE_BITS), carried % (1 << LANE_BITS))
    }

    #[inline]
    pub(crate) const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub(crate) const fn to_bits(self) -> u64 {
        self.0
    }
}

/// The minter and its count, which all members of a communicator show alike.
impl std::fmt::Display for Context {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let number = self.0 >> LANE_BITS;
        write!(out, "{}.{}", number >> COUNT_BITS, number % (1 << COUNT_BITS))
    }
}
