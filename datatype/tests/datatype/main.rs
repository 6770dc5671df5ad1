//! Datatypes and reductions, through the crate's public interface.

mod external;
mod limits;
mod model;
mod packing;
mod reduce;
