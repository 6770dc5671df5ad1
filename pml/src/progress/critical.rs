//! Critical sections, which keep the helper thread out. They belong to the process rather than to
//! an engine, so that one can be entered before any engine exists.

use super::handlers::is_in_handler;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

struct Gate {
    sections: usize,
    helpers_inside: usize,
}

static GATE: Mutex<Gate> = Mutex::new(Gate { sections: 0, helpers_inside: 0 });
static CHANGED: Condvar = Condvar::new();

fn gate() -> MutexGuard<'static, Gate> {
    GATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While one exists, the helper thread does nothing.
pub struct Critical(());

impl Critical {
    /// Waits for the helper to end its turn. A handler need not, since no other can be running.
    pub fn enter() -> Self {
        let mut gate = gate();
        gate.sections += 1;
        drop(CHANGED.wait_while(gate, |gate| gate.helpers_inside > 0 && !is_in_handler()));
        Self(())
    }

    pub(super) fn is_held() -> bool {
        gate().sections > 0
    }
}

impl Drop for Critical {
    fn drop(&mut self) {
        gate().sections -= 1;
        CHANGED.notify_all();
    }
}

/// The helper's leave to take one turn.
pub(super) struct Admission(());

impl Admission {
    /// Waits for every critical section to end, unless the helper `is_stopping`.
    pub fn wait(is_stopping: impl Fn() -> bool) -> Option<Self> {
        let waited = CHANGED.wait_while(gate(), |gate| gate.sections > 0 && !is_stopping());
        let mut gate = waited.unwrap_or_else(PoisonError::into_inner);
        (gate.sections == 0).then(|| {
            gate.helpers_inside += 1;
            Self(())
        })
    }

    /// Has a helper that waits ask again whether it is stopping.
    pub fn reconsider() {
        let _gate = gate();
        CHANGED.notify_all();
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let mut gate = gate();
        gate.helpers_inside -= 1;
        if gate.sections > 0 {
            CHANGED.notify_all();
        }
    }
}
