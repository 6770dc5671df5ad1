//! Requests: the record of each operation from its start until its status is taken.

use crate::matcher::Ticket;
use crate::slots::{Id, Slots};
use crate::{Pattern, Status};
use std::collections::VecDeque;
use weft_btl::hint::usually;
use weft_datatype::{Buffer, Bytes};

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(pub(crate) Id);

        impl $name {
            /// A number from 2^32 up to 2^56, for a handle of another language.
            #[inline]
            pub const fn to_bits(self) -> u64 {
                self.0.0
            }

            /// Any number will do: one that names nothing gives [`Stale`] when it is used.
            #[inline]
            pub const fn from_bits(bits: u64) -> Self {
                Self(Id(bits))
            }
        }
    };
}

handle! {
    /// An operation that has been started.
    Request
}

handle! {
    /// A message that a matched probe has set aside.
    Message
}

impl Request {
    /// Stands for every send that completed as it was started.
    pub const SENT: Self = Self(Id::NONE);
}

/// A request or a message that does not exist, or no longer does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the handle was never made, or has already been completed or freed")]
pub struct Stale;

#[repr(u64)] // A tag of its own is quicker to test than one that is hidden in a field.
pub(crate) enum State {
    Posted {
        pattern: Pattern,
        ticket: Ticket,
        buffer: Buffer,
    },
    /// Holds the key of the outbound transfer.
    Sending(Id),
    /// Past cancelling: a matched receive, or work that a layer above will finish.
    Running,
    Complete(Status),
}

pub(crate) struct Record {
    pub state: State,
    fate: Fate,
}

/// What becomes of a record when it is complete.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Kept,
    /// Nobody will take the status, so it goes.
    Released,
    /// It is kept, and listed among those that have ended.
    Followed,
}

#[derive(Default)]
pub(crate) struct Requests {
    records: Slots<Record>,
    incomplete: usize,
    /// The followed requests that have ended.
    pub ended: VecDeque<Request>,
}

impl Requests {
    #[inline(always)]
    pub fn begin(&mut self, state: State) -> Request {
        self.begin_with(|| state)
    }

    #[inline(always)]
    pub fn begin_with(&mut self, state: impl FnOnce() -> State) -> Request {
        self.incomplete += 1;
        Request(self.records.insert_with(
            #[inline(always)]
            || Record { state: state(), fate: Fate::Kept },
        ))
    }

    /// A request that is complete from the start.
    #[inline(always)]
    pub fn completed(&mut self, status: Status) -> Request {
        Request(self.records.insert_with(
            #[inline(always)]
            move || Record { state: State::Complete(status), fate: Fate::Kept },
        ))
    }

    #[inline]
    pub fn state(&mut self, request: Request) -> Option<&mut State> {
        self.records.get_mut(request.0).map(|record| &mut record.state)
    }

    /// Marks a posted receive as matched, and gives up its buffer.
    pub fn start_running(&mut self, request: Request) -> Buffer {
        match std::mem::replace(&mut self.records[request.0].state, State::Running) {
            State::Posted { buffer, .. } => buffer,
            _ => unreachable!("the matcher holds only posted receives"),
        }
    }

    /// Completes a request with the status that `conclude` makes of its last state.
    #[inline(always)]
    pub fn finish_with(&mut self, request: Request, conclude: impl FnOnce(&State) -> Status) {
        let Some(record) = self.records.get_mut(request.0) else { return };
        record.state = State::Complete(conclude(&record.state));
        self.incomplete -= 1;
        if record.fate != Fate::Kept {
            self.meet_fate(request);
        }
    }

    /// Completes a posted receive and answers its room, for the caller to fill at once. It declines
    /// if the room is scattered or too short, or if anything else is to happen at the end.
    #[inline(always)]
    pub fn finish_plainly(&mut self, request: Request, status: Status) -> Option<Bytes> {
        let record = self.records.get_mut(request.0)?;
        let State::Posted { buffer, .. } = &record.state else { return None };
        let room = Bytes::of(buffer)?;
        usually(room.len() >= status.len)?;
        usually(record.fate == Fate::Kept)?;
        // A contiguous buffer owns nothing, and forgetting it spares the hot path a call.
        std::mem::forget(std::mem::replace(&mut record.state, State::Complete(status)));
        self.incomplete -= 1;
        Some(room)
    }

    /// Whether one more can begin without allocating.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.records.has_room()
    }

    #[inline]
    pub fn finish(&mut self, request: Request, status: Status) {
        self.finish_with(request, |_| status);
    }

    #[cold]
    fn meet_fate(&mut self, request: Request) {
        match self.records[request.0].fate {
            Fate::Followed => self.ended.push_back(request),
            _ => self.discard(request),
        }
    }

    /// Has a request listed when it ends; false if it has already.
    pub fn follow(&mut self, request: Request) -> bool {
        let record = self.records.get_mut(request.0);
        let incomplete = record.filter(|record| !matches!(record.state, State::Complete(_)));
        incomplete.map(|record| record.fate = Fate::Followed).is_some()
    }

    #[cold]
    fn discard(&mut self, request: Request) {
        self.records.remove(request.0);
    }

    #[inline]
    pub fn peek(&self, request: Request) -> Result<Option<Status>, Stale> {
        match self.records.get(request.0) {
            Some(Record { state: State::Complete(status), .. }) => Ok(Some(*status)),
            Some(Record { fate: Fate::Kept | Fate::Followed, .. }) => Ok(None),
            None if request == Request::SENT => Ok(Some(Status::SENT)),
            _ => Err(Stale),
        }
    }

    #[inline]
    pub fn take(&mut self, request: Request) -> Result<Option<Status>, Stale> {
        self.take_if(request, |_| true)
    }

    /// The status of a complete request, which is freed if `is_over` accepts that.
    #[inline(always)]
    pub fn take_if(
        &mut self,
        request: Request,
        is_over: impl Fn(&Status) -> bool,
    ) -> Result<Option<Status>, Stale> {
        let Some(&Record { state: State::Complete(status), .. }) = self.records.get(request.0)
        else {
            return self.peek(request);
        };
        if is_over(&status) {
            // A complete record owns nothing, and forgetting it spares the hot path a call.
            std::mem::forget(self.records.remove(request.0));
        }
        Ok(Some(status))
    }

    pub fn release(&mut self, request: Request) {
        match self.records.get_mut(request.0) {
            Some(Record { state: State::Complete(_), .. }) => drop(self.take(request)),
            Some(record) => record.fate = Fate::Released,
            None => {}
        }
    }

    #[inline]
    pub fn incomplete(&self) -> usize {
        self.incomplete
    }

    /// Every receive that no message has matched yet.
    pub fn posted(&self) -> impl Iterator<Item = (Request, Pattern)> {
        self.records.iter().filter_map(|(id, record)| match record.state {
            State::Posted { pattern, .. } => Some((Request(id), pattern)),
            _ => None,
        })
    }
}
