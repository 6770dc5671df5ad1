//! Operations that their target does not have to receive: active messages, put, get and atomics.

mod active;
mod completion;
mod operation;
mod region;

pub use active::{Announcement, CriticalSection, Destination, Handler, Message, critical_section};
pub use completion::{Completion, Counter, Queue};
pub use operation::Operation;
pub use region::{Region, RegionKey};

use crate::plain::{as_bytes, lend_bytes};
use crate::{Error, Plain, Result};
use std::time::Duration;
use std::{fmt, ptr};
use weft_comm::Runtime;
use weft_pml::{Atomic, Engine, Pml, Rank, Remote, Signal, is_in_handler};

/// This rank's way to other ranks' handlers and regions. Its ranks are those of the whole job.
///
/// Offsets count bytes. Operations may take effect in any order unless a [`flush`](Self::flush) is
/// between them, except that one rank's active messages to another keep theirs.
///
/// ```
/// # weft::run(|weft| {
/// let (world, endpoint) = (weft.world(), weft.endpoint());
/// let region = endpoint.region(64)?;
/// let keys = world.all_gather(&[region.key()])?;
///
/// let next = &keys[(world.rank() + 1) % world.size()];
/// endpoint.put(next, 8, &[1.5, 2.5])?;
/// endpoint.flush(next.rank())?;
/// let mut second = [0.0];
/// endpoint.get(next, 16, &mut second)?;
/// assert_eq!(second, [2.5]);
/// world.barrier()?;
/// # Ok(()) });
/// ```
#[derive(Clone, Copy)]
pub struct Endpoint {
    pml: &'static Pml,
    rank: Rank,
    size: u32,
}

impl Endpoint {
    pub(crate) fn new(runtime: &'static Runtime) -> Self {
        Self { pml: &runtime.pml, rank: runtime.rte.rank(), size: runtime.rte.size() }
    }

    /// This process's rank in the job.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// assert_eq!(endpoint.rank(), weft.world().rank());
    /// # Ok(()) });
    /// ```
    pub fn rank(self) -> usize {
        self.rank as usize
    }

    /// How many ranks the job has.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// assert_eq!(endpoint.size(), weft.world().size());
    /// # Ok(()) });
    /// ```
    pub fn size(self) -> usize {
        self.size as usize
    }

