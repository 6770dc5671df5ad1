//! PMI-1, the line protocol that `weft run`, Hydra, Slurm and Flux speak with their ranks.
//!
//! Weft's own additions are keys and commands that start with `weft_`. Other clients and servers
//! ignore the keys, and are never sent the commands.

mod client;
mod failure;
mod link;
mod report;
mod server;
mod vigil;
mod wire;

pub(crate) use client::{Client, connect};
pub use failure::{Cause, Failure};
pub use report::{Flow, Orders, Stall};
pub use server::{Action, Server};
pub use wire::{MAX_LINE, read_line};
