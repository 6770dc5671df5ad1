//! Sleeping on one's own: for waits with a time limit, and for a runtime's event loop.
//!
//! Such a sleeper never stands in for others, as the watcher does, since an event loop may be
//! suspended at any time. It watches the transports itself, and has a nudge of its own.

use super::system::{clear, new_event, poll};
use super::{Guard, Pml};
use rustix::event::Timespec;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// One sleeper's place.
pub struct Bed<'a> {
    pml: &'a Pml,
    nudge: Arc<OwnedFd>,
}

impl<'a> Bed<'a> {
    pub fn new(pml: &'a Pml) -> io::Result<Self> {
        Ok(Self { pml, nudge: Arc::new(new_event()?) })
    }

    /// After [`lie_down`](Self::lie_down), one of these is readable once anything has happened.
    pub fn descriptors(&self) -> impl Iterator<Item = &OwnedFd> {
        self.transports().chain([&*self.nudge])
    }

    fn transports(&self) -> impl Iterator<Item = &'a OwnedFd> {
        self.pml.alarms.traffic.iter().chain(&self.pml.alarms.rare)
    }

    /// Prepares to sleep; false if there is work to do first. The caller has seen nothing happen
    /// since its last check.
    pub fn lie_down(&self, guard: &mut Guard) -> bool {
        self.pml.wake_sleepers(&mut guard.held);
        let is_armed = guard.arm();
        if is_armed {
            let events = guard.events();
            guard.held.sleepers.add_loner(Arc::clone(&self.nudge), events);
        }
        is_armed
    }

    /// Ends a sleep.
    pub fn get_up(&self) -> Guard<'a> {
        let is_called = poll(self.transports(), Some(&Timespec::default())).contains(&true);
        let mut guard = self.pml.lock();
        guard.held.sleepers.remove_loner(&self.nudge);
        clear(&self.nudge);
        // Attending is an event. If a mere nudge led to it, two sleepers could keep each other up.
        if is_called {
            guard.attend();
        }
        guard
    }

    /// Sleeps on this thread until something happens, for `limit` at most.
    pub(super) fn sleep(&self, mut guard: Guard<'a>, limit: Duration) -> Guard<'a> {
        if !self.lie_down(&mut guard) {
            return guard;
        }
        guard.held.sleepers.lone_threads += 1;
        guard.step_out();
        poll(self.descriptors(), limit.try_into().ok().as_ref());
        let mut guard = self.get_up();
        guard.held.sleepers.lone_threads -= 1;
        guard
    }
}
