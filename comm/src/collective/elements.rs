//! Arrays that the algorithms cut into pieces.

use std::ops::Range;

use weft_datatype::{Buffer, Datatype};

use crate::steps::Data;

/// An array of one datatype. Unlike a [`Buffer`], it can be cut between elements.
#[derive(Clone, Copy)]
pub(super) struct Elements<'a> {
    base: *mut u8,
    count: usize,
    kind: Kind<'a>,
}

/// What an element is. Most need only their size, which spares each step a look at the datatype.
#[derive(Clone, Copy)]
pub(super) struct Kind<'a> {
    pub size: usize,
    /// `None` if an array's bytes lie side by side from its address on.
    pub scattered: Option<&'a Datatype>,
}

impl<'a> Kind<'a> {
    pub const BYTE: Self = Self { size: 1, scattered: None };

    #[inline]
    pub fn of(datatype: &'a Datatype) -> Self {
        let is_plain = datatype.is_contiguous(usize::MAX) && datatype.true_lower_bound() == 0;
        Self { size: datatype.size(), scattered: (!is_plain).then_some(datatype) }
    }

    /// The bytes that `count` elements reach, from their address.
    pub fn span(self, count: usize) -> Range<isize> {
        self.scattered.map_or(0..(count * self.size) as isize, |datatype| {
            datatype.span(count).expect("the user's elements of this type fit in memory")
        })
    }
}

impl Data for Elements<'_> {
    #[inline(always)]
    fn len(&self) -> usize {
        self.count * self.kind.size
    }

    #[inline(always)]
    fn into_buffer(self) -> Buffer {
        self.buffer()
    }
}

impl<'a> Elements<'a> {
    pub const NONE: Self = Self { base: std::ptr::dangling_mut(), count: 0, kind: Kind::BYTE };

    /// # Safety
    /// `count` elements at `base` must be readable, and writable if they are to receive, from any
    /// thread and with nothing else writing to them, for as long as the collective uses them.
    #[inline]
    pub unsafe fn new(base: *mut u8, count: usize, kind: Kind<'a>) -> Self {
        Self { base, count, kind }
    }

    /// The bytes of `buffer`, if they lie side by side.
    pub fn bytes_of(buffer: &Buffer) -> Option<Self> {
        Some(Self { base: buffer.as_contiguous()?, count: buffer.len(), kind: Kind::BYTE })
    }

    #[inline]
    pub fn count(self) -> usize {
        self.count
    }

    #[inline]
    pub fn base(self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub fn kind(self) -> Kind<'a> {
        self.kind
    }

    #[inline(always)]
    pub fn buffer(self) -> Buffer {
        match self.kind.scattered {
            // SAFETY: the elements are these bytes, and `new` was promised them.
            None => unsafe { Buffer::contiguous(self.base, self.len()) },
            Some(datatype) => scattered_buffer(self.base, self.count, datatype),
        }
    }

    /// The buffer of the elements in `range`.
    #[inline(always)]
    pub fn part(self, range: Range<usize>) -> Buffer {
        self.slice(range).buffer()
    }

    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.count);
        let extent = self.kind.scattered.map_or(self.kind.size as isize, Datatype::extent);
        let base = self.base.wrapping_offset((range.start as isize).wrapping_mul(extent));
        Self { base, count: range.len(), ..self }
    }

    /// Cuts the array into runs of at most `len` bytes, or of one element if that is longer.
    pub fn segments(self, len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let (count, step) = (self.count, (len / self.kind.size.max(1)).max(1));
        (0..count).step_by(step).map(move |start| start..count.min(start + step))
    }

    /// Whether two arrays of one datatype start at the same place.
    #[inline]
    pub fn is(self, other: Self) -> bool {
        self.base == other.base
    }

    /// Copies to an array of the same datatype and count, unless it is this one.
    #[inline(always)]
    pub fn copy_to(self, other: Self) {
        if !self.is(other) {
            self.buffer().copy_to(&other.buffer());
        }
    }
}

#[inline(never)]
fn scattered_buffer(base: *mut u8, count: usize, datatype: &Datatype) -> Buffer {
    // SAFETY: the one caller passes the fields of an `Elements`, for which `new` was promised this.
    unsafe { Buffer::typed(base, count, datatype) }
}

/// The `index`th of `pieces` nearly equal pieces of `count` elements.
#[inline]
pub(super) fn piece(count: usize, pieces: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (count / pieces) + index.min(count % pieces);
    start(index)..start(index + 1)
}
