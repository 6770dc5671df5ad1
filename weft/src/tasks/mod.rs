//! Messages that tokio tasks await. These calls own their buffers, and hand them back.

mod collectives;
pub(crate) mod driver;
mod futures;
mod stream;

pub(crate) use futures::Ending;
pub use stream::Incoming;

use crate::address::succeeded;
use crate::messages::probed;
use crate::plain::{self, Element, lend_bytes};
use crate::{Communicator, Failed, Plain, Result, Source, Status, Tag, TagFilter};
use futures::{Arriving, Claiming};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::coop::consume_budget;
use weft_pml::{Outcome, Pattern};

/// A [`Communicator`] whose calls are awaited.
///
/// Its futures run on any tokio runtime that has I/O enabled, and like tokio's own they panic
/// outside one. None does anything before it is polled. A waiting task costs nothing: the runtime
/// sleeps on the transports' descriptors. Waiting receives are served in the order they began.
///
/// ```
/// use std::time::Duration;
/// use tokio::time::timeout;
///
/// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
/// let world = weft.world().to_async();
/// assert!(timeout(Duration::from_millis(1), world.receive::<u32>(0, 7)).await.is_err());
/// world.send(0, 7, vec![1u32, 2, 3]).await?;
/// assert_eq!(world.receive::<u32>(0, 7).await?.0, [1, 2, 3]);
/// # Ok(()) }));
/// ```
///
/// A future can be forgotten while its transfer goes on, so it cannot borrow:
///
/// ```compile_fail,E0308
/// # async fn wrong(world: weft::AsyncCommunicator) {
/// let data = [0u8; 100];
/// world.send(0, 0, &data[..]).await;
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct AsyncCommunicator(Communicator);

impl Communicator {
    /// The same communicator, for tasks.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// let world = weft.world().to_async();
    /// let task = tokio::spawn(async move { world.receive::<u8>(0, 0).await });
    /// weft.world().send(0, 0, &[1u8])?;
    /// assert_eq!(task.await??.0, [1]);
    /// # Ok(()) }));
    /// ```
    pub fn to_async(&self) -> AsyncCommunicator {
        AsyncCommunicator(self.clone())
    }
}

impl AsyncCommunicator {
    /// The same communicator, with calls that block.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// let ours = world.blocking().duplicate()?.to_async();
    /// ours.barrier().await?;
    /// # Ok(()) }));
    /// ```
    pub fn blocking(&self) -> &Communicator {
        &self.0
    }

    /// This process's number, from 0.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// assert_eq!(world.rank(), world.blocking().rank());
    /// # Ok(()) }));
    /// ```
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// How many ranks there are.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// assert_eq!(world.all_gather(&[0u8]).await?.len(), world.size());
    /// # Ok(()) }));
    /// ```
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// Sends `data`, and hands it back.
    ///
    /// **Dropped** after its first poll, it still delivers the whole message, and then frees `data`.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// let failed = world.send(world.size(), 0, vec![5u8]).await.unwrap_err();
    /// assert_eq!(world.send(0, 0, failed.buffer).await?, [5]);
    /// # Ok(()) }));
    /// ```
    pub async fn send<T: Plain>(
        &self,
        to: usize,
        tag: Tag,
        mut data: Vec<T>,
    ) -> Result<Vec<T>, Failed<T>> {
        let (pml, to) = match self.0.destination(to, tag) {
            Ok(to) => (self.0.pml, to),
            Err(error) => return Err(Failed { error, buffer: data }),
        };
        // SAFETY: the send has ended at once, or `Ending` keeps `data` untouched until it has.
        let started = pml.send_now(to.peer, to.envelope, unsafe { lend_bytes(data.as_slice()) });
        let mut sent = Ok(());
        if let Some(request) = started {
            let ending = Ending::new(pml, request, data);
            // A send can be complete while a transport still holds its bytes.
            driver::ensure(pml);
            data = ending.await;
            let status = pml.lock().take_complete(request);
            sent = succeeded(status).map(drop);
        }
        consume_budget().await;
        Failed::hand_back(sent, data).map(|(data, ())| data)
    }

