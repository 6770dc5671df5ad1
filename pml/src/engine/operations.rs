//! Starting, finishing and probing for messages.

use super::Engine;
use crate::protocol::{Goal, cost_of};
use crate::request::State;
use crate::wire::plain_eager;
use crate::{
    Envelope, Message, Outcome, Pattern, Request, SendMode, Stale, Status, Sweep, out_of_line,
};
use std::mem::MaybeUninit;
use weft_btl::hint::likely;
use weft_btl::{Descriptor, Priority, Rank, Sent};
use weft_datatype::{Buffer, Bytes};

/// Scattered data up to this length is copied twice, which is quicker than making a request.
pub(crate) const LONGEST_GATHERED: usize = 2048;

impl Engine {
    /// Starts a send to the rank `peer` of the job.
    #[inline(always)]
    pub fn isend(
        &mut self,
        peer: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> Request {
        let bytes = match buffer.into_bytes() {
            Ok(bytes) => bytes,
            Err(buffer) => return self.send_in_turn(peer, envelope, buffer, mode),
        };
        self.isend_express(peer, envelope, bytes, mode).unwrap_or_else(|| {
            out_of_line(move || self.send_in_turn(peer, envelope, bytes.into(), mode))
        })
    }

    #[inline(always)]
    pub(crate) fn isend_express(
        &mut self,
        peer: Rank,
        envelope: Envelope,
        bytes: Bytes,
        mode: SendMode,
    ) -> Option<Request> {
        (mode == SendMode::Standard
            && self.send_express(peer, envelope, bytes.as_slice(), self.holds_sends, None))
        .then_some(Request::SENT)
    }

    /// Sends a short message in one call to its transport; false if anything stands in the way.
    /// A message to this rank itself may meet the `goal`.
    #[inline(always)]
    pub(crate) fn send_express(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        bytes: &[u8],
        may_hold: bool,
        goal: Option<&mut Goal>,
    ) -> bool {
        let Some(peer) = self.protocol.peers.known(rank) else { return false };
        let cost = cost_of(bytes.len());
        if !(likely(bytes.len() < peer.express_limit)
            && likely(peer.credit >= cost)
            && likely(peer.envelopes.is_empty()))
        {
            return false;
        }
        self.events = self.events.wrapping_add(1);
        if rank == self.rank && peer.sequence.sent == peer.sequence.received {
            // Nothing is on its way that this could overtake.
            peer.credit -= cost;
            let protocol = &mut self.protocol;
            match goal {
                Some(goal) => protocol.on_eager(rank, envelope, bytes, goal),
                None => out_of_line(move || {
                    protocol.on_eager(rank, envelope, bytes, &mut Goal::Everything)
                }),
            };
            return true;
        }
        let header = plain_eager(peer.sequence.sent as u32, envelope);
        let mut descriptor = Descriptor { may_hold, ..Descriptor::new(rank, Priority::High) };
        let btl = &mut self.transports[usize::from(peer.express_module)].btl;
        let Ok(sent) = btl.send_inline(&mut descriptor, &header, bytes) else { return false };
        peer.sequence.sent += 1;
        peer.credit -= cost;
        if sent == Sent::Queued {
            (self.unflushed, self.protocol.peers.unsettled) = (true, true);
        }
        true
    }

    #[inline(never)]
    pub(crate) fn send_in_turn(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> Request {
        if mode == SendMode::Standard
            && buffer.as_contiguous().is_none()
            && buffer.len() <= LONGEST_GATHERED
        {
            let mut room = [MaybeUninit::uninit(); LONGEST_GATHERED];
            let packed = buffer.pack_uninit(0, &mut room[..buffer.len()]);
            if self.send_express(rank, envelope, packed, self.holds_sends, None) {
                return Request::SENT;
            }
        }
        // A rank that only sends never polls, so the credit that it lacks may well have arrived.
        if let Some(peer) = self.protocol.peers.known(rank)
            && peer.credit < cost_of(buffer.len())
            && buffer.len() <= peer.limit(|rail| rail.eager_limit)
        {
            self.progress(Sweep::Full);
        }
        let request = self.protocol.send(rank, envelope, buffer, mode);
        self.stir();
        self.pump();
        request
    }

    /// Whether a blocking receive is likely to be served as a direct one.
    #[inline(always)]
    pub(crate) fn admits_direct(&mut self, pattern: Pattern) -> bool {
        (self.hook_users == 0 || self.only_stands_by()) && self.protocol.admits_direct(pattern)
    }

    /// Whether [`admits_direct`](Self::admits_direct) holds at a glance.
    #[inline(always)]
    pub(crate) fn is_clear_for(&mut self, pattern: Pattern) -> bool {
        self.hook_users == 0 && self.protocol.would_wait(pattern)
    }

    /// Starts a receive, unless it needs more than a place at the end of the queue.
    #[inline(always)]
    pub(crate) fn irecv_express(&mut self, pattern: Pattern, room: Bytes) -> Option<Request> {
        self.protocol.post_express(pattern, room)
    }

    /// Starts a receive.
    #[inline]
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
