//! The innermost loops. They choose the width of their moves once, not for each run.
//!
//! Every function here has one safety contract: each run that it is given is valid at both ends,
//! writable at the end that is copied to, and the ends do not overlap.

use std::mem::MaybeUninit;
use std::ptr::copy_nonoverlapping;

/// The two ends of a copy, which goes from memory to the packed stream if `PACK`, and else back.
#[derive(Clone, Copy)]
pub(super) struct Ends<const PACK: bool> {
    pub memory: *mut u8,
    pub packed: *mut u8,
}

impl<const PACK: bool> Ends<PACK> {
    #[inline(always)]
    pub fn skip(self, memory: isize, packed: usize) -> Self {
        Self {
            memory: self.memory.wrapping_offset(memory),
            packed: self.packed.wrapping_add(packed),
        }
    }

    /// When unpacking, asks for packed bytes that will soon be needed. They often lie in another
    /// core's cache, and the many small stores leave the processor little room to run ahead by itself.
    #[inline(always)]
    pub fn read_ahead(self) {
        #[cfg(target_arch = "x86_64")]
        if !PACK {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            const DISTANCE: usize = 2048;
            // SAFETY: a prefetch changes nothing, and every x86-64 processor has this one.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(self.packed.wrapping_add(DISTANCE).cast()) };
        }
    }

    #[inline(always)]
    unsafe fn copy(self, len: usize) {
        let (from, to) = if PACK { (self.memory, self.packed) } else { (self.packed, self.memory) };
        // SAFETY: the module's contract.
        unsafe { copy_nonoverlapping(from, to, len) }
    }

    /// Copies `len` bytes in `MOVES` moves of `WIDTH`, of which the last may overlap the one before.
    /// No moves stands for a call to `memcpy`.
    #[inline(always)]
    unsafe fn copy_as<const MOVES: usize, const WIDTH: usize>(self, len: usize) {
        // SAFETY: `by_length` chooses so that `(MOVES - 1) * WIDTH <= len` and `WIDTH <= len`, so all
        // moves stay inside the run.
        unsafe {
            match MOVES {
                0 => self.copy(len),
                1 => self.copy(WIDTH),
                _ => {
                    self.copy((MOVES - 1) * WIDTH);
                    self.skip((len - WIDTH) as isize, len - WIDTH).copy(WIDTH);
                }
            }
        }
    }
}

/// Calls the instance of a loop whose moves suit runs of `$len` bytes.
macro_rules! by_length {
    ($len:expr, $loop:ident $arguments:tt) => {
        match $len {
            1 => $loop::<PACK, 1, 1> $arguments,
            2 => $loop::<PACK, 1, 2> $arguments,
            3 => $loop::<PACK, 2, 2> $arguments,
            4 => $loop::<PACK, 1, 4> $arguments,
            5..8 => $loop::<PACK, 2, 4> $arguments,
            8 => $loop::<PACK, 1, 8> $arguments,
            9..16 => $loop::<PACK, 2, 8> $arguments,
            16 => $loop::<PACK, 1, 16> $arguments,
            17..=32 => $loop::<PACK, 2, 16> $arguments,
            33..=48 => $loop::<PACK, 3, 16> $arguments,
            49..=64 => $loop::<PACK, 4, 16> $arguments,
            _ => $loop::<PACK, 0, 0> $arguments,
        }
    };
}

/// Copies one run, without a call if it is short.
#[inline(always)]
pub(super) unsafe fn run<const PACK: bool>(ends: Ends<PACK>, len: usize) {
    // SAFETY: the module's contract, and each arm's moves fit its lengths.
    unsafe {
        match len {
            8..=16 => ends.copy_as::<2, 8>(len),
            17..=32 => ends.copy_as::<2, 16>(len),
            4..8 => ends.copy_as::<2, 4>(len),
            33..=64 => ends.copy_as::<2, 32>(len),
            1 => ends.copy(1),
            _ => ends.copy(len),
        }
    }
}

/// Copies `count` runs of `len` bytes, `stride` apart in memory and adjacent when packed.
#[inline(always)]
pub(super) unsafe fn column<const PACK: bool>(
    ends: Ends<PACK>,
    len: usize,
    count: usize,
    stride: isize,
) {
    // SAFETY: the module's contract, and each word is as long as the runs.
    unsafe {
        match len {
            8 => column_of::<PACK, u64>(ends, count, stride),
            4 => column_of::<PACK, u32>(ends, count, stride),
            _ => strided(ends, len, count, stride, len),
        }
    }
}

/// Moves single values in groups, which share the cost of the loop and of reading ahead.
#[inline(never)]
unsafe fn column_of<const PACK: bool, Word: Copy>(
    mut ends: Ends<PACK>,
    count: usize,
    stride: isize,
) {
    const GROUP: usize = 8;
    let width = size_of::<Word>();
    for _ in 0..count / GROUP {
        ends.read_ahead();
        // The bytes need not be initialised.
        let at = |index: usize| {
            ends.skip(stride.wrapping_mul(index as isize), 0).memory.cast::<MaybeUninit<Word>>()
        };
        let packed = ends.packed.cast::<[MaybeUninit<Word>; GROUP]>();
        // SAFETY: `ends` is at the first of a whole group of the `count` runs.
        unsafe {
            if PACK {
                packed.write_unaligned(std::array::from_fn(|index| at(index).read_unaligned()));
            } else {
                let words = packed.read_unaligned();
                (0..GROUP).for_each(|index| at(index).write_unaligned(words[index]));
            }
        }
        ends = ends.skip(stride.wrapping_mul(GROUP as isize), GROUP * width);
    }
    for _ in 0..count % GROUP {
        // SAFETY: `ends` is at one of the runs that are left.
        unsafe { ends.copy(width) };
        ends = ends.skip(stride, width);
    }
}

/// Copies `count` runs of `len` bytes, `stride` apart in memory and `pitch` apart when packed.
#[inline(never)]
pub(super) unsafe fn strided<const PACK: bool>(
    ends: Ends<PACK>,
    len: usize,
    count: usize,
    stride: isize,
    pitch: usize,
) {
    // SAFETY: the module's contract.
    unsafe { by_length!(len, strided_loop(ends, len, count, stride, pitch)) }
}

unsafe fn strided_loop<const PACK: bool, const MOVES: usize, const WIDTH: usize>(
    mut ends: Ends<PACK>,
    len: usize,
    count: usize,
    stride: isize,
    pitch: usize,
) {
    for _ in 0..count {
        ends.read_ahead();
        // SAFETY: `ends` is at one of the `count` runs.
        unsafe { ends.copy_as::<MOVES, WIDTH>(len) };
        ends = ends.skip(stride, pitch);
    }
}

/// Copies a run of `len` bytes at each offset.
#[inline(never)]
pub(super) unsafe fn listed<const PACK: bool>(ends: Ends<PACK>, len: usize, offsets: &[isize]) {
    // SAFETY: the module's contract.
    unsafe { by_length!(len, listed_loop(ends, len, offsets)) }
}

unsafe fn listed_loop<const PACK: bool, const MOVES: usize, const WIDTH: usize>(
    ends: Ends<PACK>,
    len: usize,
    offsets: &[isize],
) {
    let len = if MOVES == 1 { WIDTH } else { len };
    for (index, &offset) in offsets.iter().enumerate() {
        let ends = ends.skip(offset, index * len);
        ends.read_ahead();
        // SAFETY: this is one of the listed runs.
        unsafe { ends.copy_as::<MOVES, WIDTH>(len) };
    }
}
