//! A first-in, first-out buffer of bytes whose contents are always one slice.

use bytemuck::{Pod, Zeroable};

const PAGE: usize = 4096;
/// Where in the first page the bytes begin. The kernel's tend to begin a page, and AMD's string move,
/// which it uses, takes five times as long if it writes just ahead of where it reads within a page.
const FIRST: usize = PAGE / 2;

#[repr(C, align(4096))]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Page([u8; PAGE]);

/// Grows to the most that it has had to hold, and from then on neither allocates nor zeroes.
#[derive(Default)]
pub struct ByteQueue {
    pages: Vec<Page>,
    start: usize,
    end: usize,
}

impl ByteQueue {
    #[inline]
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.end == self.start
    }

    /// All that has been committed and not yet consumed.
    #[inline]
    pub fn contents(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.pages).get(FIRST..).unwrap_or_default()[self.start..self.end]
    }

    /// The `len` bytes after the contents. What is written there stays until `commit`, as long as
    /// no more room is asked for and nothing is consumed.
    #[inline]
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        if self.bytes().len() - self.end < len {
            self.make_room(len);
        }
        let end = self.end;
        &mut self.bytes()[end..][..len]
    }

    /// Adds the first `len` bytes of the room to the contents.
    #[inline]
    pub fn commit(&mut self, len: usize) {
        self.end += len;
    }

    /// Adds a copy of `bytes` to the contents.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.commit(bytes.len());
    }

    /// Drops the first `len` bytes of the contents.
    #[inline]
    pub fn consume(&mut self, len: usize) {
        self.start += len;
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        }
    }

    #[inline]
    fn bytes(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.pages).get_mut(FIRST..).unwrap_or_default()
    }

    #[cold]
    fn make_room(&mut self, len: usize) {
        // Moving no more than was consumed keeps the cost per byte constant.
        if self.len() <= self.start {
            let contents = self.start..self.end;
            self.bytes().copy_within(contents, 0);
            (self.start, self.end) = (0, self.len());
        }
        let pages = self.pages.len().max((FIRST + self.end + len).div_ceil(PAGE));
        self.pages.resize(pages, Page::zeroed());
    }
}
