//! Random datatypes, each with the plain list of values that the standard says it is.

use proptest::collection::vec;
use proptest::prelude::*;
use weft_datatype::{Datatype, Distribution, Order, Predefined, Share, Slice};

/// A typemap.
#[derive(Clone, Debug, Default)]
pub struct Model {
    /// (displacement, size) of each basic value.
    pub values: Vec<(isize, usize)>,
    pub bounds: Option<(isize, isize)>,
    /// The bounds that resizing set.
    pub markers: Option<(isize, isize)>,
}

fn hull(pairs: impl IntoIterator<Item = (isize, isize)>) -> Option<(isize, isize)> {
    pairs.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

impl Model {
    pub fn lower_and_extent(&self) -> (isize, isize) {
        self.markers.or(self.bounds).map_or((0, 0), |(lower, upper)| (lower, upper - lower))
    }

    pub fn extent(&self) -> isize {
        self.lower_and_extent().1
    }

    pub fn true_bounds(&self) -> (isize, isize) {
        hull(self.values.iter().map(|&(at, size)| (at, at + size as isize))).unwrap_or((0, 0))
    }

    /// The displacement of every byte, in packed order.
    pub fn bytes(&self) -> Vec<isize> {
        self.values.iter().flat_map(|&(at, size)| at..at + size as isize).collect()
    }

    /// Blocks given as (displacement in bytes, number of elements, type).
    fn of_blocks<'a>(blocks: impl IntoIterator<Item = (isize, usize, &'a Self)>) -> Self {
        let mut all = Self::default();
        for (start, len, part) in blocks {
            for offset in (0..len as isize).map(|index| start + index * part.extent()) {
                let shift = |(lower, upper)| (lower + offset, upper + offset);
                all.values.extend(part.values.iter().map(|&(at, size)| (at + offset, size)));
                all.bounds = hull(all.bounds.into_iter().chain(part.bounds.map(shift)));
                all.markers = hull(all.markers.into_iter().chain(part.markers.map(shift)));
            }
        }
        all
    }

    pub fn times(&self, count: usize) -> Self {
        Self::of_blocks([(0, count, self)])
    }

    /// The elements of an array for which `keep(dimension, index)` holds in every dimension.
    fn select(&self, sizes: &[usize], order: Order, keep: impl Fn(usize, usize) -> bool) -> Self {
        let mut fastest_first: Vec<usize> = (0..sizes.len()).collect();
        if order == Order::RowMajor {
            fastest_first.reverse();
        }
        let kept = |&linear: &usize| {
            let mut rest = linear;
            fastest_first.iter().all(|&dimension| {
                let index = rest % sizes[dimension];
                rest /= sizes[dimension];
                keep(dimension, index)
            })
        };
        let total: usize = sizes.iter().product();
        let blocks = (0..total).filter(kept).map(|at| (at as isize * self.extent(), 1, self));
        Self { markers: Some((0, total as isize * self.extent())), ..Self::of_blocks(blocks) }
    }
}

#[derive(Clone, Debug)]
pub enum Recipe {
    Basic(Predefined),
    Contiguous(usize, Box<Self>),
    Vector(usize, usize, isize, Box<Self>),
    Hvector(usize, usize, isize, Box<Self>),
    Indexed(Vec<(isize, usize)>, Box<Self>),
    Hindexed(Vec<(isize, usize)>, Box<Self>),
    Structure(Vec<(isize, usize, Self)>),
    Resized(isize, isize, Box<Self>),
    Subarray(Vec<Slice>, Order, Box<Self>),
    Darray(Vec<Share>, usize, Order, Box<Self>),
}

impl Recipe {
    /// Follows the recipe both ways.
    pub fn build(&self) -> (Datatype, Model) {
        let inner = match self {
            Self::Basic(basic) => return (Datatype::of(*basic), basic_model(*basic)),
            Self::Structure(fields) => return structure(fields),
            Self::Contiguous(.., inner)
            | Self::Vector(.., inner)
            | Self::Hvector(.., inner)
            | Self::Indexed(.., inner)
            | Self::Hindexed(.., inner)
            | Self::Resized(.., inner)
            | Self::Subarray(.., inner)
            | Self::Darray(.., inner) => inner,
        };
        let (datatype, model) = inner.build();
        let list = |blocks: &[(isize, usize)], unit| {
            Model::of_blocks(blocks.iter().map(|&(at, len)| (at * unit, len, &model)))
        };
        let strided = |count, len, stride| {
            list(&(0..count as isize).map(|at| (at, len)).collect::<Vec<_>>(), stride)
        };
        let (datatype, model) = match *self {
            Self::Contiguous(count, _) => (datatype.contiguous(count), model.times(count)),
            Self::Vector(count, len, stride, _) => {
                (datatype.vector(count, len, stride), strided(count, len, stride * model.extent()))
            }
            Self::Hvector(count, len, stride, _) => {
                (datatype.hvector(count, len, stride), strided(count, len, stride))
            }
            Self::Indexed(ref all, _) => (datatype.indexed(all.clone()), list(all, model.extent())),
            Self::Hindexed(ref all, _) => (datatype.hindexed(all.clone()), list(all, 1)),
            Self::Resized(lower, extent, _) => {
                let markers = Some((lower, lower + extent));
                (datatype.resized(lower, extent), Model { markers, ..model })
            }
            Self::Subarray(ref slices, order, _) => {
                (datatype.subarray(slices, order), subarray(&model, slices, order))
            }
            Self::Darray(ref shares, rank, order, _) => {
                let processes: usize = shares.iter().map(|share| share.processes).product();
                let rank = rank % processes;
                (
                    datatype.darray(processes, rank, shares, order),
                    darray(&model, shares, rank, order),
                )
            }
            Self::Basic(_) | Self::Structure(_) => unreachable!("they returned above"),
        };
        (datatype.unwrap(), model)
    }
}

