//! Sleeping for long, which an [`Observer`] gets to hear of.

use super::Pml;
use super::sleep::Alarms;
use super::system::{poll, wait_on};
use crate::{Doze, Observer};
use rustix::event::Timespec;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How often the observer hears of a watcher that stays asleep.
const PERIOD: Duration = Duration::from_millis(500);

impl Pml {
    /// Only the first call has any effect. With no observer, a sleep has no time-out.
    pub fn set_observer(&self, observer: Arc<dyn Observer>) {
        let _ = self.observer.set(observer);
    }

    /// Sleeps until a transport has something, or another thread has made something happen.
    pub(super) fn sleep_as_watcher(&self, doze: Doze) {
        let Alarms { traffic, rare, nudge, .. } = &self.alarms;
        let wakes = |limit: Option<&Timespec>| {
            poll(traffic.iter().chain(rare).chain([nudge]), limit).contains(&true)
        };
        let Some(observer) = self.observer.get() else {
            wakes(None);
            return;
        };
        let mut has_dozed = false;
        while !within_period(|left| wakes(Some(left))) {
            observer.dozing(self, doze);
            has_dozed = true;
        }
        if has_dozed {
            observer.woke();
        }
    }

    /// Sleeps until the sleepers are woken, which moves the count on from `generation`.
    pub(super) fn sleep_behind_watcher(&self, generation: u32, doze: Doze) {
        let current = &self.alarms.generation;
        let wakes = |limit: Option<&Timespec>| {
            wait_on(current, generation, limit);
            current.load(Relaxed) != generation
        };
        if let Some(observer) = self.observer.get() {
            if within_period(|left| wakes(Some(left))) {
                return;
            }
            observer.dozing(self, doze);
        }
        while !wakes(None) {}
    }
}

/// Whether `wakes` says so within one period, however often signals cut its sleep short.
fn within_period(wakes: impl Fn(&Timespec) -> bool) -> bool {
    let start = Instant::now();
    let mut left = Some(PERIOD);
    while let Some(limit) = left {
        if wakes(&limit.try_into().expect("the period is short")) {
            return true;
        }
        left = PERIOD.checked_sub(start.elapsed());
    }
    false
}
