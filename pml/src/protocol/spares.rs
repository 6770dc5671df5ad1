//! Buffers of unexpected messages, kept for reuse.
//!
//! A short message then allocates nothing. A long one is spared its page faults, which take several
//! times as long as the message itself, since `free` soon gives such memory back to the kernel.

use std::collections::VecDeque;

const SIZE_STEP: usize = 64;
const SHORT_SIZES: usize = 16;
const SPARES_PER_SIZE: usize = 64;
const MOST_LONG: usize = 128;
const MOST_LONG_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Spares {
    short: [Vec<Vec<u8>>; SHORT_SIZES + 1],
    /// Oldest first.
    long: VecDeque<Vec<u8>>,
    long_bytes: usize,
}

impl Spares {
    /// An empty buffer for `len` bytes. It has room for them, unless memory has run out.
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        let size = len.div_ceil(SIZE_STEP);
        let Some(spares) = self.short.get_mut(size) else { return self.take_long(len) };
        spares.pop().unwrap_or_else(|| Vec::with_capacity(size * SIZE_STEP))
    }

    fn take_long(&mut self, len: usize) -> Vec<u8> {
        // Credit pays only for the message, so a buffer may hardly be longer.
        let fits =
            |spare: &Vec<u8>| (len..=len.saturating_add(len / 16)).contains(&spare.capacity());
        if let Some(spare) = self.long.iter().rposition(fits).and_then(|at| self.long.remove(at)) {
            self.long_bytes -= spare.capacity();
            return spare;
        }
        // Spares and messages together thus never outgrow what messages alone have once needed.
        self.shrink_to(self.long_bytes.saturating_sub(len));
        let mut fresh = Vec::new();
        let _ = fresh.try_reserve_exact(len);
        fresh
    }

    pub fn give(&mut self, mut buffer: Vec<u8>) {
        buffer.clear();
        match self.short.get_mut(buffer.capacity() / SIZE_STEP) {
            Some(spares) if spares.len() < SPARES_PER_SIZE => spares.push(buffer),
            Some(_) => {}
            None => {
                self.long_bytes += buffer.capacity();
                self.long.push_back(buffer);
                self.shrink_to(MOST_LONG_BYTES);
            }
        }
    }

    fn shrink_to(&mut self, bytes: usize) {
        while (self.long_bytes > bytes || self.long.len() > MOST_LONG)
            && let Some(oldest) = self.long.pop_front()
        {
            self.long_bytes -= oldest.capacity();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_buffer_serves_again_only_for_about_its_length() {
        let mut spares = Spares::default();
        let buffer = spares.take(100_000);
        let address = buffer.as_ptr();
        spares.give(buffer);
        let again = spares.take(99_000);
        assert_eq!(again.as_ptr(), address);
        spares.give(again);
        assert!(spares.take(50_000).capacity() < 100_000);
        assert!(spares.long.is_empty(), "the spare has made way for the new buffer");
    }

    #[test]
    fn only_so_much_is_kept() {
        for len in [2000, 1 << 20, 1 << 25] {
            let mut spares = Spares::default();
            (0..300).for_each(|_| spares.give(Vec::with_capacity(len)));
            assert_eq!(spares.long.len(), MOST_LONG.min(MOST_LONG_BYTES / len));
        }
    }
}
