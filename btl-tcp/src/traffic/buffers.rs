//! Buffers that links borrow, so that a link with nothing half-done holds none.

use weft_btl::ByteQueue;

/// Enough for a burst to each of a rank's neighbours in three dimensions.
const MOST_SPARE: usize = 32;

#[derive(Default)]
pub struct Buffers {
    spare: Vec<ByteQueue>,
}

impl Buffers {
    /// The buffer in `slot`, which is given one if it has none.
    #[inline]
    pub fn lend<'a>(&mut self, slot: &'a mut Option<ByteQueue>) -> &'a mut ByteQueue {
        slot.get_or_insert_with(|| self.spare.pop().unwrap_or_default())
    }

    /// Takes back the buffer in `slot`, if it is empty.
    #[inline]
    pub fn reclaim(&mut self, slot: &mut Option<ByteQueue>) {
        let buffer = slot.take_if(|buffer| buffer.is_empty());
        if let Some(buffer) = buffer.filter(|_| self.spare.len() < MOST_SPARE) {
            self.spare.push(buffer);
        }
    }
}
