//! Combining operands as they arrive, so that they are never stored first.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::kernel::Kernel;

/// The longest predefined type is a complex `long double`.
const LONGEST_VALUE: usize = 32;

/// Which operand of a reduction is the one that arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

pub(crate) struct Combiner {
    kernel: Kernel,
    size: usize,
    /// The address of the other operand.
    other: usize,
    arriving: Side,
    /// The values that a fragment has split, by their index: their bytes, and how many have come.
    split: Mutex<BTreeMap<usize, ([u8; LONGEST_VALUE], usize)>>,
}

impl Combiner {
    pub(super) fn new(
        kernel: Kernel,
        size: usize,
        other: *const u8,
        arriving: Side,
    ) -> Option<Self> {
        let (other, split) = (other.expose_provenance(), Mutex::default());
        (size <= LONGEST_VALUE).then_some(Self { kernel, size, other, arriving, split })
    }

    /// Takes the arriving operand's bytes from `offset` on. None may come twice.
    ///
    /// # Safety
    /// `out` and the other operand must be arrays that include each value that `bytes` touches, and
    /// be the same or apart. `out` must be writable, and apart from `bytes`.
    pub unsafe fn absorb(&self, out: *mut u8, offset: usize, bytes: &[u8]) {
        let head = (offset.next_multiple_of(self.size) - offset).min(bytes.len());
        let (head, rest) = bytes.split_at(head);
        let (whole, tail) = rest.split_at(rest.len() / self.size * self.size);
        // SAFETY: the three parts are `bytes`, each at its offset.
        unsafe {
            self.absorb_part(out, offset, head);
            self.combine(out, offset + head.len(), whole);
            self.absorb_part(out, offset + head.len() + whole.len(), tail);
        }
    }

    /// # Safety
    /// As for [`absorb`](Self::absorb), and `part` lies within one value.
    unsafe fn absorb_part(&self, out: *mut u8, offset: usize, part: &[u8]) {
        if part.is_empty() {
            return;
        }
        let mut split = self.split.lock().unwrap_or_else(PoisonError::into_inner);
        let index = offset / self.size;
        let (value, arrived) = split.entry(index).or_default();
        value[offset % self.size..][..part.len()].copy_from_slice(part);
        *arrived += part.len();
        if *arrived == self.size {
            // SAFETY: `part` touches this value.
            unsafe { self.combine(out, index * self.size, &value[..self.size]) };
            split.remove(&index);
        }
    }

    /// # Safety
    /// As for [`absorb`](Self::absorb), and `values` are whole.
    unsafe fn combine(&self, out: *mut u8, offset: usize, values: &[u8]) {
        let other = std::ptr::with_exposed_provenance(self.other + offset);
        let (left, right) = match self.arriving {
            Side::Left => (values.as_ptr(), other),
            Side::Right => (other, values.as_ptr()),
        };
        // SAFETY: the caller's contract covers that of a kernel.
        unsafe { (self.kernel)(left, right, out.wrapping_add(offset), values.len() / self.size) }
    }
}
