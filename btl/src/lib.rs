//! The byte transfer layer: what a transport must do for the messaging layer above it.
//!
//! A transport moves fragments and, if it can, ranges of memory. It knows nothing of tags,
//! communicators or MPI. [`Btl`] is what it offers, and [`Sink`] is how it reports back.

mod attributes;
mod component;
#[cfg(feature = "conformance")]
pub mod conformance;
mod copy;
mod descriptor;
pub mod fence;
pub mod hint;
mod job;
mod memory;
pub mod plugin;
mod proof;
mod queue;
mod regions;
mod streaming;
pub mod sync;
mod transport;

pub use attributes::{Attributes, Operations};
pub use component::{Component, Device, Fact, Linked, Provider, Unusable};
#[cfg(target_arch = "x86_64")]
pub use copy::prefers_vectors;
pub use copy::{LINE, copy_bytes};
pub use descriptor::{Descriptor, Header, Order, Priority, Refusal, Sent};
pub use job::{Job, Rank};
pub use memory::{Access, Key, Span, Transfer};
pub use proof::Proof;
pub use queue::ByteQueue;
pub use regions::Regions;
pub use streaming::{stream, stream_lines};
pub use transport::{Btl, Flow, Sink, Sweep, Wakeups};
