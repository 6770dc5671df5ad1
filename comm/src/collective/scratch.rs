//! Working memory for a collective. Each thread keeps what it last used, so a short collective
//! calls no allocator and a long one takes no page faults.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::Deref;

use super::elements::{Elements, Kind};

/// No algorithm holds more pieces of scratch than this at once.
const KEPT_PIECES: usize = 4;
/// Larger pieces go back to the system.
const KEPT_BYTES: usize = 64 << 20;

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through raw pointers")] [u8; 64]);
const LINE: usize = size_of::<Line>();

type Memory = Vec<MaybeUninit<Line>>;

thread_local! {
    static KEPT: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) };
}

/// One or more arrays of a datatype, laid out as the user's would be. It derefs to the first.
///
/// A schedule awaits every step that uses its scratch before it lets go of it, and a schedule is
/// never dropped half-way. That is what keeps the [`Elements`] handed out here valid.
pub(super) struct Scratch<'a> {
    first: Elements<'a>,
    /// Bytes from one array to the next.
    pitch: usize,
    memory: Memory,
}

impl<'a> Scratch<'a> {
    pub fn bytes(len: usize) -> Self {
        Self::arrays(Kind::BYTE, len, 1)
    }

    #[inline(always)]
    pub fn like(model: Elements<'a>) -> Self {
        Self::arrays(model.kind(), model.count(), 1)
    }

    pub fn arrays(kind: Kind<'a>, count: usize, arrays: usize) -> Self {
        let span = kind.span(count);
        // Rounding down keeps the elements as aligned as their type needs.
        let low = span.start & !(LINE as isize - 1);
        let lines = span.end.abs_diff(low) / LINE + 1;
        let mut memory = take(lines * arrays);
        let base = memory.as_mut_ptr().cast::<u8>().wrapping_offset(-low);
        // SAFETY: the elements span at most `lines` lines from `base + low`, the start of `memory`.
        let first = unsafe { Elements::new(base, count, kind) };
        Self { first, pitch: lines * LINE, memory }
    }

    pub fn array(&self, index: usize) -> Elements<'a> {
        assert!((index + 1) * self.pitch <= self.memory.capacity() * LINE);
        let base = self.base().wrapping_add(index * self.pitch);
        // SAFETY: an array spans at most `pitch` bytes, and this one ends within `memory`.
        unsafe { Elements::new(base, self.count(), self.kind()) }
    }
}

impl<'a> Elements<'a> {
    /// An array like this one in `scratch`, which is made if it is not there. It must not have been
    /// made for another array.
    #[inline(always)]
    pub fn stand_in(self, scratch: &mut Option<Scratch<'a>>) -> Self {
        let scratch = scratch.get_or_insert_with(move || Scratch::like(self));
        assert!(scratch.count() == self.count());
        // SAFETY: the scratch was made for this many of these elements. Taking their kind from
        // `self` keeps what the compiler knows of it.
        unsafe { Self::new(scratch.base(), self.count(), self.kind()) }
    }
}

fn take(lines: usize) -> Memory {
    let kept = KEPT.try_with(|kept| kept.borrow_mut().pop()).ok().flatten();
    kept.filter(|memory| memory.capacity() >= lines).unwrap_or_else(|| Vec::with_capacity(lines))
}

impl<'a> Deref for Scratch<'a> {
    type Target = Elements<'a>;

    #[inline]
    fn deref(&self) -> &Elements<'a> {
        &self.first
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        // This fails only while the thread ends, and the memory is then simply freed.
        let _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            if kept.len() < KEPT_PIECES && self.memory.capacity() * LINE <= KEPT_BYTES {
                kept.push(std::mem::take(&mut self.memory));
            }
        });
    }
}
