//! A shared receive queue that keeps itself filled, and grows when it runs low.

use crate::buffers::{Buffer, Ledger, Pinner, Posted};
use crate::verbs::{self, Domain, SharedQueue};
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

pub struct SharedReceives {
    pub queue: Arc<SharedQueue>,
    lane: u8,
    plan: Plan,
    made: u32,
    /// Buffers that have been read. Posting them waits for an idle moment, or for a batch.
    used: Vec<Buffer>,
}

impl SharedReceives {
    pub fn new(
        domain: &Arc<Domain>,
        lane: u8,
        plan: Plan,
        pinner: &mut Pinner,
        ledger: &mut Ledger,
    ) -> verbs::Result<Self> {
        let queue = SharedQueue::new(domain, plan.most, lane.into())?;
        let used = pinner.buffers(plan.initial, buffer_len(plan.size))?;
        let mut receives = Self { queue, lane, plan, made: plan.initial, used };
        receives.refill(ledger)?;
        receives.watch_level();
        Ok(receives)
    }

    #[inline]
    pub fn recycle(&mut self, buffer: Buffer, ledger: &mut Ledger) -> verbs::Result<()> {
        self.used.push(buffer);
        let batch = self.plan.batch.min(self.made / 4);
        if self.used.len() >= batch as usize { self.refill(ledger) } else { Ok(()) }
    }

    #[inline]
    pub fn refill(&mut self, ledger: &mut Ledger) -> verbs::Result<()> {
        while let Some(buffer) = self.used.pop() {
            let slice = buffer.slice();
            let id = ledger.enter(Posted::Shared { lane: self.lane, buffer });
            // SAFETY: the ledger has the buffer until its completion.
            unsafe { self.queue.post_receive(id, slice) }?;
        }
        Ok(())
    }

    /// Answers the adapter's warning: doubles the buffers if that is allowed, and asks for the
    /// next warning. The caller then takes in what has arrived, and refills.
    pub fn grow(&mut self, pinner: &mut Pinner) {
        let more = self.made.min(self.plan.most - self.made);
        if more > 0 {
            let buffers = pinner.buffers_if_spare(more, buffer_len(self.plan.size));
            self.made += buffers.len() as u32;
            self.used.extend(buffers);
        }
        self.watch_level();
    }

    /// The warning also wakes a rank that is computing while senders wait for it.
    fn watch_level(&self) {
        let mark = self.plan.growth_mark * (self.made / self.plan.initial);
        // A mark above what is posted between refills would never stop warning.
        if let Err(error) = self.queue.warn_below(mark.min(self.made / 2).max(1)) {
            tracing::info!("a shared receive queue will not grow: {error}");
        }
    }
}
