//! Copying with non-temporal stores, which spare reading each line of the destination first.

use crate::LINE;

/// Copies past the caches, but for the lines that it fills only in part.
///
/// # Safety
/// `to` must be writable for the length of `from`, and not overlap it.
pub unsafe fn stream(from: &[u8], to: *mut u8) {
    let (head, rest) = from.split_at(to.align_offset(LINE).min(from.len()));
    let (lines, tail) = rest.as_chunks();
    // SAFETY: the three parts add up to `from`, and the second is empty or begins on a line.
    unsafe {
        to.copy_from_nonoverlapping(head.as_ptr(), head.len());
        stream_lines([lines], to.add(head.len()));
        to.add(from.len() - tail.len()).copy_from_nonoverlapping(tail.as_ptr(), tail.len());
    }
}

/// Stores the `parts` end to end, past the caches.
///
/// # Safety
/// `to` must be writable for all of them, overlap none, and begin a line unless all are empty.
#[inline]
pub unsafe fn stream_lines<const N: usize>(parts: [&[[u8; LINE]]; N], mut to: *mut u8) {
    for part in parts {
        for line in part {
            // SAFETY: the caller vouches for each line.
            unsafe {
                stream_line(line, to);
                to = to.add(LINE);
            }
        }
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it only orders those stores before any other access.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// # Safety
/// `to` must begin a writable line, and a store fence must follow.
#[inline(always)]
unsafe fn stream_line(line: &[u8; LINE], to: *mut u8) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{__m128i, _mm_stream_si128};
            let quarters: [__m128i; 4] = bytemuck::cast(*line);
            for (index, quarter) in quarters.into_iter().enumerate() {
                // SAFETY: each quarter lies in that line, and so is aligned.
                unsafe { _mm_stream_si128(to.cast::<__m128i>().add(index), quarter) }
            }
        }
        _ => {
            // SAFETY: the caller vouches for it.
            unsafe { to.cast::<[u8; LINE]>().write(*line) }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_is_copied_exactly_at_every_alignment() {
        let from: Vec<u8> = (1..=200).collect();
        for (start, len) in (0..64).flat_map(|start| (0..=200).map(move |len| (start, len))) {
            let mut to = [0; 300];
            // SAFETY: the array holds `start + len` bytes.
            unsafe { super::stream(&from[..len], to.as_mut_ptr().add(start)) };
            assert_eq!(to[start..][..len], from[..len]);
            assert_eq!(to.iter().filter(|&&byte| byte != 0).count(), len);
        }
    }
}
