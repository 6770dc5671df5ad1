//! The calls that programs make: blocking ones, and tests.

use super::patience::Patience;
use super::{Caller, Guard, Pml};
use crate::protocol::{Direct, Goal};
use crate::{
    Engine, Envelope, Outcome, Pattern, ProgressMode, Request, SendMode, Stale, Status, out_of_line,
};
use weft_btl::Rank;
use weft_btl::hint::likely;
use weft_btl::sync::{let_stores_land, pause_after};
use weft_datatype::{Buffer, Bytes};

impl Pml {
    /// Sends to the rank `peer` of the job, and returns when the buffer may be reused.
    #[inline(always)]
    pub fn send(&self, peer: Rank, envelope: Envelope, buffer: Buffer, mode: SendMode) -> Status {
        match buffer.into_bytes() {
            Ok(bytes) => self.send_contiguous(peer, envelope, bytes, mode),
            Err(buffer) => self.send_scattered(peer, envelope, &buffer, mode),
        }
    }

    #[inline(always)]
    pub(super) fn send_contiguous(
        &self,
        peer: Rank,
        envelope: Envelope,
        bytes: Bytes,
        mode: SendMode,
    ) -> Status {
        let Some(mut guard) = self.lock_if_favoured() else {
            return out_of_line(move || self.send_in_full(peer, envelope, bytes.into(), mode));
        };
        if mode != SendMode::Standard
            || !guard.send_express(peer, envelope, bytes.as_slice(), false)
        {
            return out_of_line(move || {
                self.send_by_request(guard, peer, envelope, bytes.into(), mode)
            });
        }
        if guard.is_flushed() {
            guard.leave();
        } else {
            self.finish_send(guard, Request::SENT);
        }
        Status::SENT
    }