    /// Writes `data` to a region, and returns when `data` may be changed. That it has landed, or
    /// that the key was revoked, shows at the next [`flush`](Self::flush). A handler may call it.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let region = endpoint.region(8)?;
    /// endpoint.put(&region.key(), 4, &[7u32])?;
    /// endpoint.flush(region.key().rank())?;
    /// assert_eq!(region.read_one::<[u32; 2]>(0)?, [0, 7]);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn put<T: Plain>(self, key: &RegionKey, offset: usize, data: &[T]) -> Result<()> {
        self.put_bytes(key, offset, as_bytes(data), None)
    }

    /// Like [`put`](Self::put), and then stores `value` in the word at `flag`. Whoever sees that
    /// value with an acquiring load sees all of the data.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let region = endpoint.region(16)?;
    /// endpoint.put_signal(&region.key(), 8, b"payload!", 0, 1)?;
    ///
    /// region.wait_for(0, 1, None)?;
    /// assert_eq!(&region.read_one::<[u8; 8]>(8)?, b"payload!");
    /// # Ok(()) });
    /// ```
    #[inline(always)]
    pub fn put_signal<T: Plain>(
        self,
        key: &RegionKey,
        offset: usize,
        data: &[T],
        flag: usize,
        value: u64,
    ) -> Result<()> {
        self.put_bytes(key, offset, as_bytes(data), Some(key.signal(flag, value)?))
    }

    #[inline(always)]
    fn put_bytes(
        self,
        key: &RegionKey,
        offset: usize,
        data: &[u8],
        signal: Option<Signal>,
    ) -> Result<()> {
        let (peer, place) = (self.peer(key.rank())?, key.place(offset, data.len())?);
        if self.pml.try_put(peer, place, data, signal) {
            return Ok(());
        }
        self.deliver(peer, data, move |data| Remote::Put { place, data, signal })
    }

    /// Fills `room` from a region.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let region = endpoint.region(8)?;
    /// region.write(0, b"sunshine")?;
    /// let mut room = [0u8; 5];
    /// endpoint.get(&region.key(), 3, &mut room)?;
    /// assert_eq!(&room, b"shine");
    /// # Ok(()) });
    /// ```
    pub fn get<T: Plain>(self, key: &RegionKey, offset: usize, room: &mut [T]) -> Result<()> {
        let place = key.place(offset, size_of_val(room))?;
        // SAFETY: the operation ends within this exclusive borrow.
        let room = unsafe { lend_bytes(ptr::from_mut(room)) };
        self.complete(self.peer(key.rank())?, Remote::Get { place, room }, false)
    }

    /// Adds to the word at `offset`, wrapping, and answers what it held. Like the next, it is atomic
    /// with respect to all ranks' atomics and to the owner's [`Region::word`].
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let region = endpoint.region(8)?;
    /// assert_eq!(endpoint.fetch_add(&region.key(), 0, 5)?, 0);
    /// assert_eq!(endpoint.compare_and_swap(&region.key(), 0, 5, 9)?, 5);
    /// assert_eq!(region.read_one::<u64>(0)?, 9);
    /// # Ok(()) });
    /// ```
    pub fn fetch_add(self, key: &RegionKey, offset: usize, amount: u64) -> Result<u64> {
        self.atomically(key, offset, Atomic::Add(amount))
    }

    /// Stores `new` in the word at `offset` if that holds `expected`, and answers what it held.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let lock = endpoint.region(8)?;
    /// let try_lock = || endpoint.compare_and_swap(&lock.key(), 0, 0, 1).map(|held| held == 0);
    /// assert!(try_lock()? && !try_lock()?);
    /// # Ok(()) });
    /// ```
    pub fn compare_and_swap(
        self,
        key: &RegionKey,
        offset: usize,
        expected: u64,
        new: u64,
    ) -> Result<u64> {
        self.atomically(key, offset, Atomic::Swap { expected, new })
    }

    fn atomically(self, key: &RegionKey, offset: usize, operation: Atomic) -> Result<u64> {
        let (place, mut former) = (key.word(offset)?, [0]);
        // SAFETY: the operation ends below, and nothing uses `former` until then.
        let room = unsafe { lend_bytes(ptr::from_mut(former.as_mut_slice())) };
        self.complete(self.peer(key.rank())?, Remote::Atomic { place, operation, room }, false)?;
        Ok(former[0])
    }

    /// Waits until all earlier puts to `rank` have landed, and all active messages have reached it.
    /// It fails with the first that was refused since the last flush.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let stale = endpoint.region(8)?.key();
    /// endpoint.put(&stale, 0, &[1u8])?;
    /// assert_eq!(endpoint.flush(stale.rank()), Err(weft::Error::BadKey { rank: 0 }));
    /// # Ok(()) });
    /// ```
    pub fn flush(self, rank: usize) -> Result<()> {
        self.complete(self.peer(rank)?, Remote::Flush, false)
    }

    /// Flushes every rank that needs it, all at once, and fails with the first error.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let endpoint = weft.endpoint();
    /// let present = endpoint.region(world.size())?;
    /// for key in world.all_gather(&[present.key()])? {
    ///     endpoint.put(&key, world.rank(), &[1u8])?;
    /// }
    /// endpoint.flush_all()?;
    /// world.barrier()?;
    /// assert_eq!(present.read_one::<u8>(world.size() - 1)?, 1);
    /// # Ok(()) });
    /// ```
    pub fn flush_all(self) -> Result<()> {
        self.flush_each()?.into_iter().collect()
    }

    pub(crate) fn flush_each(self) -> Result<Vec<Result<()>>> {
        may_block()?;
        let peers = self.pml.lock().unflushed_peers();
        let start = |peer| (peer, self.pml.lock().start_remote(peer, Remote::Flush, false));
        let flushes: Vec<_> = peers.into_iter().map(start).collect();
        Ok(flushes.into_iter().map(|(peer, request)| self.finish(peer, request)).collect())
    }

    #[inline(always)]
    fn peer(self, rank: usize) -> Result<Rank> {
        let size = self.size();
        if rank < size { Ok(rank as Rank) } else { Err(Error::NoSuchRank { rank, size }) }
    }

    /// Sends what could not leave at once. A handler cannot wait for that, so it sends a copy.
    #[inline(never)]
    fn deliver(
        self,
        peer: Rank,
        data: &[u8],
        operation: impl FnOnce(weft_datatype::Bytes) -> Remote,
    ) -> Result<()> {
        if !is_in_handler() {
            // SAFETY: the operation only reads, and ends within this borrow.
            return self.complete(peer, operation(unsafe { lend_bytes(data) }), false);
        }
        let (copy, mut engine) = (data.to_vec(), self.pml.lock());
        // SAFETY: the sequel keeps `copy` untouched until the operation has ended.
        let request =
            engine.start_remote(peer, operation(unsafe { lend_bytes(copy.as_slice()) }), false);
        // It can fail only by the loss of its peer, of which the next flush tells.
        engine.then(request, move |engine, request| drop((engine.take_remote(request), copy)));
        Ok(())
    }

    fn complete(self, peer: Rank, operation: Remote, is_confirmed: bool) -> Result<()> {
        may_block()?;
        let request = self.pml.lock().start_remote(peer, operation, is_confirmed);
        self.finish(peer, request)
    }

    fn finish(self, peer: Rank, request: weft_pml::Request) -> Result<()> {
        self.pml
            .wait_remote(request)
            .map_err(|fault| Error::of_fault(&mut self.pml.lock(), peer, fault))
    }

    /// Drives progress until `ready` answers, time runs out, or a loss dooms the job.
    #[inline(always)]
    fn wait<T>(self, limit: Option<Duration>, mut ready: impl FnMut() -> Option<T>) -> Result<T> {
        may_block()?;
        let check = |engine: &mut Engine| ready().map(Ok).or_else(|| engine.doomed_by().map(Err));
        match self.pml.wait_within(limit, check) {
            Some(Ok(value)) => Ok(value),
            Some(Err(rank)) => Err(Error::lost(rank)),
            None => Err(Error::TimedOut),
        }
    }
}

#[inline]
fn may_block() -> Result<()> {
    if is_in_handler() { Err(Error::InHandler) } else { Ok(()) }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Endpoint(rank {} of {})", self.rank, self.size)
    }
}