fn basic_model(basic: Predefined) -> Model {
    let (values, extent) = match basic {
        Predefined::ShortInt => (vec![(0, 2), (4, 4)], 8),
        Predefined::DoubleInt => (vec![(0, 8), (8, 4)], 16),
        _ => (vec![(0, basic.size())], basic.size() as isize),
    };
    Model { values, bounds: Some((0, extent)), markers: None }
}

fn structure(fields: &[(isize, usize, Recipe)]) -> (Datatype, Model) {
    let built: Vec<_> = fields.iter().map(|(at, len, field)| (*at, *len, field.build())).collect();
    let datatype = Datatype::structure(built.iter().map(|(at, len, both)| (*at, *len, &both.0)));
    let mut model = Model::of_blocks(built.iter().map(|(at, len, both)| (*at, *len, &both.1)));
    // Every basic type in these recipes is aligned to its size.
    let alignment = model.values.iter().map(|&(_, size)| size).max().unwrap_or(1);
    if let Some((lower, upper)) = &mut model.bounds {
        *upper = *lower + upper.abs_diff(*lower).next_multiple_of(alignment) as isize;
    }
    (datatype.unwrap(), model)
}

fn subarray(element: &Model, slices: &[Slice], order: Order) -> Model {
    let sizes: Vec<_> = slices.iter().map(|slice| slice.size).collect();
    element.select(&sizes, order, |dimension, index| {
        let Slice { start, len, .. } = slices[dimension];
        (start..start + len).contains(&index)
    })
}

fn darray(element: &Model, shares: &[Share], rank: usize, order: Order) -> Model {
    let sizes: Vec<_> = shares.iter().map(|share| share.size).collect();
    element.select(&sizes, order, |dimension, index| {
        let Share { size, distribution, processes } = shares[dimension];
        let owner = match distribution {
            Distribution::None => 0,
            Distribution::Block(block) => index / block.unwrap_or(size.div_ceil(processes)),
            Distribution::Cyclic(block) => index / block.unwrap_or(1) % processes,
        };
        let later: usize = shares[dimension + 1..].iter().map(|share| share.processes).product();
        owner == rank / later % processes
    })
}

fn slice() -> impl Strategy<Value = Slice> {
    (0..3usize, 0..4usize, 0..3usize).prop_map(|(start, len, after)| Slice {
        size: (start + len + after).max(1),
        start,
        len,
    })
}

fn share() -> impl Strategy<Value = Share> {
    (1..9usize, 1..4usize, 0..5, 1..4usize).prop_map(|(size, processes, kind, block)| {
        let distribution = match kind {
            0 => Distribution::None,
            1 => Distribution::Block(None),
            2 => Distribution::Block(Some(size.div_ceil(processes) + block - 1)),
            3 => Distribution::Cyclic(None),
            _ => Distribution::Cyclic(Some(block)),
        };
        Share { size, distribution, processes }
    })
}

/// Recipes up to three deep, with counts on both sides of what the compiler spells out.
pub fn recipe() -> impl Strategy<Value = Recipe> {
    use Predefined::*;
    let basics = &[Byte, Short, Int, Double, LongDouble, ShortInt, DoubleInt][..];
    prop::sample::select(basics).prop_map(Recipe::Basic).prop_recursive(3, 12, 2, |inner| {
        let count = || prop_oneof![3 => 0..5usize, 1 => 15..22usize];
        let order = || prop_oneof![Just(Order::RowMajor), Just(Order::ColumnMajor)];
        let one = || inner.clone().prop_map(Box::new);
        let equal_blocks = (vec(-40..40isize, 0..20), 1..3usize)
            .prop_map(|(starts, len)| starts.into_iter().map(|at| (at, len)).collect());
        let blocks = prop_oneof![equal_blocks, vec((-40..40isize, 0..3usize), 0..24)];
        prop_oneof![
            (count(), one()).prop_map(|(count, it)| Recipe::Contiguous(count, it)),
            (count(), 0..4usize, -5..6isize, one())
                .prop_map(|(a, b, c, d)| Recipe::Vector(a, b, c, d)),
            (count(), 0..3usize, -70..70isize, one())
                .prop_map(|(a, b, c, d)| Recipe::Hvector(a, b, c, d)),
            (blocks.clone(), one()).prop_map(|(blocks, it)| Recipe::Indexed(blocks, it)),
            (blocks, one()).prop_map(|(blocks, it)| Recipe::Hindexed(blocks, it)),
            vec((-90..90isize, 0..3usize, inner.clone()), 0..5).prop_map(Recipe::Structure),
            (-9..9isize, -20..70isize, one()).prop_map(|(a, b, c)| Recipe::Resized(a, b, c)),
            (vec(slice(), 1..4), order(), one()).prop_map(|(a, b, c)| Recipe::Subarray(a, b, c)),
            (vec(share(), 1..3), 0..9usize, order(), one())
                .prop_map(|(a, b, c, d)| Recipe::Darray(a, b, c, d)),
        ]
    })
}
