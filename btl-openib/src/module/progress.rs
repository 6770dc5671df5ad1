//! The hot path: rings, completions, and the backlog.

use super::{BATCH, Module};
use crate::buffers::{Buffer, Posted, Purpose};
use crate::link::{Phase, Probe};
use crate::verbs::{self, Completion};
use crate::wire::{Head, Kind};
use std::time::Duration;
use weft_btl::{Flow, Header, Rank, Refusal, Sink, Sweep};

/// The quick polls after a send that look more than once, and how often each does. A look costs far
/// less than a turn of the caller's wait, and these are too few to hold up another transport.
pub(super) const EXPECTANT_POLLS: u32 = 16;
const LOOKS: u32 = 32;

impl Module {
    #[inline]
    pub(super) fn progress(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        self.outbox.turn += 1;
        let mut busy = !self.rings.is_empty() && self.poll_rings(sink);
        if !busy || sweep == Sweep::Full || self.outbox.turn.is_multiple_of(8) {
            busy |= self.reap(sweep, sink);
        }
        if !self.outbox.backlog.is_empty() {
            busy |= self.push_backlog();
        }
        if !self.outbox.failed.is_empty() {
            self.report_failures(sink);
            return true;
        }
        // An idle turn does this, so that it never delays a reply.
        if self.owes_refill && !busy {
            self.refill();
        }
        busy || (self.expectant_polls > 0 && sweep == Sweep::Quick && self.await_reply(sink))
    }

    #[inline]
    fn await_reply(&mut self, sink: &mut dyn Sink) -> bool {
        self.expectant_polls -= 1;
        let arrived = self.rings.is_empty() && (0..LOOKS).any(|_| self.reap(Sweep::Quick, sink));
        // What that leaves owing cannot wait, since the caller may have all that it wants.
        if arrived && !(self.outbox.backlog.is_empty() && self.outbox.failed.is_empty()) {
            self.push_backlog();
            self.report_failures(sink);
        }
        arrived
    }

    /// True if anything was posted.
    pub(super) fn push_backlog(&mut self) -> bool {
        let before = self.outbox.posted;
        // Pushing enlists nobody, so the list can be out of the outbox meanwhile.
        let mut backlog = std::mem::take(&mut self.outbox.backlog);
        backlog
            .retain(|&peer| self.links.get(peer).is_some_and(|link| link.push(&mut self.outbox)));
        self.outbox.backlog = backlog;
        self.outbox.posted != before
    }

    pub(super) fn refill(&mut self) {
        self.owes_refill = false;
        let mut queues = self.shared.iter_mut().flatten();
        let refilled = queues.try_for_each(|shared| shared.refill(&mut self.outbox.ledger));
        self.survive(refilled);
    }

    /// Gives up every link if the adapter has refused something that all of them need.
    #[inline]
    pub(super) fn survive(&mut self, outcome: verbs::Result<()>) {
        if let Err(error) = outcome {
            self.fail_all(&error.to_string());
        }
    }

    #[cold]
    pub(super) fn fail_all(&mut self, why: &str) {
        self.links.peers().into_iter().for_each(|peer| self.fail(peer, why));
    }

    fn poll_rings(&mut self, sink: &mut dyn Sink) -> bool {
        let mut busy = false;
        for &peer in &self.rings {
            busy |= self.links.get(peer).is_some_and(|link| link.poll_ring(&mut self.outbox, sink));
        }
        if busy {
            self.nap = Duration::ZERO;
        }
        busy
    }

    /// Deals with one batch of completions, or with as many as the queue can have held.
    #[inline]
    fn reap(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        if self.unreported == 0 {
            self.unreported = self.completions.poll(&mut self.batch[..]);
            if self.unreported == 0 {
                return false;
            }
            if self.report_batch(sink) < BATCH {
                return true;
            }
        } else {
            self.report_batch(sink);
        }
        if sweep == Sweep::Full {
            self.reap_the_rest(sink);
        }
        true
    }

    #[inline(never)]
    fn reap_the_rest(&mut self, sink: &mut dyn Sink) {
        for _ in 0..self.completion_capacity / BATCH {
            self.unreported = self.completions.poll(&mut self.batch[..]);
            if self.report_batch(sink) < BATCH {
                break;
            }
        }
    }

    fn report_batch(&mut self, sink: &mut dyn Sink) -> usize {
        let count = std::mem::take(&mut self.unreported);
        for index in 0..count {
            self.complete(&self.batch[index].clone(), sink);
        }
        count
    }

    /// Frees slots and credits for a sender that is not polling. What a sink must hear is kept.
    #[cold]
    pub(super) fn make_room(&mut self) {
        let first = self.unreported;
        let end = first + self.completions.poll(&mut self.batch[first..]);
        for index in first..end {
            let done = self.batch[index].clone();
            if self.is_our_own_business(&done) {
                self.complete(&done, &mut Nobody);
            } else {
                self.batch[self.unreported] = done;
                self.unreported += 1;
            }
        }
    }

    fn is_our_own_business(&mut self, done: &Completion) -> bool {
        let is_open =
            self.links.owner(done.queue_pair()).is_some_and(|(link, lane)| link.lanes[lane].open);
        match self.outbox.ledger.completed(done).filter(|_| is_open && done.succeeded()) {
            Some(Posted::Sent { purpose, .. }) => !matches!(purpose, Purpose::Transfer { .. }),
            Some(Posted::Own { buffer, .. }) => {
                Head::split(buffer.bytes()).is_ok_and(|(head, _)| head.kind() == Ok(Kind::Credits))
            }
            _ => false,
        }
    }

