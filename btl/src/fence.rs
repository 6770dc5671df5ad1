//! Asymmetric fences: the frequent side pays nothing, and the rare side pays a system call.
//!
//! A [`light`] fence and a [`Heavy::fence`] together order memory as two full fences would.

use rustix::thread::{MembarrierCommand, membarrier};
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// The frequent side's fence. It is enough only if this process holds the matching [`Heavy`].
#[inline(always)]
pub fn light() {
    // A model has no asymmetric fences, so there both sides take the full one that they amount to.
    if cfg!(feature = "loom") { crate::sync::fence(SeqCst) } else { compiler_fence(SeqCst) }
}

/// The right to issue the rare side's fence. Obtaining one takes microseconds while the process has
/// one thread, and many milliseconds later. The kernel or a sandbox may deny it.
#[derive(Clone, Copy)]
pub struct Heavy(MembarrierCommand);

impl Heavy {
    /// For light fences in this process.
    pub fn among_threads() -> Option<Self> {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).ok()?;
        Some(Self(MembarrierCommand::PrivateExpedited))
    }

    /// For light fences in every process that has called this.
    pub fn among_processes() -> Option<Self> {
        membarrier(MembarrierCommand::RegisterGlobalExpedited).ok()?;
        Some(Self(MembarrierCommand::GlobalExpedited))
    }

    /// Makes every running thread in scope pass a full fence before this returns.
    pub fn fence(self) {
        if cfg!(feature = "loom") {
            return crate::sync::fence(SeqCst);
        }
        // A sandbox can deny it even after granting it. No store stays in flight for this long.
        if membarrier(self.0).is_err() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
}
