//! PMI-1, the line protocol that `weft run`, Hydra, Slurm and Flux speak with their ranks.
//!
//! Weft's own additions are keys that start with `weft_`, which other clients and servers ignore.

mod client;
mod failure;
mod link;
mod server;
mod wire;

pub(crate) use client::connect;
pub use failure::{Cause, Failure};
pub use server::{Action, Server};
pub use wire::{MAX_LINE, read_line};
