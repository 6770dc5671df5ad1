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
mod scope;
pub mod testing;

pub use address::{Any, Source, Status, Tag, TagFilter};
pub use communicator::Communicator;
pub use error::{AnyError, Error, Result};
pub use lifecycle::{Weft, preset, run};
pub use plain::Plain;
pub use scope::{Receiving, Scope, Sending};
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
