//! Starting, finishing and probing for messages.

use super::Engine;
use crate::protocol::cost_of;
use crate::request::State;
use crate::wire::plain_eager;
use crate::{Envelope, Message, Pattern, Request, SendMode, Stale, Status, Sweep};
use weft_btl::{Btl, Descriptor, Header, Priority, Rank, Refusal, Sent};
use weft_datatype::Buffer;

impl Engine {
    /// Starts a send to the rank `peer` of the job.
    #[inline]
    pub fn isend(
        &mut self,
        peer: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> Request {
        if mode == SendMode::Standard
            && self.send_express(peer, envelope, &buffer, self.holds_sends)
        {
            return Request::SENT;
        }
        self.send_in_turn(peer, envelope, buffer, mode)
    }

    /// Sends a short message in one call to its transport; false if anything stands in the way.
    #[inline(always)]
    pub(crate) fn send_express(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        buffer: &Buffer,
        may_hold: bool,
    ) -> bool {
        let Some(peer) = self.protocol.peers.known(rank) else { return false };
        let cost = cost_of(buffer.len());
        if buffer.len() >= peer.express_limit || peer.credit < cost || !peer.envelopes.is_empty() {
            return false;
        }
        self.events = self.events.wrapping_add(1);
        if rank == self.rank
            && peer.sequence.sent == peer.sequence.received
            && let Some(bytes) = buffer.as_bytes()
        {
            // Nothing is on its way that this could overtake.
            peer.credit -= cost;
            self.loop_back(envelope, bytes);
            return true;
        }
        let header = plain_eager(peer.sequence.sent as u32, envelope);
        let mut descriptor = Descriptor { may_hold, ..Descriptor::new(rank, Priority::High) };
        let btl = &mut *self.transports[usize::from(peer.express_module)].btl;
        let sent = match buffer.as_bytes() {
            Some(bytes) => btl.send_inline(&mut descriptor, &header, bytes),
            None => send_scattered(btl, &mut descriptor, &header, buffer),
        };
        let Ok(sent) = sent else { return false };
        peer.sequence.sent += 1;
        peer.credit -= cost;
        if sent == Sent::Queued {
            (self.unflushed, self.protocol.peers.unsettled) = (true, true);
        }
        true
    }

    #[inline(never)]
    fn loop_back(&mut self, envelope: Envelope, bytes: &[u8]) {
        self.protocol.on_eager(self.rank, envelope, bytes);
    }

    #[inline(never)]
    pub(crate) fn send_in_turn(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        buffer: Buffer,
        mode: SendMode,
    ) -> Request {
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

    /// Starts a receive.
    #[inline]
    pub fn irecv(&mut self, pattern: Pattern, buffer: Buffer) -> Request {
        let request = self.protocol.receive(pattern, buffer);
        self.answer();
        request
    }

    /// Carries out the work that a call has just queued, if any.
    #[inline]
    fn answer(&mut self) {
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
    #[inline]
    pub fn probe(&mut self, pattern: Pattern) -> Option<Status> {
        self.protocol.probe(pattern).map(|(_, status)| status).or_else(|| self.miss(pattern))
    }

    /// Probes, and sets the message aside for [`irecv_claimed`](Self::irecv_claimed).
    pub fn claim(&mut self, pattern: Pattern) -> Option<(Message, Status)> {
        self.protocol.claim(pattern).or_else(|| self.miss(pattern))
    }

    #[inline]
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

#[inline(never)]
fn send_scattered(
    btl: &mut dyn Btl,
    descriptor: &mut Descriptor,
    header: &Header,
    buffer: &Buffer,
) -> Result<Sent, Refusal> {
    buffer.pack(0, btl.alloc(descriptor, buffer.len())?);
    btl.send(descriptor, header)
}
