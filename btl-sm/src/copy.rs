//! Copying into memory that another core will read.

/// Asks for a line that is about to be written.
#[inline(always)]
pub fn prefetch_for_write<T>(line: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing, and processors that lack this one ignore it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}

/// Copies at most 32 bytes, as two moves that may overlap, which is quicker than a call.
#[inline(always)]
pub fn short(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..from.len()].copy_from_slice(&from[last..]);
    }
    match from.len() {
        8..=16 => both_ends::<8>(to, from),
        17.. => both_ends::<16>(to, from),
        4.. => both_ends::<4>(to, from),
        2.. => both_ends::<2>(to, from),
        1 => to[0] = from[0],
        0 => {}
    }
}

#[derive(Clone, Copy, Default)]
pub struct Copier;

impl Copier {
    pub fn copy(&mut self, to: &mut [u8], from: &[u8]) {
        to.copy_from_slice(from);
    }
}
