//! Copying a payload that the C library would give to the processor's string move.
//!
//! On Zen 3 and 4, a string move leaves the lines that it reads shared with the core that wrote them,
//! whose next write then takes three times as long. Vector loads take them over. Vector stores
//! also answer sooner there, so they fill shared memory too.

use std::arch::x86_64::{__cpuid, __m256i, _mm256_loadu_si256, _mm256_storeu_si256};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// The C library has vector loops of its own for other lengths.
pub const LENGTHS: RangeInclusive<usize> = 2048..=512 << 10;

static PREFERS_VECTORS: LazyLock<bool> = LazyLock::new(|| {
    const ZEN_3_AND_4: u32 = 0x19;
    let version = __cpuid(1).eax;
    let family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    family == ZEN_3_AND_4 && is_x86_feature_detected!("avx2")
});

/// Whether [`copy_bytes`](super::copy_bytes) is better than a string move for `len` bytes.
#[inline(always)]
pub fn prefers_vectors(len: usize) -> bool {
    len <= *LENGTHS.end() && *PREFERS_VECTORS
}

/// # Safety
/// As for `ptr::copy_nonoverlapping`, and `len` must be among [`LENGTHS`].
#[inline(never)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the memory, and the processor has been asked for AVX2.
    unsafe {
        if *PREFERS_VECTORS {
            by_vectors(from, to, len)
        } else {
            from.copy_to_nonoverlapping(to, len)
        }
    }
}

/// # Safety
/// As for [`copy`], and the processor must have AVX2.
#[target_feature(enable = "avx2")]
unsafe fn by_vectors(from: *const u8, to: *mut u8, len: usize) {
    const VECTOR: usize = size_of::<__m256i>();
    const STEP: usize = 4 * VECTOR;
    let step_at = |offset: usize| {
        let places = [0, 1, 2, 3].map(|index| offset + index * VECTOR);
        // SAFETY: each `offset` below is at most `len - STEP`.
        unsafe {
            let vectors = places.map(|place| _mm256_loadu_si256(from.add(place).cast()));
            for (place, vector) in places.into_iter().zip(vectors) {
                _mm256_storeu_si256(to.add(place).cast(), vector);
            }
            // Otherwise the compiler turns the loop back into a call of `memcpy`.
            std::arch::asm!("", options(nostack, preserves_flags));
        }
    };
    step_at(0);
    (STEP - to.addr() % super::LINE..len - STEP).step_by(STEP).for_each(step_at);
    step_at(len - STEP);
}
