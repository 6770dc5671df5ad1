//! Learning that operations have completed: one by one from a queue, or by number from a counter.

use super::{Endpoint, Operation};
use crate::{Error, Result};
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

/// How an [`Operation`] ended.
///
/// ```
/// # use weft::Operation;
/// # weft::run(|weft| { let endpoint = weft.endpoint();
/// let (region, queue) = (endpoint.region(8)?, endpoint.queue());
/// queue.start(Operation::get(&region.key(), 0, vec![9; 2]), 42);
/// let completion = queue.wait(1, None)?.remove(0);
/// assert_eq!((completion.token, completion.result, completion.data), (42, Ok(()), vec![0, 0]));
/// # Ok(()) });
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion {
    /// What it was started with.
    pub token: u64,
    /// Whether it succeeded.
    pub result: Result<()>,
    /// Its buffer, handed back: what it sent, or what it fetched.
    pub data: Vec<u8>,
}

/// Collects the completions of the operations that are started on it. A clone is the same queue.
///
/// ```
/// # weft::run(|weft| { let endpoint = weft.endpoint();
/// let (region, queue) = (endpoint.region(8)?, endpoint.queue());
/// for token in 0..3 {
///     queue.start(weft::Operation::fetch_add(&region.key(), 0, 10), token);
/// }
/// for completion in queue.wait(3, std::time::Duration::from_secs(60))? {
///     completion.result?;
///     assert_eq!(weft::from_bytes::<u64>(&completion.data)?, 10 * completion.token);
/// }
/// assert!(queue.poll().is_none());
/// # Ok(()) });
/// ```
#[derive(Clone, Debug)]
pub struct Queue {
    endpoint: Endpoint,
    /// Locked only under the engine's lock.
    entries: Arc<Mutex<Entries>>,
}

#[derive(Debug, Default)]
struct Entries {
    all: VecDeque<Completion>,
    failures: usize,
}

/// Counts operations that have succeeded, and whatever else is added to it. A clone is the same
/// counter, and any number of threads may wait on it. Once an operation on it has failed, reads
/// fail with that error, and so do the waits that it has not satisfied.
///
/// ```
/// # weft::run(|weft| { let endpoint = weft.endpoint();
/// let (region, landed) = (endpoint.region(2)?, endpoint.counter());
/// for offset in 0..2 {
///     landed.start(weft::Operation::put(&region.key(), offset, vec![9]).confirmed());
/// }
/// landed.wait(2, None)?;
/// assert_eq!(region.read_one::<[u8; 2]>(0)?, [9, 9]);
/// assert_eq!(landed.wait(3, std::time::Duration::from_millis(1)), Err(weft::Error::TimedOut));
/// # Ok(()) });
/// ```
#[derive(Clone, Debug)]
pub struct Counter {
    endpoint: Endpoint,
    tally: Arc<Tally>,
}

#[derive(Debug, Default)]
struct Tally {
    /// Written only under the engine's lock.
    count: AtomicU64,
    failure: OnceLock<Error>,
}

impl Endpoint {
    /// An empty completion queue.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// assert!(endpoint.queue().poll().is_none());
    /// # Ok(()) });
    /// ```
    pub fn queue(self) -> Queue {
        Queue { endpoint: self, entries: Arc::default() }
    }

    /// A counter at zero.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// assert_eq!(endpoint.counter().read()?, 0);
    /// # Ok(()) });
    /// ```
    pub fn counter(self) -> Counter {
        Counter { endpoint: self, tally: Arc::default() }
    }
}

