//! A queue that is quicker at both ends than a ring, since no index wraps.

use std::ops::Deref;

const LEAST_CAPACITY: usize = 32;

pub(super) struct Fifo<T> {
    items: Vec<T>,
    /// How many at the front have been taken.
    gone: usize,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { items: Vec::new(), gone: 0 }
    }
}

impl<T: Copy> Fifo<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.gone >= self.items.len()
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.items.len() != self.items.capacity()
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        if !self.has_room() {
            self.make_room();
        }
        self.items.push(item);
    }

    /// Leaves as much room as there are items, so that moving them costs little for each push.
    #[cold]
    fn make_room(&mut self) {
        self.items.drain(..std::mem::take(&mut self.gone));
        self.items.reserve(self.items.len().max(LEAST_CAPACITY));
    }

    #[inline(always)]
    pub fn front(&self) -> Option<&T> {
        self.items.get(self.gone)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let item = *self.front()?;
        self.gone += 1;
        if self.is_empty() {
            self.items.clear();
            self.gone = 0;
        }
        Some(item)
    }

    /// Takes out the item at `place`, and closes the gap from the nearer end.
    pub fn remove(&mut self, place: usize) -> T {
        if 2 * place > self.len() {
            return self.items.remove(self.gone + place);
        }
        self.items[self.gone..][..=place].rotate_right(1);
        self.pop().expect("it has just been moved to the front")
    }
}

impl<T> Deref for Fifo<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items[self.gone..]
    }
}
