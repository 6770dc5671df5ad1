//! Sleeping in a wait. One sleeper, the watcher, has the transports' descriptors; the others wait
//! for it or for any thread that makes something happen.

use super::handlers::forbid_sleep_in_handler;
use super::system::{clear, new_event, poll, signal, wake_all};
use super::{Critical, Guard, Pml, Shared};
use crate::{Doze, ProgressMode, Request};
use rustix::event::Timespec;
use rustix::time::{ClockId, clock_gettime};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use weft_btl::Wakeups;
use weft_btl::sync::AtomicU32;

/// Who is asleep. It is kept under the lock.
#[derive(Default)]
pub(super) struct Sleepers {
    any_unwoken: bool,
    pub has_watcher: bool,
    /// The engine's count of events when they fell asleep.
    events: u32,
    /// The nudges of those who sleep in a [`Bed`](super::Bed) and have not been woken.
    loners: Vec<Arc<OwnedFd>>,
    /// How many threads sleep in one.
    pub lone_threads: usize,
}

impl Sleepers {
    /// Whether a thread is sure to wake for whatever the transports have.
    pub fn keep_watch(&self) -> bool {
        self.has_watcher || self.lone_threads > 0
    }

    pub fn add_loner(&mut self, nudge: Arc<OwnedFd>, events: u32) {
        (self.any_unwoken, self.events) = (true, events);
        self.loners.push(nudge);
    }

    pub fn remove_loner(&mut self, nudge: &Arc<OwnedFd>) {
        self.loners.retain(|other| !Arc::ptr_eq(other, nudge));
    }
}

/// What sleepers sleep on.
pub(super) struct Alarms {
    /// Our own copies of the modules' descriptors, which thus outlive any sleep.
    pub traffic: Vec<OwnedFd>,
    pub rare: Vec<OwnedFd>,
    /// Wakes the watcher.
    pub nudge: OwnedFd,
    /// The other sleepers wait for this to change.
    pub generation: AtomicU32,
    last_due: AtomicI64,
}

fn copy_all(descriptors: impl Iterator<Item = RawFd>) -> io::Result<Vec<OwnedFd>> {
    // SAFETY: a module keeps its wake-ups open for as long as it lives, and the engine that owns
    // it is borrowed by the caller.
    let borrow = |raw| unsafe { BorrowedFd::borrow_raw(raw) };
    descriptors
        .filter(|&raw| raw != Wakeups::NONE)
        .map(|raw| borrow(raw).try_clone_to_owned())
        .collect()
}

impl Alarms {
    pub fn new(wakeups: impl Iterator<Item = Wakeups>) -> io::Result<Self> {
        let wakeups: Vec<Wakeups> = wakeups.collect();
        Ok(Self {
            traffic: copy_all(wakeups.iter().map(|wakeups| wakeups.traffic))?,
            rare: copy_all(wakeups.iter().map(|wakeups| wakeups.alarm))?,
            nudge: new_event()?,
            generation: AtomicU32::new(0),
            last_due: 0.into(),
        })
    }

    /// True at most once in each tick of the kernel's clock.
    pub fn is_due(&self) -> bool {
        let now = clock_gettime(ClockId::MonotonicCoarse);
        let now = now.tv_sec << 30 | now.tv_nsec;
        self.last_due.load(Relaxed) != now && self.last_due.swap(now, Relaxed) != now
    }
}

impl Pml {
    /// Sleeps until something happens. The caller has seen nothing happen since its last check.
    #[cold]
    pub(super) fn sleep<'a>(&'a self, mut guard: Guard<'a>, awaited: Request) -> Guard<'a> {
        forbid_sleep_in_handler();
        self.wake_sleepers(&mut guard.held);
        let watches = !guard.held.sleepers.has_watcher;
        if watches && !guard.arm() {
            return guard;
        }
        let Shared { engine, sleepers, .. } = &mut *guard.held;
        (sleepers.any_unwoken, sleepers.has_watcher) = (true, true);
        sleepers.events = engine.events();
        let generation = self.alarms.generation.load(Relaxed);
        let doze =
            Doze { awaited: engine.awaited(awaited), events: engine.events(), is_watcher: watches };
        guard.step_out();
        if !watches {
            self.sleep_behind_watcher(generation, doze);
            return self.lock();
        }
        self.sleep_as_watcher(doze);
        let mut guard = self.lock();
        guard.held.sleepers.has_watcher = false;
        clear(&self.alarms.nudge);
        // This is an event, so the other sleepers wake, and one of them can take over.
        guard.attend();
        guard
    }

    /// Wakes all sleepers if anything has happened since they fell asleep.
    #[inline(always)]
    pub(super) fn wake_sleepers(&self, shared: &mut Shared) {
        if shared.sleepers.any_unwoken {
            self.wake_if_stirred(shared);
        }
    }

    #[cold]
    fn wake_if_stirred(&self, Shared { engine, sleepers, .. }: &mut Shared) {
        if sleepers.events == engine.events() {
            return;
        }
        if sleepers.has_watcher {
            signal(&self.alarms.nudge);
        }
        sleepers.loners.drain(..).for_each(|nudge| signal(&nudge));
        self.alarms.generation.fetch_add(1, Relaxed);
        wake_all(&self.alarms.generation);
        sleepers.any_unwoken = false;
    }

    /// With no helper to watch for the transports' rare events, callers must look now and then.
    pub(super) fn attend_if_alone(&self, guard: &mut Guard) {
        if (guard.held.mode == ProgressMode::Polling || Critical::is_held())
            && poll(self.alarms.rare.iter(), Some(&Timespec::default())).contains(&true)
        {
            guard.attend();
        }
    }
}
