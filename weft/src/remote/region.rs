//! Memory that other ranks may read and write, and the keys that name it.

use super::{Endpoint, may_block};
use crate::plain::as_bytes;
use crate::{Error, Plain, Result};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use weft_pml::{Memory, Place, Request, Signal, region_name};

const WORD: usize = size_of::<u64>();

/// Names a [`Region`] to any rank. It is plain data and a serde value, so any message can carry it.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// let region = weft.endpoint().region(8)?;
/// world.send_value(0, 0, &("results", region.key()))?;
/// let ((_, key), _) = world.receive_value::<(String, weft::RegionKey)>(0, 0)?;
/// assert_eq!(key, region.key());
/// # Ok(()) });
/// ```
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable, Serialize, Deserialize)]
pub struct RegionKey {
    rank: usize,
    size: usize,
    serial: u64,
}

impl RegionKey {
    /// The region's owner, as a rank of the job.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// assert_eq!(endpoint.region(8)?.key().rank(), endpoint.rank());
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The region's length in bytes.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// assert_eq!(endpoint.region(100)?.key().size(), 100);
    /// # Ok(()) });
    /// ```
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    fn name(&self) -> u64 {
        region_name(self.serial, self.size)
    }

    #[inline]
    pub(super) fn place(&self, offset: usize, len: usize) -> Result<Place> {
        let is_inside = offset.checked_add(len).is_some_and(|end| end <= self.size);
        is_inside
            .then(|| Place { region: self.name(), offset })
            .ok_or_else(|| self.outside(offset, len))
    }

    #[inline]
    pub(super) fn word(&self, offset: usize) -> Result<Place> {
        if offset.is_multiple_of(WORD) {
            self.place(offset, WORD)
        } else {
            Err(Error::Misaligned(offset))
        }
    }

    #[inline]
    pub(super) fn signal(&self, offset: usize, value: u64) -> Result<Signal> {
        self.word(offset).map(|_| Signal { offset, value })
    }

    fn outside(&self, offset: usize, len: usize) -> Error {
        Error::OutOfRegion { offset, len, size: self.size }
    }
}

/// Memory that other ranks may read and write through its [`key`](Self::key).
///
/// A clone is another handle to the same region. Dropping the last one revokes the key, and the
/// memory is freed once no peer can touch it. A copy that overlaps a remote write gives a mixture of
/// old and new bytes; a signal, a flush or a message tells when a write is over.
///
/// ```
/// # weft::run(|weft| {
/// let region = weft.endpoint().region(1024)?;
/// region.write(100, &[1u16, 2, 3])?;
/// assert_eq!(region.read_one::<u16>(102)?, 2);
/// assert!(region.write(1024, &[1u8]).is_err());
/// # Ok(()) });
/// ```
///
/// It lends no plain reference, which a remote write could change under its holder:
///
/// ```compile_fail,E0608
/// # fn wrong(region: weft::Region) {
/// let bytes: &[u8] = &region[..];
/// # }
/// ```
///
/// And a word cannot outlive it:
///
/// ```compile_fail,E0505
/// # fn wrong(region: weft::Region) {
/// let word = region.word(0).unwrap();
/// drop(region);
/// word.load(std::sync::atomic::Ordering::Acquire);
/// # }
/// ```
#[derive(Clone)]
pub struct Region(Arc<Exposure>);

struct Exposure {
    endpoint: Endpoint,
    key: RegionKey,
    memory: Arc<Memory>,
    revoked: OnceLock<()>,
}

impl Endpoint {
    /// A region of `size` zero bytes. It is not collective.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// assert_eq!(endpoint.region(8)?.read_one::<u64>(0)?, 0);
    /// std::assert_matches!(endpoint.region(usize::MAX), Err(weft::Error::NoMemory(_)));
    /// # Ok(()) });
    /// ```
    pub fn region(self, size: usize) -> Result<Region> {
        let memory = Arc::new(Memory::zeroed(size).ok_or(Error::NoMemory(size))?);
        let serial = self.pml.lock().expose(Arc::clone(&memory));
        let key = RegionKey { rank: self.rank(), size, serial };
        Ok(Region(Arc::new(Exposure { endpoint: self, key, memory, revoked: OnceLock::new() })))
    }
}

