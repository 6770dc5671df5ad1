//! Small items with gaps, such as padded structs, packed by a few AVX-512 instructions each.

use std::arch::x86_64::{
    _MM_HINT_T0, _mm_prefetch, _mm512_mask_storeu_epi8, _mm512_maskz_compress_epi8,
    _mm512_maskz_expand_epi8, _mm512_maskz_loadu_epi8,
};

use super::Run;
use super::copy::Ends;

const WINDOW: usize = 64;
/// Windows to prefetch. Without it, masked moves from uncached memory run at half speed.
const AHEAD: usize = 32;

/// Which bytes of a window of memory are data. One exists only if the processor can use it.
#[derive(Clone, Copy)]
pub(super) struct Sieve {
    /// Where the window begins, from its first item's address.
    offset: isize,
    mask: u64,
    /// How many items the window holds.
    items: usize,
    stride: usize,
}

impl Sieve {
    /// For items of these runs, if they ascend within a window and plain moves would be slower.
    pub fn new(runs: &[Run], stride: isize) -> Option<Self> {
        let offset = runs.first().filter(|run| run.len > 0)?.offset;
        let (mut item, mut end) = (0, 0);
        for run in runs {
            let start = usize::try_from(run.offset.wrapping_sub(offset)).ok()?;
            end = (start >= end && start + run.len <= WINDOW).then_some(start + run.len)?;
            item |= low_bits(run.len) << start;
        }
        let stride = usize::try_from(stride).ok().filter(|&stride| stride >= end)?;
        let items = (WINDOW - end) / stride + 1;
        let mask = (0..items).fold(0, |mask, index| mask | item << (index * stride));
        let moves: usize = runs.iter().map(|run| run.len.count_ones() as usize).sum();
        let usable =
            is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("avx512bw");
        (usable && items * moves >= 3).then_some(Self { offset, mask, items, stride })
    }

    /// Copies `count` items.
    ///
    /// # Safety
    /// The items must be valid at both ends, and writable where they are copied to.
    #[target_feature(enable = "avx512vbmi2,avx512bw")]
    pub unsafe fn copy<const PACK: bool>(&self, ends: Ends<PACK>, mut count: usize) {
        let Self { offset, mask, items, stride } = *self;
        let (step, len) = ((stride * items) as isize, mask.count_ones() as usize);
        let mut ends = ends.skip(offset, 0);
        while count >= items {
            let ahead = ends.skip(step.wrapping_mul(AHEAD as isize), len * AHEAD);
            _mm_prefetch::<_MM_HINT_T0>(ahead.memory.cast());
            if PACK {
                _mm_prefetch::<_MM_HINT_T0>(ahead.packed.cast());
            }
            ends.read_ahead();
            // SAFETY: the mask selects just the bytes of the next items.
            unsafe { copy_window(ends, mask) };
            (ends, count) = (ends.skip(step, len), count - items);
        }
        if count > 0 {
            // SAFETY: the mask is cut off where the first item that is not copied begins.
            unsafe { copy_window(ends, mask & low_bits(count * stride)) };
        }
    }
}

/// Masked moves never touch the bytes that they leave out.
///
/// # Safety
/// The bytes of memory that `mask` selects must be valid, as must so many packed bytes.
#[inline]
#[target_feature(enable = "avx512vbmi2,avx512bw")]
unsafe fn copy_window<const PACK: bool>(ends: Ends<PACK>, mask: u64) {
    let packed = low_bits(mask.count_ones() as usize);
    // SAFETY: the caller's contract.
    unsafe {
        if PACK {
            let bytes = _mm512_maskz_loadu_epi8(mask, ends.memory.cast());
            let bytes = _mm512_maskz_compress_epi8(mask, bytes);
            _mm512_mask_storeu_epi8(ends.packed.cast(), packed, bytes);
        } else {
            let bytes = _mm512_maskz_loadu_epi8(packed, ends.packed.cast());
            let bytes = _mm512_maskz_expand_epi8(mask, bytes);
            _mm512_mask_storeu_epi8(ends.memory.cast(), mask, bytes);
        }
    }
}

/// A mask of `count` bits, from 1 to 64.
fn low_bits(count: usize) -> u64 {
    u64::MAX >> (WINDOW - count)
}
