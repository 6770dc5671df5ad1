//! Sending on a link. A short fragment with a clear way goes straight into a work request. Any other
//! is packed into its lane's staged frame, which leaves at once unless it may wait, or has to.

use super::lane::{Frame, Way};
use super::{Link, Outbox, Probe, ring};
use crate::buffers::Purpose;
use crate::verbs::{Operation, Slice};
use crate::wire::{self, FOOTER, HEAD, Head, Kind, PREFIX};
use weft_btl::{Descriptor, Header, Order, Priority, Refusal, Sent, copy_bytes};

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

    /// Posts an urgent, untagged fragment inline on the first lane; false if that cannot be done.
    #[inline(always)]
    pub fn send_express(
        &mut self,
        outbox: &mut Outbox,
        descriptor: &mut Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> bool {
        let (lane, len) = (&self.lanes[0], HEAD + PREFIX + payload.len());
        if payload.len() >= outbox.express_limit
            || (descriptor.order, descriptor.priority) != (Order::NO_ORDER, Priority::High)
            || lane.staged.is_some()
            || !lane.has_slot(outbox)
            || lane.may_hold(outbox, descriptor)
        {
            return false;
        }
        let Some(way) = self.claim_way(0, len, true) else { return false };
        let frame = &mut outbox.scratch.bytes()[..len + FOOTER];
        wire::write_prefix(&mut frame[HEAD..], header, payload.len());
        let room = &mut frame[HEAD + PREFIX..len];
        // SAFETY: `room` is as long as the payload, and is borrowed exclusively.
        unsafe { copy_bytes(payload.as_ptr(), room.as_mut_ptr(), payload.len()) };
        let len = self.seal(0, Kind::Fragments, frame, len, way);
        let (lane, bytes) = (&mut self.lanes[0], outbox.scratch.slice().first(len));
        lane.note_burst(outbox, descriptor);
        descriptor.order = const { Order::of_queue(0) };
        // SAFETY: the outbox keeps its scratch buffer mapped.
        if let Err(error) = unsafe { lane.post_inline(outbox, bytes, way) } {
            self.fail(outbox, error);
        }
        true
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

        // A frame with no room for another like it leaves at once.
        let hold = frame.len + len <= HEAD + lane.size && lane.may_hold(outbox, descriptor);
        lane.note_burst(outbox, descriptor);
        if hold || !self.push_staged(outbox, index) {
            self.enlist(outbox);
            return Ok(Sent::Queued);
        }
        self.gone()
    }

    /// The fate of a fragment that has been posted.
    #[inline(always)]
    pub fn gone(&self) -> Result<Sent, Refusal> {
        if self.failure.is_none() { Ok(Sent::Gone) } else { Err(Refusal::NotConnected) }
    }

    /// The lane for a read or a write, with a slot free and no fragment left ahead.
    pub fn lane_for_transfer(
        &mut self,
        outbox: &mut Outbox,
        descriptor: &mut Descriptor,
    ) -> Result<usize, Refusal> {
        let index = self.choose_lane(&Descriptor { priority: Priority::Bulk, ..*descriptor }, 0)?;
        self.clear_lane(outbox, index)?;
        if !self.lanes[index].has_slot(outbox) {
            return Err(Refusal::Busy);
        }
        descriptor.order = Order::of_queue(index as u8);
        Ok(index)
    }

    /// Starts a read or a write on a lane that has a slot.
    ///
    /// # Safety
    /// `bytes` belong to the adapter until the completion.
    pub unsafe fn transfer(
        &mut self,
        outbox: &mut Outbox,
        index: usize,
        (operation, bytes): (Operation<'_>, Slice),
        purpose: Purpose,
    ) -> Result<(), Refusal> {
        // SAFETY: the caller answers for the bytes.
        let posted = unsafe { self.lanes[index].post_direct(outbox, operation, bytes, purpose) };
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
        done &= self.push_favours(outbox);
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
        let lane = &self.lanes[index];
        let Some(&Frame { len, may_take_ring, .. }) = lane.staged.as_ref() else { return true };
        let way = lane.has_slot(outbox).then(|| self.claim_way(index, len, may_take_ring));
        let Some(way) = way.flatten() else { return false };
        let frame = self.lanes[index].staged.take().expect("it was there just now");
        self.post(outbox, index, Kind::Fragments, frame, way);
        true
    }

    /// Takes a slot of the ring or a credit, for a frame of fragments.
    #[inline(always)]
    fn claim_way(&mut self, index: usize, len: usize, may_take_ring: bool) -> Option<Way> {
        let writer = self.writer.as_mut().filter(|_| may_take_ring);
        if let Some(slot) = writer.and_then(|writer| writer.claim(len)) {
            return Some(Way::Ring(slot));
        }
        let lane = &mut self.lanes[index];
        lane.has_credit().then(|| Way::Send { urgent: lane.spend_credit() })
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
    pub(super) fn say(
        &mut self,
        outbox: &mut Outbox,
        index: usize,
        kind: Kind,
        body: &[u8],
    ) -> bool {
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
        self.post(outbox, index, kind, frame, Way::Send { urgent: stalls || urgent });
        true
    }

    #[inline]
    fn post(&mut self, outbox: &mut Outbox, index: usize, kind: Kind, mut frame: Frame, way: Way) {
        frame.len = self.seal(index, kind, frame.buffer.bytes(), frame.len, way);
        if let Err(error) = self.lanes[index].post_frame(outbox, frame, way) {
            self.fail(outbox, error);
        }
    }

    /// Gives a frame of `len` bytes its head, and its footer if it needs one. Returns its length.
    #[inline(always)]
    fn seal(&mut self, index: usize, kind: Kind, frame: &mut [u8], len: usize, way: Way) -> usize {
        let (credits, slots) =
            (self.lanes[index].take_owed(), std::mem::take(&mut self.rings.owed_slots));
        let head = Head { kind: kind as u16, sequence: self.sent, credits, slots };
        frame[..HEAD].copy_from_slice(bytemuck::bytes_of(&head));
        if (kind, index) == (Kind::Fragments, 0) {
            self.sent = self.sent.wrapping_add(1);
            self.writer.iter_mut().for_each(|writer| writer.paused = false);
        }
        let Way::Ring(_) = way else { return len };
        frame[len..][..FOOTER].copy_from_slice(&ring::footer(len));
        len + FOOTER
    }
}
