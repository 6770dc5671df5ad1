//! Messages as a stream.

use crate::{AsyncCommunicator, Error, Plain, Result, Source, Status, TagFilter};
use futures_core::Stream;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

type Received<T> = Result<(Vec<T>, Status)>;
type Receive<T> = Pin<Box<dyn Future<Output = Received<T>> + Send>>;

/// A `Stream` of messages, from [`AsyncCommunicator::incoming`].
///
/// It goes on after a message of the wrong type, and ends after any other error. It takes no
/// message before one is asked for, and gives back what it had matched when it is dropped.
///
/// ```
/// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
/// # let world = weft.world().to_async();
/// world.send(0, 0, vec![1u8]).await?;
/// world.send(0, 0, vec![2u16]).await?;
/// let mut messages: weft::Incoming<u16> = world.incoming(0, 0);
/// std::assert_matches!(messages.next().await, Some(Err(weft::Error::WrongType { .. })));
/// assert_eq!(messages.next().await.unwrap()?.0, [2]);
/// # Ok(()) }));
/// ```
#[must_use = "a stream does nothing unless it is polled"]
pub struct Incoming<T> {
    /// Until the stream has ended.
    begin: Option<Box<dyn Fn() -> Receive<T> + Send>>,
    current: Option<Receive<T>>,
}

impl AsyncCommunicator {
    /// The messages with this source and tag, in order.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// world.send(0, 1, vec![10u8]).await?;
    /// world.send(0, 2, Vec::<u8>::new()).await?;
    /// let mut messages = world.incoming::<u8>(weft::Any, weft::Any);
    /// while let Some((data, status)) = messages.next().await.transpose()? {
    ///     if data.is_empty() {
    ///         break;
    ///     }
    ///     assert_eq!((data[0], status.tag), (10, 1));
    /// }
    /// # Ok(()) }));
    /// ```
    pub fn incoming<T: Plain>(
        &self,
        from: impl Source + 'static,
        tag: impl TagFilter + 'static,
    ) -> Incoming<T> {
        let communicator = self.clone();
        let begin = move || -> Receive<T> {
            let communicator = communicator.clone();
            Box::pin(async move { communicator.receive(from, tag).await })
        };
        Incoming { begin: Some(Box::new(begin)), current: None }
    }
}

impl<T> Incoming<T> {
    /// The next message. **Dropped**, it leaves a message that it had matched for the next call.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// let mut messages = world.incoming::<u8>(weft::Any, 0);
    /// let moment = std::time::Duration::from_millis(1);
    /// assert!(tokio::time::timeout(moment, messages.next()).await.is_err());
    /// world.send(0, 0, vec![1u8]).await?;
    /// assert_eq!(messages.next().await.unwrap()?.0, [1]);
    /// # Ok(()) }));
    /// ```
    pub async fn next(&mut self) -> Option<Result<(Vec<T>, Status)>> {
        poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await
    }
}

impl<T> Stream for Incoming<T> {
    type Item = Result<(Vec<T>, Status)>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { begin, current } = self.get_mut();
        let Some(receive) = begin else { return Poll::Ready(None) };
        let received = ready!(current.get_or_insert_with(receive).as_mut().poll(context));
        *current = None;
        if !matches!(received, Ok(_) | Err(Error::WrongType { .. })) {
            *begin = None;
        }
        Poll::Ready(Some(received))
    }
}
