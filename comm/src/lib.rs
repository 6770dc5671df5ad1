//! What the C and Rust interfaces share: start and end, groups, communicators and collectives.
//!
//! A rank in a group or a communicator is a `usize`. A [`Rank`] is a number in the whole job.

pub mod buffered;
pub mod collective;
mod communicator;
mod construct;
mod context;
mod error;
mod group;
mod p2p;
pub mod partitioned;
pub mod request;
pub mod runtime;
mod steps;
mod tasks;
pub mod topology;
pub mod transports;
mod watch;

pub use communicator::Communicator;
pub use construct::Bridge;
pub use context::{Context, Lane};
pub use error::{Class, Error, Result};
pub use group::{Comparison, Group, RankRange};
pub use p2p::Destination;
pub use runtime::Runtime;
pub use watch::Watch;
pub use weft_btl::Rank;
