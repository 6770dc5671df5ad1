//! Blocking sends, receives and probes. They borrow their buffers for the call.

use crate::address::succeeded;
use crate::plain::{self, Element, lend};
use crate::{Communicator, Plain, Result, Source, Status, Tag, TagFilter};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ptr;
use weft_comm::Destination;
use weft_pml::SendMode;

/// # Blocking messages
impl Communicator {
    /// Sends `data`, and returns when it may be changed. A long message waits for its receive.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// world.send(0, 7, &[1.5, 2.5])?;
    /// let mut room = [0.0; 8];
    /// let status = world.receive(0, 7, &mut room)?;
    /// assert_eq!(room[..status.len], [1.5, 2.5]);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn send<T: Plain>(&self, to: usize, tag: Tag, data: &[T]) -> Result<()> {
        self.send_in(SendMode::Standard, to, tag, data)
    }

    /// Sends `data`, and returns only when a receive has matched it.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let mut room = [0u8];
    /// world.scope(|scope| {
    ///     scope.receive(0, 0, &mut room)?;
    ///     world.send_synchronous(0, 0, &[1u8])
    /// })?;
    /// # Ok(()) });
    /// ```
    pub fn send_synchronous<T: Plain>(&self, to: usize, tag: Tag, data: &[T]) -> Result<()> {
        self.send_in(SendMode::Synchronous, to, tag, data)
    }

    #[inline(always)]
    fn send_in<T: Plain>(&self, mode: SendMode, to: usize, tag: Tag, data: &[T]) -> Result<()> {
        let Destination { peer, envelope } = self.destination(to, tag)?;
        // SAFETY: the send only reads, and ends within this borrow.
        succeeded(self.pml.send(peer, envelope, unsafe { lend(data) }, mode)).map(drop)
    }

    /// Sends any serde value, for [`receive_value`](Self::receive_value).
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// world.send_value(0, 0, &("answer", Some(42)))?;
    /// let (value, _) = world.receive_value::<(String, Option<i32>)>(0, 0)?;
    /// assert_eq!(value, ("answer".into(), Some(42)));
    /// # Ok(()) });
    /// ```
    pub fn send_value<V: Serialize + ?Sized>(&self, to: usize, tag: Tag, value: &V) -> Result<()> {
        self.send(to, tag, &plain::encode(value)?)
    }

    /// Receives into the beginning of `room`. The status says how many elements came.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// world.send(0, 0, b"too long")?;
    /// let mut room = [0u8; 3];
    /// assert_eq!(world.receive(0, 0, &mut room), Err(weft::Error::Truncated { room: 3 }));
    /// assert_eq!(&room, b"too");
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn receive<T: Plain>(
        &self,
        from: impl Source,
        tag: impl TagFilter,
        room: &mut [T],
    ) -> Result<Status> {
        let pattern = self.pattern(from, tag)?;
        // SAFETY: the receive ends within this exclusive borrow.
        Status::of(self.pml.recv(pattern, unsafe { lend(ptr::from_mut(room)) }), Element::of::<T>())
    }

    /// Receives a message of exactly one element.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// world.send(0, 0, &[1u32])?;
    /// let error = world.receive_one::<u64>(0, 0).unwrap_err();
    /// std::assert_matches!(error, weft::Error::WrongType { bytes: 4, .. });
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn receive_one<T: Plain>(
        &self,
        from: impl Source,
        tag: impl TagFilter,
    ) -> Result<(T, Status)> {
        let mut room = [T::zeroed()];
        match self.receive(from, tag, &mut room)? {
            Status { len: 0, .. } => Err(Element::of::<T>().unlike(0)),
            status => Ok((room[0], status)),
        }
    }

    /// Receives a message of any length.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// world.send(0, 0, &[3u16; 100])?;
    /// assert_eq!(world.receive_vec::<u16>(0, 0)?.0, [3; 100]);
    /// # Ok(()) });
    /// ```
    pub fn receive_vec<T: Plain>(
        &self,
        from: impl Source,
        tag: impl TagFilter,
    ) -> Result<(Vec<T>, Status)> {
        let (pattern, mut values) = (self.pattern(from, tag)?, Vec::new());
        let (message, found) = self.pml.wait_until(|engine| engine.claim(pattern));
        plain::fit(&mut values, succeeded(found)?.len);
        // SAFETY: the receive ends in the wait below, and nothing uses `values` until then.
        let room = unsafe { lend(ptr::from_mut(values.as_mut_slice())) };
        let request = self.pml.lock().irecv_claimed(message, room);
        let received = request.and_then(|request| self.pml.wait(request));
        let status = received.expect("the message and its request are this call's own");
        Ok((values, Status::of(status, Element::of::<T>())?))
    }

    /// Receives what [`send_value`](Self::send_value) sent. The status counts bytes.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// world.send_value(0, 0, &["north", "south"][..])?;
    /// let (names, _): (Vec<String>, _) = world.receive_value(0, 0)?;
    /// assert_eq!(names, ["north", "south"]);
    /// # Ok(()) });
    /// ```
    pub fn receive_value<V: DeserializeOwned>(
        &self,
        from: impl Source,
        tag: impl TagFilter,
    ) -> Result<(V, Status)> {
        let (bytes, status) = self.receive_vec(from, tag)?;
        Ok((plain::decode(&bytes)?, status))
    }

    /// Sends and receives at once under one tag, so that a ring of such calls cannot deadlock.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let mut heard = [0];
    /// world.send_receive(next, previous, 0, &[rank], &mut heard)?;
    /// assert_eq!(heard, [previous]);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn send_receive<T: Plain, U: Plain>(
        &self,
        to: usize,
        from: impl Source,
        tag: Tag,
        data: &[T],
        room: &mut [U],
    ) -> Result<Status> {
        let (to, pattern) = (self.destination(to, tag)?, self.pattern(from, tag)?);
        // SAFETY: both transfers end within these borrows, and only `room` is written.
        let (data, room) = unsafe { (lend(data), lend(ptr::from_mut(room))) };
        Status::of(self.pml.sendrecv(to.peer, to.envelope, data, pattern, room), Element::of::<U>())
    }

    /// Waits for a message, and leaves it for a receive. The status counts bytes.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// world.send(0, 0, &[1u32, 2, 3])?;
    /// let found = world.probe(weft::Any, 0)?;
    /// let mut room = vec![0u32; found.len / size_of::<u32>()];
    /// world.receive(found.source, found.tag, &mut room)?;
    /// assert_eq!(room, [1, 2, 3]);
    /// # Ok(()) });
    /// ```
    pub fn probe(&self, from: impl Source, tag: impl TagFilter) -> Result<Status> {
        let pattern = self.pattern(from, tag)?;
        probed(self.pml.wait_until(|engine| engine.probe(pattern)))
    }

    /// Like [`probe`](Self::probe), but answers `None` if no such message has arrived.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// assert_eq!(world.try_probe(0, 0)?, None);
    /// world.send(0, 0, &[1u64])?;
    /// assert_eq!(world.try_probe(0, 0)?.map(|status| status.len), Some(8));
    /// # Ok(()) });
    /// ```
    pub fn try_probe(&self, from: impl Source, tag: impl TagFilter) -> Result<Option<Status>> {
        let pattern = self.pattern(from, tag)?;
        self.pml.test(|engine| engine.glance(pattern)).map(probed).transpose()
    }
}

pub(crate) fn probed(status: weft_pml::Status) -> Result<Status> {
    Status::of(status, Element::of::<u8>())
}
