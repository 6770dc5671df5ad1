//! The commonest kind of buffer, in a form that fits two registers and needs no dropping.

use std::ptr;

use weft_btl::copy_bytes;

use crate::Buffer;

/// A contiguous [`Buffer`].
#[derive(Clone, Copy)]
pub struct Bytes {
    base: *mut u8,
    len: usize,
}

impl Bytes {
    /// # Safety
    /// As for [`Buffer::contiguous`].
    #[inline(always)]
    pub const unsafe fn new(base: *mut u8, len: usize) -> Self {
        Self { base, len }
    }

    /// The memory of `buffer`, unless it is scattered.
    #[inline(always)]
    pub fn of(buffer: &Buffer) -> Option<Self> {
        Some(Self { base: buffer.as_contiguous()?, len: buffer.len() })
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[u8] {
        let base = if self.base.is_null() { ptr::dangling() } else { self.base.cast_const() };
        // SAFETY: there are `len` bytes at `base`, which is null only if that is none. Borrowing
        // them is packing from them, for which the constructor's caller vouched.
        unsafe { std::slice::from_raw_parts(base, self.len) }
    }

    /// Stores as much of `payload` as fits.
    #[inline(always)]
    pub fn fill(self, payload: &[u8]) {
        // SAFETY: the constructor's caller vouched for writes to `len` bytes, with which no
        // other access, such as the borrow of `payload`, may conflict.
        unsafe { copy_bytes(payload.as_ptr(), self.base, payload.len().min(self.len)) }
    }
}

impl From<Bytes> for Buffer {
    #[inline(always)]
    fn from(Bytes { base, len }: Bytes) -> Self {
        // SAFETY: the promise made for the bytes is the same.
        unsafe { Self::contiguous(base, len) }
    }
}
