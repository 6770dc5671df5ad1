//! What can go wrong.

use std::fmt;
use weft_comm::Runtime;
use weft_pml::{Engine, Fault, HOLD_LIMIT, LONGEST_HEADER, Rank};

/// The result of a call into Weft.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// fn total(world: &weft::Communicator, own: u64) -> weft::Result<u64> {
///     let mut sum = [own];
///     world.all_reduce(&mut sum, weft::operators::Sum)?;
///     Ok(sum[0])
/// }
/// assert_eq!(total(&world, 1)?, world.size() as u64);
/// # Ok(()) });
/// ```
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error at all: what the body of [`run`](crate::run) may return.
///
/// ```
/// fn solve(weft: &weft::Weft) -> Result<u32, weft::AnyError> {
///     let mut steps = ["100".parse()?];
///     weft.world().broadcast(0, &mut steps)?;
///     Ok(steps[0])
/// }
/// assert_eq!(weft::run(solve), 100);
/// ```
pub type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. `Debug` shows the message too, since that is what `main` and `unwrap` print.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// let error = world.send(world.size(), 0, &[1u8]).unwrap_err();
/// std::assert_matches!(error, weft::Error::NoSuchRank { .. });
/// # Ok(()) });
/// ```
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A destination, a source or a root is out of range.
    #[error("there is no rank {rank} among these {size} processes; ranks count from 0")]
    NoSuchRank {
        /// The rank that was named.
        rank: usize,
        /// How many there are.
        size: usize,
    },
    /// A tag is above `i32::MAX`.
    #[error("the tag {0} is above the largest, {max}", max = i32::MAX)]
    TagTooLarge(u32),
    /// A message did not fit. It is consumed, and the buffer holds its beginning.
    #[error("the message is longer than the {room} bytes given for it; `receive_vec` takes any")]
    Truncated {
        /// The buffer's length in bytes.
        room: usize,
    },
    /// A message's length shows that it was sent as another type. It is consumed.
    #[error("a message of {bytes} bytes cannot be received as `{wanted}`, of {size} bytes each")]
    WrongType {
        /// The message's length.
        bytes: usize,
        /// The type that was asked for.
        wanted: &'static str,
        /// That type's size.
        size: usize,
    },
    /// The ranks of a collective passed different lengths.
    #[error("the ranks of a collective disagree on its length; check their slices and types")]
    LengthMismatch,
    /// A slice that is to be dealt out is not a whole number of elements for each rank.
    #[error("{len} elements cannot be dealt evenly among {ranks} ranks")]
    Uneven {
        /// The slice's length.
        len: usize,
        /// The communicator's size.
        ranks: usize,
    },
    /// Serde could not encode a value, or a message is not a value of the type asked for.
    #[error("a message cannot carry this `{value}`: {reason}")]
    Serde {
        /// The value's type.
        value: &'static str,
        /// What serde said.
        reason: String,
    },
    /// A rank that the call needs is gone.
    #[error("rank {rank} of the job has died or cannot be reached: {reason}")]
    PeerLost {
        /// Its rank in the whole job.
        rank: usize,
        /// What the transports said.
        reason: String,
    },
    /// An access does not lie inside its region. Nothing was touched.
    #[error("the {len} bytes at offset {offset} do not lie inside a region of {size}")]
    OutOfRegion {
        /// Where the access begins.
        offset: usize,
        /// Its length in bytes.
        len: usize,
        /// The region's.
        size: usize,
    },
    /// An atomic or a signal names this offset, which is not a multiple of 8.
    #[error("an atomic or a signal needs an offset that is a multiple of 8, and {0} is not")]
    Misaligned(usize),
    /// A key was revoked, or never named a region.
    #[error("rank {rank} has no region with this key; has it dropped or revoked the region?")]
    BadKey {
        /// The rank that refused it.
        rank: usize,
    },
    /// A region of this many bytes cannot be allocated.
    #[error("there is no memory for a region of {0} bytes")]
    NoMemory(usize),
    /// An active message was dropped, since its target could hold no more.
    #[error(
        "rank {rank} has not registered handler {id}, and holds {} MiB for such handlers already; \
         register it before so much is sent",
        HOLD_LIMIT >> 20
    )]
    NoHandler {
        /// The rank that refused it.
        rank: usize,
        /// The handler that it was for.
        id: u32,
    },
    /// This handler id is in use.
    #[error("handler {0} is registered already; libraries in one process need ids of their own")]
    HandlerExists(u32),
    /// An active message's header has this many bytes, which is over 64.
    #[error(
        "a header of {0} bytes is over the limit of {LONGEST_HEADER}; put the rest in the data"
    )]
    HeaderTooLong(usize),
    /// A handler made a call that blocks.
    #[error("a handler cannot block; start an `Operation` on a queue or a counter instead")]
    InHandler,
    /// A wait reached its time limit.
    #[error("the wait timed out")]
    TimedOut,
    /// Weft could not start or finish, or was called when it could not serve.
    #[error("{0}")]
    Runtime(String),
}

impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Error {
    #[cold]
    pub(crate) fn lost(rank: Rank) -> Self {
        let runtime = Runtime::current().expect("only a running Weft can lose a peer");
        Self::lost_in(rank, &mut runtime.pml.lock())
    }

    #[cold]
    pub(crate) fn lost_in(rank: Rank, engine: &mut Engine) -> Self {
        Self::PeerLost { rank: rank as usize, reason: engine.why_lost(rank) }
    }

    #[cold]
    pub(crate) fn of_fault(engine: &mut Engine, target: Rank, fault: Fault) -> Self {
        match fault {
            Fault::BadKey => Self::BadKey { rank: target as usize },
            Fault::NoHandler(id) => Self::NoHandler { rank: target as usize, id },
            Fault::PeerLost(rank) => Self::lost_in(rank, engine),
        }
    }

    #[cold]
    pub(crate) fn of_comm(error: weft_comm::Error) -> Self {
        use weft_comm::Error as Comm;
        match error {
            Comm::LengthMismatch | Comm::Truncated => Self::LengthMismatch,
            Comm::PeerLost(rank) => Self::lost(rank),
            other => Self::Runtime(other.to_string()),
        }
    }
}

/// An awaited call's error, with the buffer that the call had taken. `?` makes an [`Error`] of it.
///
/// ```
/// # weft::run(|weft| tokio::runtime::Runtime::new()?.block_on(async {
/// # let world = weft.world().to_async();
/// let failed = world.send(0, u32::MAX, vec![1u8, 2]).await.unwrap_err();
/// assert_eq!(failed.error, weft::Error::TagTooLarge(u32::MAX));
/// assert_eq!(failed.buffer, [1, 2]);
/// # Ok(()) }));
/// ```
#[non_exhaustive]
pub struct Failed<T> {
    /// Why the call failed.
    pub error: Error,
    /// After a receive, its contents are unspecified.
    pub buffer: Vec<T>,
}

impl<T> Failed<T> {
    #[inline(always)]
    pub(crate) fn hand_back<U>(result: Result<U>, buffer: Vec<T>) -> Result<(Vec<T>, U), Self> {
        match result {
            Ok(value) => Ok((buffer, value)),
            Err(error) => Err(Self { error, buffer }),
        }
    }
}

impl<T> From<Failed<T>> for Error {
    fn from(failed: Failed<T>) -> Self {
        failed.error
    }
}

impl<T> fmt::Display for Failed<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, out)
    }
}

impl<T> fmt::Debug for Failed<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, out)
    }
}

impl<T> std::error::Error for Failed<T> {}
