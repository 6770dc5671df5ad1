//! Memory layouts, packing and reduction operators.
//!
//! A [`Datatype`] describes where the values of one element lie in memory. A [`Buffer`] is some
//! elements at an address, seen as the stream of their *packed* bytes: the values in order, without
//! the gaps. A [`Reduction`] is an [`Op`] bound to a datatype.

mod array;
mod bounds;
mod buffer;
mod bytes;
mod construct;
mod datatype;
mod error;
mod external;
mod layout;
mod predefined;
mod reduce;

pub use array::{Distribution, Order, Share, Slice};
pub use buffer::Buffer;
pub use bytes::Bytes;
pub use construct::MAX_DEPTH;
pub use datatype::{Datatype, Outline};
pub use error::Error;
pub use predefined::Predefined;
pub use reduce::{Builtin, Op, Reduction, Side};
