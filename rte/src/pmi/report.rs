//! What a rank tells `weft run` of itself beyond PMI-1, and what it is told.

use super::wire::Message;
use crate::Rank;

/// The state of a rank that has been asleep in a wait for a while.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stall {
    /// Two reports have the same serial only if nothing happened to the rank between them.
    pub serial: u32,
    /// The packets that it has sent and received, in all.
    pub sent: u64,
    pub received: u64,
    /// Something is under way that needs no further call anywhere.
    pub is_moving: bool,
    /// It has a thread that is in no such wait, and may yet make a call.
    pub has_free_threads: bool,
    /// A sender waits for room in its budget, and that can be raised.
    pub is_short_of_budget: bool,
    /// The wait ends when the launcher's barrier does.
    pub is_at_barrier: bool,
    /// Lines for the user. The first is the rest of a sentence that starts with the rank.
    pub description: String,
    /// How long it has been so.
    pub seconds: u32,
    /// [`Orders::round`] as last heard, which proves that this report was made after that.
    pub round: u32,
}

/// The answer to a [`Stall`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Orders {
    pub round: u32,
    pub raise_budget: bool,
}

/// The messages that one rank sent to another in one way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub from: Rank,
    pub to: Rank,
    pub transport: String,
    pub protocol: String,
    pub messages: u64,
    pub bytes: u64,
}

/// Leaves room in a line for the description in hex.
const MAX_DESCRIPTION: usize = super::MAX_LINE / 4;

impl Stall {
    pub(super) fn encode(&self) -> String {
        let Self { serial, sent, received, seconds, round, description, .. } = self;
        format!(
            "cmd=weft_stall serial={serial} sent={sent} received={received} moving={} threads={} \
             short={} barrier={} seconds={seconds} round={round} description={}",
            self.is_moving,
            self.has_free_threads,
            self.is_short_of_budget,
            self.is_at_barrier,
            hex::encode(&description[..description.floor_char_boundary(MAX_DESCRIPTION)]),
        )
    }

    pub(super) fn decode(message: Message) -> Option<Self> {
        Some(Self {
            serial: message.parse("serial")?,
            sent: message.parse("sent")?,
            received: message.parse("received")?,
            is_moving: message.parse("moving")?,
            has_free_threads: message.parse("threads")?,
            is_short_of_budget: message.parse("short")?,
            is_at_barrier: message.parse("barrier")?,
            description: message.text("description")?,
            seconds: message.parse("seconds")?,
            round: message.parse("round")?,
        })
    }
}

impl Orders {
    pub(super) fn encode(self) -> String {
        format!("weft_orders rc=0 round={} raise={}", self.round, self.raise_budget)
    }

    pub(super) fn decode(message: Message) -> Option<Self> {
        Some(Self { round: message.parse("round")?, raise_budget: message.parse("raise")? })
    }
}

impl Flow {
    pub(super) fn encode(&self) -> String {
        let Self { to, protocol, messages, bytes, .. } = self;
        let transport = hex::encode(&self.transport);
        format!(
            "cmd=weft_flow to={to} transport={transport} protocol={protocol} messages={messages} bytes={bytes}"
        )
    }

    pub(super) fn decode(from: Rank, message: Message) -> Option<Self> {
        Some(Self {
            from,
            to: message.parse("to")?,
            transport: message.text("transport")?,
            protocol: message.parse("protocol")?,
            messages: message.parse("messages")?,
            bytes: message.parse("bytes")?,
        })
    }
}
