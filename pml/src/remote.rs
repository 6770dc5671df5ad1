//! Remote operations, which their target does not have to receive: active messages, and access to
//! the regions that it has exposed.

use std::any::Any;
use weft_btl::Rank;
use weft_datatype::Bytes;

/// The longest header of an active message.
pub const LONGEST_HEADER: usize = 64;
/// An active message with more data than this always travels as a long one.
pub const LONGEST_SHORT: usize = 4096;
/// The most that a rank holds, in bytes, for handlers that are not registered yet.
pub const HOLD_LIMIT: usize = 4 << 20;
/// The context of the tagged messages that carry long active messages' data.
pub const PAYLOADS: u64 = u64::MAX;

/// A byte in an exposed region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// What [`region_name`] makes for it.
    pub region: u64,
    pub offset: usize,
}

/// The name of a rank's `serial`th region. A key with the wrong length thus names nothing, and an
/// access that its origin has checked cannot fail half-way.
#[inline]
pub fn region_name(serial: u64, len: usize) -> u64 {
    serial ^ (len as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A word to set once all of a put has landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    pub offset: usize,
    pub value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    Add(u64),
    Swap { expected: u64, new: u64 },
}

#[derive(Clone)]
pub enum Remote {
    Put {
        place: Place,
        data: Bytes,
        signal: Option<Signal>,
    },
    Get {
        place: Place,
        room: Bytes,
    },
    /// The word's former value goes to `room`.
    Atomic {
        place: Place,
        operation: Atomic,
        room: Bytes,
    },
    Active {
        handler: u32,
        header: Vec<u8>,
        data: Bytes,
    },
    /// It ends when all earlier operations have reached the target, with the first fault among
    /// those that had ended already.
    Flush,
}

// SAFETY: a `Bytes` is a `Buffer`, whose maker has promised memory that any thread may use.
unsafe impl Send for Remote {}

/// Why an operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// No region has this key, or the access does not lie inside.
    BadKey,
    /// This handler is not registered, and its target can hold no more messages.
    NoHandler(u32),
    PeerLost(Rank),
}

/// Where the data of a long active message goes, and what owns that memory.
pub struct Landing {
    pub room: Bytes,
    pub owner: Box<dyn Any + Send>,
}

/// Takes active messages. It is called outside the lock, on any thread, and never while another
/// handler runs. It must neither block nor unwind.
pub trait Handler: Send {
    fn arrived(&mut self, source: Rank, header: &[u8], data: &[u8]);

    /// A long message has `len` bytes to bring. What does not fit is dropped.
    fn announced(&mut self, source: Rank, header: &[u8], len: usize) -> Landing;

    /// Those bytes are in place. If their sender is lost first, the owner is only dropped.
    fn landed(&mut self, source: Rank, header: &[u8], owner: Box<dyn Any + Send>);
}
