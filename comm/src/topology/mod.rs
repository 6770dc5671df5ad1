//! Grids and graphs laid over a communicator's ranks. Ranks are never reordered to suit them.

mod balance;
mod distributed;
mod graph;
mod grid;

pub use balance::balance_dimensions;
pub use distributed::{Edge, Neighbor, Neighborhood};
pub use graph::Graph;
pub use grid::{Axis, Grid};

use std::sync::Arc;

use crate::{Class, Communicator, Error, Group, Result};

/// A topology as one rank sees it.
pub struct Topology {
    shape: Shape,
    sources: Box<[Option<usize>]>,
    destinations: Box<[Option<usize>]>,
}

pub enum Shape {
    Cartesian(Grid),
    Graph(Graph),
    /// A graph of which each rank knows only its own edges.
    Distributed(Neighborhood),
}

impl Topology {
    fn new(shape: Shape, rank: usize) -> Self {
        let ranks = |neighbors: &[Neighbor]| neighbors.iter().map(|one| Some(one.rank)).collect();
        let (sources, destinations): (Box<[_]>, _) = match &shape {
            Shape::Cartesian(grid) => (grid.neighbors(rank).collect(), None),
            Shape::Graph(graph) => {
                (graph.neighbors(rank).iter().copied().map(Some).collect(), None)
            }
            Shape::Distributed(around) => {
                (ranks(&around.sources), Some(ranks(&around.destinations)))
            }
        };
        Self { shape, destinations: destinations.unwrap_or_else(|| sources.clone()), sources }
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Whom a neighbourhood collective receives from. `None` lies past the edge of a grid.
    pub fn sources(&self) -> &[Option<usize>] {
        &self.sources
    }

    /// Whom a neighbourhood collective sends to.
    pub fn destinations(&self) -> &[Option<usize>] {
        &self.destinations
    }

    pub fn cartesian(&self) -> Result<&Grid> {
        let Shape::Cartesian(grid) = &self.shape else { return Err(other_than("Cartesian")) };
        Ok(grid)
    }

    pub fn graph(&self) -> Result<&Graph> {
        let Shape::Graph(graph) = &self.shape else { return Err(other_than("a graph")) };
        Ok(graph)
    }

    pub fn distributed(&self) -> Result<&Neighborhood> {
        match &self.shape {
            Shape::Distributed(neighborhood) => Ok(neighborhood),
            _ => Err(other_than("a distributed graph")),
        }
    }
}

fn other_than(wanted: &str) -> Error {
    Error::invalid(Class::Topology, format!("the communicator's topology is not {wanted}"))
}

impl Communicator {
    /// The caller's rank in a topology of `nodes` ranks, unless it is left over.
    pub fn place_among(&self, nodes: usize) -> Result<Option<usize>> {
        self.require_intra()?;
        if nodes > self.size() {
            let reason = format!("the topology needs {nodes} ranks, but there are {}", self.size());
            return Err(Error::invalid(Class::Arg, reason));
        }
        Ok(Some(self.rank()).filter(|&rank| rank < nodes))
    }

    /// A communicator of the first `nodes` ranks, with this shape.
    fn lay_out(&self, nodes: usize, shape: Shape) -> Result<Option<Self>> {
        self.place_among(nodes)?;
        let comm = self.create(&Group::of(self.group().members().take(nodes)))?;
        Ok(comm.map(|comm| comm.shaped(shape)))
    }

    fn shaped(mut self, shape: Shape) -> Self {
        self.topology = Some(Arc::new(Topology::new(shape, self.rank())));
        self
    }
}
