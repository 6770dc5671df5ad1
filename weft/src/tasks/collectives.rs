//! Collectives that tasks await.

use super::{AsyncCommunicator, Ending};
use crate::collectives::{even_blocks, in_place};
use crate::operators::Operator;
use crate::plain::lend;
use crate::{Error, Failed, Plain, Result};
use std::ptr;
use weft_comm::collective::{Allgather, Allreduce, Barrier, Broadcast};
use weft_pml::{Outcome, Request};

/// # Collectives
///
/// Each takes its place in the communicator's order at its first poll. It is the same operation as
/// its blocking namesake. **Dropped** after that, it goes on, so that no other rank is left
/// waiting, and its result is discarded.
impl AsyncCommunicator {
    /// Ends when every rank has begun it.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// let patience = std::time::Duration::from_secs(60);
    /// tokio::time::timeout(patience, world.barrier()).await??;
    /// # Ok(()) }));
    /// ```
    pub async fn barrier(&self) -> Result<()> {
        self.finish(self.0.inner.start(Barrier), ()).await.0
    }

    /// Replaces `data` with the root's, which must be as long.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// assert_eq!(world.broadcast(0, vec![world.rank()]).await?, [0]);
    /// # Ok(()) }));
    /// ```
    pub async fn broadcast<T: Plain>(
        &self,
        root: usize,
        mut data: Vec<T>,
    ) -> Result<Vec<T>, Failed<T>> {
        let root = match self.0.root(root) {
            Ok(root) => root,
            Err(error) => return Err(Failed { error, buffer: data }),
        };
        // SAFETY: `finish` keeps `data` untouched until the collective has ended.
        let lent = unsafe { lend(ptr::from_mut(data.as_mut_slice())) };
        let request = self.0.inner.start(Broadcast { root, data: lent });
        self.hand_back(request, data).await
    }

    /// Replaces `data` with the combination of every rank's.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// assert_eq!(world.all_reduce(vec![1], weft::operators::Sum).await?, [world.size()]);
    /// # Ok(()) }));
    /// ```
    pub async fn all_reduce<T: Plain>(
        &self,
        mut data: Vec<T>,
        operator: impl Operator<T>,
    ) -> Result<Vec<T>, Failed<T>> {
        // SAFETY: `finish` keeps `data` untouched until the collective has ended.
        let request =
            self.0.inner.start(Allreduce(unsafe { in_place(data.as_mut_slice(), operator) }));
        self.hand_back(request, data).await
    }

    /// Gives every rank every rank's `data`, in order of rank. That is copied at the first poll.
    ///
    /// ```
    /// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
    /// # let world = weft.world().to_async();
    /// assert_eq!(world.all_gather(&[world.rank()]).await?[world.rank()], world.rank());
    /// # Ok(()) }));
    /// ```
    pub async fn all_gather<T: Plain>(&self, data: &[T]) -> Result<Vec<T>> {
        let mut all = self.0.room_for_all(data);
        all[self.rank() * data.len()..][..data.len()].copy_from_slice(data);
        // SAFETY: `finish` keeps `all` untouched until the collective has ended.
        let receive = unsafe { even_blocks(ptr::from_mut(all.as_mut_slice()), self.size()) };
        let request = self.0.inner.start(Allgather { send: None, receive });
        Ok(self.hand_back(request, all).await?)
    }

    async fn hand_back<T: Plain>(
        &self,
        request: Request,
        data: Vec<T>,
    ) -> Result<Vec<T>, Failed<T>> {
        let (result, data) = self.finish(request, data).await;
        Failed::hand_back(result, data).map(|(data, ())| data)
    }

    async fn finish<O: Send + 'static>(&self, request: Request, owner: O) -> (Result<()>, O) {
        let owner = Ending::new(self.0.pml, request, owner).await;
        let outcome = self.0.pml.lock().take_complete(request).outcome;
        let result = match outcome {
            Outcome::Done => Ok(()),
            Outcome::PeerLost(rank) => Err(Error::lost(rank)),
            Outcome::Truncated | Outcome::Cancelled => Err(Error::LengthMismatch),
        };
        (result, owner)
    }
}
