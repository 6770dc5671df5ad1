//! The hot path: rings, completions, and the backlog.

use super::{BATCH, Module};
use crate::buffers::{Buffer, Posted, Purpose};
use crate::link::{Links, Outbox, Phase, Probe};
use crate::shared::{SharedReceives, Ticket};
use crate::verbs::{self, Completion};
use crate::wire::{Head, Kind};
use std::time::Duration;
use weft_btl::{Flow, Header, Rank, Refusal, Sink, Sweep};

impl Module {
    #[inline]
    pub(super) fn progress(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        self.outbox.turn += 1;
        let mut busy = !self.rings.is_empty() && self.poll_rings(sink);
        if !busy || sweep == Sweep::Full || self.outbox.turn.is_multiple_of(8) {
            busy |= self.look();
        }
        if !busy {
            // An idle turn does this, so that it never delays a reply.
            if self.owes_refill {
                self.refill();
            }
            let is_free = self.rings.is_empty() && self.outbox.backlog.is_empty();
            busy = is_free && sweep == Sweep::Quick && self.await_reply();
        }
        if self.unreported > 0 {
            self.report_batch(sink);
            if sweep == Sweep::Full {
                self.reap(sink);
            }
        }
        if !self.outbox.backlog.is_empty() {
            busy |= self.push_backlog();
        }
        if !self.outbox.failed.is_empty() {
            self.report_failures(sink);
            return true;
        }
        busy
    }

    /// Takes a batch of completions, unless one waits already; true if there are any.
    #[inline(always)]
    fn look(&mut self) -> bool {
        if self.unreported == 0 {
            self.unreported = self.completions.poll(&mut self.batch[..]);
        }
        self.unreported > 0
    }

    #[inline(always)]
    fn await_reply(&mut self) -> bool {
        let looks = self.dwell.looks();
        let arrived = (0..looks).any(|_| self.look());
        if arrived {
            self.dwell.paid();
        } else if looks > 0 {
            self.dwell.was_in_vain();
        }
        arrived
    }

    /// True if anything was posted.
    #[inline(never)]
    pub(super) fn push_backlog(&mut self) -> bool {
        let before = self.outbox.posted;
        // Pushing enlists nobody, so the list can be out of the outbox meanwhile.
        let mut backlog = std::mem::take(&mut self.outbox.backlog);
        backlog
            .retain(|&peer| self.links.get(peer).is_some_and(|link| link.push(&mut self.outbox)));
        self.outbox.backlog = backlog;
        self.outbox.posted != before
    }

    #[inline(never)]
    pub(super) fn refill(&mut self) {
        self.owes_refill = false;
        let mut queues = self.shared.iter_mut().flatten();
        let refilled = queues.try_for_each(SharedReceives::refill);
        self.survive(refilled);
    }

    /// Gives up every link if the adapter has refused something that all of them need.
    #[inline(always)]
    pub(super) fn survive(&mut self, outcome: verbs::Result<()>) {
        if let Err(error) = outcome {
            self.fail_all(error);
        }
    }

    #[cold]
    pub(super) fn fail_all(&mut self, why: impl ToString) {
        let why = why.to_string();
        self.links.peers().into_iter().for_each(|peer| self.fail(peer, &why));
    }

    #[inline(never)]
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

    /// Deals with as many completions as the queue can have held.
    #[inline(never)]
    fn reap(&mut self, sink: &mut dyn Sink) {
        for _ in 0..self.completion_capacity / BATCH + 2 {
            let had_waited = self.unreported > 0;
            if !self.look() || (self.report_batch(sink) < BATCH && !had_waited) {
                break;
            }
        }
    }

