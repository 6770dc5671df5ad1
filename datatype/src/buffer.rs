//! A message's memory, seen as a stream of packed bytes.

use std::mem::MaybeUninit;
use std::ptr;

use weft_btl::copy_bytes;

use crate::layout::{Lease, Repeat};
use crate::reduce::Combiner;
use crate::{Bytes, Datatype};

/// Elements at an address. Any range of their packed bytes can be read or written, in any order.
#[derive(Clone)]
pub struct Buffer {
    base: *mut u8,
    len: usize,
    /// `None` if the bytes are contiguous, which spares such buffers all reference counting.
    layout: Option<Lease>,
}

// SAFETY: the constructors' callers vouch for the memory on whichever thread it is used, and the
// layout is immutable.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`; sharing a buffer allows nothing that cloning it does not.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub const EMPTY: Self = Self { base: ptr::dangling_mut(), len: 0, layout: None };

    /// The `len` bytes at `base`.
    ///
    /// # Safety
    /// Whenever this buffer or a clone is packed from, the bytes must be readable, and whenever it
    /// is unpacked into, writable. No other access may conflict with those, on any thread.
    #[inline]
    pub const unsafe fn contiguous(base: *mut u8, len: usize) -> Self {
        Self { base, len, layout: None }
    }

    /// `count` elements at `base`, which is null if the datatype holds absolute addresses.
    ///
    /// # Safety
    /// As for [`contiguous`](Self::contiguous), for the bytes of the elements' values. It follows
    /// that [`Datatype::packed_len`] accepts `count`.
    #[inline(always)]
    pub unsafe fn typed(base: *mut u8, count: usize, datatype: &Datatype) -> Self {
        let len = count * datatype.size();
        if datatype.is_contiguous(count) || len == 0 {
            Self { base: base.wrapping_offset(datatype.true_lower_bound()), len, layout: None }
        } else {
            Self { base, len, layout: Some(Lease::of(datatype.array())) }
        }
    }

    /// # Safety
    /// As for [`Reduction::inlet`](crate::Reduction::inlet), with `len` bytes at `out`.
    pub(crate) unsafe fn combining(out: *mut u8, len: usize, combiner: Combiner) -> Self {
        Self { base: out, len, layout: Some(Lease::of(&Repeat::combining(combiner))) }
    }

    /// The number of packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first byte, if the packed bytes lie in memory just as they are. Null only if empty.
    #[inline]
    pub fn as_contiguous(&self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.base)
    }

    /// The packed bytes, if they lie in memory just as they are.
    #[inline]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        let base = if self.len == 0 { ptr::dangling() } else { self.base.cast_const() };
        // SAFETY: with no layout there are `len` bytes at `base`, and borrowing them is packing
        // from them, for which the constructor's caller vouched.
        self.layout.is_none().then(|| unsafe { std::slice::from_raw_parts(base, self.len) })
    }

    /// The same memory as [`Bytes`], unless it is scattered.
    #[inline(always)]
    pub fn into_bytes(self) -> Result<Bytes, Self> {
        let Self { base, len, layout } = self;
        match layout {
            // SAFETY: the promise made for this buffer is the same.
            None => Ok(unsafe { Bytes::new(base, len) }),
            Some(layout) => Err(Self { base, len, layout: Some(layout) }),
        }
    }

    /// Keeps the first `len` packed bytes at most.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Fills `out` with the packed bytes from `offset` on. Panics if they run past the end.
    #[inline]
    pub fn pack(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: `out` is writable, and borrowed exclusively.
        unsafe { self.pack_raw(offset, out.as_mut_ptr(), out.len()) }
    }

    /// Like [`pack`](Self::pack), into memory that need not be initialised.
    #[inline]
    pub fn pack_uninit<'a>(&self, offset: usize, out: &'a mut [MaybeUninit<u8>]) -> &'a mut [u8] {
        // SAFETY: `out` is writable and borrowed exclusively, and packing fills all of it.
        unsafe {
            self.pack_raw(offset, out.as_mut_ptr().cast(), out.len());
            out.assume_init_mut()
        }
    }

    /// All the packed bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        self.pack(0, &mut bytes);
        bytes
    }

    /// Stores `bytes` as the packed bytes from `offset` on. Panics if they run past the end.
    #[inline]
    pub fn unpack(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: `bytes` is readable, and cannot be memory that the buffer may write.
        unsafe { self.unpack_raw(offset, bytes.as_ptr(), bytes.len()) }
    }

    /// Like [`unpack`](Self::unpack), for one of many parts of a message of `total` bytes.
    #[inline]
    pub fn unpack_part(&self, offset: usize, bytes: &[u8], total: usize) {
        /// From this length on, a message pushes its own beginning out of a core's share of the cache.
        const STREAMED_FROM: usize = 8 << 20;
        let Some(base) = self.as_contiguous().filter(|_| total >= STREAMED_FROM) else {
            return self.unpack(offset, bytes);
        };
        self.check(offset, bytes.len());
        // SAFETY: the range lies within the packed bytes, which the constructor's caller vouched for.
        unsafe { weft_btl::stream(bytes, base.add(offset)) }
    }

    /// Copies as many packed bytes as both buffers hold. Their layouts may differ.
    #[inline]
    pub fn copy_to(&self, target: &Self) {
        let len = self.len.min(target.len);
        // SAFETY: a contiguous buffer has `len` bytes at its base, by its constructor's contract,
        // which also rules out that packing or unpacking the other one conflicts with them.
        unsafe {
            match (self.as_contiguous(), target.as_contiguous()) {
                (Some(from), Some(to)) => ptr::copy(from, to, len),
                (Some(from), None) => target.unpack_raw(0, from, len),
                (None, Some(to)) => self.pack_raw(0, to, len),
                (None, None) => self.copy_in_stages(target, len),
            }
        }
    }

    fn copy_in_stages(&self, target: &Self, len: usize) {
        const STAGE: usize = 8192;
        let mut stage = [MaybeUninit::uninit(); STAGE];
        for offset in (0..len).step_by(STAGE) {
            target.unpack(offset, self.pack_uninit(offset, &mut stage[..STAGE.min(len - offset)]));
        }
    }

    /// # Safety
    /// `out` must be `len` writable bytes apart from the buffer's.
    #[inline]
    unsafe fn pack_raw(&self, offset: usize, out: *mut u8, len: usize) {
        self.check(offset, len);
        // SAFETY: the range lies within the packed bytes, which the constructor's caller vouched for.
        unsafe {
            match &self.layout {
                None => copy_bytes(self.base.wrapping_add(offset), out, len),
                Some(layout) => layout.pack(self.base, offset..offset + len, out),
            }
        }
    }

    /// # Safety
    /// `bytes` must be `len` readable bytes apart from the buffer's.
    #[inline(always)]
    unsafe fn unpack_raw(&self, offset: usize, bytes: *const u8, len: usize) {
        self.check(offset, len);
        // SAFETY: the range lies within the packed bytes, which the constructor's caller vouched for.
        unsafe {
            match &self.layout {
                None => copy_bytes(bytes, self.base.wrapping_add(offset), len),
                Some(layout) => match &layout.combiner {
                    None => layout.unpack(self.base, offset..offset + len, bytes),
                    Some(it) => {
                        it.absorb(self.base, offset, std::slice::from_raw_parts(bytes, len))
                    }
                },
            }
        }
    }

    #[inline]
    fn check(&self, offset: usize, len: usize) {
        assert!(offset <= self.len && len <= self.len - offset, "range outside the buffer");
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = if self.layout.is_some() { "scattered" } else { "contiguous" };
        write!(formatter, "{} {kind} bytes at {:p}", self.len, self.base)
    }
}
