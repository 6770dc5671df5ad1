//! What lock-free code is made of. The `loom` feature replaces all of it with a model's versions.

#[cfg(feature = "loom")]
pub mod model;

#[cfg(not(feature = "loom"))]
pub use std::{
    hint::spin_loop,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, fence},
    thread,
    time::Instant,
};
#[cfg(feature = "loom")]
pub use {
    loom::sync::atomic::{AtomicPtr, fence},
    loom::{hint::spin_loop, thread},
    model::{AtomicBool, AtomicU32, AtomicU64, Instant},
};

/// Lets a moment pass after a wait's `turn`-th look at memory that another core will write.
///
/// A `pause` takes 15 to 50 ns, which an answer that is due at once would have to sit out. So for
/// about a microsecond the processor is only kept from running ahead.
#[inline(always)]
pub fn pause_after(turn: u32) {
    const BRISK_TURNS: u32 = 64;
    if turn < BRISK_TURNS { hold_back() } else { spin_loop() }
}

/// Keeps the processor from beginning what follows early. Nothing relies on this for order.
#[inline(always)]
pub fn hold_back() {
    cfg_select! {
        all(target_arch = "x86_64", not(feature = "loom")) => {
            // SAFETY: it only orders loads, and every x86-64 processor has it.
            unsafe { std::arch::x86_64::_mm_lfence() }
        }
        _ => { spin_loop() }
    }
}

/// Waits until a question that has just been written has left this core.
///
/// Looking for the answer any sooner slows it by up to a third. Nothing relies on this for order.
#[inline(always)]
pub fn let_stores_land() {
    #[cfg(all(target_arch = "x86_64", not(feature = "loom")))]
    fence(std::sync::atomic::Ordering::SeqCst);
}
