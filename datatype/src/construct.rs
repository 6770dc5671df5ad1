//! Making datatypes out of others.

use std::sync::Arc;

use crate::bounds::{Bounds, narrow};
use crate::datatype::{Derived, Facts, Kind};
use crate::layout::{Repeat, SequenceBuilder};
use crate::{Datatype, Error};

/// How deeply datatypes can be nested. Packing recurses, so the limit protects the stack.
pub const MAX_DEPTH: usize = 512;

impl Datatype {
    /// `count` elements in a row.
    pub fn contiguous(&self, count: usize) -> Result<Self, Error> {
        self.hvector(1, count, 0)
    }

    /// `count` blocks of `block` elements, which begin `stride` elements apart.
    pub fn vector(&self, count: usize, block: usize, stride: isize) -> Result<Self, Error> {
        self.hvector(count, block, self.offset_of(stride)?)
    }

    /// `count` blocks of `block` elements, which begin `stride` bytes apart.
    pub fn hvector(&self, count: usize, block: usize, stride: isize) -> Result<Self, Error> {
        let mut builder = Builder::default();
        builder.add(Blocks { offset: 0, count, stride, len: block }, self)?;
        builder.finish()
    }

    /// Blocks given as (displacement in elements, number of elements).
    pub fn indexed(&self, blocks: impl IntoIterator<Item = (isize, usize)>) -> Result<Self, Error> {
        let mut builder = Builder::default();
        for (index, len) in blocks {
            builder.add(Blocks::one(self.offset_of(index)?, len), self)?;
        }
        builder.finish()
    }

    /// Blocks given as (displacement in bytes, number of elements).
    pub fn hindexed(
        &self,
        blocks: impl IntoIterator<Item = (isize, usize)>,
    ) -> Result<Self, Error> {
        Builder::of(blocks.into_iter().map(|(offset, len)| (offset, len, self)))?.finish()
    }

    /// Fields given as (displacement in bytes, number of elements, type), padded as C pads a struct.
    pub fn structure<'a>(
        fields: impl IntoIterator<Item = (isize, usize, &'a Self)>,
    ) -> Result<Self, Error> {
        let mut builder = Builder::of(fields)?;
        builder.natural = builder.natural.map(|it| it.padded(builder.alignment)).transpose()?;
        builder.finish()
    }

    /// The same data, with another lower bound and extent.
    pub fn resized(&self, lower_bound: isize, extent: isize) -> Result<Self, Error> {
        Builder::of([(0, 1, self)])?.finish_resized(lower_bound, extent)
    }

    /// The displacement in bytes of the element at `index`.
    pub fn offset_of(&self, index: isize) -> Result<isize, Error> {
        index.checked_mul(self.extent()).ok_or(Error::TooLarge)
    }
}

/// `count` blocks of `len` elements each, `stride` bytes apart from `offset` on.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    pub offset: isize,
    pub count: usize,
    pub stride: isize,
    pub len: usize,
}

impl Blocks {
    pub fn one(offset: isize, len: usize) -> Self {
        Self { offset, count: 1, stride: 0, len }
    }

    /// The bounds of them all, given those of one element.
    fn cover(self, element: Bounds, extent: isize) -> Result<Bounds, Error> {
        element.repeated(0, self.len, extent)?.repeated(self.offset, self.count, self.stride)
    }
}

/// A datatype under construction.
#[derive(Default)]
pub(crate) struct Builder {
    layout: SequenceBuilder,
    signature: Vec<(usize, Datatype)>,
    size: usize,
    /// The bounds of the parts that were resized, and of those that were not.
    resized: Option<Bounds>,
    natural: Option<Bounds>,
    true_bounds: Option<Bounds>,
    alignment: usize,
    deepest_part: usize,
}

impl Builder {
    fn of<'a>(
        fields: impl IntoIterator<Item = (isize, usize, &'a Datatype)>,
    ) -> Result<Self, Error> {
        let mut builder = Self::default();
        for (offset, len, datatype) in fields {
            builder.add(Blocks::one(offset, len), datatype)?;
        }
        Ok(builder)
    }

    pub fn add(&mut self, blocks: Blocks, datatype: &Datatype) -> Result<(), Error> {
        let (facts, extent) = (datatype.facts(), datatype.extent());
        self.deepest_part = self.deepest_part.max(facts.depth);
        if blocks.count == 0 || blocks.len == 0 {
            return Ok(());
        }
        if facts.resized {
            blocks.cover(facts.bounds, extent)?.add_to(&mut self.resized)?;
        } else if facts.size > 0 {
            blocks.cover(facts.bounds, extent)?.add_to(&mut self.natural)?;
        }
        if facts.size == 0 {
            return Ok(());
        }
        blocks.cover(facts.true_bounds, extent)?.add_to(&mut self.true_bounds)?;
        let elements = blocks.count.checked_mul(blocks.len).ok_or(Error::TooLarge)?;
        self.size = narrow(self.size as i128 + datatype.packed_len(elements)? as i128)? as usize;
        self.alignment = self.alignment.max(facts.alignment);
        self.sign(elements, datatype);
        let block = datatype.array().take(blocks.len);
        self.layout.push(block.repeated(blocks.count, blocks.stride).shifted(blocks.offset));
        Ok(())
    }

    /// Appends to the signature, in terms of a predefined type where one will do.
    fn sign(&mut self, count: usize, datatype: &Datatype) {
        let (count, datatype) = match datatype.uniform() {
            Some(basic) => (count * (datatype.size() / basic.size()), Datatype::of(basic)),
            None => (count, datatype.clone()),
        };
        match self.signature.last_mut() {
            Some((total, last)) if Arc::ptr_eq(last.array(), datatype.array()) => *total += count,
            _ => self.signature.push((count, datatype)),
        }
    }

    pub fn finish_resized(mut self, lower: isize, extent: isize) -> Result<Datatype, Error> {
        self.resized = Some(Bounds::new(lower as i128, lower as i128 + extent as i128)?);
        self.finish()
    }

    fn finish(self) -> Result<Datatype, Error> {
        if self.deepest_part >= MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        // Neither total exceeds the size, which was checked.
        let total = |unit: fn(&Facts) -> usize| {
            self.signature.iter().map(|(count, part)| count * unit(part.facts())).sum()
        };
        let layout = self.layout.finish();
        let facts = Facts {
            size: self.size,
            external_size: total(|facts| facts.external_size),
            values: total(|facts| facts.values),
            bounds: self.resized.or(self.natural).unwrap_or_default(),
            resized: self.resized.is_some(),
            true_bounds: self.true_bounds.unwrap_or_default(),
            alignment: self.alignment.max(1),
            gapless: layout.is_run(),
            uniform: if let [(_, only)] = &*self.signature { only.uniform() } else { None },
            depth: self.deepest_part + 1,
        };
        let array = Repeat::new(layout, facts.bounds.extent());
        let derived = Derived { facts, signature: self.signature.into(), array };
        Ok(Datatype(Kind::Derived(Arc::new(derived))))
    }
}