    pub(super) fn send_in_full(
        &self,
        peer: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> Status {
        let mut guard = self.lock();
        let request = guard.isend(peer, envelope, buffer, mode);
        self.finish_send(guard, request)
    }

    fn send_by_request(
        &self,
        mut guard: Guard<'_>,
        peer: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> Status {
        let request = guard.send_in_turn(peer, envelope, buffer, mode);
        self.finish_send(guard, request)
    }

    #[inline(never)]
    pub(super) fn finish_send(&self, guard: Guard<'_>, request: Request) -> Status {
        // With no helper, bytes left in a transport would stay there until the next call.
        let must_flush = guard.held.mode == ProgressMode::Polling;
        self.wait_holding(guard, request, |engine| {
            if must_flush && engine.holds_bytes() { None } else { take_own(engine, request) }
        })
    }

    #[inline(always)]
    pub fn recv(&self, pattern: Pattern, buffer: Buffer) -> Status {
        match buffer.into_bytes() {
            Ok(room) => self.recv_contiguous(pattern, room),
            Err(buffer) => self.recv_scattered(pattern, &buffer),
        }
    }

    #[inline(always)]
    pub(super) fn recv_contiguous(&self, pattern: Pattern, room: Bytes) -> Status {
        let Some(mut guard) = self.lock_if_favoured() else {
            return out_of_line(move || self.recv_in_full(self.lock(), pattern, room));
        };
        if !guard.is_clear_for(pattern) {
            return out_of_line(move || self.recv_in_full(guard, pattern, room));
        }
        self.recv_directly(guard, &mut Goal::Direct(Direct::postable(pattern, room)), room)
    }

    #[inline]
    fn recv_in_full(&self, mut guard: Guard<'_>, pattern: Pattern, room: Bytes) -> Status {
        if !guard.admits_direct(pattern) {
            return self.recv_arrived(guard, pattern, room);
        }
        self.recv_directly(guard, &mut Goal::Direct(Direct::postable(pattern, room)), room)
    }

    /// For a receive whose message is likely to be here already.
    #[inline(never)]
    fn recv_arrived(&self, mut guard: Guard<'_>, pattern: Pattern, room: Bytes) -> Status {
        let Some(status) = guard.recv_at_once(pattern, room) else {
            return self.recv_by_request(guard, pattern, room.into());
        };
        self.helper.note_call();
        guard.settle();
        guard.leave();
        status
    }

    /// Spins with the lock held, until the message comes or another thread wants that or the core.
    #[inline(always)]
    fn recv_directly(&self, mut guard: Guard<'_>, goal: &mut Goal, room: Bytes) -> Status {
        self.helper.note_call();
        guard.settle();
        if likely(self.crowding.spins() > 0) {
            let_stores_land();
        }
        let mut spins = 0;
        while goal.is_open() {
            guard.poll(goal);
            guard.settle();
            spins += 1;
            if !goal.is_open() || spins >= self.crowding.spins() || guard.held.is_contested() {
                break;
            }
            pause_after(spins);
        }
        let Some(status) = goal.status(room) else { return self.recv_after_all(guard, goal, room) };
        guard.leave();
        status
    }

    #[inline(never)]
    fn recv_after_all(&self, mut guard: Guard<'_>, goal: &mut Goal, room: Bytes) -> Status {
        self.yield_holding(&mut guard, goal);
        if let Some(status) = goal.status(room) {
            guard.leave();
            return status;
        }
        let request = match *goal {
            Goal::Request(request) => request,
            Goal::Direct(direct) | Goal::Closed(direct) => {
                guard.irecv(direct.pattern, direct.room.into())
            }
            Goal::Everything | Goal::Served(..) => unreachable!("it began as a direct receive"),
        };
        self.wait_holding(guard, request, |engine| take_own(engine, request))
    }

    /// Where ranks outnumber cores, a direct receive stays one through a few yields. After each the
    /// caches are cold, so a request would take a tenth of the time.
    #[inline(always)]
    fn yield_holding(&self, guard: &mut Guard<'_>, goal: &mut Goal) {
        for _ in 0..self.crowding.yields_under_lock() {
            let has_other_duties =
                guard.has_hook_users() || guard.held.mode == ProgressMode::Polling;
            if !goal.is_open() || has_other_duties || guard.held.is_contested() {
                return;
            }
            self.wake_sleepers(&mut guard.held);
            self.crowding.yield_now();
            self.helper.note_call();
            guard.poll(goal);
            guard.settle();
        }
    }

    #[inline(never)]
    pub(super) fn recv_by_request(
        &self,
        mut guard: Guard<'_>,
        pattern: Pattern,
        buffer: Buffer,
    ) -> Status {
        let request = guard.irecv(pattern, buffer);
        self.wait_holding(guard, request, |engine| take_own(engine, request))
    }

    /// Sends and receives at once. The status is the receive's, unless only the send failed.
    #[inline(always)]
    pub fn sendrecv(
        &self,
        peer: Rank,
        envelope: Envelope,
        outgoing: Buffer,
        pattern: Pattern,
        incoming: Buffer,
    ) -> Status {
        let (bytes, room) = match (outgoing.into_bytes(), incoming.into_bytes()) {
            (Ok(bytes), Ok(room)) => (bytes, room),
            (outgoing, incoming) => {
                let [outgoing, incoming] =
                    [outgoing, incoming].map(|it| it.map_or_else(|buffer| buffer, Buffer::from));
                return out_of_line(move || {
                    self.exchange_by_requests(
                        self.lock(),
                        (peer, envelope, outgoing),
                        pattern,
                        incoming,
                    )
                });
            }
        };
        let in_full = move |guard| {
            self.exchange_by_requests(guard, (peer, envelope, bytes.into()), pattern, room.into())
        };
        let Some(mut guard) = self.lock_if_favoured() else {
            return out_of_line(move || in_full(self.lock()));
        };
        if guard.is_clear_for(pattern) {
            if guard.would_return(peer, envelope, pattern) {
                guard.leave();
                room.fill(bytes.as_slice());
                return Status::received(envelope, bytes.len(), room.len());
            }
            // A message to this rank itself would arrive before the receive has begun.
            if !guard.is_self(peer) && guard.send_express(peer, envelope, bytes.as_slice(), false) {
                let goal = &mut Goal::Direct(Direct::postable(pattern, room));
                return self.recv_directly(guard, goal, room);
            }
        }
        out_of_line(move || in_full(guard))
    }

    #[inline(never)]
    fn exchange_by_requests(
        &self,
        mut guard: Guard<'_>,
        (peer, envelope, outgoing): (Rank, Envelope, Buffer),
        pattern: Pattern,
        incoming: Buffer,
    ) -> Status {
        let receive = guard.irecv(pattern, incoming);
        let send = guard.isend(peer, envelope, outgoing, SendMode::Standard);
        let sent = self.finish_send(guard, send);
        let mut guard = self.lock();
        if sent.outcome != Outcome::Done {
            guard.cancel(receive);
        }
        let received = self.wait_holding(guard, receive, |engine| take_own(engine, receive));
        if sent.outcome == Outcome::Done {
            received
        } else {
            Status { outcome: sent.outcome, ..received }
        }
    }

    #[inline(always)]
    pub fn isend(&self, peer: Rank, envelope: Envelope, buffer: Buffer, mode: SendMode) -> Request {
        self.start(
            buffer,
            #[inline(always)]
            move |engine, bytes| engine.isend_express(peer, envelope, bytes, mode),
            move |engine, buffer| engine.send_in_turn(peer, envelope, buffer, mode),
        )
    }

    #[inline(always)]
    pub fn irecv(&self, pattern: Pattern, buffer: Buffer) -> Request {
        self.start(
            buffer,
            #[inline(always)]
            move |engine, room| engine.irecv_express(pattern, room),
            #[inline(always)]
            move |engine, buffer| engine.irecv(pattern, buffer),
        )
    }

    /// Starts an operation by its shortcut or else in full. No slow path leads back to the quick
    /// one, which thus need not keep its values across a call.
    #[inline(always)]
    fn start(
        &self,
        buffer: Buffer,
        express: impl FnOnce(&mut Engine, Bytes) -> Option<Request>,
        in_full: impl FnOnce(&mut Engine, Buffer) -> Request,
    ) -> Request {
        let bytes = match buffer.into_bytes() {
            Ok(bytes) => bytes,
            Err(buffer) => return out_of_line(move || in_full(&mut self.lock(), buffer)),
        };
        let Some(mut guard) = self.lock_if_favoured() else {
            return out_of_line(move || {
                let engine = &mut self.lock();
                express(engine, bytes).unwrap_or_else(|| in_full(engine, bytes.into()))
            });
        };
        let Some(request) = express(&mut guard, bytes) else {
            return out_of_line(move || in_full(&mut *{ guard }, bytes.into()));
        };
        guard.leave();
        request
    }

    /// Waits for a request, and frees it.
    #[inline(always)]
    pub fn wait(&self, request: Request) -> Result<Status, Stale> {
        self.wait_holding(self.lock(), request, |engine| engine.take(request).transpose())
    }

    /// Drives progress until `ready` answers. It is asked under the lock, after every event.
    #[inline(always)]
    pub fn wait_until<T>(&self, ready: impl FnMut(&mut Engine) -> Option<T>) -> T {
        self.wait_holding(self.lock(), Request::SENT, ready)
    }

    #[inline(always)]
    fn wait_holding<'a, T>(
        &'a self,
        mut guard: Guard<'a>,
        awaited: Request,
        mut ready: impl FnMut(&mut Engine) -> Option<T>,
    ) -> T {
        self.helper.note_call();
        guard.settle();
        let mut patience = Patience::default();
        loop {
            if let Some(result) = ready(&mut guard) {
                guard.leave();
                return result;
            }
            guard = self.take_turn(guard, awaited, &mut patience);
        }
    }

    /// One turn of a wait: a pause of whatever length is due, and then a sweep.
    #[inline(never)]
    fn take_turn<'a>(
        &'a self,
        mut guard: Guard<'a>,
        awaited: Request,
        patience: &mut Patience,
    ) -> Guard<'a> {
        let is_first = patience.begin_turn(guard.events());
        if patience.is_exhausted() {
            *patience = Patience::default();
            guard = self.sleep(guard, awaited);
            guard.sweep(&mut Goal::Everything);
            return guard;
        }
        if !is_first {
            let hooked = guard.has_hook_users();
            guard.step_out();
            if hooked {
                self.run_hook(Caller::User);
            }
            let yielded = patience.pause(&self.crowding);
            self.helper.note_call();
            guard = self.lock();
            if yielded {
                self.attend_if_alone(&mut guard);
            }
        }
        guard.sweep(&mut Goal::Request(awaited));
        guard
    }

    /// Takes in all that has arrived, runs the hook, and then calls `check` under the lock.
    #[inline(always)]
    pub fn test<T>(&self, check: impl FnOnce(&mut Engine) -> T) -> T {
        let mut guard = self.lock();
        self.helper.note_call();
        let before = guard.events();
        guard.sweep(&mut Goal::Everything);
        let idle = guard.events() == before;
        if !(likely(!self.crowding.is_time_to_yield(idle))
            && likely(!guard.has_hook_users())
            && likely(guard.held.mode == ProgressMode::Interrupt))
        {
            guard = self.prolong_test(guard, idle);
        }
        let result = check(&mut guard);
        guard.leave();
        result
    }

    /// A test for whether it is plain that no message matches `pattern`. If not, only a probe tells.
    #[inline(always)]
    pub fn finds_nothing(&self, pattern: Pattern) -> bool {
        self.test(
            #[inline(always)]
            move |engine| engine.would_wait(pattern),
        )
    }

    #[inline(never)]
    fn prolong_test<'a>(&'a self, mut guard: Guard<'a>, idle: bool) -> Guard<'a> {
        if self.alarms.is_due() {
            self.attend_if_alone(&mut guard);
        }
        let hooked = guard.has_hook_users();
        guard.step_out();
        if hooked {
            self.run_hook(Caller::User);
        }
        if idle {
            self.crowding.yield_if_due();
        }
        self.lock()
    }
}

/// The status of a request that no other thread knows of.
#[inline(always)]
fn take_own(engine: &mut Engine, request: Request) -> Option<Status> {
    engine.take(request).expect("the request is this call's own")
}
