//! Keeping ranks that outnumber the cores evenly spread, without binding them.
//!
//! The kernel misjudges the load of threads that keep yielding, and may heap seven on one core and
//! leave one on the other. So a rank goes back to its own core, as long as nobody there computes.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A yield that takes longer than this has let a thread run that does more than pass messages.
const COMPUTATION: Duration = Duration::from_micros(500);
/// Timed yields between two looks at where we are.
const SHORTEST_INTERVAL: u32 = 32;
const LONGEST_INTERVAL: u32 = 1 << 17;

pub(super) struct Homing {
    /// Our number among the host's ranks.
    place: u32,
    yields: AtomicU32,
    interval: AtomicU32,
}

impl Homing {
    pub fn new(place: u32) -> Self {
        Self { place, yields: SHORTEST_INTERVAL.into(), interval: SHORTEST_INTERVAL.into() }
    }

    #[inline]
    pub fn note_yield(&self, took: Duration) {
        let (yields, interval) = (self.yields.load(Relaxed), self.interval.load(Relaxed));
        let (yields, interval) = if took > COMPUTATION {
            (0, LONGEST_INTERVAL.min(2 * interval))
        } else if yields < interval {
            (yields + 1, interval)
        } else {
            // A failure costs only speed.
            let _ = self.go_home();
            (0, SHORTEST_INTERVAL.max(interval / 2))
        };
        self.yields.store(yields, Relaxed);
        self.interval.store(interval, Relaxed);
    }

    /// Moves this thread to its turn among the allowed cores, and leaves it free to move on.
    #[cold]
    fn go_home(&self) -> rustix::io::Result<()> {
        let (allowed, mut home) = (sched_getaffinity(None)?, CpuSet::new());
        let turn = self.place % allowed.count().max(1);
        match (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).nth(turn as usize) {
            Some(core) if core != sched_getcpu() => home.set(core),
            _ => return Ok(()),
        }
        sched_setaffinity(None, &home)?;
        sched_setaffinity(None, &allowed)
    }
}