    /// Sends any serde value. **Dropped**, it does as [`send`](Self::send) does.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// world.send_value(0, 0, "hello").await?;
    /// assert_eq!(world.receive_value::<String>(0, 0).await?.0, "hello");
    /// # Ok(()) }));
    /// ```
    pub async fn send_value<V: Serialize + ?Sized>(
        &self,
        to: usize,
        tag: Tag,
        value: &V,
    ) -> Result<()> {
        Ok(self.send(to, tag, plain::encode(value)?).await.map(drop)?)
    }

    /// Receives a message of any length.
    ///
    /// **Dropped**, it loses nothing. A message that it had matched goes back to its place in the
    /// order, even one that was half-way across.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// tokio::select! {
    ///     _ = world.receive::<u8>(0, 0) => unreachable!("nothing has been sent"),
    ///     () = tokio::task::yield_now() => {}
    /// }
    /// world.send(0, 0, vec![1u8]).await?;
    /// assert_eq!(world.receive::<u8>(0, 0).await?.0, [1]);
    /// # Ok(()) }));
    /// ```
    pub async fn receive<T: Plain>(
        &self,
        from: impl Source,
        tag: impl TagFilter,
    ) -> Result<(Vec<T>, Status)> {
        Ok(self.receive_into(from, tag, Vec::new()).await?)
    }

    /// Like [`receive`](Self::receive), but the message replaces the contents of `buffer`, which
    /// grows only if it must. **Dropped**, it loses the buffer but no message.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// let buffer = world.send(0, 0, vec![1.5f32]).await?;
    /// let (buffer, status) = world.receive_into(weft::Any, 0, buffer).await?;
    /// assert_eq!((buffer, status.source), (vec![1.5], 0));
    /// # Ok(()) }));
    /// ```
    pub async fn receive_into<T: Plain>(
        &self,
        from: impl Source,
        tag: impl TagFilter,
        mut buffer: Vec<T>,
    ) -> Result<(Vec<T>, Status), Failed<T>> {
        let pattern = match self.0.pattern(from, tag) {
            Ok(pattern) => pattern,
            Err(error) => return Err(Failed { error, buffer }),
        };
        consume_budget().await;
        let status = match self.0.pml.catch(pattern, |bytes| plain::fill(&mut buffer, bytes)) {
            Some(status) => status,
            None => self.receive_in_turn(pattern, &mut buffer).await,
        };
        Failed::hand_back(Status::of(status, Element::of::<T>()), buffer)
    }

    async fn receive_in_turn<T: Plain>(
        &self,
        pattern: Pattern,
        buffer: &mut Vec<T>,
    ) -> weft_pml::Status {
        let (message, mut status) = Claiming::new(self.0.pml, pattern).await;
        if status.outcome == Outcome::Done {
            plain::fit(buffer, status.len);
            (*buffer, status) = Arriving::new(self.0.pml, message, std::mem::take(buffer)).await;
        }
        status
    }

    /// Receives a serde value. The status counts bytes. **Dropped**, it loses nothing.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// world.send_value(0, 0, &Some(2.5)).await?;
    /// assert_eq!(world.receive_value::<Option<f64>>(0, 0).await?.0, Some(2.5));
    /// # Ok(()) }));
    /// ```
    pub async fn receive_value<V: DeserializeOwned>(
        &self,
        from: impl Source,
        tag: impl TagFilter,
    ) -> Result<(V, Status)> {
        let (bytes, status) = self.receive(from, tag).await?;
        Ok((plain::decode(&bytes)?, status))
    }

    /// Waits for a message, and leaves it for a receive. The status counts bytes.
    /// **Dropped**, it changes nothing.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// world.send(0, 3, vec![0u16; 4]).await?;
    /// assert_eq!(world.probe(0, weft::Any).await?.len, 8);
    /// # Ok(()) }));
    /// ```
    pub async fn probe(&self, from: impl Source, tag: impl TagFilter) -> Result<Status> {
        let pattern = self.0.pattern(from, tag)?;
        consume_budget().await;
        let (message, status) = Claiming::new(self.0.pml, pattern).await;
        self.0.pml.lock().give_up(message);
        probed(status)
    }
}
