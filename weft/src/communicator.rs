//! A set of ranks whose messages are kept apart from all others.

use crate::{Error, Result, Source, Tag, TagFilter};
use std::fmt;
use std::sync::Arc;
use weft_comm::Destination;
use weft_pml::{ANY_SOURCE, ANY_TAG, Pattern, Pml};

/// A set of ranks whose messages are kept apart from all others.
///
/// It is `Send` and `Sync`, and a clone is another handle to the same one. Messages from one rank
/// that a receive accepts reach it in the order they were sent. Every rank must call a
/// communicator's collectives in the same order, so only one thread at a time should.
///
/// ```
/// # weft::run(|weft| {
/// let world = weft.world();
/// std::thread::scope(|threads| {
///     threads.spawn(|| world.send(world.rank(), 0, b"hello"));
///     assert_eq!(world.receive_vec::<u8>(world.rank(), 0).unwrap().0, b"hello");
/// });
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct Communicator {
    pub(crate) inner: Arc<weft_comm::Communicator>,
    pub(crate) pml: &'static Pml,
}

impl Communicator {
    pub(crate) fn new(inner: weft_comm::Communicator) -> Self {
        Self { pml: &inner.runtime().pml, inner: Arc::new(inner) }
    }

    /// This process's number, from 0.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let is_root = world.rank() == 0;
    /// assert_eq!(world.gather(0, &[1u8])?.is_some(), is_root);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn rank(&self) -> usize {
        self.inner.rank()
    }

    /// How many ranks there are.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let next = (world.rank() + 1) % world.size();
    /// assert!(next < world.size());
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn size(&self) -> usize {
        self.inner.size()
    }

    /// The same ranks, with messages of their own. Collective. A library should work on one.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let ours = world.duplicate()?;
    /// ours.send(0, 0, &[1u8])?;
    /// assert_eq!(world.try_probe(weft::Any, weft::Any)?, None);
    /// # Ok(()) });
    /// ```
    pub fn duplicate(&self) -> Result<Self> {
        self.inner.duplicate().map(Self::new).map_err(Error::of_comm)
    }

    /// The ranks that pass the same `color`, ordered by `key` and then as here. Collective.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let row = world.split(world.rank() as u32 / 4, 0)?;
    /// assert_eq!(row.rank(), world.rank() % 4);
    /// # Ok(()) });
    /// ```
    pub fn split(&self, color: u32, key: i32) -> Result<Self> {
        let part = self.inner.split(Some(color), key).map_err(Error::of_comm)?;
        Ok(Self::new(part.expect("a rank with a color is in a part")))
    }

    /// The ranks on this host. Collective.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let neighbours = world.split_by_host()?;
    /// let mut hosts = [usize::from(neighbours.rank() == 0)];
    /// world.all_reduce(&mut hosts, weft::operators::Sum)?;
    /// assert_eq!(hosts, [1]);
    /// # Ok(()) });
    /// ```
    pub fn split_by_host(&self) -> Result<Self> {
        self.split(self.inner.host(), 0)
    }

    /// Sets the name under which a report on a stuck job shows it.
    ///
    /// ```
    /// # weft::run(|weft| { let world = weft.world();
    /// let solver = world.duplicate()?;
    /// solver.set_name("solver");
    /// # Ok(()) });
    /// ```
    pub fn set_name(&self, name: &str) {
        self.inner.set_name(name);
    }

    #[inline(always)]
    pub(crate) fn destination(&self, to: usize, tag: Tag) -> Result<Destination> {
        let tag = checked(tag)?;
        self.with_rank(to, |rank| self.inner.destination(rank, tag))
    }

    #[inline(always)]
    pub(crate) fn pattern(&self, from: impl Source, tag: impl TagFilter) -> Result<Pattern> {
        let tag = tag.tag().map_or(Ok(ANY_TAG), checked)?;
        match from.rank() {
            Some(from) => self.with_rank(from, |rank| self.inner.pattern(rank, tag)),
            None => {
                Ok(Pattern { context: self.inner.context(), source: ANY_SOURCE, tag, peer: None })
            }
        }
    }

    /// What `find` makes of a rank, which it answers `None` for if there is no such rank.
    #[inline(always)]
    pub(crate) fn with_rank<T>(
        &self,
        rank: usize,
        find: impl FnOnce(i32) -> Option<T>,
    ) -> Result<T> {
        let found = i32::try_from(rank).ok().and_then(find);
        found.ok_or_else(|| Error::NoSuchRank { rank, size: self.size() })
    }
}

#[inline(always)]
fn checked(tag: Tag) -> Result<i32> {
    tag.try_into().map_err(|_| Error::TagTooLarge(tag))
}

impl fmt::Debug for Communicator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Communicator(rank {} of {})", self.rank(), self.size())
    }
}
