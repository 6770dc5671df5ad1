//! A get that both ends work on. The rank that wants the data reads chunks from the front, and the
//! rank that has it, if it is polling, writes them from the back. Either can finish alone.

use bytemuck::{Pod, Zeroable};
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use weft_btl::Key;
use weft_btl::sync::{AtomicU32, AtomicU64};

/// How many gets from one peer can be shared at once.
pub const ERRANDS: usize = 16;
const MOST_CHUNKS: usize = u16::MAX as usize;
const SMALLEST_CHUNK: usize = 32 << 10;
const USUAL_LARGEST_CHUNK: usize = 512 << 10;

/// What both ends must know of a get. The words are from the side of the rank that wants the data.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Plan {
    pub destination: Key,
    pub destination_offset: usize,
    pub source: Key,
    pub source_offset: usize,
    pub len: usize,
    /// Tells this get from earlier ones that used the same errand. It also chooses the errand.
    pub serial: u64,
}

impl Plan {
    fn chunk_len(&self) -> usize {
        let even = self.len.div_ceil(2).clamp(SMALLEST_CHUNK, USUAL_LARGEST_CHUNK);
        even.max(self.len.div_ceil(MOST_CHUNKS)).next_multiple_of(4096)
    }

    pub fn chunks(&self) -> u32 {
        self.len.div_ceil(self.chunk_len()) as u32
    }

    pub fn chunk(&self, index: u16) -> Range<usize> {
        let start = self.len.min(usize::from(index) * self.chunk_len());
        start..self.len.min(start + self.chunk_len())
    }

    pub fn errand(&self) -> usize {
        self.serial as usize % ERRANDS
    }
}

#[derive(Clone, Copy)]
pub enum End {
    Front,
    Back,
}

/// An end that keeps to its own half of each get finds that still in its cache the next time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Share {
    Own,
    Any,
}

/// The shared state of one get.
#[repr(C)]
pub struct Errand {
    /// The serial, and then the range of chunks that nobody has claimed: 32, 16 and 16 bits.
    unclaimed: AtomicU64,
    /// Chunks that the assistant has claimed and is done with.
    assisted: AtomicU32,
    /// The assistant failed to write one of them.
    spoiled: AtomicU32,
}

/// The chunks of `plan` that an errand's word leaves, if any.
fn unclaimed(word: u64, plan: &Plan) -> Option<Range<u16>> {
    let chunks = (word >> 16) as u16..word as u16;
    ((word >> 32) as u32 == plan.serial as u32 && !chunks.is_empty()).then_some(chunks)
}

impl Errand {
    pub fn begin(&self, plan: &Plan) {
        self.assisted.store(0, Relaxed);
        self.spoiled.store(0, Relaxed);
        self.unclaimed.store(plan.serial << 32 | u64::from(plan.chunks()), Release);
    }

    /// Takes a chunk for the caller to copy, if any of that `share` is left.
    pub fn claim(&self, plan: &Plan, end: End, share: Share) -> Option<u16> {
        let middle = plan.chunks().div_ceil(2);
        let next = |word| {
            let chunks = unclaimed(word, plan)?;
            let (chunk, is_own, word) = match end {
                End::Front => (chunks.start, u32::from(chunks.start) < middle, word + (1 << 16)),
                End::Back => (chunks.end - 1, u32::from(chunks.end) > middle, word - 1),
            };
            (is_own || share == Share::Any).then_some((chunk, word))
        };
        let before = self.unclaimed.try_update(AcqRel, Acquire, |word| Some(next(word)?.1));
        Some(next(before.ok()?)?.0)
    }

    pub fn has_unclaimed(&self, plan: &Plan) -> bool {
        unclaimed(self.unclaimed.load(Relaxed), plan).is_some()
    }

    /// The assistant is done with a chunk that it claimed.
    pub fn report(&self, succeeded: bool) {
        self.spoiled.fetch_or((!succeeded).into(), Relaxed);
        self.assisted.fetch_add(1, Release); // Pairs with the Acquire in `outcome`.
    }

    /// Once the assistant has reported `chunks`: whether it wrote them all.
    pub fn outcome(&self, chunks: u32) -> Option<bool> {
        (self.assisted.load(Acquire) >= chunks).then(|| self.spoiled.load(Relaxed) == 0)
    }
}
