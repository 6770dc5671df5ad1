//! How long to spin, when to yield, and when to sleep.

use super::homing::Homing;
use super::system::has_been_displaced;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use weft_btl::sync::{Instant, pause_after};

/// Idle turns before the first yield, when nothing else wants the core.
const MOST_SPINS: u32 = 1024;
/// What each yield that found the core free earns back.
const SPINS_EARNED: u32 = 32;
/// A scheduler often lets a yield return at once although others wait, so a few prove nothing.
const QUICK_YIELDS_NEEDED: u32 = 8;
/// A yield that is quicker has let no other thread run, and one that is slower has. In between,
/// machines differ, so the kernel is asked.
const DOUBTFUL_YIELDS: Range<Duration> = Duration::from_nanos(1200)..Duration::from_micros(6);
/// On a core that is known to be shared, this many yields go untimed for each that is timed.
const UNTIMED_YIELDS: u32 = 7;
/// Enough for an answer from a rank that is waiting for its turn on a core.
const YIELDS_UNDER_LOCK: u32 = 8;
/// A waiter sleeps when nothing has happened for this long.
const WAKEFULNESS: Duration = Duration::from_millis(2);

/// Learns from how long yields take whether the core is shared, whatever the reason for that:
/// more ranks or threads than cores, a quota, or another job.
pub(super) struct Crowding {
    spins: AtomicU32,
    adapts: bool,
    /// How many yields in a row have found the core free.
    quick_yields: AtomicU32,
    untimed_left: AtomicU32,
    idle_tests: AtomicU32,
    homing: Option<Homing>,
}

impl Crowding {
    pub fn new(place: Option<u32>, always_yield: Option<bool>) -> Self {
        let spins = if always_yield.unwrap_or(place.is_some()) { 0 } else { MOST_SPINS };
        Self {
            spins: spins.into(),
            adapts: always_yield.is_none(),
            quick_yields: 0.into(),
            untimed_left: 0.into(),
            idle_tests: 0.into(),
            homing: place.map(Homing::new),
        }
    }

    /// How many idle turns to spin before a yield.
    #[inline(always)]
    pub fn spins(&self) -> u32 {
        self.spins.load(Relaxed)
    }

    /// How often a receive may yield before it lets go of the lock.
    #[inline(always)]
    pub fn yields_under_lock(&self) -> u32 {
        if self.homing.is_some() && self.spins() == 0 { YIELDS_UNDER_LOCK } else { 0 }
    }

    /// Counts a test, since a loop of tests is a wait too; true if it should yield.
    #[inline(always)]
    pub fn is_time_to_yield(&self, idle: bool) -> bool {
        let idle_tests = if idle { self.idle_tests.load(Relaxed) + 1 } else { 0 };
        self.idle_tests.store(idle_tests, Relaxed);
        idle_tests > self.spins.load(Relaxed)
    }

    pub fn yield_if_due(&self) {
        if self.idle_tests.load(Relaxed) > self.spins.load(Relaxed) {
            self.idle_tests.store(0, Relaxed);
            self.yield_now();
        }
    }

    /// Yields, and answers the time after it if that was read.
    pub fn yield_now(&self) -> Option<Instant> {
        if let Some(left) = self.untimed_left.load(Relaxed).checked_sub(1) {
            self.untimed_left.store(left, Relaxed);
            std::thread::yield_now();
            return None;
        }
        let start = Instant::now();
        std::thread::yield_now();
        let end = Instant::now();
        if let Some(homing) = &self.homing {
            homing.note_yield(end - start);
        }
        if self.adapts {
            let (spins, quick) = (self.spins.load(Relaxed), self.quick_yields.load(Relaxed));
            let (spins, quick) = match has_let_another_run(end - start) {
                true => (spins / 4, 0),
                false if quick < QUICK_YIELDS_NEEDED => (spins, quick + 1),
                false => (MOST_SPINS.min(spins + SPINS_EARNED), quick),
            };
            self.spins.store(spins, Relaxed);
            self.quick_yields.store(quick, Relaxed);
            if (spins, quick) == (0, 0) {
                self.untimed_left.store(UNTIMED_YIELDS, Relaxed);
            }
        }
        Some(end)
    }
}

fn has_let_another_run(took: Duration) -> bool {
    took >= DOUBTFUL_YIELDS.end || took >= DOUBTFUL_YIELDS.start && has_been_displaced()
}

/// One wait's record of how long nothing has happened.
#[derive(Default)]
pub(super) struct Patience {
    events: Option<u32>,
    follows_event: bool,
    spins: u32,
    /// When the first timed yield since the last event ended.
    idle_since: Option<Instant>,
    exhausted: bool,
}

impl Patience {
    /// Starts afresh if the engine's count of events has moved; true on a wait's first turn.
    #[inline(always)]
    pub fn begin_turn(&mut self, events: u32) -> bool {
        let seen = self.events;
        if seen != Some(events) {
            *self = Self { events: Some(events), follows_event: seen.is_some(), ..Self::default() };
        }
        seen.is_none()
    }

    #[inline(always)]
    pub fn is_exhausted(&self) -> bool {
        self.exhausted
    }

    /// Lets a moment pass; true if that was by yielding.
    #[inline(always)]
    pub fn pause(&mut self, crowding: &Crowding) -> bool {
        // More often follows an event, so even a shared core is not given up before another look.
        if self.spins < crowding.spins.load(Relaxed) || self.follows_event {
            self.follows_event = false;
            self.spins += 1;
            pause_after(self.spins);
            return false;
        }
        self.spins = u32::MAX;
        if let Some(now) = crowding.yield_now() {
            self.exhausted = now - *self.idle_since.get_or_insert(now) > WAKEFULNESS;
        }
        true
    }
}
