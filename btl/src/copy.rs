//! Copying payloads, most of which are too short to be worth a call.

#[cfg(target_arch = "x86_64")]
mod long;
#[cfg(target_arch = "x86_64")]
pub use long::prefers_vectors;

/// The length of a cache line.
pub const LINE: usize = 64;

/// Like `ptr::copy_nonoverlapping`, but up to 32 bytes go as two moves that may overlap.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`.
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm copies only within the first `len` bytes, for which the caller vouches.
    unsafe {
        let both_ends = |width: usize| {
            std::ptr::copy_nonoverlapping(from, to, width);
            std::ptr::copy_nonoverlapping(from.add(len - width), to.add(len - width), width);
        };
        if len.wrapping_sub(8) <= 8 {
            both_ends(8);
        } else if len > 32 {
            #[cfg(target_arch = "x86_64")]
            if long::LENGTHS.contains(&len) {
                return long::copy(from, to, len);
            }
            std::ptr::copy_nonoverlapping(from, to, len);
        } else if len > 16 {
            both_ends(16);
        } else if len >= 4 {
            both_ends(4);
        } else if len >= 2 {
            both_ends(2);
        } else if len == 1 {
            both_ends(1);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_is_copied_exactly_at_every_alignment() {
        let from: Vec<u8> = (0..2200).map(|index| (index % 251 + 1) as u8).collect();
        for len in (0..=40).chain(2040..=from.len()) {
            for start in 0..64 {
                let mut to = vec![0; start + len + 1];
                // SAFETY: both hold at least `len` bytes.
                unsafe { super::copy_bytes(from.as_ptr(), to.as_mut_ptr().add(start), len) };
                assert_eq!(to, [&[0; 64][..start], &from[..len], &[0]].concat());
            }
        }
    }
}
