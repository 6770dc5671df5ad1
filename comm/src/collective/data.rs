//! The memory that a collective reads and writes.

use std::ops::Range;

use smallvec::SmallVec;
use weft_datatype::{Buffer, Datatype};

/// An array of one datatype. Unlike a [`Buffer`], it can be cut between elements.
#[derive(Clone)]
pub struct Elements {
    base: *mut u8,
    count: usize,
    datatype: Datatype,
}

// SAFETY: `new` asks for memory that any thread may use for as long as the value is in use.
unsafe impl Send for Elements {}

impl Elements {
    /// # Safety
    /// `count` elements of `datatype` at `base` must be readable, and writable if they are to
    /// receive, from any thread and with nothing else writing to them, until the collective ends.
    #[inline]
    pub unsafe fn new(base: *mut u8, count: usize, datatype: Datatype) -> Self {
        Self { base, count, datatype }
    }

    /// No elements: what a rank passes for an argument that only other ranks use.
    #[inline]
    pub fn none(datatype: Datatype) -> Self {
        Self { base: std::ptr::null_mut(), count: 0, datatype }
    }

    /// Bytes that may only be sent.
    pub(super) fn constant(bytes: &'static [u8]) -> Self {
        Self { base: bytes.as_ptr().cast_mut(), count: bytes.len(), datatype: Datatype::BYTE }
    }

    /// The bytes of `buffer`, if they lie side by side.
    pub(super) fn bytes_of(buffer: &Buffer) -> Option<Self> {
        let base = buffer.as_contiguous()?;
        Some(Self { base, count: buffer.len(), datatype: Datatype::BYTE })
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The length of the data when packed.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.count * self.datatype.size()
    }

    #[inline]
    pub(super) fn base(&self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub(super) fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    #[inline]
    pub fn buffer(&self) -> Buffer {
        self.part(0..self.count)
    }

    /// The buffer of the elements in `range`.
    #[inline]
    pub(super) fn part(&self, range: Range<usize>) -> Buffer {
        // SAFETY: `start_of` checks that the range is within the elements that `new` was promised.
        unsafe { Buffer::typed(self.start_of(&range), range.len(), &self.datatype) }
    }

    #[inline]
    pub(super) fn slice(&self, range: Range<usize>) -> Self {
        Self { base: self.start_of(&range), count: range.len(), datatype: self.datatype.clone() }
    }

    #[inline]
    fn start_of(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.end <= self.count);
        self.base.wrapping_offset((range.start as isize).wrapping_mul(self.datatype.extent()))
    }

    /// Whether two arrays of one datatype start at the same place.
    #[inline]
    pub(super) fn is(&self, other: &Self) -> bool {
        self.base == other.base
    }

    /// Copies to an array of the same datatype and count, unless it is this one.
    #[inline]
    pub(super) fn copy_to(&self, other: &Self) {
        if !self.is(other) {
            self.buffer().copy_to(&other.buffer());
        }
    }
}

/// One block of data, or of room, for each peer.
pub enum Blocks {
    /// Runs of `count` elements, one after another.
    Even { all: Elements, count: usize },
    /// Each with its own place, count and datatype.
    Varied(SmallVec<[Buffer; 8]>),
}

impl Blocks {
    #[inline]
    pub fn varied<E>(peers: usize, block: impl Fn(usize) -> Result<Buffer, E>) -> Result<Self, E> {
        let mut blocks = SmallVec::with_capacity(peers);
        for peer in 0..peers {
            blocks.push(block(peer)?);
        }
        Ok(Self::Varied(blocks))
    }

    /// What a rank that is not the root passes for the root's [`Blocks::Even`].
    #[inline]
    pub fn even_elsewhere() -> Self {
        Self::Even { all: Elements::none(Datatype::BYTE), count: 0 }
    }

    /// What a rank that is not the root passes for the root's [`Blocks::Varied`].
    #[inline]
    pub fn varied_elsewhere() -> Self {
        Self::Varied(SmallVec::new())
    }

    #[inline]
    pub fn block(&self, rank: usize) -> Buffer {
        match self {
            Self::Even { all, count } => all.part(rank * count..(rank + 1) * count),
            Self::Varied(blocks) => blocks[rank].clone(),
        }
    }

    #[inline]
    pub(super) fn is_varied(&self) -> bool {
        matches!(self, Self::Varied(_))
    }

    /// The packed length of the blocks of `ranks`.
    #[inline]
    pub(super) fn len_of(&self, ranks: Range<usize>) -> usize {
        match self {
            Self::Even { all, count } => ranks.len() * count * all.datatype.size(),
            Self::Varied(blocks) => blocks[ranks].iter().map(Buffer::len).sum(),
        }
    }
}

/// The `index`th of `pieces` nearly equal pieces of `count` elements.
#[inline]
pub(super) fn piece(count: usize, pieces: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (count / pieces) + index.min(count % pieces);
    start(index)..start(index + 1)
}
