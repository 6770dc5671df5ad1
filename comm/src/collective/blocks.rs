//! The memory of a collective that has one block for each peer.

use std::cell::RefCell;
use std::ops::Range;

use weft_datatype::{Buffer, Datatype};

use super::elements::{Elements, Kind};

/// One block of data, or of room, for each peer.
pub struct Blocks(Layout);

enum Layout {
    /// Blocks of `len` plain bytes, one after another.
    Packed { base: *mut u8, len: usize, peers: usize },
    /// If the blocks `vary`, no rank can tell the length of another's from its own.
    Listed { blocks: List, vary: bool },
}

/// A list whose memory its thread keeps for the next collective.
struct List(Vec<Buffer>);

thread_local! {
    static KEPT: RefCell<Vec<Vec<Buffer>>> = const { RefCell::new(Vec::new()) };
}

impl List {
    /// One for each side.
    const MOST_KEPT: usize = 2;

    #[inline(always)]
    fn reused() -> Self {
        Self(KEPT.try_with(|kept| kept.borrow_mut().pop()).ok().flatten().unwrap_or_default())
    }
}

impl Drop for List {
    fn drop(&mut self) {
        if self.0.capacity() > 0 {
            self.0.clear();
            // This fails only while the thread ends, and the memory is then simply freed.
            let _ = KEPT.try_with(|kept| {
                let mut kept = kept.borrow_mut();
                if kept.len() < Self::MOST_KEPT {
                    kept.push(std::mem::take(&mut self.0));
                }
            });
        }
    }
}

// SAFETY: `even` asks for memory that any thread may use for as long as the value is in use.
unsafe impl Send for Blocks {}

impl Blocks {
    /// Runs of `count` elements, one after another from `base`.
    ///
    /// # Safety
    /// All the elements must be readable, and writable if they are to receive, from any thread and
    /// with nothing else writing to them, until the collective ends.
    #[inline(always)]
    pub unsafe fn even(base: *mut u8, count: usize, peers: usize, datatype: &Datatype) -> Self {
        let kind = Kind::of(datatype);
        if kind.scattered.is_none() {
            return Self(Layout::Packed { base, len: count * kind.size, peers });
        }
        // SAFETY: the caller's promise is the same.
        Self::cut(unsafe { Elements::new(base, count * peers, kind) }, count, peers)
    }

    #[inline(never)]
    fn cut(all: Elements, count: usize, peers: usize) -> Self {
        let mut blocks = List::reused();
        blocks.0.extend((0..peers).map(|peer| all.part(peer * count..(peer + 1) * count)));
        Self(Layout::Listed { blocks, vary: false })
    }

    /// Blocks that each have their own place, count and datatype.
    #[inline(always)]
    pub fn varied<E>(
        peers: usize,
        mut block: impl FnMut(usize) -> Result<Buffer, E>,
    ) -> Result<Self, E> {
        let mut blocks = List::reused();
        for peer in 0..peers {
            blocks.0.push(block(peer)?);
        }
        Ok(Self(Layout::Listed { blocks, vary: true }))
    }

    /// What a rank that is not the root passes for the root's [even](Self::even) blocks.
    #[inline]
    pub fn even_elsewhere() -> Self {
        Self(Layout::Packed { base: std::ptr::null_mut(), len: 0, peers: 0 })
    }

    /// What a rank that is not the root passes for the root's [varied](Self::varied) blocks.
    #[inline]
    pub fn varied_elsewhere() -> Self {
        Self(Layout::Listed { blocks: List(Vec::new()), vary: true })
    }

    #[inline(always)]
    pub fn block(&self, peer: usize) -> Buffer {
        match self.0 {
            Layout::Packed { base, len, peers } => {
                assert!(peer < peers);
                // SAFETY: this is one of the `peers` blocks that `even` was promised.
                unsafe { Buffer::contiguous(base.wrapping_add(peer * len), len) }
            }
            Layout::Listed { ref blocks, .. } => blocks.0[peer].clone(),
        }
    }

    #[inline]
    pub(super) fn is_varied(&self) -> bool {
        matches!(self.0, Layout::Listed { vary: true, .. })
    }

    /// The packed length of the blocks of `peers`.
    #[inline]
    pub(super) fn len_of(&self, peers: Range<usize>) -> usize {
        match &self.0 {
            Layout::Packed { len, .. } => peers.len() * len,
            Layout::Listed { blocks, .. } => blocks.0[peers].iter().map(Buffer::len).sum(),
        }
    }
}
