//! Datatypes, and what can be asked of one.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::bounds::Bounds;
use crate::layout::{Layout, Repeat, Run};
use crate::{Error, Predefined};

/// Where the values of one element lie in memory. Immutable, and cheap to clone.
#[derive(Clone)]
pub struct Datatype(pub(crate) Kind);

#[derive(Clone)]
pub(crate) enum Kind {
    Predefined(Predefined),
    Derived(Arc<Derived>),
}

pub(crate) struct Derived {
    pub facts: Facts,
    /// The values in packed order, as so many elements of each type. No entry is empty.
    pub signature: Box<[(usize, Datatype)]>,
    /// Consecutive elements, compiled.
    pub array: Arc<Repeat>,
}

/// What is known of a datatype without walking it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub size: usize,
    pub external_size: usize,
    /// Basic values in one element. A pair has two.
    pub values: usize,
    pub bounds: Bounds,
    /// The bounds were set by resizing, so in a larger type they override those that were not.
    pub resized: bool,
    pub true_bounds: Bounds,
    pub alignment: usize,
    /// The packed bytes are just those between the true bounds, in order.
    pub gapless: bool,
    /// The one predefined type that all of it is made of.
    pub uniform: Option<Predefined>,
    pub depth: usize,
}

/// All there is to a simple datatype. Two with equal outlines can stand for each other.
#[derive(PartialEq, Eq)]
pub struct Outline {
    of: Predefined,
    runs: Box<[Run]>,
    bounds: Bounds,
    resized: bool,
}

impl Facts {
    const fn of(predefined: Predefined) -> Self {
        let (size, end, alignment) = (predefined.size(), predefined.end(), predefined.alignment());
        Self {
            size,
            external_size: predefined.external_size(),
            values: if predefined.pair().is_some() { 2 } else { 1 },
            bounds: Bounds { lower: 0, upper: end.next_multiple_of(alignment) as isize },
            resized: false,
            true_bounds: Bounds { lower: 0, upper: end as isize },
            alignment,
            gapless: size == end,
            uniform: Some(predefined),
            depth: 0,
        }
    }
}

static FACTS: [Facts; Predefined::ALL.len()] = {
    let mut table = [Facts::of(Predefined::Byte); Predefined::ALL.len()];
    let mut index = 0;
    while index < table.len() {
        table[index] = Facts::of(Predefined::ALL[index]);
        index += 1;
    }
    table
};

static ARRAYS: LazyLock<Vec<Arc<Repeat>>> =
    LazyLock::new(|| Predefined::ALL.iter().copied().map(compile).collect());

fn compile(predefined: Predefined) -> Arc<Repeat> {
    let item = match predefined.pair() {
        Some((value, index)) => Layout::sequence([
            Layout::run(value.size()),
            Layout::run(index.size()).shifted((predefined.end() - index.size()) as isize),
        ]),
        None => Layout::run(predefined.size()),
    };
    Repeat::new(item, Datatype::of(predefined).extent())
}

impl Datatype {
    pub const BYTE: Self = Self::of(Predefined::Byte);

    pub const fn of(predefined: Predefined) -> Self {
        Self(Kind::Predefined(predefined))
    }

    #[inline]
    pub(crate) fn facts(&self) -> &Facts {
        match &self.0 {
            Kind::Predefined(predefined) => &FACTS[*predefined as usize],
            Kind::Derived(derived) => &derived.facts,
        }
    }

    pub(crate) fn array(&self) -> &Arc<Repeat> {
        match &self.0 {
            Kind::Predefined(predefined) => &ARRAYS[*predefined as usize],
            Kind::Derived(derived) => &derived.array,
        }
    }

    /// Which predefined type this is, unless it is derived.
    #[inline]
    pub fn predefined(&self) -> Option<Predefined> {
        match self.0 {
            Kind::Predefined(predefined) => Some(predefined),
            Kind::Derived(_) => None,
        }
    }

