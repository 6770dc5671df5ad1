//! Registered memory, and transfers between two registrations.

use bytemuck::{Pod, Zeroable};

/// A range of this process's memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub address: usize,
    pub len: usize,
}

impl Span {
    /// The `len` bytes that begin at `start`.
    pub fn new(start: *const u8, len: usize) -> Self {
        Self { address: start.expose_provenance(), len }
    }

    /// The first byte.
    pub fn start(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// The `len` bytes at `offset`, if they all lie inside.
    pub fn part(self, offset: usize, len: usize) -> Option<Self> {
        (offset.checked_add(len)? <= self.len).then(|| Self { address: self.address + offset, len })
    }
}

/// What may be done to a registration, by either end.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    ReadWrite,
}

/// Names a registration, to the module that made it and to that module's peers.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Key(pub [u64; 3]);

/// One `put` or `get`. Offsets count from the start of each registration.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub local: Key,
    pub local_offset: usize,
    pub remote: Key,
    pub remote_offset: usize,
    pub len: usize,
    /// Handed back to [`Sink::completed`](crate::Sink::completed).
    pub token: u64,
}
