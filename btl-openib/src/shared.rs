//! A shared receive queue that keeps itself filled, and grows when it runs low.

use crate::buffers::{Buffer, Pinner};
use crate::verbs::{self, Completion, Domain, SharedQueue};
use crate::wire::buffer_len;
use std::sync::Arc;

/// The numbers of an `S` entry.
#[derive(Clone, Copy)]
pub struct Plan {
    pub size: usize,
    pub most: u32,
    pub batch: u32,
    pub initial: u32,
    pub growth_mark: u32,
}

/// Names a buffer of a shared queue. As a work request's identifier, it is unlike any of a `Ledger`.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub lane: u8,
    buffer: u32,
}

impl Ticket {
    const MARK: u64 = 1 << 62;

    /// The buffer that the adapter has given back, if this ends a shared receive.
    #[inline(always)]
    pub fn of(done: &Completion) -> Option<Self> {
        let id = done.id();
        (id >> 62 == 1).then_some(Self { lane: (id >> 32) as u8, buffer: id as u32 })
    }

    #[inline]
    fn id(self) -> u64 {
        Self::MARK | u64::from(self.lane) << 32 | u64::from(self.buffer)
    }
}

pub struct SharedReceives {
    pub queue: Arc<SharedQueue>,
    lane: u8,
    plan: Plan,
    buffers: Vec<Buffer>,
    /// Buffers that have been read. Posting them waits for an idle moment, or for a batch.
    used: Vec<u32>,
    batch: usize,
}

impl SharedReceives {
    pub fn new(
        domain: &Arc<Domain>,
        lane: u8,
        plan: Plan,
        pinner: &mut Pinner,
    ) -> verbs::Result<Self> {
        let queue = SharedQueue::new(domain, plan.most, lane.into())?;
        let mut receives =
            Self { queue, lane, plan, buffers: Vec::new(), used: Vec::new(), batch: 0 };
        receives.add(pinner.buffers(plan.initial, buffer_len(plan.size))?);
        receives.refill()?;
        receives.watch_level();
        Ok(receives)
    }

    fn add(&mut self, buffers: Vec<Buffer>) {
        let first = self.made();
        self.buffers.extend(buffers);
        self.used.extend(first..self.made());
        self.batch = self.plan.batch.min(self.made() / 4) as usize;
    }

    fn made(&self) -> u32 {
        self.buffers.len() as u32
    }

    /// The bytes of a buffer that has yet to be recycled.
    #[inline(always)]
    pub fn bytes(&mut self, ticket: Ticket) -> &[u8] {
        self.buffers[ticket.buffer as usize].bytes()
    }

    #[inline(always)]
    pub fn recycle(&mut self, ticket: Ticket) -> verbs::Result<()> {
        self.used.push(ticket.buffer);
        if self.used.len() >= self.batch { self.refill() } else { Ok(()) }
    }

    #[inline(never)]
    pub fn refill(&mut self) -> verbs::Result<()> {
        while let Some(buffer) = self.used.pop() {
            let id = Ticket { lane: self.lane, buffer }.id();
            // SAFETY: the bytes are next reached by the ticket that only their completion gives.
            unsafe { self.queue.post_receive(id, self.buffers[buffer as usize].slice()) }?;
        }
        Ok(())
    }

    /// Answers the adapter's warning: doubles the buffers if that is allowed, and asks for the
    /// next warning. The caller then takes in what has arrived, and refills.
    pub fn grow(&mut self, pinner: &mut Pinner) {
        let more = self.made().min(self.plan.most - self.made());
        if more > 0 {
            self.add(pinner.buffers_if_spare(more, buffer_len(self.plan.size)));
        }
        self.watch_level();
    }

    /// The warning also wakes a rank that is computing while senders wait for it.
    fn watch_level(&self) {
        let mark = self.plan.growth_mark * (self.made() / self.plan.initial);
        // A mark above what is posted between refills would never stop warning.
        if let Err(error) = self.queue.warn_below(mark.min(self.made() / 2).max(1)) {
            tracing::info!("a shared receive queue will not grow: {error}");
        }
    }
}
