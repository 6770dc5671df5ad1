//! Running active messages' handlers, outside the lock and on one thread at a time.

use super::{Caller, Guard, Pml};
use crate::{Place, Request, Signal};
use std::cell::Cell;
use std::io::Write;
use weft_btl::Rank;

thread_local! {
    static IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running a handler, and so must not block.
#[inline]
pub fn is_in_handler() -> bool {
    IN_HANDLER.get()
}

/// While a handler waits no other can run, so what it waits for may never come. Unwinding is no way
/// out, since the calls around it have buffers on loan.
pub(super) fn forbid_sleep_in_handler() {
    if is_in_handler() {
        let why = "an active message's handler made a call that blocks; handlers may only send";
        let _ = writeln!(std::io::stderr(), "weft: {why}");
        std::process::abort();
    }
}

impl Pml {
    pub(super) fn enter_as(&self, caller: Caller) -> Guard<'_> {
        match caller {
            Caller::User => self.lock(),
            Caller::Helper => self.visit(),
        }
    }

    /// Runs the sequels that are due, and the handlers of all that has arrived.
    #[inline(always)]
    pub(super) fn tend<'a>(&'a self, mut guard: Guard<'a>, caller: Caller) -> Guard<'a> {
        guard.follow_up();
        if let Some(mut desk) = guard.take_desk() {
            guard.step_out();
            IN_HANDLER.set(true);
            desk.run_handlers();
            IN_HANDLER.set(false);
            guard = self.enter_as(caller);
            guard.return_desk(desk);
        }
        guard
    }

    /// Sends a short active message if that can be done at once.
    #[inline(always)]
    pub fn try_activate(&self, peer: Rank, handler: u32, header: &[u8], data: &[u8]) -> bool {
        let mut guard = self.lock();
        let is_sent = guard.activate_express(peer, handler, header, data);
        self.see_off(guard);
        is_sent
    }

    /// Sends a short put if that can be done at once.
    #[inline(always)]
    pub fn try_put(&self, peer: Rank, place: Place, data: &[u8], signal: Option<Signal>) -> bool {
        let mut guard = self.lock();
        let is_sent = guard.put_express(peer, place, data, signal);
        self.see_off(guard);
        is_sent
    }

    #[inline(always)]
    fn see_off(&self, guard: Guard<'_>) {
        if guard.is_flushed() || is_in_handler() {
            guard.leave();
        } else {
            self.finish_send(guard, Request::SENT);
        }
    }

    /// Waits for a remote operation, and for its bytes to have left if no helper would see to that.
    pub fn wait_remote(&self, request: Request) -> Result<(), crate::Fault> {
        let ended = self.wait_until(|engine| engine.take_remote(request));
        self.see_off(self.lock());
        ended
    }
}
