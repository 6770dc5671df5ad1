//! Sharing the engine among threads, and keeping it moving.

mod bed;
mod calls;
mod critical;
mod doze;
mod handlers;
mod helper;
mod homing;
mod lock;
#[cfg(all(test, feature = "loom"))]
mod models;
mod patience;
mod scattered;
mod sleep;
#[cfg_attr(feature = "loom", path = "models/system.rs")]
mod system;
mod tasks;
mod timed;

pub use bed::Bed;
pub use critical::Critical;
pub use handlers::is_in_handler;
pub use helper::{HELPER_THREAD, with_signals_blocked};

use crate::{Engine, Observer, ProgressMode, Setup};
use helper::Helper;
use lock::{BiasedLock, Guarded, Held};
use patience::Crowding;
use sleep::{Alarms, Sleepers};
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};
use weft_btl::fence::Heavy;

/// Who runs the progress hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// One of the program's threads, inside a call.
    User,
    /// The helper thread, on which the program's own callbacks must not run.
    Helper,
}

/// Advances the work of a layer above. It runs outside the lock, on any thread, and must not block.
pub type Hook = Box<dyn Fn(Caller) + Send + Sync>;

/// An [`Engine`] that any thread may use and wait on.
pub struct Pml {
    shared: BiasedLock<Shared>,
    hook: OnceLock<Hook>,
    observer: OnceLock<Arc<dyn Observer>>,
    crowding: Crowding,
    alarms: Alarms,
    helper: Helper,
}

// SAFETY: it answers a field that is never replaced.
unsafe impl Guarded for Pml {
    type Value = Shared;

    #[inline(always)]
    fn biased_lock(&self) -> &BiasedLock<Shared> {
        &self.shared
    }
}

/// All that is under the lock.
pub struct Shared {
    engine: Engine,
    sleepers: Sleepers,
    mode: ProgressMode,
    /// The helper's timer runs, or there is no helper to ask for.
    help_is_arranged: bool,
}

/// The engine, locked. The holder must not block, nor lock again, nor run the program's code.
pub struct Guard<'a> {
    held: Held<'a, Pml>,
}

impl Pml {
    /// Registers for the kernel's fences, which is a thousand times quicker before any thread starts.
    pub fn prepare_process() {
        let _ = (Heavy::among_threads(), Heavy::among_processes());
    }

    /// Starts in polling mode. If the host has more ranks than cores, `place` is ours among them.
    pub fn new(setup: Setup, place: Option<u32>) -> io::Result<Arc<Self>> {
        let crowding = Crowding::new(place, setup.params.yield_when_idle);
        let engine = Engine::new(setup);
        let alarms = Alarms::new(engine.wakeups())?;
        let shared = Shared {
            engine,
            sleepers: Sleepers::default(),
            mode: ProgressMode::Polling,
            help_is_arranged: true,
        };
        Ok(Arc::new(Self {
            shared: BiasedLock::new(shared),
            hook: OnceLock::new(),
            observer: OnceLock::new(),
            crowding,
            alarms,
            helper: Helper::new()?,
        }))
    }

    /// Raises the progress mode to `wanted`, and answers the mode in force. It is never lowered.
    pub fn raise_mode(self: &Arc<Self>, wanted: ProgressMode) -> io::Result<ProgressMode> {
        let mut guard = self.lock();
        if (guard.held.mode, wanted) == (ProgressMode::Polling, ProgressMode::Interrupt) {
            self.start_helper()?;
            guard.hold_sends();
            (guard.held.mode, guard.held.help_is_arranged) = (wanted, false);
        }
        Ok(guard.held.mode)
    }

    /// Sets what runs after each turn of progress while the engine has hook users.
    /// Only the first call has any effect.
    pub fn set_hook(&self, hook: Hook) {
        let _ = self.hook.set(hook);
    }

    fn run_hook(&self, caller: Caller) {
        self.tend(self.enter_as(caller), caller).step_out();
        if let Some(hook) = self.hook.get() {
            hook(caller);
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_> {
        Guard { held: Held::enter(self) }
    }

    /// Locks, if that takes no more than two stores.
    #[inline(always)]
    fn lock_if_favoured(&self) -> Option<Guard<'_>> {
        Some(Guard { held: Held::enter_if_favoured(self)? })
    }

    /// Locks for a thread that comes seldom, so that the usual one stays quick.
    pub fn visit(&self) -> Guard<'_> {
        Guard { held: Held::visit(self) }
    }

    pub fn mode(&self) -> ProgressMode {
        self.lock().held.mode
    }

    /// Stops the helper and closes the transports. Every later operation fails.
    pub fn close(&self) {
        self.stop_helper();
        let mut guard = self.lock();
        guard.held.help_is_arranged = true;
        guard.close();
    }
}

impl Guard<'_> {
    /// Unlocks as dropping does, but without a call.
    #[inline(always)]
    fn leave(mut self) {
        self.arrange_help();
        self.step_out();
    }

    #[inline(always)]
    fn arrange_help(&mut self) {
        if self.held.engine.needs_progress() {
            self.held.owner().helper.request(&mut self.held);
        }
    }

    /// Unlocks for a moment inside a call, which will see to the work that is pending itself.
    #[inline(always)]
    fn step_out(self) {
        let this = std::mem::ManuallyDrop::new(self);
        // SAFETY: `this` is never dropped or used again, so `held` is moved out just once.
        let mut held = unsafe { std::ptr::read(&this.held) };
        held.owner().wake_sleepers(&mut held);
    }
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.arrange_help();
        self.held.owner().wake_sleepers(&mut self.held);
    }
}

impl Deref for Guard<'_> {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        &self.held.engine
    }
}

impl DerefMut for Guard<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.held.engine
    }
}