    #[inline]
    fn complete(&mut self, done: &Completion, sink: &mut dyn Sink) {
        if !done.succeeded() {
            return self.complete_badly(done, sink);
        }
        match self.outbox.ledger.settle(done) {
            Some(Posted::Shared { lane, mut buffer }) => {
                self.take_in(done, &mut buffer, sink);
                self.recycle(lane, buffer);
            }
            Some(Posted::Own { mut buffer, .. }) => {
                self.take_in(done, &mut buffer, sink);
                self.repost(done, buffer);
            }
            Some(Posted::Sent { slots, purpose, .. }) => self.sent(done, slots, purpose, sink),
            None => {}
        }
    }

    #[inline]
    fn take_in(&mut self, done: &Completion, buffer: &mut Buffer, sink: &mut dyn Sink) {
        let Some((link, lane)) = self.links.owner(done.queue_pair()) else { return };
        let frame = buffer.bytes().get(..done.received()).unwrap_or_default();
        if let Err(wrong) = link.receive(&mut self.outbox, lane, frame, sink) {
            link.fail(&mut self.outbox, wrong);
        }
        if link.heard.is_some_and(|heard| heard >= self.params.eager_rdma_threshold) {
            let peer = link.peer;
            self.consider_ring(peer);
        }
    }

    /// Decides, once, whether a busy peer gets a ring.
    #[cold]
    fn consider_ring(&mut self, peer: Rank) {
        let Some(link) = self.links.get(peer) else { return };
        link.heard = None;
        let chosen = self.port.tuning.use_eager_rdma.value;
        if self.rings.len() < self.params.max_eager_rdma
            && chosen.unwrap_or_else(|| link.lanes[0].queue_pair.places_writes_in_order())
            && link.offer_ring(&mut self.outbox, self.params.eager_rdma_num)
        {
            tracing::info!("{} polls a ring for rank {peer}", self.port.name());
            self.rings.push(peer);
            // A sleeper was not told of this ring, so it must arm again.
            self.alarm.ring_within(Duration::ZERO);
        }
    }

    #[inline]
    fn recycle(&mut self, lane: u8, buffer: Buffer) {
        let shared = self.shared[usize::from(lane)].as_mut().expect("the buffer came from there");
        let recycled = shared.recycle(buffer, &mut self.outbox.ledger);
        self.owes_refill = true;
        self.survive(recycled);
    }

    fn repost(&mut self, done: &Completion, buffer: Buffer) {
        if let Some((link, lane)) = self.links.owner(done.queue_pair())
            && let Err(error) = self.outbox.ledger.receive(&link.lanes[lane].queue_pair, buffer)
        {
            link.fail(&mut self.outbox, error);
        }
    }

    fn sent(&mut self, done: &Completion, slots: u32, purpose: Purpose, sink: &mut dyn Sink) {
        let purpose = self.outbox.release(purpose);
        let Some((link, lane)) = self.links.owner(done.queue_pair()) else { return };
        link.lanes[lane].free_slots += slots;
        match purpose {
            Some(Purpose::Transfer { token }) => sink.completed(token, Ok(())),
            Some(Purpose::Probe) => link.lanes[lane].probe = Probe::Answered,
            _ => {}
        }
    }

    /// Any failed completion ends its link, which the adapter has stopped using already.
    #[cold]
    fn complete_badly(&mut self, done: &Completion, sink: &mut dyn Sink) {
        let posted = self.outbox.ledger.settle(done);
        let purpose = posted.and_then(|posted| self.reclaim(posted));
        let Some((link, _)) = self.links.owner(done.queue_pair()) else { return };
        if let Some(Purpose::Transfer { token }) = purpose.filter(|_| done.access_denied()) {
            sink.completed(token, Err(Refusal::BadKey));
        }
        // A call that comes to nothing flushes its receives, and the manager knows more.
        if link.phase == Phase::Up {
            link.fail(&mut self.outbox, done.failure());
        }
    }

    /// Takes back the buffer of work that came to nothing.
    pub(super) fn reclaim(&mut self, posted: Posted) -> Option<Purpose> {
        match posted {
            Posted::Shared { lane, buffer } => self.recycle(lane, buffer),
            Posted::Own { .. } => {}
            Posted::Sent { purpose, .. } => return self.outbox.release(purpose),
        }
        None
    }

    /// Reports each link that has failed, after the fragments that it had brought.
    #[cold]
    pub(super) fn report_failures(&mut self, sink: &mut dyn Sink) {
        while let Some(&peer) = self.outbox.failed.first() {
            self.reap(Sweep::Full, sink);
            let link = self.links.get(peer).expect("`close` takes a link off the list");
            link.poll_ring(&mut self.outbox, sink);
            if link.may_retry && link.phase != Phase::Up {
                let history = link.history;
                self.start_again(peer, history);
                continue;
            }
            let (why, port) = (link.failure.take().unwrap_or_default(), self.port.name());
            let ours = self.addresses[self.index];
            let theirs = link.history.partner.map(|port| format!(" ({port})")).unwrap_or_default();
            let event = if link.phase == Phase::Up { "has lost" } else { "cannot connect to" };
            let reason = format!("{port} ({ours}) {event} rank {peer}{theirs}: {why}");
            self.close(peer);
            tracing::info!("{reason}");
            sink.lost(peer, &reason);
        }
    }
}

/// The sink for when there is nothing to report, or nobody left to hear it.
pub(super) struct Nobody;

impl Sink for Nobody {
    fn fragment(&mut self, _: Rank, _: &Header, _: &[u8]) -> Flow {
        Flow::Continue
    }

    fn completed(&mut self, _: u64, _: Result<(), Refusal>) {}

    fn connected(&mut self, _: Rank) {}

    fn lost(&mut self, _: Rank, _: &str) {}
}
