//! Message passing between the processes of a job, with no `unsafe` and no system MPI.
//!
//! ```
//! weft::run(|weft| {
//!     let world = weft.world();
//!     let next = (world.rank() + 1) % world.size();
//!     world.send(next, 0, &[world.rank()])?;
//!     let (number, status) = world.receive_one::<usize>(weft::Any, 0)?;
//!     assert_eq!(number, status.source);
//!     Ok(())
//! });
//! ```
//!
//! Start a program with `weft run -n 4 PROGRAM`. Started by itself, it is a job of one rank.
//!
//! | To | See |
//! |---|---|
//! | Start and end | [`run`] in a program, [`Weft`] in a library |
//! | Send, receive and reduce, blocking | [`Communicator`] |
//! | Overlap transfers that borrow | [`Communicator::scope`] |
//! | Await messages in tokio | [`AsyncCommunicator`] |
//! | Run code on another rank | [`Handler`], [`Endpoint::send`] |
//! | Read and write another rank's memory | [`Region`], [`Endpoint`] |
//! | Start many such operations at once | [`Operation`], [`Queue`], [`Counter`] |
//! | Test with several ranks | [`testing`] |

#![deny(missing_docs)]

mod address;
mod collectives;
mod communicator;
mod error;
mod lifecycle;
mod messages;
pub mod operators;
mod plain;
mod remote;
mod scope;
mod tasks;
pub mod testing;

pub use address::{Any, Source, Status, Tag, TagFilter};
pub use communicator::Communicator;
pub use error::{AnyError, Error, Failed, Result};
pub use lifecycle::{Weft, preset, run};
pub use plain::{Plain, as_bytes, from_bytes, vec_from_bytes};
pub use remote::{
    Announcement, Completion, Counter, CriticalSection, Destination, Endpoint, Handler, Message,
    Operation, Queue, Region, RegionKey, critical_section,
};
pub use scope::{Receiving, Scope, Sending};
pub use tasks::{AsyncCommunicator, Incoming};
pub use weft_derive::Plain;
pub use weft_pml::ProgressMode;

/// What the derive macro's output names.
#[doc(hidden)]
pub mod derived {
    pub use bytemuck::{Pod, Zeroable};

    pub const fn size_of_plain<T: crate::Plain>() -> usize {
        size_of::<T>()
    }
}
