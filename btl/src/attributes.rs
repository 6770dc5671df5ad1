//! What a module can do, and how it ranks against the others that reach the same peer.

/// The limits and costs of one module. They never change once it is open.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes {
    /// Of the modules that reach a peer, only those with the highest exclusivity serve it.
    pub exclusivity: u32,
    /// Microseconds. The lowest carries envelopes and control fragments.
    pub latency: u32,
    /// Megabits per second: this module's weight when a message is striped.
    pub bandwidth: u32,
    pub operations: Operations,
    /// The longest message sent before its receive is known. It may span several fragments.
    pub eager_limit: usize,
    /// The longest payload of one fragment, at least 128.
    pub max_send_size: usize,
    /// A longer message is cut up even if it fits one fragment, so that the receiver can copy one
    /// part out while the next goes in. `usize::MAX` where that gains nothing.
    pub pipelining_from: usize,
    /// Shorter messages travel as fragments even where `put` or `get` is on offer.
    pub min_rdma_size: usize,
    /// The longest `put`, `get` or registration for a message. Longer ones go in pieces.
    pub max_rdma_size: usize,
}

impl Attributes {
    /// The length of the fragments for a message of `len` bytes.
    pub fn fragment_len(&self, len: usize) -> usize {
        const SHORTEST: usize = 128;
        const PARTS: usize = 6;
        /// A longer one would leave a core's own cache before it is read.
        const LONGEST_PART: usize = 64 << 10;
        let longest_whole = self.pipelining_from.clamp(SHORTEST, self.max_send_size);
        if len <= longest_whole || self.pipelining_from >= self.max_send_size {
            return longest_whole;
        }
        // Short fragments fill the pipeline sooner, but each has a fixed cost. A transport can lay
        // powers of two end to end.
        self.max_send_size.min(1 << longest_whole.max(LONGEST_PART.min(len / PARTS)).ilog2())
    }
}

/// Which of the optional operations a module offers.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operations {
    pub put: bool,
    pub get: bool,
    /// Where both are on offer, a rendezvous is quicker by `put` than by `get`.
    pub prefers_put: bool,
}
