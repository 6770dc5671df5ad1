//! Sending on a link. Every fragment is packed into its lane's staged frame, which then leaves at
//! once unless it may wait for more, or has to wait for room.

use super::lane::Frame;
use super::{Link, Outbox, Probe, ring};
use crate::buffers::Purpose;
use crate::verbs::{Operation, Slice};
use crate::wire::{self, FOOTER, HEAD, Head, Kind, PREFIX};
use weft_btl::{Descriptor, Header, Order, Priority, Refusal, Sent};

impl Link {
    /// The lane for a fragment of `len` bytes, which the last lane is known to hold.
    #[inline]
    pub fn choose_lane(&self, descriptor: &Descriptor, len: usize) -> Result<usize, Refusal> {
        let last = self.lanes.len() - 1;
        match (descriptor.order.queue().map(usize::from), descriptor.priority) {
            (Some(named), _) if self.lanes.get(named).is_some_and(|lane| len <= lane.size) => {
                Ok(named)
            }
            (Some(_), _) => Err(Refusal::WrongQueue),
            (None, Priority::High) => {
                Ok(self.lanes.iter().position(|lane| len <= lane.size).unwrap_or(last))
            }
            (None, Priority::Bulk) => Ok(last),
        }
    }

    /// Lends room for a payload in the staged frame of a lane.
    #[inline]
    pub fn lend(
        &mut self,
        outbox: &mut Outbox,
        index: usize,
        len: usize,
    ) -> Result<&mut [u8], Refusal> {
        let lane = &self.lanes[index];
        let is_full = |frame: &Frame| !outbox.coalesce || frame.len + len > HEAD + lane.size;
        if lane.staged.as_ref().is_some_and(is_full) {
            self.clear_lane(outbox, index)?;
        }
        let frame = match &mut self.lanes[index].staged {
            Some(frame) => frame,
            vacant => {
                let pool = index as u8;
                let buffer = outbox.take(pool).ok_or(Refusal::Busy)?;
                vacant.insert(Frame { buffer, pool, len: HEAD, may_take_ring: index == 0 })
            }
        };
        Ok(&mut frame.buffer.bytes()[frame.len + PREFIX..][..len])
    }

    /// Sends the payload that `lend` has just made room for.
    #[inline]
    pub fn commit(
        &mut self,
        outbox: &mut Outbox,
        (index, len): (usize, usize),
        descriptor: &mut Descriptor,
        header: &Header,
    ) -> Result<Sent, Refusal> {
        let lane = &mut self.lanes[index];
        let frame = lane.staged.as_mut().expect("`alloc` comes before `send`");
        wire::write_prefix(&mut frame.buffer.bytes()[frame.len..], header, len);
        frame.len += PREFIX + len;
        frame.may_take_ring &= descriptor.order == Order::NO_ORDER;
        descriptor.order = Order::of_queue(index as u8);

        // The first of a burst leaves at once, and so does a frame with no room for another like it.
        let hold = descriptor.may_hold
            && outbox.coalesce
            && std::mem::replace(&mut lane.burst, outbox.turn) == outbox.turn
            && frame.len + len <= HEAD + lane.size;
        if hold || !self.push_staged(outbox, index) {
            self.enlist(outbox);
            return Ok(Sent::Queued);
        }
        if self.failure.is_none() { Ok(Sent::Gone) } else { Err(Refusal::NotConnected) }
    }

