//! What can go wrong in a call on a group or a communicator.

use weft_btl::Rank;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an [`Error`]. Each stands for the MPI error class of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Arg,
    Buffer,
    Comm,
    Count,
    Dims,
    Group,
    Op,
    Other,
    ProcAborted,
    Rank,
    Request,
    Root,
    Tag,
    Topology,
    Truncate,
    Type,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("there is no rank {rank} among these {size} processes; ranks count from 0")]
    NoSuchRank { rank: i64, size: usize },
    #[error("the root {root} is not a rank among these {size} processes; ranks count from 0")]
    NoSuchRoot { root: i64, size: usize },
    #[error("rank {rank} is listed twice; a process can be in a group only once")]
    RepeatedRank { rank: usize },
    #[error("steps of {stride} never lead from rank {first} to rank {last}")]
    EndlessRange { first: i64, last: i64, stride: i64 },
    #[error("rank {0} of the job is in the group but not in the communicator")]
    NotSubgroup(Rank),
    #[error("rank {0} of the job is in both groups of an intercommunicator; they must be disjoint")]
    Overlap(Rank),
    #[error("the calling process is not in the group")]
    NotMember,
    #[error("this call needs an intracommunicator, but was given an intercommunicator")]
    NeedsIntra,
    #[error("this call needs an intercommunicator, but was given an intracommunicator")]
    NeedsInter,
    #[error("the message is longer than the receive buffer")]
    Truncated,
    #[error("the ranks of a collective disagree on its length; check their counts and datatypes")]
    LengthMismatch,
    #[error("rank {0} of the job has died or cannot be reached")]
    PeerLost(Rank),
    /// A mistake that needs no fields of its own. The text names the cause and the cure.
    #[error("{1}")]
    Invalid(Class, Box<str>),
}

impl Error {
    #[cold]
    pub fn invalid(class: Class, reason: impl Into<Box<str>>) -> Self {
        Self::Invalid(class, reason.into())
    }

    pub fn class(&self) -> Class {
        match self {
            Self::NoSuchRank { .. } | Self::RepeatedRank { .. } => Class::Rank,
            Self::NoSuchRoot { .. } => Class::Root,
            Self::EndlessRange { .. } => Class::Arg,
            Self::NotSubgroup(_) | Self::NotMember => Class::Group,
            Self::Overlap(_) | Self::NeedsIntra | Self::NeedsInter => Class::Comm,
            Self::Truncated | Self::LengthMismatch => Class::Truncate,
            Self::PeerLost(_) => Class::ProcAborted,
            Self::Invalid(class, _) => *class,
        }
    }
}
