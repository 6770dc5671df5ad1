//! Registered buffers, and the ledger of those that the adapter holds.

use crate::verbs::{self, Completion, Domain, Pinned, QueuePair, Rights, Slice};
use slab::Slab;
use std::sync::Arc;

/// A registered buffer. Whoever owns this value has its bytes to itself.
pub struct Buffer {
    slice: Slice,
    _memory: Arc<Pinned>,
}

impl Buffer {
    #[inline]
    pub fn slice(&self) -> Slice {
        self.slice
    }

    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `carve` gave the slice to this buffer alone, and `_memory` keeps it mapped.
        // While the adapter may use it, the buffer is in the `Ledger` or a `SharedReceives`, which
        // give it up only for its completion.
        unsafe { std::slice::from_raw_parts_mut(self.slice.start(), self.slice.len as usize) }
    }
}

/// Makes pinned memory, and counts it against an allowance.
pub struct Pinner {
    domain: Arc<Domain>,
    spare: usize,
}

impl Pinner {
    pub fn new(domain: &Arc<Domain>, allowance: usize) -> Self {
        Self { domain: domain.clone(), spare: allowance }
    }

    /// Memory that we cannot do without, so it may overdraw the allowance.
    pub fn pin(&mut self, len: usize, rights: Rights) -> verbs::Result<Pinned> {
        let memory = Pinned::new(&self.domain, len, rights)?;
        self.spare = self.spare.saturating_sub(len);
        Ok(memory)
    }

    /// Memory that would only make things faster. After one failure there is no more.
    pub fn pin_if_spare(&mut self, len: usize, rights: Rights) -> Option<Pinned> {
        (len <= self.spare).then(|| self.pin(len, rights).map_err(|_| self.spare = 0).ok())?
    }

    pub fn buffers(&mut self, count: u32, len: usize) -> verbs::Result<Vec<Buffer>> {
        Ok(carve(self.pin(footprint(count, len), Rights::Local)?, count, len))
    }

    pub fn buffers_if_spare(&mut self, count: u32, len: usize) -> Vec<Buffer> {
        let memory = self.pin_if_spare(footprint(count, len), Rights::Local);
        memory.map_or_else(Vec::new, |memory| carve(memory, count, len))
    }
}

/// The memory that `count` buffers take, each starting on a cache line.
pub fn footprint(count: u32, len: usize) -> usize {
    count as usize * len.next_multiple_of(64)
}

fn carve(memory: Pinned, count: u32, len: usize) -> Vec<Buffer> {
    let memory = Arc::new(memory);
    let slices = (0..count).map(|index| memory.slice(footprint(index, len), len));
    slices.map(|slice| Buffer { slice, _memory: memory.clone() }).collect()
}

/// Send buffers of one size, which all peers share.
pub struct Pool {
    free: Vec<Buffer>,
    len: usize,
    made: u32,
}

impl Pool {
    const MOST_BYTES: usize = 32 << 20;

    pub fn new(pinner: &mut Pinner, len: usize) -> verbs::Result<Self> {
        let made = Self::step(len);
        Ok(Self { free: pinner.buffers(made, len)?, len, made })
    }

    /// How many buffers a pool starts with, and grows by.
    pub fn step(len: usize) -> u32 {
        ((256 << 10) / len).clamp(4, 32) as u32
    }

    #[inline]
    pub fn take(&mut self, pinner: &mut Pinner) -> Option<Buffer> {
        self.free.pop().or_else(|| self.grow(pinner))
    }

    #[inline]
    pub fn put_back(&mut self, buffer: Buffer) {
        self.free.push(buffer);
    }

    #[cold]
    fn grow(&mut self, pinner: &mut Pinner) -> Option<Buffer> {
        if footprint(self.made, self.len) < Self::MOST_BYTES {
            self.free = pinner.buffers_if_spare(Self::step(self.len), self.len);
            self.made += self.free.len() as u32;
        }
        self.free.pop()
    }
}

/// Work that will make a completion.
pub enum Posted {
    /// A receive on one queue pair.
    Own { queue_pair: u32, buffer: Buffer },
    /// An entry of a send queue. It frees `slots`, since unsignalled ones before it are done too.
    Sent { queue_pair: u32, slots: u32, purpose: Purpose },
}

pub enum Purpose {
    /// It holds nothing of ours, and is signalled only to free slots.
    Slots,
    Frame {
        pool: u8,
        buffer: Buffer,
    },
    Transfer {
        token: u64,
    },
    /// Our half of the link's split read of this number.
    Half {
        read: u32,
    },
    Probe,
}

/// What each completion will be for. Completions may come in any order, as they do on iWARP.
#[derive(Default)]
pub struct Ledger(Slab<Posted>);

impl Ledger {
    /// The identifier of work that is not entered, and completes only if it fails.
    pub const UNSIGNALLED: u64 = u64::MAX;

    /// Returns the identifier to post the work with.
    #[inline]
    pub fn enter(&mut self, posted: Posted) -> u64 {
        self.0.insert(posted) as u64
    }

    /// Posts `buffer` as a receive on `queue_pair`.
    #[inline]
    pub fn receive(&mut self, queue_pair: &QueuePair, buffer: Buffer) -> verbs::Result<()> {
        let slice = buffer.slice();
        let id = self.enter(Posted::Own { queue_pair: queue_pair.number(), buffer });
        // SAFETY: the buffer stays here until its completion, or until the queue pair has stopped.
        unsafe { queue_pair.post_receive(id, slice) }
    }

    /// The entry for a completion, unless it was written off and its place reused.
    #[inline]
    pub fn completed(&mut self, done: &Completion) -> Option<&mut Posted> {
        let posted = self.0.get_mut(done.id() as usize)?;
        (posted.queue_pair() == done.queue_pair()).then_some(posted)
    }

    /// Takes that entry out.
    #[inline]
    pub fn settle(&mut self, done: &Completion) -> Option<Posted> {
        self.completed(done)?;
        Some(self.0.remove(done.id() as usize))
    }

    /// Takes out what queue pairs that have been stopped never completed.
    pub fn write_off(&mut self, is_stopped: impl Fn(u32) -> bool) -> Vec<Posted> {
        let stale = self.0.iter().filter(|(_, posted)| is_stopped(posted.queue_pair()));
        let ids: Vec<_> = stale.map(|(id, _)| id).collect();
        ids.into_iter().map(|id| self.0.remove(id)).collect()
    }
}

impl Posted {
    #[inline]
    fn queue_pair(&self) -> u32 {
        match *self {
            Self::Own { queue_pair, .. } | Self::Sent { queue_pair, .. } => queue_pair,
        }
    }
}
