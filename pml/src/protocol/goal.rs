//! What a sweep of the transports is for, and the blocking receive that needs no request.

use super::Protocol;
use crate::{Envelope, Pattern, Request, Status};
use weft_datatype::Bytes;

/// It tells a sweep when it may stop.
pub(crate) enum Goal {
    Everything,
    /// This request, or with `Request::SENT` whatever comes.
    Request(Request),
    /// A blocking receive that has no request. It exists only while its thread holds the lock, so
    /// it is younger than every posted receive. It takes only a whole message.
    Direct(Direct),
    /// The direct receive has been served with a message of this length.
    Served(Envelope, usize),
    /// The direct receive must be posted instead, since something has come that a later message
    /// must not pass.
    Closed(Direct),
}

#[derive(Clone, Copy)]
pub(crate) struct Direct {
    pub pattern: Pattern,
    pub room: Bytes,
    /// Whether the room outlives the lock, so that the receive can be posted where it stands.
    pub may_post: bool,
}

impl Direct {
    #[inline(always)]
    pub fn postable(pattern: Pattern, room: Bytes) -> Self {
        Self { pattern, room, may_post: true }
    }
}

impl Goal {
    /// Whether this is a direct receive that may still be served.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Direct(_))
    }

    #[inline(always)]
    pub(super) fn takes_whatever_comes(&self) -> bool {
        matches!(*self, Self::Request(awaited) if awaited == Request::SENT)
    }

    pub fn close(&mut self) {
        if let Self::Direct(direct) = *self {
            *self = Self::Closed(direct);
        }
    }

    /// Whether to stop now that `request` is complete. After the last receive, nothing is gained.
    #[inline(always)]
    pub(super) fn is_met_by(&self, request: Request, was_last: bool) -> bool {
        matches!(*self, Self::Request(awaited) if awaited == request || was_last)
    }

    /// Gives a message of `len` bytes to the direct receive, if that accepts it, and answers its room.
    #[inline(always)]
    pub(super) fn serve(&mut self, envelope: Envelope, len: usize) -> Option<Bytes> {
        let &mut Self::Direct(Direct { pattern, room, .. }) = self else { return None };
        pattern.envelope().accepts(envelope).then(|| {
            *self = Self::Served(envelope, len);
            room
        })
    }

    /// The room of a direct receive that accepts a message of `len` bytes, in however many parts.
    #[inline(always)]
    pub(super) fn lasting_room_for(&self, envelope: Envelope, len: usize) -> Option<Bytes> {
        let &Self::Direct(Direct { pattern, room, may_post: true }) = self else { return None };
        (pattern.envelope().accepts(envelope) && room.len() >= len).then_some(room)
    }

    /// The status of a direct receive into `room`, if it has been served.
    #[inline(always)]
    pub fn status(&self, room: Bytes) -> Option<Status> {
        let &Self::Served(envelope, len) = self else { return None };
        Some(Status::received(envelope, len, room.len()))
    }
}

impl Protocol {
    /// Whether a blocking receive can begin by waiting as a direct one.
    #[inline(always)]
    pub fn admits_direct(&mut self, pattern: Pattern) -> bool {
        self.unexpected.find(pattern.envelope()).is_none() && self.hopeless(pattern).is_none()
    }

    /// Gives a direct receive a request, so that a message in parts can go straight to its room.
    pub fn give_request(&mut self, goal: &mut Goal) {
        match *goal {
            Goal::Direct(Direct { pattern, room, may_post: true }) => {
                *goal = Goal::Request(self.receive(pattern, room));
            }
            _ => goal.close(),
        }
    }
}