    /// Starts a read or a write, behind the fragments that its lane has taken.
    ///
    /// # Safety
    /// `bytes` belong to the adapter until the completion.
    pub unsafe fn transfer(
        &mut self,
        outbox: &mut Outbox,
        descriptor: &mut Descriptor,
        (operation, bytes): (Operation<'_>, Slice),
        token: u64,
    ) -> Result<(), Refusal> {
        let index = self.choose_lane(&Descriptor { priority: Priority::Bulk, ..*descriptor }, 0)?;
        self.clear_lane(outbox, index)?;
        let lane = &mut self.lanes[index];
        if !lane.has_slot(outbox) {
            return Err(Refusal::Busy);
        }
        descriptor.order = Order::of_queue(index as u8);
        // SAFETY: the caller answers for the bytes.
        let posted =
            unsafe { lane.post_direct(outbox, operation, bytes, Purpose::Transfer { token }) };
        posted.map_err(|error| {
            self.fail(outbox, error);
            Refusal::NotConnected
        })
    }

    /// Sends all that it can of what waits. True if the link is to stay in the backlog.
    pub fn push(&mut self, outbox: &mut Outbox) -> bool {
        let mut done = true;
        for index in 0..self.lanes.len() {
            if self.failure.is_some() {
                return true;
            }
            done &= self.push_staged(outbox, index);
            done &= self.push_credits(outbox, index);
            done &= self.push_probe(outbox, index);
        }
        self.in_backlog = !(self.push_ring_talk(outbox) && done);
        self.in_backlog
    }

    pub fn has_staged(&self) -> bool {
        self.lanes.iter().any(|lane| lane.staged.is_some())
    }

    #[inline(never)]
    fn clear_lane(&mut self, outbox: &mut Outbox, index: usize) -> Result<(), Refusal> {
        if self.push_staged(outbox, index) { Ok(()) } else { Err(Refusal::Busy) }
    }

    /// Like each `push_`, it answers whether nothing of its kind is left.
    #[inline]
    fn push_staged(&mut self, outbox: &mut Outbox, index: usize) -> bool {
        let lane = &mut self.lanes[index];
        let Some(frame) = &lane.staged else { return true };
        if !lane.has_slot(outbox) {
            return false;
        }
        let writer = self.writer.as_mut().filter(|_| frame.may_take_ring);
        let slot = writer.and_then(|writer| writer.claim(frame.len));
        let has_way = slot.is_some() || lane.has_credit();
        let Some(mut frame) = lane.staged.take_if(|_| has_way) else { return false };
        let (operation, solicited) = match slot {
            Some(slot) => {
                let footer = ring::footer(frame.len);
                frame.buffer.bytes()[frame.len..][..FOOTER].copy_from_slice(&footer);
                frame.len += FOOTER;
                (Operation::Write(slot), false)
            }
            None => (Operation::Send, lane.spend_credit()),
        };
        self.post(outbox, index, Kind::Fragments, frame, operation, solicited);
        if index == 0 {
            self.sent = self.sent.wrapping_add(1);
            self.writer.iter_mut().for_each(|writer| writer.paused = false);
        }
        true
    }

    fn push_credits(&mut self, outbox: &mut Outbox, index: usize) -> bool {
        !self.lanes[index].owes_credit_frame() || self.say(outbox, index, Kind::Credits, &[])
    }

    fn push_probe(&mut self, outbox: &mut Outbox, index: usize) -> bool {
        let lane = &mut self.lanes[index];
        let Probe::Due(since) = lane.probe else { return true };
        if !lane.has_slot(outbox) || lane.owes_first_frame {
            return false;
        }
        lane.probe = Probe::Posted(since);
        let (read, landing) = (Operation::Read(self.beacon), outbox.beacon.slice(0, 1));
        // SAFETY: this process never looks at its beacon.
        if let Err(error) = unsafe { lane.post_direct(outbox, read, landing, Purpose::Probe) } {
            self.fail(outbox, error);
        }
        true
    }

    fn push_ring_talk(&mut self, outbox: &mut Outbox) -> bool {
        if let Some(reader) = self.reader.as_ref().filter(|_| self.rings.owes_offer) {
            let offer = reader.offer();
            if !self.say(outbox, 0, Kind::Ring, bytemuck::bytes_of(&offer)) {
                return false;
            }
            self.rings.owes_offer = false;
        }
        if self.rings.owes_paused && self.say(outbox, 0, Kind::Paused, &[]) {
            self.rings.owes_paused = false;
            self.writer.iter_mut().for_each(|writer| writer.paused = true);
        }
        if self.rings.owes_asleep && self.say(outbox, 0, Kind::Asleep, &[]) {
            self.rings.owes_asleep = false;
        }
        let slots_done = !self.owes_slots() || self.say(outbox, 0, Kind::Slots, &[]);
        slots_done && !self.rings.owes_paused && !self.rings.owes_asleep
    }

    /// Whether ring slots must be returned without waiting for other traffic.
    #[inline]
    pub(super) fn owes_slots(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| self.rings.owed_slots >= reader.slots() / 2)
    }

    /// Sends a frame with no fragments, if there is room for it now.
    fn say(&mut self, outbox: &mut Outbox, index: usize, kind: Kind, body: &[u8]) -> bool {
        let (lane, pool, is_free) =
            (&mut self.lanes[index], outbox.control_pool(), kind == Kind::Credits);
        if !lane.has_slot(outbox) || !(is_free || lane.has_credit()) {
            return false;
        }
        let Some(mut buffer) = outbox.take(pool) else { return false };
        buffer.bytes()[HEAD..][..body.len()].copy_from_slice(body);
        let stalls = !is_free && lane.spend_credit();
        // These are answered even while the peer's program computes.
        let urgent = std::mem::take(&mut lane.owes_first_frame) || kind == Kind::Asleep;
        let frame = Frame { buffer, pool, len: HEAD + body.len(), may_take_ring: false };
        self.post(outbox, index, kind, frame, Operation::Send, stalls || urgent);
        true
    }

    #[inline]
    fn post(
        &mut self,
        outbox: &mut Outbox,
        index: usize,
        kind: Kind,
        mut frame: Frame,
        operation: Operation<'_>,
        solicited: bool,
    ) {
        let lane = &mut self.lanes[index];
        let slots = std::mem::take(&mut self.rings.owed_slots);
        let head =
            Head { kind: kind as u16, sequence: self.sent, credits: lane.take_owed(), slots };
        frame.buffer.bytes()[..HEAD].copy_from_slice(bytemuck::bytes_of(&head));
        if let Err(error) = lane.post_frame(outbox, frame, operation, solicited) {
            self.fail(outbox, error);
        }
    }
}
