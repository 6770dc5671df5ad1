//! The trait that every transport implements, and the one through which it reports.

use crate::{Access, Attributes, Descriptor, Header, Key, Rank, Refusal, Sent, Span, Transfer};
use std::os::fd::RawFd;

/// One module of a transport: one port, one interface, or the whole of shared memory.
///
/// No method blocks, and none is called while another runs, though successive calls may come from
/// different threads. A module has at most one link to each peer, and it carries both directions.
pub trait Btl: Send {
    fn attributes(&self) -> Attributes;

    /// What peers need in order to reach this process. It describes all of the component's modules
    /// here and is the same for each, so that two ranks can pair their modules off alike.
    fn address(&self) -> &[u8];

    /// Starts a link to `peer`, which published `address`; false if this module cannot reach it.
    ///
    /// The sink hears `connected` or `lost` in a later `poll` or `attend`. Where the peer has
    /// already made the link, or is making it, this answers true and changes nothing.
    fn connect(&mut self, peer: Rank, address: &[u8]) -> bool;

    /// Closes the link to `peer` for good. The sink hears nothing more of it, not even of its
    /// transfers, and it no longer touches registered memory. The peer's sink hears `lost`.
    fn disconnect(&mut self, peer: Rank);

    /// Sends a header and a payload in one call.
    fn send_inline(
        &mut self,
        descriptor: &mut Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> Result<Sent, Refusal> {
        self.alloc(descriptor, payload.len())?.copy_from_slice(payload);
        self.send(descriptor, header)
    }

    /// Lends room for a payload of `len` bytes, to pack into. The next call must be `send`, with
    /// the same descriptor. The order tag is left as it was.
    fn alloc(&mut self, descriptor: &Descriptor, len: usize) -> Result<&mut [u8], Refusal>;

    /// Sends the payload that `alloc` has just lent.
    fn send(&mut self, descriptor: &mut Descriptor, header: &Header) -> Result<Sent, Refusal>;

    /// Pushes out what is queued, as far as possible; true when nothing is left.
    fn flush(&mut self) -> bool {
        true
    }

    /// Opens `memory` to transfers, as either end of them.
    ///
    /// # Safety
    /// The memory must stay valid for `access` until the key is deregistered.
    unsafe fn register(&mut self, _memory: Span, _access: Access) -> Result<Key, Refusal> {
        Err(Refusal::Unavailable)
    }

    /// Revokes a key that no transfer started here is still using.
    fn deregister(&mut self, _key: Key) {}

    /// Promises that the pages of `memory` stay the same until `forget`, so that registrations
    /// inside it may be cached. Promises may overlap.
    fn remember(&mut self, _memory: Span) {}

    /// Ends the promise that `remember` made for the same span.
    fn forget(&mut self, _memory: Span) {}

    /// Writes to the peer's memory. Completion means only that the source may be reused: the data
    /// is sure to have landed when a later fragment with the same order tag arrives.
    fn put(&mut self, _descriptor: &mut Descriptor, _transfer: &Transfer) -> Result<(), Refusal> {
        Err(Refusal::Unavailable)
    }

    /// Reads from the peer's memory. Completion means that the data is here.
    fn get(&mut self, _descriptor: &mut Descriptor, _transfer: &Transfer) -> Result<(), Refusal> {
        Err(Refusal::Unavailable)
    }

    /// Moves traffic on and reports what has arrived or completed; true if anything happened.
    ///
    /// This is the hot path. It need not look for the events that raise the alarm, and it is not
    /// called before the first `connect` or `connected`.
    fn poll(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool;

    /// The descriptors to sleep on. They never change.
    fn wakeups(&self) -> Wakeups;

    /// Prepares for sleep; false if `poll` or `flush` has work to do already.
    ///
    /// After true, one of the wake-ups becomes readable at the next arrival or completion, and
    /// when there is room for what is queued or was refused as busy. That holds until `attend`,
    /// even if another thread sends or polls meanwhile.
    fn arm(&mut self) -> bool;

    /// Clears both wake-ups, ends `arm`, and deals with the events that raise the alarm.
    fn attend(&mut self, sink: &mut dyn Sink);
}

/// Where a module reports. A sink never calls back into the module.
pub trait Sink {
    /// A fragment has arrived. Its bytes are valid only during the call.
    fn fragment(&mut self, peer: Rank, header: &Header, payload: &[u8]) -> Flow;

    /// A fragment of `len` bytes has begun to arrive. If the sink answers with memory for them, the
    /// module writes them there and calls [`placed`](Self::placed) instead of `fragment`.
    /// It may ask again, but reports no other fragment of that peer in between.
    ///
    /// The memory stays valid until then, or until the link ends. A plugin is never given any.
    fn place(&mut self, _peer: Rank, _header: &Header, _len: usize) -> Option<Span> {
        None
    }

    /// The fragment that the sink has given memory for is whole.
    fn placed(&mut self, _peer: Rank) {}

    /// A `put` or `get` has ended locally. After an error its range holds unknown bytes.
    fn completed(&mut self, token: u64, result: Result<(), Refusal>);

    /// The link to `peer` is proved and can carry traffic, whichever end began it.
    /// It comes once, before any of that peer's fragments.
    fn connected(&mut self, peer: Rank);

    /// The link to `peer` could not be made, or has ended, and is now as after `disconnect`.
    /// Fragments that had arrived whole are reported first. `reason` is shown to the user.
    fn lost(&mut self, peer: Rank, reason: &str);
}

/// Whether the sink wants more from this `poll`.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// The caller has what it was waiting for. A module may leave the rest for the next `poll`.
    Enough,
}

/// How thorough a `poll` must be.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// One turn of a spin. It may look only where traffic is likely, if some turn soon looks
    /// everywhere.
    Quick,
    /// Takes in all that had arrived before the call, and ends even if more keeps coming.
    Full,
}

/// A module's two descriptors, each of which signals by being readable. Either may be `NONE`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wakeups {
    /// Ordinary traffic. It is watched only after `arm`.
    pub traffic: RawFd,
    /// Rare events, watched always and with no arming: a step of a handshake, a deadline, a peer's
    /// death, or a peer that is stalled until we take its input.
    pub alarm: RawFd,
}

impl Wakeups {
    /// Stands for a descriptor that the module does not have.
    pub const NONE: RawFd = -1;
}
