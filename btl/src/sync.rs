//! What lock-free code is made of. The `loom` feature replaces all of it with a model's versions.

#[cfg(feature = "loom")]
pub mod model;

#[cfg(not(feature = "loom"))]
pub use std::{
    hint::spin_loop,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, fence},
    thread,
    time::Instant,
};
#[cfg(feature = "loom")]
pub use {
    loom::sync::atomic::{AtomicPtr, fence},
    loom::{hint::spin_loop, thread},
    model::{AtomicBool, AtomicU32, AtomicU64, Instant},
};
