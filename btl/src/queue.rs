//! A first-in, first-out buffer of bytes whose contents are always one slice.

/// Grows to the most that it has had to hold, and from then on neither allocates nor zeroes.
#[derive(Default)]
pub struct ByteQueue {
    bytes: Vec<u8>,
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
        &self.bytes[self.start..self.end]
    }

    /// The `len` bytes after the contents. What is written there stays until `commit`, as long as
    /// no more room is asked for and nothing is consumed.
    #[inline]
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        if self.bytes.len() - self.end < len {
            self.make_room(len);
        }
        &mut self.bytes[self.end..][..len]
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

    #[cold]
    fn make_room(&mut self, len: usize) {
        // Moving no more than was consumed keeps the cost per byte constant.
        if self.len() <= self.start {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.len());
        }
        self.bytes.resize(self.bytes.len().max(self.end + len), 0);
    }
}
