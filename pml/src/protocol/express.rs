//! Shortcuts for receives that are posted and matched in order.
//!
//! Each does all of its job or nothing, and calls nothing. That leaves the compiler free to keep
//! every value in a register, and halves the cost of a short message.

use super::{Goal, Protocol, cost_of};
use crate::{Outcome, Pattern, Request, Status};
use weft_btl::hint::{likely, usually};
use weft_btl::{Header, Rank};
use weft_datatype::Bytes;

impl Protocol {
    /// Whether it is plain at a glance that a receive for `pattern` would have to wait.
    #[inline(always)]
    pub fn would_wait(&mut self, pattern: Pattern) -> bool {
        likely(self.unexpected.is_empty())
            && match pattern.peer {
                Some(rank) => likely(self.peers.known(rank).is_some_and(|peer| !peer.lost)),
                None => likely(self.doomed_by.is_none()),
            }
    }

    #[inline(always)]
    pub fn post_express(&mut self, pattern: Pattern, room: Bytes) -> Option<Request> {
        usually(self.would_wait(pattern))?;
        usually(self.posted.has_room())?;
        usually(self.requests.has_room())?;
        Some(self.post(pattern, room))
    }

    /// Takes a whole message for the oldest receive or the direct one, and answers as
    /// [`Self::on_eager`] does.
    #[inline(always)]
    pub fn take_express(
        &mut self,
        rank: Rank,
        header: &Header,
        payload: &[u8],
        goal: &mut Goal,
    ) -> Option<bool> {
        usually(likely(self.posted.is_unhashed()) || goal.is_open())?;
        let (peer, cost) = (self.peers.known(rank)?, cost_of(payload.len()));
        let envelope = peer.sequence.next_eager(header)?;
        usually(!peer.grant.would_settle(cost))?;
        let oldest = if likely(self.posted.is_unhashed()) {
            self.posted.oldest_unhashed()
        } else {
            usually(self.posted.surely_misses(envelope))?;
            None
        };
        let (room, is_enough) = match oldest {
            None => (goal.serve(envelope, payload.len())?, true),
            Some((wanted, request)) => {
                usually(wanted.accepts(envelope))?;
                let status = Status { envelope, len: payload.len(), outcome: Outcome::Done };
                let room = self.requests.finish_plainly(request, status)?;
                let was_last = self.posted.remove_oldest_unhashed();
                (room, goal.is_met_by(request, was_last))
            }
        };
        peer.sequence.received += 1;
        peer.grant.refund_later(cost);
        room.fill(payload);
        Some(is_enough)
    }
}
