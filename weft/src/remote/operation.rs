//! Remote operations that own their data, and so can go on while their caller does.

use super::{Completion, Endpoint, RegionKey};
use crate::plain::lend_bytes;
use crate::tasks::Ending;
use crate::{Error, Failed, Result};
use std::ptr;
use weft_pml::{Atomic, Engine, Rank, Remote, Request};

/// A remote operation that owns its data. Start it on a [`Queue`](crate::Queue) or a
/// [`Counter`](crate::Counter), or await [`Endpoint::perform`].
///
/// Each does what the [`Endpoint`]'s call of the same name does, and completes when that returns.
///
/// ```
/// # use weft::Operation;
/// # weft::run(|weft| { let endpoint = weft.endpoint();
/// let (region, counter) = (endpoint.region(8)?, endpoint.counter());
/// let increment = Operation::fetch_add(&region.key(), 0, 1);
/// (0..3).for_each(|_| counter.start(increment.clone()));
/// counter.wait(3, None)?;
/// assert_eq!(region.read_one::<u64>(0)?, 3);
/// # Ok(()) });
/// ```
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is started"]
pub struct Operation {
    kind: Kind,
    data: Vec<u8>,
    is_confirmed: bool,
}

#[derive(Clone, Debug)]
enum Kind {
    Put { key: RegionKey, offset: usize, signal: Option<(usize, u64)> },
    Get { key: RegionKey, offset: usize },
    Atomic { key: RegionKey, offset: usize, operation: Atomic },
    Send { to: usize, handler: u32, header: Vec<u8> },
    Flush(usize),
}

impl Operation {
    fn new(kind: Kind, data: Vec<u8>) -> Self {
        Self { kind, data, is_confirmed: false }
    }

    /// Writes `data` to a region.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (region, queue) = (endpoint.region(8)?, endpoint.queue());
    /// queue.start(Operation::put(&region.key(), 0, vec![1, 2]), 0);
    /// let to_reuse = queue.wait(1, None)?.remove(0).data;
    /// assert_eq!(to_reuse, [1, 2]);
    /// endpoint.flush_all()?;
    /// # Ok(()) });
    /// ```
    pub fn put(key: &RegionKey, offset: usize, data: Vec<u8>) -> Self {
        Self::new(Kind::Put { key: *key, offset, signal: None }, data)
    }

    /// Writes `data`, and then stores `value` in the word at `flag`.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let region = endpoint.region(9)?;
    /// endpoint.counter().start(Operation::put_signal(&region.key(), 8, vec![7], 0, 1));
    /// region.wait_for(0, 1, None)?;
    /// assert_eq!(region.read_one::<u8>(8)?, 7);
    /// # Ok(()) });
    /// ```
    pub fn put_signal(
        key: &RegionKey,
        offset: usize,
        data: Vec<u8>,
        flag: usize,
        value: u64,
    ) -> Self {
        Self::new(Kind::Put { key: *key, offset, signal: Some((flag, value)) }, data)
    }

    /// Fills `room`, up to its length, from a region.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (region, queue) = (endpoint.region(8)?, endpoint.queue());
    /// region.write(0, b"sunshine")?;
    /// queue.start(Operation::get(&region.key(), 0, vec![0; 3]), 0);
    /// assert_eq!(queue.wait(1, None)?[0].data, b"sun");
    /// # Ok(()) });
    /// ```
    pub fn get(key: &RegionKey, offset: usize, room: Vec<u8>) -> Self {
        Self::new(Kind::Get { key: *key, offset }, room)
    }

    /// Adds to a word. The completion's data is the `u64` that it held.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (region, queue) = (endpoint.region(8)?, endpoint.queue());
    /// region.write(0, &[40u64])?;
    /// queue.start(Operation::fetch_add(&region.key(), 0, 2), 0);
    /// assert_eq!(weft::from_bytes::<u64>(&queue.wait(1, None)?[0].data)?, 40);
    /// # Ok(()) });
    /// ```
    pub fn fetch_add(key: &RegionKey, offset: usize, amount: u64) -> Self {
        Self::atomic(key, offset, Atomic::Add(amount))
    }

    /// Stores `new` in a word that holds `expected`. The completion's data is the `u64` that it held.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (region, queue) = (endpoint.region(8)?, endpoint.queue());
    /// queue.start(Operation::compare_and_swap(&region.key(), 0, 0, 9), 0);
    /// assert_eq!(weft::from_bytes::<u64>(&queue.wait(1, None)?[0].data)?, 0);
    /// assert_eq!(region.read_one::<u64>(0)?, 9);
    /// # Ok(()) });
    /// ```
    pub fn compare_and_swap(key: &RegionKey, offset: usize, expected: u64, new: u64) -> Self {
        Self::atomic(key, offset, Atomic::Swap { expected, new })
    }

    fn atomic(key: &RegionKey, offset: usize, operation: Atomic) -> Self {
        Self::new(Kind::Atomic { key: *key, offset, operation }, vec![0; size_of::<u64>()])
    }

