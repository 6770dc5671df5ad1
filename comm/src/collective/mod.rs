//! Collective operations. Each is a value that [`Communicator::run`] carries out at once, or
//! [`Communicator::start`] behind a request; both follow the same algorithm.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod blocks;
mod broadcast;
mod combine;
mod elements;
mod gather;
mod neighbors;
mod reduce;
mod reduce_scatter;
mod root;
mod scan;
mod scatter;
mod scratch;
mod team;
mod tree;
mod values;

pub use allgather::Allgather;
pub use allreduce::Allreduce;
pub use alltoall::Alltoall;
pub use barrier::Barrier;
pub use blocks::Blocks;
pub use broadcast::Broadcast;
pub use combine::{Held, Operands, Operator};
pub use gather::Gather;
pub use neighbors::NeighborExchange;
pub use reduce::Reduce;
pub use reduce_scatter::{Pieces, ReduceScatter};
pub use root::{Bystander, Root};
pub use scan::Scan;
pub use scatter::Scatter;
#[doc(hidden)]
pub use team::Team;
pub(crate) use team::verdict;

use weft_pml::Request;

use crate::steps::Steps;
use crate::tasks::{self, Threads};
use crate::{Communicator, Group, Lane, Result};

/// One rank's part in a collective operation.
pub trait Collective: Send + 'static {
    #[doc(hidden)]
    fn schedule(&self, team: &Team) -> impl Future<Output = ()>;

    /// Runs the schedule on blocking steps.
    #[doc(hidden)]
    #[inline(always)]
    fn complete(&self, team: Team) {
        Steps::block_on(self.schedule(&team));
    }

    #[doc(hidden)]
    fn threads(&self) -> Threads {
        Threads::Any
    }
}

impl Communicator {
    /// Carries out `collective`. Every rank must call the same collectives in the same order.
    #[inline(always)]
    pub fn run(&self, collective: &impl Collective) -> Result<()> {
        let steps = Steps::blocking(self.pml());
        collective.complete(self.next_team(&steps));
        verdict(&steps)
    }

    /// Starts `collective`, which goes on even if the communicator is dropped.
    pub fn start(&self, collective: impl Collective) -> Request {
        self.spawn(collective.threads(), async move |team| collective.schedule(team).await)
    }

    /// Carries out `operation` as the next collective on this communicator.
    pub(crate) fn confer<T>(&self, operation: impl AsyncFnOnce(&Team) -> T) -> Result<T> {
        let steps = Steps::blocking(self.pml());
        let output = Steps::block_on(operation(&self.next_team(&steps)));
        verdict(&steps).map(|()| output)
    }

    #[inline(always)]
    fn next_team<'a>(&'a self, steps: &'a Steps) -> Team<'a> {
        let channel = (self.lane(Lane::Collective), self.next_tag());
        Team::new(steps, channel, self.world_rank(), self.rank(), self.group(), self.remote_group())
    }

    /// Starts `operation` as the next collective on this communicator.
    pub(crate) fn spawn(
        &self,
        threads: Threads,
        operation: impl AsyncFnOnce(&Team) + Send + 'static,
    ) -> Request {
        let channel = (self.lane(Lane::Collective), self.next_tag());
        let (caller, rank) = (self.world_rank(), self.rank());
        let (group, remote): (Group, _) = (self.group().clone(), self.remote_group().cloned());
        tasks::spawn(self.runtime(), threads, async move |steps| {
            operation(&Team::new(steps, channel, caller, rank, &group, remote.as_ref())).await;
        })
    }
}
