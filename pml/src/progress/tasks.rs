//! The calls that futures make. None waits for longer than a few microseconds.

use super::Pml;
use crate::protocol::{Direct, Goal};
use crate::{Envelope, Pattern, Request, SendMode, Status};
use weft_btl::Rank;
use weft_btl::sync::{let_stores_land, pause_after};
use weft_datatype::Bytes;

/// About as long as an answer takes over shared memory, which is far less than a task's wake-up.
const SPINS: u32 = 128;

impl Pml {
    /// Starts a send that is not held back, and answers its request unless it has left already.
    #[inline(always)]
    pub fn send_now(&self, peer: Rank, envelope: Envelope, data: Bytes) -> Option<Request> {
        let mut guard = self.lock();
        let request = if guard.send_express(peer, envelope, data.as_slice(), false) {
            Request::SENT
        } else {
            guard.send_in_turn(peer, envelope, data.into(), SendMode::Standard)
        };
        guard.settle();
        let is_gone = request == Request::SENT && !guard.holds_bytes();
        guard.leave();
        (!is_gone).then_some(request)
    }

    /// Looks for a moment for a short message that no other task waits for, and lends it to `take`.
    #[inline(always)]
    pub fn catch(&self, pattern: Pattern, take: impl FnOnce(&[u8])) -> Option<Status> {
        let mut guard = self.lock();
        let room = guard.net_for(pattern)?;
        let mut goal = Goal::Direct(Direct { pattern, room, may_post: false });
        self.helper.note_call();
        guard.settle();
        let_stores_land();
        for turn in 0..self.crowding.spins().clamp(1, SPINS) {
            guard.poll(&mut goal);
            guard.settle();
            if !goal.is_open() || guard.held.is_contested() {
                break;
            }
            pause_after(turn);
        }
        let status = goal.status(room).inspect(|status| take(&room.as_slice()[..status.len]));
        guard.leave();
        status
    }
}