    /// Sends an active message.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (sender, heard) = std::sync::mpsc::channel();
    /// endpoint.register(1, move |it: weft::Message| sender.send(it.data.to_vec()).unwrap())?;
    /// endpoint.counter().start(Operation::send(0, 1, &[], b"hello".to_vec()));
    /// assert_eq!(heard.recv()?, b"hello");
    /// # Ok(()) });
    /// ```
    pub fn send(to: usize, id: u32, header: &[u8], data: Vec<u8>) -> Self {
        Self::new(Kind::Send { to, handler: id, header: header.to_vec() }, data)
    }

    /// Completes when all earlier operations have reached `rank`.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (region, counter) = (endpoint.region(8)?, endpoint.counter());
    /// counter.start(Operation::put(&region.key(), 0, vec![7]));
    /// counter.start(Operation::flush(region.key().rank()));
    /// counter.wait(2, None)?;
    /// assert_eq!(region.read_one::<u8>(0)?, 7);
    /// # Ok(()) });
    /// ```
    pub fn flush(rank: usize) -> Self {
        Self::new(Kind::Flush(rank), Vec::new())
    }

    /// Asks for remote completion: a put completes once it has landed, and an active message once
    /// its handler has had it. A refusal is then its own error.
    ///
    /// ```
    /// # use weft::Operation;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let (revoked, counter) = (endpoint.region(8)?.key(), endpoint.counter());
    /// counter.start(Operation::put(&revoked, 0, vec![7]).confirmed());
    /// assert_eq!(counter.wait(1, None), Err(weft::Error::BadKey { rank: 0 }));
    /// # Ok(()) });
    /// ```
    pub fn confirmed(self) -> Self {
        Self { is_confirmed: true, ..self }
    }

    /// # Safety
    /// `self.data` must stay untouched until the request is complete.
    unsafe fn start(&mut self, endpoint: Endpoint) -> Result<(Rank, Request)> {
        // SAFETY: the caller's promise is the same.
        let data = unsafe { lend_bytes(ptr::from_mut(self.data.as_mut_slice())) };
        let (peer, operation) = match self.kind {
            Kind::Put { key, offset, signal } => {
                let signal = signal.map(|(flag, value)| key.signal(flag, value)).transpose()?;
                (key.rank(), Remote::Put { place: key.place(offset, data.len())?, data, signal })
            }
            Kind::Get { key, offset } => {
                (key.rank(), Remote::Get { place: key.place(offset, data.len())?, room: data })
            }
            Kind::Atomic { key, offset, operation } => {
                (key.rank(), Remote::Atomic { place: key.word(offset)?, operation, room: data })
            }
            Kind::Send { to, handler, ref mut header } => {
                endpoint.addressee(to, header)?;
                (to, Remote::Active { handler, header: std::mem::take(header), data })
            }
            Kind::Flush(rank) => (rank, Remote::Flush),
        };
        let peer = endpoint.peer(peer)?;
        Ok((peer, endpoint.pml.lock().start_remote(peer, operation, self.is_confirmed)))
    }

    /// Starts it. `report` is called under the engine's lock, now or when it completes.
    pub(super) fn start_reporting(
        mut self,
        endpoint: Endpoint,
        token: u64,
        report: impl FnOnce(Completion) + Send + 'static,
    ) {
        // SAFETY: the sequel keeps the data until the request is complete.
        let started = unsafe { self.start(endpoint) };
        let (data, mut engine) = (self.data, endpoint.pml.lock());
        let report = move |result| report(Completion { token, result, data });
        match started {
            Ok((peer, request)) => engine
                .then(request, move |engine, request| report(result_of(engine, peer, request))),
            Err(error) => {
                report(Err(error));
                engine.stir();
            }
        }
    }
}

fn result_of(engine: &mut Engine, peer: Rank, request: Request) -> Result<()> {
    let ended = engine.take_remote(request).expect("the request is complete");
    ended.map_err(|fault| Error::of_fault(engine, peer, fault))
}

impl Endpoint {
    /// Carries an operation out in a tokio task, and hands its data back.
    /// **Dropped** after its first poll, it goes on, and its outcome is discarded.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let endpoint = weft.endpoint();
    /// use weft::Operation;
    ///
    /// let region = endpoint.region(4)?;
    /// endpoint.perform(Operation::put(&region.key(), 0, vec![1, 2, 3, 4]).confirmed()).await?;
    /// assert_eq!(endpoint.perform(Operation::get(&region.key(), 2, vec![0; 2])).await?, [3, 4]);
    /// # Ok(()) }));
    /// ```
    pub async fn perform(self, mut operation: Operation) -> Result<Vec<u8>, Failed<u8>> {
        // SAFETY: `Ending` keeps the data until the request is complete.
        let (peer, request) = match unsafe { operation.start(self) } {
            Ok(started) => started,
            Err(error) => return Err(Failed { error, buffer: operation.data }),
        };
        let ending = Ending::new(self.pml, request, operation.data);
        crate::tasks::driver::ensure(self.pml);
        let data = ending.await;
        let result = result_of(&mut self.pml.lock(), peer, request);
        tokio::task::coop::consume_budget().await;
        Failed::hand_back(result, data).map(|(data, ())| data)
    }
}