impl Region {
    /// What other ranks need in order to reach it.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let region = weft.endpoint().region(8)?;
    /// let keys = world.all_gather(&[region.key()])?;
    /// assert!(keys.iter().map(|key| key.rank()).eq(0..world.size()));
    /// # Ok(()) });
    /// ```
    pub fn key(&self) -> RegionKey {
        self.0.key
    }

    /// Copies `data` in.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let region = endpoint.region(8)?;
    /// region.write(0, &[40u64])?;
    /// assert_eq!(endpoint.fetch_add(&region.key(), 0, 2)?, 40);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn write<T: Plain>(&self, offset: usize, data: &[T]) -> Result<()> {
        let written = self.0.memory.write(offset, as_bytes(data));
        written.ok_or_else(|| self.0.key.outside(offset, size_of_val(data)))
    }

    /// Copies out enough to fill `room`.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let region = endpoint.region(8)?;
    /// region.write(2, b"abc")?;
    /// let mut room = [9u8; 4];
    /// region.read(1, &mut room)?;
    /// assert_eq!(&room, b"\0abc");
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn read<T: Plain>(&self, offset: usize, room: &mut [T]) -> Result<()> {
        let read = self.0.memory.read(offset, bytemuck::cast_slice_mut(room));
        read.ok_or_else(|| self.0.key.outside(offset, size_of_val(room)))
    }

    /// Copies one value out.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let region = endpoint.region(8)?;
    /// region.write(1, &[2.5f32])?;
    /// assert_eq!(region.read_one::<f32>(1)?, 2.5);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn read_one<T: Plain>(&self, offset: usize) -> Result<T> {
        let mut room = [T::zeroed()];
        self.read(offset, &mut room).map(|()| room[0])
    }

    /// The word at `offset`, a multiple of 8. Keep it to check for a signal with a single load. That
    /// drives no progress, so in `polling` mode it changes only during other calls.
    ///
    /// ```
    /// # use std::sync::atomic::Ordering::Acquire;
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let region = endpoint.region(8)?;
    /// let stop = region.word(0)?;
    /// endpoint.put_signal::<u8>(&region.key(), 0, &[], 0, 1)?;
    /// while stop.load(Acquire) == 0 {
    ///     // Compute.
    /// }
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn word(&self, offset: usize) -> Result<&AtomicU64> {
        self.0.key.word(offset)?;
        self.0.memory.word(offset).ok_or_else(|| self.0.key.outside(offset, WORD))
    }

    /// Waits until a signal or a remote atomic has raised the word at `offset` to `threshold` or
    /// more, and answers it. After `limit`, if there is one, it fails with [`Error::TimedOut`].
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let arrivals = endpoint.region(8)?;
    /// endpoint.fetch_add(&arrivals.key(), 0, 3)?;
    /// assert_eq!(arrivals.wait_for(0, 2, None)?, 3);
    /// let moment = std::time::Duration::from_millis(1);
    /// assert_eq!(arrivals.wait_for(0, 4, moment), Err(weft::Error::TimedOut));
    /// # Ok(()) });
    /// ```
    #[inline(always)]
    pub fn wait_for(
        &self,
        offset: usize,
        threshold: u64,
        limit: impl Into<Option<Duration>>,
    ) -> Result<u64> {
        let word = self.word(offset)?;
        let reached = || Some(word.load(Acquire)).filter(|&value| value >= threshold);
        self.0.endpoint.wait(limit.into(), reached)
    }

    /// Revokes the key, and waits until no rank can touch the memory, which stays readable here.
    /// That takes an answer from each rank that has made a long transfer with the key.
    ///
    /// ```
    /// # weft::run(|weft| { let endpoint = weft.endpoint();
    /// let region = endpoint.region(8)?;
    /// region.revoke()?;
    /// assert!(endpoint.fetch_add(&region.key(), 0, 1).is_err());
    /// assert_eq!(region.read_one::<u64>(0)?, 0);
    /// # Ok(()) });
    /// ```
    pub fn revoke(&self) -> Result<()> {
        may_block()?;
        self.0.revoked.get_or_init(|| _ = self.0.endpoint.pml.wait(self.0.begin_revocation()));
        Ok(())
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.0.memory
    }
}

impl Exposure {
    fn begin_revocation(&self) -> Request {
        self.endpoint.pml.lock().revoke(self.key.name())
    }
}

impl Drop for Exposure {
    fn drop(&mut self) {
        let request = self.begin_revocation();
        self.endpoint.pml.lock().release(request);
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("Region").field(&self.0.key).finish()
    }
}
