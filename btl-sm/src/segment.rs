//! Shared memory that has no name, so that nothing can be left behind.

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{MapFlags, ProtFlags};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;

/// A type that another process may change at any time.
///
/// # Safety
/// It holds only atomics and cells, any bytes are a valid value, and its alignment is at most a page.
pub unsafe trait Shareable {}

/// A mapping of a memory file. Its size is sealed, so no access to it can fault.
pub struct Segment {
    base: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Segment {}

impl Segment {
    /// `len` zeroed bytes, and the descriptor by which to share them.
    pub fn create(len: usize) -> io::Result<(Self, OwnedFd)> {
        let file =
            rustix::fs::memfd_create("weft", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        rustix::fs::ftruncate(&file, len as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok((Self::map(&file, len)?, file))
    }

    /// Maps the first `len` bytes of a file that `create` made.
    pub fn map(file: impl AsFd, len: usize) -> io::Result<Self> {
        let sealed = rustix::fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK);
        if !sealed || (rustix::fs::fstat(&file)?.st_size as u64) < len as u64 {
            return Err(io::Error::other("its shared memory is not as it describes"));
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let base = unsafe {
            rustix::mm::mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, file, 0)
        }?;
        Ok(Self { base: NonNull::new(base.cast()).expect("mmap never answers null"), len })
    }

    /// The `count` values at `offset`. They last as long as the segment, wherever that is moved.
    pub fn place<T: Shareable>(&self, offset: usize, count: usize) -> NonNull<T> {
        assert!(
            offset + count * size_of::<T>() <= self.len && offset.is_multiple_of(align_of::<T>())
        );
        // SAFETY: the offset has just been checked to lie inside the mapping.
        unsafe { self.base.add(offset).cast() }
    }

    /// The `count` values at `offset`.
    #[inline]
    pub fn slice<T: Shareable>(&self, offset: usize, count: usize) -> &[T] {
        // SAFETY: `place` checks the bounds and the alignment, and `Shareable` promises the rest.
        unsafe { std::slice::from_raw_parts(self.place::<T>(offset, count).as_ptr(), count) }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and whatever borrows it borrows `self`.
        let _ = unsafe { rustix::mm::munmap(self.base.as_ptr().cast(), self.len) };
    }
}
