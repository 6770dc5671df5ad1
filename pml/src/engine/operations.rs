//! Starting receives, and finishing and probing for messages.

use super::Engine;
use crate::request::State;
use crate::{Message, Outcome, Pattern, Request, Stale, Status, Sweep};
use weft_btl::hint::likely;
use weft_datatype::{Buffer, Bytes};

impl Engine {
    /// Whether a blocking receive is likely to be served as a direct one.
    #[inline(always)]
    pub(crate) fn admits_direct(&mut self, pattern: Pattern) -> bool {
        (self.hook_users == 0 || self.only_stands_by()) && self.protocol.admits_direct(pattern)
    }

    /// Whether [`admits_direct`](Self::admits_direct) holds at a glance.
    #[inline(always)]
    pub(crate) fn is_clear_for(&mut self, pattern: Pattern) -> bool {
        likely(self.hook_users == 0) && self.would_wait(pattern)
    }

    #[inline(always)]
    pub(crate) fn would_wait(&mut self, pattern: Pattern) -> bool {
        self.protocol.would_wait(pattern)
    }

    /// Starts a receive, unless it needs more than a place at the end of the queue.
    #[inline(always)]
    pub(crate) fn irecv_express(&mut self, pattern: Pattern, room: Bytes) -> Option<Request> {
        self.protocol.post_express(pattern, room)
    }

    /// Receives a message that has already come whole.
    #[inline(always)]
    pub(crate) fn recv_at_once(&mut self, pattern: Pattern, room: Bytes) -> Option<Status> {
        self.protocol.receive_at_once(pattern, room)
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn irecv(&mut self, pattern: Pattern, buffer: Buffer) -> Request {
        let request = self.protocol.receive(pattern, buffer);
        self.answer();
        request
    }

    /// Carries out the work that a call has just queued, if any.
    #[inline]
    pub(super) fn answer(&mut self) {
        if self.protocol.peers.unsettled {
            self.stir();
            self.pump();
        }
    }

    /// The status of a request, if it is complete. The request lives on.
    #[inline]
    pub fn peek(&self, request: Request) -> Result<Option<Status>, Stale> {
        self.protocol.requests.peek(request)
    }

    /// The status of a request, if it is complete, in which case the request is freed.
    #[inline]
    pub fn take(&mut self, request: Request) -> Result<Option<Status>, Stale> {
        self.protocol.requests.take(request)
    }

    /// Like [`take`](Self::take), but it frees the request only if that went well.
    #[inline(always)]
    pub fn take_if_done(&mut self, request: Request) -> Result<Option<Status>, Stale> {
        self.protocol.requests.take_if(request, |status| status.outcome == Outcome::Done)
    }

    /// Tries to cancel. The request completes either way, and its status says which.
    pub fn cancel(&mut self, request: Request) {
        self.protocol.cancel(request);
        self.stir();
        self.answer();
        // Programs expect the fate of a send to themselves to be known at once.
        while self.protocol.destination(request) == Some(self.rank) && self.progress(Sweep::Full) {}
    }

    /// Frees a request once it is complete. Its operation goes on.
    pub fn release(&mut self, request: Request) {
        self.protocol.requests.release(request);
    }

    /// The message that a receive would match now. If none ever can, the outcome is `PeerLost`.
    #[inline(always)]
    pub fn probe(&mut self, pattern: Pattern) -> Option<Status> {
        self.glance(pattern).or_else(|| self.miss(pattern))
    }

    /// A probe that nobody will wait on, and that a deadlock report thus need not know of.
    #[inline(always)]
    pub fn glance(&mut self, pattern: Pattern) -> Option<Status> {
        self.protocol.probe(pattern).map(|(_, status)| status)
    }

    /// Probes, and sets the message aside for [`irecv_claimed`](Self::irecv_claimed).
    pub fn claim(&mut self, pattern: Pattern) -> Option<(Message, Status)> {
        self.protocol.claim(pattern).or_else(|| self.miss(pattern))
    }

    #[inline(always)]
    fn miss<T>(&mut self, pattern: Pattern) -> Option<T> {
        self.missed_probe = Some((self.turn, pattern));
        None
    }

    /// Starts to receive a message that was set aside.
    pub fn irecv_claimed(&mut self, message: Message, buffer: Buffer) -> Result<Request, Stale> {
        let request = self.protocol.receive_claimed(message, buffer);
        self.answer();
        request
    }

    /// Returns a message that was set aside to its place among the others.
    pub fn unclaim(&mut self, message: Message) {
        self.protocol.unclaim(message);
        self.stir();
        self.answer();
    }

    /// A request that stays incomplete until [`finish_manual`](Self::finish_manual).
    pub fn begin_manual(&mut self) -> Request {
        self.protocol.requests.begin(State::Running)
    }

    /// Completes a request from [`begin_manual`](Self::begin_manual), unless it is so already.
    pub fn finish_manual(&mut self, request: Request, status: Status) {
        if let Some(State::Running) = self.protocol.requests.state(request) {
            self.protocol.requests.finish(request, status);
            self.stir();
        }
    }
}
