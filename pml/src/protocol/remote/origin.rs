//! The origin's side of a remote operation that could not be done at once.

use crate::protocol::{Chore, Protocol, Registration, Via};
use crate::request::State;
use crate::slots::Id;
use crate::wire::Violation;
use crate::{Fault, Outcome, Remote, Request, Status};
use weft_btl::{Key, Rank};
use weft_datatype::Buffer;

pub(crate) enum Queued {
    Call(Id),
    /// Gives a lease back, behind the transfer that may be using it.
    Release(u64),
}

pub(crate) struct Call {
    request: Request,
    pub peer: Rank,
    pub operation: Remote,
    /// It is to end only when the target has carried it out.
    pub is_confirmed: bool,
    /// How many of its bytes have been moved.
    pub moved: usize,
    /// All of a put has left, and only the request for confirmation remains.
    pub has_left: bool,
    /// The transport may yet move the rest by `put` or `get`.
    pub is_direct: bool,
    /// It waits for a lease, or for the transport to move this piece.
    pub is_waiting: bool,
    pub piece: Option<(Registration, usize)>,
    /// The queue that its puts took, which keeps what follows behind them.
    pub via: Option<Via>,
    /// Events still to come once it has left the queue: an answer, the end of a payload's send.
    pub loose_ends: u8,
    fault: Option<Fault>,
}

impl Protocol {
    /// Queues an operation behind all earlier ones to its target.
    pub fn call(&mut self, rank: Rank, operation: Remote, is_confirmed: bool) -> Request {
        let request = self.requests.begin(State::Running);
        let is_flush = matches!(operation, Remote::Flush);
        let call = self.remote.calls.insert(Call {
            request,
            peer: rank,
            operation,
            is_confirmed,
            moved: 0,
            has_left: false,
            is_direct: true,
            is_waiting: false,
            piece: None,
            via: None,
            loose_ends: 0,
            fault: None,
        });
        self.remote.calls_in_flight += 1;
        let peer = self.peers.wake(rank);
        peer.dealings.is_unflushed = !is_flush;
        if peer.lost {
            self.finish_call(call, Some(Fault::PeerLost(rank)));
        } else {
            peer.dealings.queue.push_back(Queued::Call(call));
        }
        request
    }

    /// The first call in its queue has nothing more to send.
    pub fn on_call_sent(&mut self, call: Id, loose_ends: u8) {
        let sent = &mut self.remote.calls[call];
        sent.loose_ends = loose_ends;
        self.peers.get(sent.peer).dealings.queue.pop_front();
        if loose_ends == 0 {
            self.finish_call(call, None);
        }
    }

    /// The tag for the data of the next long active message to `rank`.
    pub fn next_payload_tag(&mut self, rank: Rank) -> i32 {
        let sent = &mut self.peers.get(rank).dealings.long_messages_sent;
        *sent = sent.wrapping_add(1);
        *sent as i32 & i32::MAX
    }

    pub fn tie_loose_end(&mut self, call: Id, fault: Option<Fault>) {
        let Some(tied) = self.remote.calls.get_mut(call) else { return };
        tied.loose_ends -= 1;
        tied.fault = tied.fault.or(fault);
        if tied.loose_ends == 0 {
            self.finish_call(call, None);
        }
    }

    pub(super) fn finish_call(&mut self, call: Id, fault: Option<Fault>) {
        let Some(call) = self.remote.calls.remove(call) else { return };
        self.remote.calls_in_flight -= 1;
        if let Some((local, _)) = call.piece {
            self.peers.chore(Chore::Deregister(local));
        }
        let mut status = Status::SENT;
        if let Some(fault) = fault.or(call.fault) {
            self.remote.faults.insert(call.request.to_bits(), fault);
            status.outcome = Outcome::Cancelled;
        }
        self.requests.finish(call.request, status);
    }

    /// A call that has left for `rank`, and awaits an answer.
    fn asked_of(&mut self, rank: Rank, call: Id) -> Result<&mut Call, Violation> {
        let call = self.remote.calls.get_mut(call);
        call.filter(|it| it.peer == rank && it.loose_ends > 0).ok_or(Violation::UnknownTransfer)
    }

    pub(super) fn on_answer(
        &mut self,
        rank: Rank,
        call: Id,
        mut fault: Option<Fault>,
    ) -> Result<(), Violation> {
        if call == Id::NONE {
            let untold = &mut self.peers.get(rank).dealings.fault;
            *untold = untold.or(fault);
            return Ok(());
        }
        match self.asked_of(rank, call)? {
            Call { operation: Remote::Flush, .. } => {
                fault = self.peers.get(rank).dealings.fault.take()
            }
            // A put's own fragments have been complained of, and once is enough.
            Call { operation: Remote::Put { .. }, .. } => {
                self.peers.get(rank).dealings.fault.take_if(|untold| Some(*untold) == fault);
            }
            Call { operation: Remote::Active { .. }, is_confirmed: true, .. } => {}
            Call { operation: Remote::Get { .. } | Remote::Atomic { .. }, .. }
                if fault.is_some() => {}
            _ => return Err(Violation::UnknownTransfer),
        }
        self.tie_loose_end(call, fault);
        Ok(())
    }

    pub(super) fn on_got_part(
        &mut self,
        rank: Rank,
        call: Id,
        offset: usize,
        data: &[u8],
    ) -> Result<(), Violation> {
        let Call { operation: Remote::Get { place, room }, moved, .. } =
            self.asked_of(rank, call)?
        else {
            return Err(Violation::UnknownTransfer);
        };
        if offset != place.offset + *moved || data.len() > room.len() - *moved {
            return Err(Violation::OutOfRange);
        }
        Buffer::from(*room).unpack(*moved, data);
        *moved += data.len();
        if *moved == room.len() {
            self.finish_call(call, None);
        }
        Ok(())
    }

    pub(super) fn on_value(&mut self, rank: Rank, call: Id, value: u64) -> Result<(), Violation> {
        let Remote::Atomic { room, .. } = self.asked_of(rank, call)?.operation else {
            return Err(Violation::UnknownTransfer);
        };
        room.fill(&value.to_ne_bytes());
        self.finish_call(call, None);
        Ok(())
    }

    /// With no key, the call goes on by messages, whose answer says if the region is gone.
    pub(super) fn on_leased(
        &mut self,
        rank: Rank,
        region: u64,
        key: Option<Key>,
    ) -> Result<(), Violation> {
        let Some(&Queued::Call(call)) = self.peers.wake(rank).dealings.queue.front() else {
            return Err(Violation::UnknownTransfer);
        };
        let call = &mut self.remote.calls[call];
        if !call.is_waiting || call.piece.is_some() {
            return Err(Violation::UnknownTransfer);
        }
        (call.is_waiting, call.is_direct) = (false, key.is_some());
        self.remote.leases.extend(key.map(|key| ((rank, region), key)));
        Ok(())
    }

    pub(super) fn on_revoke(&mut self, rank: Rank, region: u64) {
        self.remote.leases.remove(&(rank, region));
        self.peers.wake(rank).dealings.queue.push_back(Queued::Release(region));
    }

    /// The transport has ended a piece of a call. After a failure the rest goes by messages.
    pub(in crate::protocol) fn on_piece_moved(&mut self, call: Id, via: Via, succeeded: bool) {
        let Some(call) = self.remote.calls.get_mut(call) else { return };
        let Some((local, len)) = call.piece.take() else { return };
        (call.is_waiting, call.is_direct, call.via) = (false, succeeded, Some(via));
        call.moved += if succeeded { len } else { 0 };
        self.peers.chore(Chore::Deregister(local));
    }
}
