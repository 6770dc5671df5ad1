//! What can go wrong.

use std::fmt;
use weft_comm::Runtime;
use weft_pml::Rank;

/// The result of a call into Weft.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error at all: what the body of [`run`](crate::run) may return.
pub type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. `Debug` shows the message too, since that is what `main` and `unwrap` print.
///
/// ```
/// # weft::run(|weft| { let world = weft.world();
/// let error = world.send(world.size(), 0, &[1u8]).unwrap_err();
/// assert!(matches!(error, weft::Error::NoSuchRank { .. }));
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
        let reason = Runtime::current().map(|runtime| runtime.pml.lock().why_lost(rank));
        Self::PeerLost { rank: rank as usize, reason: reason.unwrap_or_default() }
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