fn lock(entries: &Mutex<Entries>) -> MutexGuard<'_, Entries> {
    entries.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queue {
    /// Starts `operation`. It gets exactly one completion, with this `token`, even if it is invalid.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (region, queue) = (endpoint.region(8)?, endpoint.queue());
    /// queue.start(Operation::put(&region.key(), 8, vec![1]), 0);
    /// std::assert_matches!(queue.wait(1, None)?[0].result, Err(weft::Error::OutOfRegion { .. }));
    /// # Ok(()) });
    /// ```
    pub fn start(&self, operation: Operation, token: u64) {
        let entries = Arc::clone(&self.entries);
        operation.start_reporting(self.endpoint, token, move |completion| {
            let mut entries = lock(&entries);
            entries.failures += usize::from(completion.result.is_err());
            entries.all.push_back(completion);
        });
    }

    /// Drives progress, even if completions are waiting, and takes the oldest.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (region, queue) = (endpoint.region(8)?, endpoint.queue());
    /// queue.start(Operation::fetch_add(&region.key(), 0, 1), 0);
    /// while queue.poll().is_none() {
    ///     // Compute.
    /// }
    /// assert_eq!(region.read_one::<u64>(0)?, 1);
    /// # Ok(()) });
    /// ```
    pub fn poll(&self) -> Option<Completion> {
        self.endpoint.pml.test(|_| {
            let mut entries = lock(&self.entries);
            let oldest = entries.all.pop_front()?;
            entries.failures -= usize::from(oldest.result.is_err());
            Some(oldest)
        })
    }

    /// Waits until `threshold` completions are there or one is a failure, and takes all of them.
    /// After `limit`, if there is one, it fails with [`Error::TimedOut`] and takes none.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let queue = endpoint.queue();
    /// queue.start(Operation::flush(0), 0);
    /// let moment = std::time::Duration::from_millis(1);
    /// assert_eq!(queue.wait(2, moment).unwrap_err(), weft::Error::TimedOut);
    /// assert_eq!(queue.wait(1, None)?.len(), 1);
    /// # Ok(()) });
    /// ```
    pub fn wait(
        &self,
        threshold: usize,
        limit: impl Into<Option<Duration>>,
    ) -> Result<Vec<Completion>> {
        self.endpoint.wait(limit.into(), || {
            let mut entries = lock(&self.entries);
            let is_ready = entries.all.len() >= threshold || entries.failures > 0;
            is_ready.then(|| std::mem::take(&mut *entries).all.into())
        })
    }
}

impl Tally {
    #[inline]
    fn add(&self, amount: u64) {
        self.count.store(self.count.load(Acquire).saturating_add(amount), Release);
    }
}

impl Counter {
    /// Starts `operation`, which adds one when it succeeds. Its data is dropped.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (region, counter) = (endpoint.region(8)?, endpoint.counter());
    /// counter.start(Operation::fetch_add(&region.key(), 0, 5));
    /// counter.wait(1, None)?;
    /// assert_eq!(region.read_one::<u64>(0)?, 5);
    /// # Ok(()) });
    /// ```
    pub fn start(&self, operation: Operation) {
        let tally = Arc::clone(&self.tally);
        operation.start_reporting(self.endpoint, 0, move |completion| match completion.result {
            Ok(()) => tally.add(1),
            Err(error) => _ = tally.failure.set(error),
        });
    }

    /// Adds to it, and wakes its waiters. A handler may call it.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let bytes = endpoint.counter();
    /// let counted = bytes.clone();
    /// endpoint.register(1, move |it: weft::Message| counted.add(it.data.len() as u64))?;
    /// endpoint.send(0, 1, &[], b"hello")?;
    /// assert_eq!(bytes.wait(1, None)?, 5);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn add(&self, amount: u64) {
        let mut engine = self.endpoint.pml.lock();
        self.tally.add(amount);
        engine.stir();
    }

    /// Drives progress, and answers the count.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (region, counter) = (endpoint.region(8)?, endpoint.counter());
    /// counter.add(2);
    /// assert_eq!(counter.read()?, 2);
    /// counter.start(Operation::fetch_add(&region.key(), 3, 1));
    /// assert_eq!(counter.read(), Err(weft::Error::Misaligned(3)));
    /// # Ok(()) });
    /// ```
    pub fn read(&self) -> Result<u64> {
        let count = self.endpoint.pml.test(|_| self.tally.count.load(Acquire));
        self.tally.failure.get().cloned().map_or(Ok(count), Err)
    }

    /// Waits until the count is at least `threshold`, and answers it. After `limit`, if there is
    /// one, it fails with [`Error::TimedOut`].
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let counter = endpoint.counter();
    /// std::thread::scope(|threads| {
    ///     threads.spawn(|| counter.add(3));
    ///     assert_eq!(counter.wait(2, None), Ok(3));
    /// });
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn wait(&self, threshold: u64, limit: impl Into<Option<Duration>>) -> Result<u64> {
        let ended = self.endpoint.wait(limit.into(), || match self.tally.count.load(Acquire) {
            count if count >= threshold => Some(Ok(count)),
            _ => self.tally.failure.get().map(Err),
        });
        ended?.map_err(Error::clone)
    }
}
