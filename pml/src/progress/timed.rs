//! Waits with a time limit. They may end by themselves, so no observer hears of them.

use super::patience::Patience;
use super::{Bed, Caller, Guard, Pml};
use crate::protocol::Goal;
use crate::{Engine, ProgressMode, Request};
use std::time::{Duration, Instant};
use weft_btl::sync::{let_stores_land, pause_after};

/// Turns between two looks at the clock, in a wait that is kept too busy to yield.
const TURNS_PER_LOOK: u32 = 16;
/// Polls in a row, after an event, with the lock held.
const SPINS: u32 = 256;

impl Pml {
    /// Like [`wait_until`](Self::wait_until), but it drives progress before it first asks, and
    /// gives up after `limit`.
    #[inline(always)]
    pub fn wait_within<T>(
        &self,
        limit: Option<Duration>,
        mut ready: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Option<T> {
        let mut clock = Clock { limit, start: None, turns: 0 };
        let (mut patience, mut seen) = (Patience::default(), None);
        let mut guard = self.lock();
        self.helper.note_call();
        // A loop of waits that all end at once must still notice a new peer.
        if guard.held.mode == ProgressMode::Polling && self.alarms.is_due() {
            self.attend_if_alone(&mut guard);
        }
        let_stores_land();
        guard.sweep(&mut Goal::Everything);
        loop {
            guard = self.tend(guard, Caller::User);
            if let Some(result) = ready(&mut guard) {
                guard.leave();
                return Some(result);
            }
            let is_fresh = seen.replace(guard.events()) != Some(guard.events());
            if is_fresh && self.hook.get().is_none() {
                if clock.has_run_out(false) {
                    return None;
                }
                self.spin_holding(&mut guard);
            } else {
                guard = self.take_timed_turn(guard, &mut patience, &mut clock)?;
            }
        }
    }

    #[inline(never)]
    fn take_timed_turn<'a>(
        &'a self,
        mut guard: Guard<'a>,
        patience: &mut Patience,
        clock: &mut Clock,
    ) -> Option<Guard<'a>> {
        patience.begin_turn(guard.events());
        if patience.is_exhausted() {
            *patience = Patience::default();
            guard = match clock.left().map(|left| (left, Bed::new(self))) {
                None => self.sleep(guard, Request::SENT),
                Some((Duration::ZERO, _)) => return None,
                Some((left, Ok(bed))) => bed.sleep(guard, left),
                // With no descriptor to spare, the wait goes on by yielding.
                Some((_, Err(_))) => guard,
            };
            guard.sweep(&mut Goal::Everything);
            return Some(guard);
        }
        let hook = self.hook.get().filter(|_| guard.has_hook_users());
        guard.step_out();
        hook.inspect(|hook| hook(Caller::User));
        let yielded = patience.pause(&self.crowding);
        self.helper.note_call();
        let mut guard = self.lock();
        if yielded {
            self.attend_if_alone(&mut guard);
        }
        guard.sweep(&mut Goal::Request(Request::SENT));
        (!clock.has_run_out(yielded)).then_some(guard)
    }

    /// Polls until something happens or another thread wants the lock, but not for long.
    #[inline(always)]
    fn spin_holding(&self, guard: &mut Guard) {
        self.wake_sleepers(&mut guard.held);
        self.helper.note_call();
        let_stores_land();
        let events = guard.events();
        for turn in 0..self.crowding.spins().clamp(1, SPINS) {
            guard.poll(&mut Goal::Request(Request::SENT));
            guard.settle();
            if guard.events() != events || guard.held.is_contested() {
                return;
            }
            pause_after(turn);
        }
    }
}

/// It starts at the first look, so that a short wait never reads the time.
struct Clock {
    limit: Option<Duration>,
    start: Option<Instant>,
    turns: u32,
}

impl Clock {
    fn left(&mut self) -> Option<Duration> {
        Some(self.limit?.saturating_sub(self.start.get_or_insert_with(Instant::now).elapsed()))
    }

    #[inline(always)]
    fn has_run_out(&mut self, must_look: bool) -> bool {
        self.turns = self.turns.wrapping_add(1);
        let looks = must_look || self.turns.is_multiple_of(TURNS_PER_LOOK);
        (if looks { self.left() } else { self.limit }) == Some(Duration::ZERO)
    }
}
