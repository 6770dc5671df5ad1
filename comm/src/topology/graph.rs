//! Graph topologies that every rank knows whole.

use super::Shape;
use crate::{Class, Communicator, Error, Result};

pub struct Graph {
    /// Where each node's neighbours end in `edges`.
    ends: Box<[usize]>,
    edges: Box<[usize]>,
}

impl Graph {
    /// `edges` lists each node's neighbours in turn, and `ends` tells where each node's list ends.
    pub fn new(ends: &[i32], edges: &[i32]) -> Result<Self> {
        let (first, last) = (*ends.first().unwrap_or(&0), *ends.last().unwrap_or(&0));
        if first < 0 || !ends.is_sorted() || last as usize != edges.len() {
            let reason = "the index must hold running totals of the nodes' numbers of neighbours";
            return Err(Error::invalid(Class::Arg, reason));
        }
        let size = ends.len();
        let node = |&rank: &i32| {
            let node = usize::try_from(rank).ok().filter(|&node| node < size);
            node.ok_or(Error::NoSuchRank { rank: rank.into(), size })
        };
        let edges = edges.iter().map(node).collect::<Result<_>>()?;
        Ok(Self { ends: ends.iter().map(|&end| end as usize).collect(), edges })
    }

    pub fn size(&self) -> usize {
        self.ends.len()
    }

    pub fn ends(&self) -> &[usize] {
        &self.ends
    }

    pub fn edges(&self) -> &[usize] {
        &self.edges
    }

    pub fn neighbors(&self, rank: usize) -> &[usize] {
        let start = rank.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.edges[start..self.ends[rank]]
    }
}

impl Communicator {
    /// A communicator of as many ranks as `graph` has nodes.
    pub fn with_graph(&self, graph: Graph) -> Result<Option<Self>> {
        self.lay_out(graph.size(), Shape::Graph(graph))
    }
}
