//! A pushed message whose parts go straight to the oldest receive, which has room for them.
//!
//! It is the usual case of an inbound transfer, at a fifth of the cost.

use super::{Goal, Protocol, cost_of};
use crate::request::State;
use crate::wire::{Lead, Packet, Violation, as_plain_part, as_plain_synchronous};
use crate::{Envelope, Outcome, Request, Status};
use weft_btl::{Header, Rank};
use weft_datatype::Buffer;

pub(crate) struct Inflow {
    request: Request,
    envelope: Envelope,
    /// As long as the message.
    room: Buffer,
    filled: usize,
}

impl Inflow {
    /// All of its room, if the next part is due at `offset`.
    pub(super) fn room_from(&self, offset: usize) -> Option<&Buffer> {
        (offset == self.filled).then_some(&self.room)
    }
}

impl Protocol {
    /// Takes a packet that begins or continues an inflow, or a whole synchronous message for a
    /// waiting receive. It answers whether the sweep should stop.
    #[inline(always)]
    pub fn take_part(
        &mut self,
        rank: Rank,
        header: &Header,
        payload: &[u8],
        goal: &mut Goal,
    ) -> Option<bool> {
        let peer = self.peers.known(rank).filter(|peer| peer.is_in_step())?;
        let sequence = peer.sequence.received as u32;
        let (offset, data) = if peer.inflow.is_some() {
            (as_plain_part(header, sequence)?, payload)
        } else if let Some(lead) = Lead::as_plain(header, sequence) {
            self.begin_inflow(rank, lead.envelope, payload.len() + lead.rest(), goal)?;
            (0, payload)
        } else {
            let (envelope, len, send, data) = as_plain_synchronous(header, sequence, payload)?;
            if len == data.len() {
                self.match_whole(rank, envelope, data, goal)?;
            } else {
                self.begin_inflow(rank, envelope, len, goal)?;
            }
            self.peers.tell(rank, Packet::Done { send });
            if len == data.len() || data.is_empty() {
                self.peers.get(rank).sequence.received += 1;
                return Some(!matches!(goal, Goal::Everything));
            }
            (0, data)
        };
        self.peers.get(rank).sequence.received += 1;
        match self.on_inflow(rank, offset, data) {
            Ok(ended) => Some(ended.is_some_and(|it| goal.is_met_by(it, self.posted.is_empty()))),
            Err(violation) => {
                self.lose_peer(rank, violation.to_string());
                Some(true)
            }
        }
    }

    #[inline(always)]
    fn begin_inflow(
        &mut self,
        rank: Rank,
        envelope: Envelope,
        len: usize,
        goal: &mut Goal,
    ) -> Option<()> {
        let (request, mut room) = if self.posted.is_empty() {
            let room = Buffer::from(goal.lasting_room_for(envelope, len)?);
            let request = self.requests.begin(State::Running);
            *goal = Goal::Request(request);
            (request, room)
        } else {
            let oldest = self.posted.oldest_unhashed().filter(|_| self.posted.is_unhashed());
            let (_, request) = oldest.filter(|(wanted, _)| wanted.accepts(envelope))?;
            let State::Posted { buffer, .. } = self.requests.state(request)? else { return None };
            (buffer.len() >= len).then(|| self.posted.remove_oldest_unhashed())?;
            (request, self.requests.start_running(request))
        };
        room.truncate(len);
        self.peers.get(rank).inflow = Some(Inflow { request, envelope, room, filled: 0 });
        self.receives_in_flight += 1;
        self.refund_credit(rank, cost_of(len));
        Some(())
    }

    /// Stores a part of the peer's inflow, and answers its request if that is now complete.
    #[inline(always)]
    pub(super) fn on_inflow(
        &mut self,
        rank: Rank,
        offset: usize,
        data: &[u8],
    ) -> Result<Option<Request>, Violation> {
        let is_next =
            |it: &&mut Inflow| offset == it.filled && data.len() <= it.room.len() - offset;
        let inflow = self.peers.get(rank).inflow.as_mut().filter(is_next);
        inflow.ok_or(Violation::OutOfRange)?.room.unpack(offset, data);
        Ok(self.advance_inflow(rank, data.len()))
    }

    /// Counts `len` more bytes as stored, and answers the request if that is now complete.
    #[inline(always)]
    pub(super) fn advance_inflow(&mut self, rank: Rank, len: usize) -> Option<Request> {
        let Inflow { room, filled, .. } = self.peers.get(rank).inflow.as_mut()?;
        *filled += len;
        (*filled == room.len()).then(|| self.end_inflow(rank, Outcome::Done)).flatten()
    }

    #[inline]
    pub(super) fn end_inflow(&mut self, rank: Rank, outcome: Outcome) -> Option<Request> {
        let Inflow { request, envelope, filled, .. } = self.peers.get(rank).inflow.take()?;
        let len = if outcome == Outcome::Done { filled } else { 0 };
        self.requests.finish(request, Status { envelope, len, outcome });
        self.receives_in_flight -= 1;
        self.bid_farewell();
        Some(request)
    }
}
