//! Blocking collectives. They borrow their buffers for the call.

use crate::operators::{self, Operator};
use crate::plain::{self, lend};
use crate::{Communicator, Error, Plain, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::{ptr, slice};
use weft_comm::collective::{
    Allgather, Allreduce, Alltoall, Barrier, Blocks, Broadcast, Collective, Gather, Operands,
    Reduce, Root, Scan, Scatter,
};
use weft_datatype::{Buffer, Datatype};

/// `values` as equal blocks for so many `ranks`.
///
/// # Safety
/// As for [`lend`].
pub(crate) unsafe fn even_blocks<T: Plain>(values: *const [T], ranks: usize) -> Blocks {
    let (start, len) = (values.cast_mut().cast(), values.len() / ranks * size_of::<T>());
    // SAFETY: the caller vouches for the memory, and the blocks together are no longer than it.
    unsafe { Blocks::even(start, len, ranks, &Datatype::BYTE) }
}

/// A reduction that replaces `values` with the result.
///
/// # Safety
/// As for [`lend`], to receive.
#[inline]
pub(crate) unsafe fn in_place<T: Plain>(values: *mut [T], operator: impl Operator<T>) -> Operands {
    let side = (values.cast(), values.len());
    // SAFETY: the caller vouches for the memory, and the operator's datatype is as long as `T`.
    unsafe { Operands::new(side, side, operators::bind(operator)) }
}

/// # Blocking collectives
///
/// Every rank passes the same root and the same length, unless a method says otherwise.
impl Communicator {
    /// Returns when every rank has called it.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// // Each rank writes its part of a checkpoint.
    /// world.barrier()?;
    /// // Now every part is written.
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        self.run(&Barrier)
    }

    /// Replaces `data` with the root's.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut steps = [if world.rank() == 0 { 100 } else { 0 }];
    /// world.broadcast(0, &mut steps)?;
    /// assert_eq!(steps, [100]);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn broadcast<T: Plain>(&self, root: usize, data: &mut [T]) -> Result<()> {
        // SAFETY: the collective ends within this exclusive borrow.
        self.run(&Broadcast { root: self.root(root)?, data: unsafe { lend(ptr::from_mut(data)) } })
    }

    /// Replaces a serde value with the root's, of whatever size.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut path = String::from(if world.rank() == 0 { "mesh.dat" } else { "" });
    /// world.broadcast_value(0, &mut path)?;
    /// assert_eq!(path, "mesh.dat");
    /// # Ok(()) });
    /// ```
    pub fn broadcast_value<V>(&self, root: usize, value: &mut V) -> Result<()>
    where
        V: Serialize + DeserializeOwned,
    {
        let is_root = self.rank() == root;
        let encoded = if is_root { plain::encode(value) } else { Ok(Vec::new()) };
        // A root that has failed says so, since the others would wait for ever.
        let mut len = encoded.as_ref().map_or(usize::MAX, Vec::len);
        self.broadcast(root, slice::from_mut(&mut len))?;
        let mut bytes = encoded?;
        if len == usize::MAX {
            let reason = "the root could not encode it".into();
            return Err(Error::Serde { value: std::any::type_name::<V>(), reason });
        }
        bytes.resize(len, 0);
        self.broadcast(root, &mut bytes)?;
        if !is_root {
            *value = plain::decode(&bytes)?;
        }
        Ok(())
    }

    /// Gives the root every rank's `data`, in order of rank. The others get `None`.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// if let Some(ranks) = world.gather(0, &[world.rank()])? {
    ///     assert!(ranks.into_iter().eq(0..world.size()));
    /// }
    /// # Ok(()) });
    /// ```
    pub fn gather<T: Plain>(&self, root: usize, data: &[T]) -> Result<Option<Vec<T>>> {
        let root = self.root(root)?;
        let mut all = root.is_caller().then(|| self.room_for_all(data));
        let receive = match &mut all {
            // SAFETY: the collective ends below, and nothing uses `all` until then.
            Some(all) => unsafe { even_blocks(ptr::from_mut(all.as_mut_slice()), self.size()) },
            None => Blocks::even_elsewhere(),
        };
        // SAFETY: the collective only reads `data`, and ends within this borrow.
        self.run(&Gather { root, send: Some(unsafe { lend(data) }), receive })?;
        Ok(all)
    }

    /// Gives every rank every rank's `data`, in order of rank.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// assert!(world.all_gather(&[world.rank()])?.into_iter().eq(0..world.size()));
    /// # Ok(()) });
    /// ```
    pub fn all_gather<T: Plain>(&self, data: &[T]) -> Result<Vec<T>> {
        let mut all = self.room_for_all(data);
        // SAFETY: the collective only reads `data`, and ends before either is used again.
        let (send, receive) =
            unsafe { (lend(data), even_blocks(ptr::from_mut(all.as_mut_slice()), self.size())) };
        self.run(&Allgather { send: Some(send), receive })?;
        Ok(all)
    }

    /// Like [`all_gather`](Self::all_gather), for lengths that differ among the ranks.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let lists = world.all_gather_varied(&vec![1u8; world.rank()])?;
    /// assert!(lists.iter().map(Vec::len).eq(0..world.size()));
    /// # Ok(()) });
    /// ```
    pub fn all_gather_varied<T: Plain>(&self, data: &[T]) -> Result<Vec<Vec<T>>> {
        let mut lists = rooms::<T>(&self.all_gather(&[size_of_val(data)])?)?;
        // SAFETY: the collective only reads `data`, and ends before either is used again.
        let (send, receive) = unsafe { (lend(data), varied_rooms(&mut lists)) };
        self.run(&Allgather { send: Some(send), receive })?;
        Ok(lists)
    }

    /// Deals the root's `data` out, `room.len()` elements to each rank. Only the root's is read.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut own = [0];
    /// world.scatter(0, &Vec::from_iter(0..world.size()), &mut own)?;
    /// assert_eq!(own, [world.rank()]);
    /// # Ok(()) });
    /// ```
    pub fn scatter<T: Plain>(&self, root: usize, data: &[T], room: &mut [T]) -> Result<()> {
        let root = self.root(root)?;
        let send = if root.is_caller() {
            self.check_even(data)?;
            // SAFETY: the collective only reads `data`, and ends within this borrow.
            unsafe { even_blocks(data, self.size()) }
        } else {
            Blocks::even_elsewhere()
        };
        // SAFETY: the collective ends within this exclusive borrow.
        self.run(&Scatter { root, send, receive: Some(unsafe { lend(ptr::from_mut(room)) }) })
    }

    /// Deals `data` out evenly, and answers what each rank dealt to this one.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let dealt = world.all_to_all(&vec![world.rank(); world.size()])?;
    /// assert!(dealt.into_iter().eq(0..world.size()));
    /// # Ok(()) });
    /// ```
    pub fn all_to_all<T: Plain>(&self, data: &[T]) -> Result<Vec<T>> {
        self.check_even(data)?;
        let (ranks, mut dealt) = (self.size(), bytemuck::zeroed_vec(data.len()));
        let room: *mut [T] = dealt.as_mut_slice();
        // SAFETY: the collective only reads `data`, and ends before either is used again.
        let (send, receive) = unsafe { (even_blocks(data, ranks), even_blocks(room, ranks)) };
        self.run(&Alltoall { send: Some(send), receive })?;
        Ok(dealt)
    }

    /// Sends each rank its list, of any length, and answers the list from each.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let lists: Vec<Vec<u8>> = (0..world.size()).map(|to| vec![9; to + 1]).collect();
    /// let dealt = world.all_to_all_varied(&lists)?;
    /// assert_eq!(dealt[0], vec![9; world.rank() + 1]);
    /// # Ok(()) });
    /// ```
    pub fn all_to_all_varied<T: Plain>(&self, lists: &[Vec<T>]) -> Result<Vec<Vec<T>>> {
        if lists.len() != self.size() {
            return Err(Error::Uneven { len: lists.len(), ranks: self.size() });
        }
        let lens: Vec<usize> = lists.iter().map(|list| size_of_val(list.as_slice())).collect();
        let mut dealt = rooms::<T>(&self.all_to_all(&lens)?)?;
        // SAFETY: the collective only reads `lists`, and ends before either is used again.
        let (send, receive) = unsafe {
            (varied(lists.len(), |rank| lend(lists[rank].as_slice())), varied_rooms(&mut dealt))
        };
        self.run(&Alltoall { send: Some(send), receive })?;
        Ok(dealt)
    }

    /// Combines every rank's `data` into the root's. The others keep theirs.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut highest = [world.rank()];
    /// world.reduce(0, &mut highest, weft::operators::Max)?;
    /// assert!(world.rank() != 0 || highest == [world.size() - 1]);
    /// # Ok(()) });
    /// ```
    pub fn reduce<T: Plain>(
        &self,
        root: usize,
        data: &mut [T],
        operator: impl Operator<T>,
    ) -> Result<()> {
        let root = self.root(root)?;
        let send = (data.as_mut_ptr().cast(), data.len());
        let receive = if root.is_caller() { send } else { (ptr::null_mut(), 0) };
        // SAFETY: the collective ends within this exclusive borrow, and the operator's datatype is
        // as long as `T`.
        let operands = unsafe { Operands::new(send, receive, operators::bind(operator)) };
        self.run(&Reduce { root, operands })
    }

    /// Replaces `data` with the combination of every rank's, which is the same on all.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut totals = [1, 10];
    /// world.all_reduce(&mut totals, weft::operators::Sum)?;
    /// assert_eq!(totals, [world.size(), 10 * world.size()]);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn all_reduce<T: Plain>(&self, data: &mut [T], operator: impl Operator<T>) -> Result<()> {
        // SAFETY: the collective ends within this exclusive borrow.
        self.run(&Allreduce(unsafe { in_place(data, operator) }))
    }

    /// Replaces `data` with the combination of this rank's and all lower ranks'.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut end = [10];
    /// world.scan(&mut end, weft::operators::Sum)?;
    /// assert_eq!(end, [10 * (world.rank() + 1)]);
    /// # Ok(()) });
    /// ```
    pub fn scan<T: Plain>(&self, data: &mut [T], operator: impl Operator<T>) -> Result<()> {
        // SAFETY: the collective ends within this exclusive borrow.
        let operands = unsafe { in_place(data, operator) };
        self.run(&Scan::new(&self.inner, operands, true).map_err(Error::of_comm)?)
    }

    #[inline]
    fn run(&self, collective: &impl Collective) -> Result<()> {
        self.inner.run(collective).map_err(Error::of_comm)
    }

    #[inline]
    pub(crate) fn root(&self, root: usize) -> Result<Root> {
        self.with_rank(root, |rank| Root::rank(&self.inner, rank).ok())
    }

    pub(crate) fn room_for_all<T: Plain>(&self, own: &[T]) -> Vec<T> {
        bytemuck::zeroed_vec(own.len() * self.size())
    }

    fn check_even<T>(&self, data: &[T]) -> Result<()> {
        let (len, ranks) = (data.len(), self.size());
        if len.is_multiple_of(ranks) { Ok(()) } else { Err(Error::Uneven { len, ranks }) }
    }
}

/// A list for each of these lengths in bytes.
fn rooms<T: Plain>(lens: &[usize]) -> Result<Vec<Vec<T>>> {
    let room = |&len| plain::Element::of::<T>().count_in(len).map(bytemuck::zeroed_vec);
    lens.iter().map(room).collect()
}

/// # Safety
/// As for [`lend`], to receive into every list.
unsafe fn varied_rooms<T: Plain>(lists: &mut [Vec<T>]) -> Blocks {
    // SAFETY: the caller vouches for the memory.
    varied(lists.len(), |rank| unsafe { lend(ptr::from_mut(lists[rank].as_mut_slice())) })
}

fn varied(ranks: usize, mut block: impl FnMut(usize) -> Buffer) -> Blocks {
    let Ok(blocks) = Blocks::varied(ranks, |rank| Ok::<_, !>(block(rank)));
    blocks
}
