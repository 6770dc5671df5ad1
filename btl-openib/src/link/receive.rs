//! Taking in frames, from completions and from the ring.

use super::{Link, Outbox, Phase, ring};
use crate::wire::{self, Head, Kind, Violation};
use weft_btl::Sink;

impl Link {
    /// Deals with a frame that came by a send on the lane of this index.
    #[inline(always)]
    pub fn receive(
        &mut self,
        outbox: &mut Outbox,
        index: usize,
        frame: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        if !self.lanes[index].open {
            self.open_lane(index, sink)?;
        }
        let (head, body) = Head::split(frame)?;
        if !head.has_fragments() {
            return self.hear(outbox, index, head, body, sink);
        }
        if index == 0 {
            self.catch_up(outbox, head.sequence, sink)?;
            self.heard.iter_mut().for_each(|heard| *heard += 1);
        }
        self.take_returns(index, &head)?;
        self.owe_credit(outbox, index);
        self.deliver(body, sink)
    }

    /// The module posts the buffer again before this link next sends.
    #[inline(always)]
    fn owe_credit(&mut self, outbox: &mut Outbox, index: usize) {
        if let Some(credits) = &mut self.lanes[index].credits {
            credits.owed += 1;
            if self.lanes[index].owes_credit_frame() {
                self.enlist(outbox);
            }
        }
    }

    /// Delivers what the ring holds, up to a frame that is coming by a send. True if there was any.
    #[inline]
    pub fn poll_ring(&mut self, outbox: &mut Outbox, sink: &mut dyn Sink) -> bool {
        self.ring_has_frame()
            && self.drain_ring(outbox, sink).map_err(|wrong| self.fail(outbox, wrong)) != Ok(0)
    }

    #[inline]
    pub fn ring_has_frame(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.peek() != Ok(None))
    }

    /// The caller sends nothing until all its lanes are connected, so any frame proves the link.
    #[cold]
    fn open_lane(&mut self, index: usize, sink: &mut dyn Sink) -> Result<(), Violation> {
        match self.phase {
            Phase::Calling { .. } => return Err(Violation("a frame before it was spoken to")),
            Phase::Answering => sink.connected(self.peer),
            Phase::Up => {}
        }
        (self.phase, self.lanes[index].open) = (Phase::Up, true);
        Ok(())
    }

    /// Makes way for the frame numbered `sequence`. Writes that were posted before it have landed,
    /// since they came on the same queue pair.
    #[inline(always)]
    fn catch_up(
        &mut self,
        outbox: &mut Outbox,
        sequence: u16,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        if sequence != self.expected {
            self.drain_ring(outbox, sink)?;
            if sequence != self.expected {
                return Err(Violation("a frame out of sequence"));
            }
        }
        self.expected = sequence.wrapping_add(1);
        self.rings.paused_at = None;
        Ok(())
    }

    /// Ends within one lap, since no slot is returned meanwhile.
    #[inline(never)]
    fn drain_ring(&mut self, outbox: &mut Outbox, sink: &mut dyn Sink) -> Result<u16, Violation> {
        let Some(mut reader) = self.reader.take() else { return Ok(0) };
        let before = self.expected;
        let drained = self.read_frames(&mut reader, sink);
        self.reader = Some(reader);
        if self.owes_slots() {
            self.enlist(outbox);
        }
        drained.map(|()| self.expected.wrapping_sub(before))
    }

    #[inline]
    fn read_frames(
        &mut self,
        reader: &mut ring::Reader,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        while let Some(frame) = reader.peek()? {
            let (head, body) = Head::split(frame)?;
            if head.sequence != self.expected {
                break;
            }
            self.expected = self.expected.wrapping_add(1);
            self.take_returns(0, &head)?;
            self.deliver(body, sink)?;
            reader.advance();
            self.rings.owed_slots += 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn take_returns(&mut self, index: usize, head: &Head) -> Result<(), Violation> {
        if (head.credits, head.slots) == (0, 0) {
            return Ok(());
        }
        self.lanes[index].regain(head.credits)?;
        self.writer.as_mut().map_or(Ok(()), |writer| writer.regain(head.slots))
    }

    #[inline(always)]
    fn deliver(&self, mut body: &[u8], sink: &mut dyn Sink) -> Result<(), Violation> {
        while !body.is_empty() {
            let (header, payload) = wire::next_fragment(&mut body)?;
            sink.fragment(self.peer, &header, payload);
        }
        Ok(())
    }

    #[inline(never)]
    fn hear(
        &mut self,
        outbox: &mut Outbox,
        index: usize,
        head: Head,
        body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let kind = head.kind()?;
        self.take_returns(index, &head)?;
        if kind != Kind::Credits {
            self.owe_credit(outbox, index);
        }
        match kind {
            Kind::Ring => self.writer = Some(ring::Writer::new(wire::control_body(body)?)),
            Kind::Half => self.on_half(outbox, index, wire::control_body(body)?),
            Kind::HalfDone => self.on_half_done(wire::control_body(body)?, sink)?,
            Kind::Asleep => {
                self.rings.owes_paused = true;
                self.enlist(outbox);
            }
            Kind::Paused => {
                (self.rings.awaits_paused, self.rings.paused_at) = (false, Some(head.sequence));
            }
            Kind::Fragments | Kind::Credits | Kind::Slots => {}
        }
        Ok(())
    }
}
