//! Exchanges with the neighbours in a topology.

use smallvec::SmallVec;
use weft_datatype::Buffer;

use super::team::Leg;
use super::{Collective, Team};
use crate::topology::Topology;

pub struct NeighborExchange {
    sends: SmallVec<Leg, 6>,
    receives: SmallVec<Leg, 6>,
}

impl NeighborExchange {
    /// Sends `data(i)` to the topology's `i`th destination, and fills `room(i)` from its `i`th
    /// source.
    pub fn new(
        topology: &Topology,
        data: impl Fn(usize) -> Buffer,
        room: impl Fn(usize) -> Buffer,
    ) -> Self {
        let (sources, destinations) = (topology.sources(), topology.destinations());
        let sends = (0..destinations.len()).filter_map(|i| Some((destinations[i]?, data(i))));
        // On a grid, what a rank sends down arrives from above. That decides which block is which
        // when both neighbours along an axis are one process.
        let flip = usize::from(topology.cartesian().is_ok());
        let order = (0..sources.len()).map(|i| i ^ flip);
        let receives = order.filter_map(|i| Some((sources[i]?, room(i))));
        Self { sends: sends.collect(), receives: receives.collect() }
    }
}

impl Collective for NeighborExchange {
    async fn schedule(&self, team: &Team<'_>) {
        let team = team.allowing_short(true);
        self.receives.iter().for_each(|(from, room)| team.post_receive(*from, room.clone()));
        self.sends.iter().for_each(|(to, data)| team.post_send(*to, data.clone()));
        team.settle().await;
    }
}