    /// The one predefined type that all of its data is made of, if there is just one.
    #[inline]
    pub fn uniform(&self) -> Option<Predefined> {
        self.facts().uniform
    }

    /// Its outline, if it is a few runs of one predefined type.
    pub fn outline(&self) -> Option<Outline> {
        let Facts { uniform, bounds, resized, .. } = *self.facts();
        Some(Outline { of: uniform?, runs: self.array().columns.clone()?, bounds, resized })
    }

    /// The packed bytes of one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.facts().size
    }

    #[inline]
    pub fn lower_bound(&self) -> isize {
        self.facts().bounds.lower
    }

    /// The distance from one element to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.facts().bounds.extent()
    }

    /// The offset of the lowest byte of data.
    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.facts().true_bounds.lower
    }

    /// The distance from the lowest byte of data to just past the highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.facts().true_bounds.extent()
    }

    /// Whether `count` elements form one run of bytes, from the true lower bound on.
    #[inline]
    pub fn is_contiguous(&self, count: usize) -> bool {
        let facts = self.facts();
        facts.gapless && (facts.bounds.extent() == facts.size as isize || count <= 1)
    }

    /// The packed bytes of `count` elements.
    #[inline]
    pub fn packed_len(&self, count: usize) -> Result<usize, Error> {
        let len = self.size().checked_mul(count);
        len.filter(|&len| isize::try_from(len).is_ok()).ok_or(Error::TooLarge)
    }

    /// The offsets that `count` elements cover, padding included: what a temporary copy needs.
    pub fn span(&self, count: usize) -> Result<Range<isize>, Error> {
        if count == 0 || self.size() == 0 {
            return Ok(0..0);
        }
        // A user's operation may assign whole C structs, and so touch their trailing padding.
        let Facts { true_bounds, alignment, .. } = *self.facts();
        let span = true_bounds.padded(alignment)?.repeated(0, count, self.extent())?;
        Ok(span.lower..span.upper)
    }

    /// How many whole elements `len` packed bytes are, unless they end inside one.
    #[inline]
    pub fn count_in(&self, len: usize) -> Option<usize> {
        match self.size() {
            0 => (len == 0).then_some(0),
            size => len.is_multiple_of(size).then(|| len / size),
        }
    }

    /// How many basic values `len` packed bytes are, unless they end inside one.
    pub fn values_in(&self, len: usize) -> Option<usize> {
        self.convert(len, |facts| facts.size, |facts| facts.values)
    }

    /// The packed bytes of the first `values` basic values, unless there cannot be so many.
    pub fn len_of_values(&self, values: usize) -> Option<usize> {
        self.convert(values, |facts| facts.values, |facts| facts.size)
    }

    /// Restates the length of a prefix of the packed stream in another unit.
    fn convert(&self, amount: usize, from: Unit, to: Unit) -> Option<usize> {
        if amount == 0 {
            return Some(0);
        }
        let whole = amount.checked_div(from(self.facts()))?.checked_mul(to(self.facts()))?;
        let mut rest = amount % from(self.facts());
        if rest == 0 {
            return Some(whole);
        }
        let pair;
        let parts = match &self.0 {
            Kind::Derived(derived) => &*derived.signature,
            Kind::Predefined(predefined) => {
                let (value, index) = predefined.pair()?;
                pair = [(1, Self::of(value)), (1, Self::of(index))];
                &pair
            }
        };
        let mut converted = whole;
        for (count, part) in parts {
            let taken = rest.min(count * from(part.facts()));
            converted = converted.checked_add(part.convert(taken, from, to)?)?;
            rest -= taken;
        }
        Some(converted)
    }
}

type Unit = fn(&Facts) -> usize;

impl From<Predefined> for Datatype {
    fn from(predefined: Predefined) -> Self {
        Self::of(predefined)
    }
}

impl std::fmt::Debug for Datatype {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.predefined() {
            Some(predefined) => formatter.write_str(predefined.name()),
            None => self.facts().fmt(formatter),
        }
    }
}
