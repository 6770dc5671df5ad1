//! A group of processes, or two facing each other, with a context of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use weft_btl::Rank;
use weft_pml::Pml;

use crate::runtime::Runtime;
use crate::topology::Topology;
use crate::{Class, Comparison, Context, Error, Group, Lane, Result};

/// Dropping it frees it. Operations under way are unharmed.
pub struct Communicator {
    runtime: &'static Runtime,
    /// The runtime's, one load nearer.
    pml: &'static Pml,
    /// Atomic only because a non-blocking duplicate learns its context after it is made.
    context: AtomicU64,
    rank: usize,
    world_rank: Rank,
    /// Those whom ranks in calls name: the remote group if there is one, else the caller's own.
    peers: Group,
    /// The caller's own group, if `peers` is another.
    local: Option<Group>,
    /// How many collectives have begun. Each takes the count as its tag.
    collectives: AtomicU32,
    is_named: AtomicBool,
    pub(crate) topology: Option<Arc<Topology>>,
}

impl Communicator {
    /// Every process of the job. Make it once: two would share a context but not their counts.
    pub fn world(runtime: &'static Runtime) -> Self {
        let group = Group::consecutive(0, runtime.rte.size() as usize);
        Self::new(runtime, Context::WORLD, runtime.rte.rank() as usize, group, None)
    }

    /// This process by itself.
    pub fn alone(runtime: &'static Runtime) -> Self {
        Self::new(runtime, Context::ALONE, 0, Group::consecutive(runtime.rte.rank(), 1), None)
    }

    pub(crate) fn new(
        runtime: &'static Runtime,
        context: Context,
        rank: usize,
        group: Group,
        remote: Option<Group>,
    ) -> Self {
        let (peers, local) = match remote {
            Some(remote) => (remote, Some(group)),
            None => (group, None),
        };
        let context = AtomicU64::new(context.to_bits());
        let world_rank = runtime.rte.rank();
        Self {
            runtime,
            pml: &runtime.pml,
            context,
            rank,
            world_rank,
            peers,
            local,
            collectives: AtomicU32::new(0),
            is_named: false.into(),
            topology: None,
        }
    }

    #[inline]
    pub fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    #[inline]
    pub fn pml(&self) -> &'static Pml {
        self.pml
    }

    /// The caller's rank in its own group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The caller's number in the job.
    #[inline]
    pub fn world_rank(&self) -> Rank {
        self.world_rank
    }

    /// The size of the caller's own group.
    #[inline]
    pub fn size(&self) -> usize {
        self.group().size()
    }

    /// The caller's own group.
    #[inline]
    pub fn group(&self) -> &Group {
        self.local.as_ref().unwrap_or(&self.peers)
    }

    /// The other group of an intercommunicator.
    pub fn remote_group(&self) -> Option<&Group> {
        self.is_inter().then_some(&self.peers)
    }

    /// Those whom sources and destinations name: the remote group, or else the caller's own.
    #[inline]
    pub fn peers(&self) -> &Group {
        &self.peers
    }

    /// The number in the job of the source or destination `rank`.
    #[inline]
    pub fn peer(&self, rank: usize) -> Option<Rank> {
        self.peers.world_rank(rank)
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.local.is_some()
    }

    /// The context that point-to-point messages carry.
    #[inline]
    pub fn context(&self) -> u64 {
        self.lane(Lane::PointToPoint)
    }

    /// The context that messages of `lane` carry.
    #[inline]
    pub fn lane(&self, lane: Lane) -> u64 {
        Context::from_bits(self.context.load(Relaxed)).lane(lane)
    }

    /// Completes an [unready duplicate](Self::unready_duplicate).
    pub fn adopt(&self, context: Context) {
        self.context.store(context.to_bits(), Relaxed);
    }

    /// The tag of the next collective. The user orders a communicator's collectives, so the count
    /// needs no atomic increment.
    #[inline]
    pub(crate) fn next_tag(&self) -> i32 {
        let begun = self.collectives.load(Relaxed);
        self.collectives.store(begun.wrapping_add(1), Relaxed);
        begun as i32 & i32::MAX
    }

    #[inline]
    pub fn require_intra(&self) -> Result<()> {
        if self.is_inter() { Err(Error::NeedsIntra) } else { Ok(()) }
    }

    /// The other group, of what must be an intercommunicator.
    pub fn require_inter(&self) -> Result<&Group> {
        self.remote_group().ok_or(Error::NeedsInter)
    }

    pub fn topology(&self) -> Result<&Topology> {
        let reason = "the communicator has no topology; make it with a Cartesian or graph call";
        self.topology.as_deref().ok_or_else(|| Error::invalid(Class::Topology, reason))
    }

    /// Sets the name that reports on a stuck job show.
    pub fn set_name(&self, name: &str) {
        self.is_named.store(!name.is_empty(), Relaxed);
        self.runtime.watch.name(Context::from_bits(self.context.load(Relaxed)), name);
    }

    pub fn compare(&self, other: &Self) -> Comparison {
        if std::ptr::eq(self, other) {
            return Comparison::Identical;
        }
        let groups = self.group().compare(other.group()).max(self.peers.compare(&other.peers));
        groups.max(Comparison::Congruent)
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if *self.is_named.get_mut() {
            self.set_name("");
        }
    }
}
