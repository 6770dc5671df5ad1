//! Cartesian topologies. Ranks run fastest along the last axis.

use super::Shape;
use crate::{Class, Communicator, Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub len: usize,
    pub periodic: bool,
}

pub struct Grid {
    axes: Box<[Axis]>,
    /// How far apart the ranks of neighbours along each axis are.
    strides: Box<[usize]>,
    size: usize,
}

impl Axis {
    /// The point at `coordinate`, which wraps round if the axis is periodic.
    fn locate(self, coordinate: i64) -> Option<usize> {
        let wrapped = coordinate.rem_euclid(self.len as i64);
        (self.periodic || wrapped == coordinate).then_some(wrapped as usize)
    }
}

impl Grid {
    /// With an axis of no length the grid has no points, and every rank is left over.
    pub fn new(axes: Vec<Axis>) -> Self {
        let mut size = 1usize;
        let mut strides: Box<[usize]> = vec![0; axes.len()].into();
        for (index, axis) in axes.iter().enumerate().rev() {
            strides[index] = size;
            size = size.saturating_mul(axis.len);
        }
        Self { axes: axes.into(), strides, size }
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn coordinates(&self, rank: usize) -> impl ExactSizeIterator<Item = usize> {
        (0..self.axes.len()).map(move |axis| self.coordinate(rank, axis))
    }

    fn coordinate(&self, rank: usize, axis: usize) -> usize {
        rank / self.strides[axis] % self.axes[axis].len
    }

    pub fn rank_at(&self, coordinates: &[i32]) -> Result<usize> {
        let offset = |(index, (axis, &coordinate)): (usize, (&Axis, &i32))| {
            let point = axis.locate(coordinate.into()).ok_or_else(|| {
                let reason = format!(
                    "{coordinate} is outside dimension {index}, which has {} ranks and is not periodic",
                    axis.len
                );
                Error::invalid(Class::Arg, reason)
            })?;
            Ok(point * self.strides[index])
        };
        self.axes.iter().zip(coordinates).enumerate().map(offset).sum()
    }

    /// The rank `steps` along `axis` from `rank`, unless that is past the edge.
    pub fn shifted(&self, rank: usize, axis: usize, steps: i64) -> Option<usize> {
        let from = self.coordinate(rank, axis);
        let to = self.axes[axis].locate(from as i64 + steps)?;
        Some(rank - from * self.strides[axis] + to * self.strides[axis])
    }

    /// For each axis, the rank below and then the rank above.
    pub(super) fn neighbors(&self, rank: usize) -> impl Iterator<Item = Option<usize>> {
        (0..self.axes.len())
            .flat_map(move |axis| [-1, 1].map(|step| self.shifted(rank, axis, step)))
    }
}

impl Communicator {
    /// A communicator of as many ranks as `grid` has.
    pub fn with_grid(&self, grid: Grid) -> Result<Option<Self>> {
        self.lay_out(grid.size, Shape::Cartesian(grid))
    }

    /// The slice of this communicator's grid that holds the caller and the axes that `keep` names.
    pub fn subgrid(&self, keep: impl Fn(usize) -> bool) -> Result<Option<Self>> {
        let grid = self.topology()?.cartesian()?;
        let (kept, dropped): (Vec<_>, Vec<_>) = (0..grid.axes.len()).partition(|&axis| keep(axis));
        let slice = Grid::new(kept.iter().map(|&axis| grid.axes[axis]).collect());
        let offset = |&axis: &usize| grid.coordinate(self.rank(), axis) * grid.strides[axis];
        let corner: usize = dropped.iter().map(offset).sum();
        Ok(self.split(Some(corner as u32), 0)?.map(|comm| comm.shaped(Shape::Cartesian(slice))))
    }
}
