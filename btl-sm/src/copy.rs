//! Copying into memory that another core will read.

pub use weft_btl::LINE;

/// From this length on, a string move repays the time that it takes to start.
const STRING_MOVE_FROM: usize = 512;

/// Asks for a line that is about to be written.
#[inline(always)]
pub fn prefetch_for_write(line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing, and processors that lack this one ignore it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}

/// Asks for a line that is about to be read.
#[inline(always)]
pub fn prefetch(line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing, and every x86-64 processor has this one.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}

/// The cache lines of the `len` bytes that begin at the line `start`.
#[inline(always)]
pub fn lines(start: *const u8, len: usize) -> impl Iterator<Item = *const u8> {
    (0..len.div_ceil(LINE)).map(move |line| start.wrapping_add(LINE * line))
}

/// How far into a line the room for `payload` should begin.
///
/// AMD's string move takes up to five times as long if it writes less than a line ahead of where it
/// reads, as seen within a page. Keeping the payload's place in its line rules that out here, and at
/// a receiver whose buffer is aligned like the sender's.
#[inline(always)]
pub fn indent_for(payload: &[u8]) -> usize {
    if payload.len() >= STRING_MOVE_FROM { payload.as_ptr().addr() % LINE } else { 0 }
}

/// Fills room in a ring, whose lines the consumer's cache still holds.
///
/// A vector loop fetches each of those lines only to overwrite it. Between distant cores that takes
/// three times as long as a string move, on processors where that claims whole lines unread.
#[inline(always)]
pub fn fill(room: &mut [u8], payload: &[u8]) {
    let (to, from, len) = (room[..payload.len()].as_mut_ptr(), payload.as_ptr(), payload.len());
    #[cfg(target_arch = "x86_64")]
    if len >= STRING_MOVE_FROM
        && !weft_btl::prefers_vectors(len)
        && std::arch::is_x86_feature_detected!("ermsb")
    {
        // SAFETY: both slices hold `len` bytes, and one is borrowed exclusively. The stores of a
        // string move are ordered before any later store, such as the one that publishes them.
        unsafe {
            std::arch::asm!(
                "rep movsb",
                inout("rdi") to => _, inout("rsi") from => _, inout("rcx") len => _,
                options(nostack, preserves_flags),
            );
        }
        return;
    }
    // SAFETY: both slices hold `len` bytes, and one is borrowed exclusively.
    unsafe { weft_btl::copy_bytes(from, to, len) }
}

/// Fills whole lines of `room`, past the caches, with `payload` at least a line long and `indent`
/// bytes in. A line that was filled only in part would have to be fetched.
pub fn stream(room: &mut [u8], indent: usize, payload: &[u8]) {
    let (mut first, mut last) = ([0; LINE], [0; LINE]);
    let (head, rest) = payload.split_at(LINE - indent);
    let (lines, tail) = rest.as_chunks();
    first[indent..].copy_from_slice(head);
    last[..tail.len()].copy_from_slice(tail);
    let last = (!tail.is_empty()).then_some(last);
    let to = room[..(indent + payload.len()).next_multiple_of(LINE)].as_mut_ptr();
    assert!(to.addr().is_multiple_of(LINE), "room in the ring begins on a line");
    // SAFETY: the room has just been checked, and is borrowed exclusively.
    unsafe { weft_btl::stream_lines([&[first], lines, last.as_slice()], to) }
}
