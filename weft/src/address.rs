//! Whom a message is from, what it is tagged with, and how it arrived.

use crate::plain::Element;
use crate::{Error, Result};
use weft_pml::Outcome;

/// A number, up to `i32::MAX`, by which a receive picks among messages.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// const HALO: weft::Tag = 3;
/// world.send(0, HALO, &[1.0])?;
/// assert_eq!(world.probe(0, weft::Any)?.tag, HALO);
/// # Ok(()) });
/// ```
pub type Tag = u32;

/// Accepts every source, or every tag.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// world.send(0, 42, &[1u8])?;
/// let status = world.probe(weft::Any, weft::Any)?;
/// assert_eq!((status.source, status.tag), (0, 42));
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// A rank, or [`Any`].
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// fn has_mail(world: &weft::Communicator, from: impl weft::Source) -> weft::Result<bool> {
///     Ok(world.try_probe(from, weft::Any)?.is_some())
/// }
/// world.send(0, 0, &[1u8])?;
/// assert!(has_mail(&world, 0)? && has_mail(&world, weft::Any)?);
/// # Ok(()) });
/// ```
pub trait Source: Copy + Send {
    /// The rank, unless any will do.
    ///
    /// ```
    /// use weft::Source;
    /// assert_eq!([3.rank(), weft::Any.rank()], [Some(3), None]);
    /// ```
    fn rank(self) -> Option<usize>;
}

/// A [`Tag`], or [`Any`].
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// fn take(world: &weft::Communicator, tag: impl weft::TagFilter) -> weft::Result<u8> {
///     Ok(world.receive_one(0, tag)?.0)
/// }
/// world.send(0, 1, &[10u8])?;
/// world.send(0, 2, &[20u8])?;
/// assert_eq!([take(&world, 2)?, take(&world, weft::Any)?], [20, 10]);
/// # Ok(()) });
/// ```
pub trait TagFilter: Copy + Send {
    /// The tag, unless any will do.
    ///
    /// ```
    /// use weft::TagFilter;
    /// assert_eq!([7.tag(), weft::Any.tag()], [Some(7), None]);
    /// ```
    fn tag(self) -> Option<Tag>;
}

impl Source for usize {
    #[inline(always)]
    fn rank(self) -> Option<usize> {
        Some(self)
    }
}

impl Source for Any {
    #[inline(always)]
    fn rank(self) -> Option<usize> {
        None
    }
}

impl TagFilter for Tag {
    #[inline(always)]
    fn tag(self) -> Option<Tag> {
        Some(self)
    }
}

impl TagFilter for Any {
    #[inline(always)]
    fn tag(self) -> Option<Tag> {
        None
    }
}

/// What a receive or a probe found.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// world.send(0, 5, &[1u32, 2])?;
/// let status = world.receive(weft::Any, weft::Any, &mut [0u32; 8])?;
/// assert_eq!((status.source, status.tag, status.len), (0, 5, 2));
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank in the communicator.
    pub source: usize,
    /// The message's tag.
    pub tag: Tag,
    /// The message's length: in elements after a receive, and in bytes after a probe.
    pub len: usize,
}

impl Status {
    /// What became of a receive of `element`s.
    #[inline(always)]
    pub(crate) fn of(status: weft_pml::Status, element: Element) -> Result<Self> {
        let weft_pml::Status { envelope, len, .. } = succeeded(status)?;
        let (source, tag) = (envelope.source as usize, envelope.tag as Tag);
        Ok(Self { source, tag, len: element.count_in(len)? })
    }
}

#[inline(always)]
pub(crate) fn succeeded(status: weft_pml::Status) -> Result<weft_pml::Status> {
    match status.outcome {
        Outcome::Done | Outcome::Cancelled => Ok(status),
        Outcome::Truncated => Err(Error::Truncated { room: status.len }),
        Outcome::PeerLost(rank) => Err(Error::lost(rank)),
    }
}
