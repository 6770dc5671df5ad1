//! The transport from a rank to itself: fragments wait in a buffer, and transfers are copies.

mod module;

pub use module::Module;
