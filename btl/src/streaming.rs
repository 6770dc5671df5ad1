//! Copying with non-temporal stores.

/// Copies past the caches, which spares reading each line of the destination first.
///
/// # Safety
/// `to` must be writable for the length of `from`, and not overlap it.
#[cfg(target_arch = "x86_64")]
pub unsafe fn stream(from: &[u8], to: *mut u8) {
    use crate::LINE;
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    let (head, rest) = from.split_at(to.align_offset(LINE).min(from.len()));
    let (lines, tail) = rest.as_chunks::<LINE>();
    // SAFETY: the three parts add up to `from`, and the second goes to whole lines. The fence orders
    // its stores before any other access.
    unsafe {
        to.copy_from_nonoverlapping(head.as_ptr(), head.len());
        let mut next = to.add(head.len()).cast::<__m128i>();
        for line in lines {
            for quarter in line.as_chunks::<16>().0 {
                _mm_stream_si128(next, _mm_loadu_si128(quarter.as_ptr().cast()));
                next = next.add(1);
            }
        }
        _mm_sfence();
        next.cast::<u8>().copy_from_nonoverlapping(tail.as_ptr(), tail.len());
    }
}

/// # Safety
/// `to` must be writable for the length of `from`, and not overlap it.
#[cfg(not(target_arch = "x86_64"))]
pub unsafe fn stream(from: &[u8], to: *mut u8) {
    // SAFETY: the caller vouches for it.
    unsafe { to.copy_from_nonoverlapping(from.as_ptr(), from.len()) }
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
