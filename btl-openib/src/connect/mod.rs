//! Joining two queue pairs. A manager carries one greeting each way, and knows no more of them
//! than the terms that they name.

mod datagram;
mod greeting;
mod rdmacm;

pub use datagram::Datagrams;
pub use greeting::{Greeting, Verdict};
pub use rdmacm::Rdmacm;

use crate::address::PortAddress;
use crate::verbs::{self, QueuePair};
use std::os::fd::AsFd;
use std::sync::Arc;
use weft_btl::Rank;

/// One lane of the link to one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub peer: Rank,
    pub lane: u8,
}

pub enum Event {
    /// Someone calls. Answer with `accept` or `refuse` before taking the next event.
    Call(Greeting),
    /// Our call was answered. If the verdict accepts it, the queue pair is connected.
    Answer(Line, Greeting),
    /// The call failed, or the connection has ended.
    Ended(Line, String),
}

/// Its descriptor is readable while there are events.
pub trait Manager: AsFd + Send {
    fn dial(
        &mut self,
        line: Line,
        to: &PortAddress,
        ours: &Arc<QueuePair>,
        greeting: Greeting,
    ) -> verbs::Result<()>;

    fn accept(&mut self, line: Line, ours: &Arc<QueuePair>, answer: Greeting) -> verbs::Result<()>;

    /// A stranger is given no answer.
    fn refuse(&mut self, answer: Option<Greeting>);

    /// Ends the line, and tells the peer. No further event names it.
    fn hang_up(&mut self, line: Line);

    fn next_event(&mut self) -> Option<Event>;

    /// Called a few times a second while any call is unanswered.
    fn repeat_calls(&mut self) {}
}
