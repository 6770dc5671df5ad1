//! Where a datatype begins and ends.

use crate::Error;

/// Byte offsets from an element's address. Their difference fits an `isize`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub lower: isize,
    /// Below `lower` only in a type that was resized to a negative extent.
    pub upper: isize,
}

impl Bounds {
    /// Takes wide numbers, in which sums and products of offsets cannot overflow.
    pub fn new(lower: i128, upper: i128) -> Result<Self, Error> {
        narrow(upper - lower)?;
        Ok(Self { lower: narrow(lower)?, upper: narrow(upper)? })
    }

    pub const fn extent(self) -> isize {
        self.upper - self.lower
    }

    /// The bounds of `count` copies, at least one, that begin at `offset` and lie `stride` apart.
    pub fn repeated(self, offset: isize, count: usize, stride: isize) -> Result<Self, Error> {
        let reach = narrow((count as i128 - 1) * stride as i128)? as i128;
        Self::new(
            self.lower as i128 + offset as i128 + reach.min(0),
            self.upper as i128 + offset as i128 + reach.max(0),
        )
    }

    /// Widens `hull` to take these in.
    pub fn add_to(self, hull: &mut Option<Self>) -> Result<(), Error> {
        let other = hull.unwrap_or(self);
        let (lower, upper) = (self.lower.min(other.lower), self.upper.max(other.upper));
        *hull = Some(Self::new(lower as i128, upper as i128)?);
        Ok(())
    }

    /// Raises the upper bound until the extent is a multiple of `alignment`.
    pub fn padded(self, alignment: usize) -> Result<Self, Error> {
        let extent = self.extent().unsigned_abs().next_multiple_of(alignment);
        Self::new(self.lower as i128, self.lower as i128 + extent as i128)
    }
}

pub(crate) fn narrow(wide: i128) -> Result<isize, Error> {
    isize::try_from(wide).map_err(|_| Error::TooLarge)
}
