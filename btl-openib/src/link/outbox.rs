//! What the links of one module share in order to send.

use crate::buffers::{Buffer, Ledger, Pinner, Pool, Purpose};
use crate::config::Queues;
use crate::registry::Registry;
use crate::verbs::{self, Pinned, Rights};
use crate::wire::{LONGEST_CONTROL, buffer_len};
use weft_btl::Rank;

pub struct Outbox {
    pub ledger: Ledger,
    pub pinner: Pinner,
    pub registry: Registry,
    /// One for each lane, and a last for frames without fragments, which so never wait for credit
    /// that another peer holds back.
    pools: Vec<Pool>,
    pub inline_bytes: usize,
    /// Where a frame is put together that leaves at once, inline.
    pub scratch: Buffer,
    /// The payloads below this length make such a frame on the first lane, by either path.
    pub express_limit: usize,
    /// How many more signalled sends the completion queue has room for.
    pub completions_left: u32,
    /// Counts the work that has been posted.
    pub posted: u64,
    /// Counts polls and flushes. Sends to one peer within one turn are a burst.
    pub turn: u64,
    pub coalesce: bool,
    /// Peers' probes read it, and ours land in it. It holds nothing.
    pub beacon: Pinned,
    /// The peers whose links have something to send.
    pub backlog: Vec<Rank>,
    /// The peers whose links have failed, and whose loss is yet to be reported.
    pub failed: Vec<Rank>,
}

impl Outbox {
    pub fn new(
        mut pinner: Pinner,
        registry: Registry,
        queues: &Queues,
        inline_bytes: usize,
        completions_left: u32,
        coalesce: bool,
    ) -> verbs::Result<Self> {
        let pools = Self::buffer_lens(queues).map(|len| Pool::new(&mut pinner, len));
        let mut pools: Vec<Pool> = pools.collect::<Result<_, _>>()?;
        let scratch = pools[0].take(&mut pinner).expect("a pool starts with several buffers");
        let longest = inline_bytes.min(scratch.slice().len as usize);
        Ok(Self {
            pools,
            scratch,
            express_limit: (longest + 1).saturating_sub(buffer_len(0)),
            registry,
            beacon: pinner.pin(size_of::<u64>(), Rights::ReadWrite)?,
            ledger: Ledger::default(),
            pinner,
            inline_bytes,
            completions_left,
            posted: 0,
            turn: 1,
            coalesce,
            backlog: Vec::new(),
            failed: Vec::new(),
        })
    }

    /// The length of each pool's buffers.
    pub fn buffer_lens(queues: &Queues) -> impl Iterator<Item = usize> {
        queues.iter().map(|queue| queue.size).chain([LONGEST_CONTROL]).map(buffer_len)
    }

    pub fn control_pool(&self) -> u8 {
        self.pools.len() as u8 - 1
    }

    #[inline]
    pub fn take(&mut self, pool: u8) -> Option<Buffer> {
        self.pools[usize::from(pool)].take(&mut self.pinner)
    }

    #[inline]
    pub fn put_back(&mut self, pool: u8, buffer: Buffer) {
        self.pools[usize::from(pool)].put_back(buffer);
    }

    /// Takes back what a signalled send held, and returns its purpose if that calls for more.
    #[inline]
    pub fn release(&mut self, purpose: Purpose) -> Option<Purpose> {
        self.completions_left += 1;
        match purpose {
            Purpose::Slots => None,
            Purpose::Frame { pool, buffer } => {
                self.put_back(pool, buffer);
                None
            }
            other => Some(other),
        }
    }
}
