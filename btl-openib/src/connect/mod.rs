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
    Ended(Line, Ending),
}

/// Why a call has failed, or a connection has ended.
pub struct Ending {
    pub why: String,
    /// The peer may be alive and merely slow, so a link that was never up is worth another call.
    pub may_pass: bool,
}

impl Ending {
    pub fn passing(why: impl ToString) -> Self {
        Self { why: why.to_string(), may_pass: true }
    }
}

impl<T: Into<String>> From<T> for Ending {
    fn from(why: T) -> Self {
        Self { why: why.into(), may_pass: false }
    }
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
