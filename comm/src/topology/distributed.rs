//! Graph topologies of which each rank keeps only its own edges.

use super::Shape;
use crate::{Communicator, Result};

#[derive(Clone, Copy, Debug)]
pub struct Neighbor {
    pub rank: usize,
    pub weight: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub source: usize,
    pub destination: Neighbor,
}

/// The edges that end at one rank, and those that start there.
pub struct Neighborhood {
    pub sources: Vec<Neighbor>,
    pub destinations: Vec<Neighbor>,
    /// Whether the weights mean anything.
    pub weighted: bool,
}

impl Communicator {
    /// A duplicate in which the caller has these neighbours.
    pub fn with_neighborhood(&self, neighborhood: Neighborhood) -> Result<Self> {
        self.require_intra()?;
        for neighbor in neighborhood.sources.iter().chain(&neighborhood.destinations) {
            self.group().check_rank(neighbor.rank as i64)?;
        }
        Ok(self.duplicate()?.shaped(Shape::Distributed(neighborhood)))
    }

    /// A duplicate whose graph has the edges that all the ranks name between them.
    pub fn with_edges(&self, edges: &[Edge], weighted: bool) -> Result<Self> {
        self.require_intra()?;
        let mut told = vec![Vec::new(); self.size()];
        for &Edge { source, destination: Neighbor { rank, weight } } in edges {
            told[self.group().check_rank(source as i64)?].push([source, rank, weight]);
            if rank != source {
                told[self.group().check_rank(rank as i64)?].push([source, rank, weight]);
            }
        }
        let own = self.confer(async |team| team.deal(told).await)?.concat();
        let far_ends = |near: usize, far: usize| {
            let touching = own.iter().filter(|edge| edge[near] == self.rank());
            touching.map(|edge| Neighbor { rank: edge[far], weight: edge[2] }).collect()
        };
        let (sources, destinations) = (far_ends(1, 0), far_ends(0, 1));
        self.with_neighborhood(Neighborhood { sources, destinations, weighted })
    }
}
