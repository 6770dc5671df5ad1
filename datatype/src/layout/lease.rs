//! Sharing a layout without an atomic instruction for each message.
//!
//! Such an instruction waits for all earlier stores, and around a send or a receive some of those
//! are to lines that another core holds. So each thread keeps the counts that it has finished with,
//! and uses them again.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use super::Repeat;

const SPARE_BITS: u32 = 4;
/// A spare count keeps a freed datatype's layout in memory, which must therefore be small. Longer
/// items take too long to copy for the count to matter.
const LONGEST_ITEM: usize = 4096;

type Spare = Cell<Option<Arc<Repeat>>>;

thread_local! {
    static SPARES: [Spare; 1 << SPARE_BITS] = const { [const { Cell::new(None) }; _] };
}

/// One count on a layout.
pub(crate) struct Lease(ManuallyDrop<Arc<Repeat>>);

/// Which of a thread's spares a layout may be.
#[inline(always)]
fn place_of(layout: &Arc<Repeat>) -> usize {
    const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
    ((Arc::as_ptr(layout).addr() as u64).wrapping_mul(SCATTER) >> (u64::BITS - SPARE_BITS)) as usize
}

impl Lease {
    #[inline(never)]
    pub fn of(layout: &Arc<Repeat>) -> Self {
        let spare = SPARES.try_with(|spares| spares[place_of(layout)].take()).ok().flatten();
        let count = spare.filter(|spare| Arc::ptr_eq(spare, layout));
        Self(ManuallyDrop::new(count.unwrap_or_else(|| layout.clone())))
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the last use of the field.
        keep(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}

#[inline(never)]
fn keep(layout: Arc<Repeat>) {
    if layout.item.size <= LONGEST_ITEM {
        // A thread that is ending has no spares, and then the count is dropped.
        let _ = SPARES.try_with(|spares| spares[place_of(&layout)].set(Some(layout)));
    }
}

impl Clone for Lease {
    fn clone(&self) -> Self {
        Self::of(&self.0)
    }
}

impl Deref for Lease {
    type Target = Repeat;

    #[inline(always)]
    fn deref(&self) -> &Repeat {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Layout;

    fn layout(size: usize) -> Arc<Repeat> {
        Repeat::new(Layout::run(size), 2 * size as isize)
    }

    #[test]
    fn a_thread_keeps_one_count_of_a_short_layout_until_it_ends() {
        let short = layout(8);
        let shared = short.clone();
        let thread = std::thread::spawn(move || {
            drop([Lease::of(&shared), Lease::of(&shared)]);
            assert_eq!(Arc::strong_count(&shared), 3);
            let _reused = Lease::of(&shared);
            assert_eq!(Arc::strong_count(&shared), 3);
        });
        thread.join().unwrap();
        assert_eq!(Arc::strong_count(&short), 1);
    }

    #[test]
    fn few_layouts_are_kept_and_no_long_one() {
        let layouts: Vec<_> = (1..=100).chain([LONGEST_ITEM + 1]).map(layout).collect();
        for layout in &layouts {
            assert_eq!(Lease::of(layout).item.size, layout.item.size);
        }
        let kept: Vec<_> = layouts.iter().filter(|it| Arc::strong_count(it) > 1).collect();
        assert!(kept.len() <= 1 << SPARE_BITS && kept.iter().all(|it| it.item.size <= 100));
    }
}