    #[inline(always)]
    fn report_batch(&mut self, sink: &mut dyn Sink) -> usize {
        let count = std::mem::take(&mut self.unreported);
        for index in 0..count {
            let done = &self.batch[index];
            match Ticket::of(done) {
                Some(ticket) if done.succeeded() => self.received_shared(index, ticket, sink),
                _ => self.complete(&done.clone(), sink),
            }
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
            Some(Posted::Sent { purpose, .. }) => {
                !matches!(purpose, Purpose::Transfer { .. } | Purpose::Half { .. })
            }
            Some(Posted::Own { buffer, .. }) => {
                Head::split(buffer.bytes()).is_ok_and(|(head, _)| head.kind() == Ok(Kind::Credits))
            }
            _ => false,
        }
    }

    /// Deals with the completion at `index` in the batch.
    #[inline(always)]
    fn received_shared(&mut self, index: usize, ticket: Ticket, sink: &mut dyn Sink) {
        let frame = (&self.batch[index], queue_of(&mut self.shared, ticket).bytes(ticket));
        let threshold = self.params.eager_rdma_threshold;
        if let Some(peer) = take_in((&mut self.links, &mut self.outbox), frame, threshold, sink) {
            self.consider_ring(peer);
        }
        self.recycle(ticket);
    }

    fn received_own(&mut self, done: &Completion, mut buffer: Buffer, sink: &mut dyn Sink) {
        let (frame, threshold) = ((done, &*buffer.bytes()), self.params.eager_rdma_threshold);
        if let Some(peer) = take_in((&mut self.links, &mut self.outbox), frame, threshold, sink) {
            self.consider_ring(peer);
        }
        self.repost(done, buffer);
    }

    /// Deals with any completion but that of a shared receive that went well.
    #[inline(never)]
    fn complete(&mut self, done: &Completion, sink: &mut dyn Sink) {
        if !done.succeeded() {
            return self.complete_badly(done, sink);
        }
        match self.outbox.ledger.settle(done) {
            Some(Posted::Own { buffer, .. }) => self.received_own(done, buffer, sink),
            Some(Posted::Sent { slots, purpose, .. }) => self.sent(done, slots, purpose, sink),
            None => {}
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

    #[inline(always)]
    fn recycle(&mut self, ticket: Ticket) {
        let recycled = queue_of(&mut self.shared, ticket).recycle(ticket);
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
            Some(Purpose::Half { read }) => link.on_half_read(read, sink),
            Some(Purpose::Probe) => link.lanes[lane].probe = Probe::Answered,
            _ => {}
        }
    }

    /// Any failed completion ends its link, which the adapter has stopped using already.
    #[cold]
    fn complete_badly(&mut self, done: &Completion, sink: &mut dyn Sink) {
        if let Some(ticket) = Ticket::of(done) {
            self.recycle(ticket);
        }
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
            Posted::Own { .. } => None,
            Posted::Sent { purpose, .. } => self.outbox.release(purpose),
        }
    }

    /// Reports each link that has failed, after the fragments that it had brought.
    #[cold]
    pub(super) fn report_failures(&mut self, sink: &mut dyn Sink) {
        while let Some(&peer) = self.outbox.failed.first() {
            self.reap(sink);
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

#[inline(always)]
fn queue_of(shared: &mut [Option<SharedReceives>], ticket: Ticket) -> &mut SharedReceives {
    shared[usize::from(ticket.lane)].as_mut().expect("the buffer came from there")
}

/// Passes a frame to its link. Answers the peer if that has sent `threshold` frames without a ring.
#[inline(always)]
fn take_in(
    (links, outbox): (&mut Links, &mut Outbox),
    (done, buffer): (&Completion, &[u8]),
    threshold: u32,
    sink: &mut dyn Sink,
) -> Option<Rank> {
    let (link, lane) = links.owner(done.queue_pair())?;
    let frame = buffer.get(..done.received()).unwrap_or_default();
    if let Err(wrong) = link.receive(outbox, lane, frame, sink) {
        link.fail(outbox, wrong);
    }
    link.heard.is_some_and(|heard| heard >= threshold).then_some(link.peer)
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
