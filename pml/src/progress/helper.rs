//! The helper thread, which keeps transfers moving while the program computes.
//!
//! A call that leaves work pending starts a timer, unless it runs already. When that fires and the
//! program is still making calls, the helper goes back to sleep without touching the engine. Only
//! when the program has stayed away does it take over. It also watches, always, for the transports'
//! rare events, such as a new connection or a peer's death.

use super::critical::Admission;
use super::lock::Held;
use super::system::{clear, new_timer, poll, spawn, start_timer};
use super::{Caller, Pml, Shared};
use crate::Sweep;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use weft_btl::sync::thread::JoinHandle;
use weft_btl::sync::{AtomicBool, Instant};

/// The helper thread's name.
pub const HELPER_THREAD: &str = "weft-helper";

const TICK: Duration = Duration::from_micros(700);
/// How long the helper polls a transfer that has gone quiet before it sleeps.
const LINGER: Duration = Duration::from_micros(50);

pub(super) struct Helper {
    timer: OwnedFd,
    /// Since the last tick, a thread of the program has driven progress.
    called: AtomicBool,
    /// Since the last tick, a call has left work pending.
    wanted: AtomicBool,
    stopping: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Helper {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            timer: new_timer()?,
            called: AtomicBool::new(false),
            wanted: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            thread: Mutex::new(None),
        })
    }

    #[inline(always)]
    pub fn note_call(&self) {
        self.called.store(true, Relaxed);
    }

    /// Sees to it that the helper looks in soon.
    #[inline(always)]
    pub fn request(&self, shared: &mut Shared) {
        self.wanted.store(true, Relaxed);
        if !shared.help_is_arranged {
            shared.help_is_arranged = true;
            // What the program has done so far is no reason to put off the first look.
            self.called.store(false, Relaxed);
            self.wake_after(TICK);
        }
    }

    #[cold]
    fn wake_after(&self, delay: Duration) {
        start_timer(&self.timer, delay);
    }
}

/// Runs `spawn` with all signals blocked, which the thread that it starts inherits.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` fills `all` before it is read, and `pthread_sigmask` fills `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = spawn();
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    spawned
}

impl Pml {
    pub(super) fn start_helper(self: &Arc<Self>) -> io::Result<()> {
        let pml = Arc::clone(self);
        let thread = with_signals_blocked(|| spawn(HELPER_THREAD, move || pml.help()))?;
        *self.helper.thread.lock().unwrap_or_else(PoisonError::into_inner) = Some(thread);
        Ok(())
    }

    pub(super) fn stop_helper(&self) {
        let Some(thread) = self.helper.thread.lock().unwrap_or_else(PoisonError::into_inner).take()
        else {
            return;
        };
        let mut guard = self.lock();
        guard.held.help_is_arranged = true;
        self.helper.stopping.store(true, SeqCst);
        self.helper.wake_after(Duration::from_nanos(1));
        drop(guard);
        Admission::reconsider();
        if let Err(panic) = thread.join() {
            std::panic::resume_unwind(panic);
        }
    }

    fn help(&self) {
        let Helper { timer, called, wanted, stopping, .. } = &self.helper;
        let mut armed = false;
        while !stopping.load(SeqCst) {
            let traffic = self.alarms.traffic.iter().filter(|_| armed);
            let ready = poll([timer].into_iter().chain(&self.alarms.rare).chain(traffic), None);
            let (ticked, alarmed) = (ready[0], ready[1..].contains(&true));
            if ticked {
                clear(timer);
            }
            if ticked && !alarmed && called.load(Relaxed) && wanted.swap(false, Relaxed) {
                called.store(false, Relaxed);
                self.helper.wake_after(TICK);
                armed = false;
            } else {
                armed = self.look_in(alarmed);
            }
        }
    }

    /// Does what the program is not doing; true if the transports are left armed for the helper.
    fn look_in(&self, mut alarmed: bool) -> bool {
        let mut last_event = None;
        loop {
            let Some(_admission) = Admission::wait(|| self.helper.stopping.load(SeqCst)) else {
                return false;
            };
            let mut held = Held::visit(self);
            let before = held.engine.events();
            if std::mem::take(&mut alarmed) {
                held.engine.attend();
            }
            let next = self.next_step(&mut held, before, &mut last_event);
            self.wake_sleepers(&mut held);
            held.help_is_arranged =
                self.helper.stopping.load(SeqCst) || next != Step::Rest && next != Step::Watch;
            let (hooked, events) = (held.engine.has_hook_users(), held.engine.events());
            drop(held);
            match next {
                Step::Rest => return false,
                Step::Watch => return true,
                Step::Tick => {
                    self.helper.wake_after(TICK);
                    return false;
                }
                Step::Poll if hooked => self.run_hook(Caller::Helper),
                Step::Poll => {}
            }
            if last_event.is_some_and(|(seen, _)| seen == events) {
                std::thread::yield_now();
            }
        }
    }

    fn next_step(
        &self,
        shared: &mut Shared,
        before: u32,
        last_event: &mut Option<(u32, Instant)>,
    ) -> Step {
        let Helper { called, wanted, stopping, .. } = &self.helper;
        if stopping.load(SeqCst) || shared.sleepers.keep_watch() {
            return Step::Rest;
        }
        if called.swap(false, Relaxed) {
            // A call that is still in progress asks for help as it ends, if it must.
            let has_work = wanted.swap(false, Relaxed) || shared.engine.events() != before;
            return if has_work { Step::Tick } else { Step::Rest };
        }
        let engine = &mut shared.engine;
        engine.progress(Sweep::Full);
        let happened = engine.events() != before;
        if engine.is_transferring() {
            let (_, since) = match *last_event {
                Some(last @ (events, _)) if events == engine.events() => last,
                _ => *last_event.insert((engine.events(), Instant::now())),
            };
            return if since.elapsed() > LINGER && engine.arm() { Step::Watch } else { Step::Poll };
        }
        // Eager messages are gathered once a tick, rather than each waking us.
        match engine.needs_progress() {
            _ if happened => Step::Tick,
            true if engine.arm() => Step::Watch,
            true => Step::Tick,
            false => Step::Rest,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// Take another turn at once.
    Poll,
    /// Look in again after a tick.
    Tick,
    /// Sleep until the transports have something.
    Watch,
    /// Sleep until a call asks for help.
    Rest,
}
