//! What the C and Rust interfaces share: start and end, groups, communicators and collectives.
//!
//! A rank in a group or a communicator is a `usize`. A [`Rank`] is a number in the whole job.

pub mod buffered;
mod communicator;
mod context;
mod error;
mod group;
mod p2p;
pub mod partitioned;
pub mod request;
pub mod runtime;
pub mod transports;

pub use communicator::Communicator;
pub use context::{Context, Lane};
pub use error::{Class, Error, Result};
pub use group::{Comparison, Group, RankRange};
pub use p2p::Destination;
pub use runtime::Runtime;
pub use weft_btl::Rank;
