//! The link to one peer: a lane for each receive queue, and perhaps a ring each way.

mod lane;
mod outbox;
mod receive;
mod ring;
mod send;
mod split;
mod table;

pub use lane::{Lane, Probe};
pub use outbox::Outbox;
pub use table::{Links, Standing};

use crate::address::PortAddress;
use crate::verbs::{Remote, Rights};
use std::time::Instant;
use weft_btl::Rank;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// We have called, and this many lanes have not been accepted.
    Calling { unanswered: usize },
    /// We were called, and await the caller's first frame.
    Answering,
    /// The sink has heard `connected`.
    Up,
}

pub struct Link {
    pub peer: Rank,
    pub lanes: Box<[Lane]>,
    pub phase: Phase,
    /// Why it is lost. Fragments that have arrived are still delivered, but nothing is sent.
    pub failure: Option<String>,
    /// If the failure comes before the link is up, it is no reason to give the peer up.
    pub may_retry: bool,
    pub history: History,
    pub beacon: Remote,
    /// Frames of fragments that the first lane has taken in, until it is decided on a ring.
    pub heard: Option<u32>,
    in_backlog: bool,
    /// The sequence numbers of the next frames of fragments on the first lane, out and in.
    sent: u16,
    expected: u16,
    writer: Option<ring::Writer>,
    reader: Option<ring::Reader>,
    rings: RingTalk,
    splits: split::Splits,
}

/// What a link that never came up hands on to the one that replaces it.
#[derive(Clone, Copy)]
pub struct History {
    pub began: Instant,
    pub attempt: u8,
    /// The peer's port. The end that is called knows it only once it is asked to connect too.
    pub partner: Option<PortAddress>,
}

impl History {
    pub fn new(partner: Option<PortAddress>) -> Self {
        Self { began: Instant::now(), attempt: 0, partner }
    }
}

/// What the two ends have yet to tell each other about their rings.
#[derive(Default)]
struct RingTalk {
    owes_offer: bool,
    owed_slots: u16,
    owes_asleep: bool,
    owes_paused: bool,
    /// We have said that we sleep, and have had no answer.
    awaits_paused: bool,
    /// The frame with this sequence number will wake us.
    paused_at: Option<u16>,
}

impl Link {
    pub fn new(peer: Rank, lanes: Vec<Lane>, phase: Phase, history: History) -> Self {
        Self {
            peer,
            lanes: lanes.into(),
            phase,
            failure: None,
            may_retry: false,
            history,
            beacon: Remote::default(),
            heard: Some(0),
            in_backlog: false,
            sent: 0,
            expected: 0,
            writer: None,
            reader: None,
            rings: RingTalk::default(),
            splits: split::Splits::default(),
        }
    }

    #[inline]
    pub fn is_usable(&self) -> bool {
        self.phase == Phase::Up && self.failure.is_none()
    }

    /// Marks the link as lost. The first reason stands, since later ones follow from it.
    #[cold]
    pub fn fail(&mut self, outbox: &mut Outbox, why: impl ToString) {
        if self.failure.is_none() {
            self.failure = Some(why.to_string());
            outbox.failed.push(self.peer);
        }
    }

    /// Has the module come back to this link, to send what it owes.
    #[inline]
    pub fn enlist(&mut self, outbox: &mut Outbox) {
        if !std::mem::replace(&mut self.in_backlog, true) {
            outbox.backlog.push(self.peer);
        }
    }

    /// Opens the caller's lanes, once all are connected. Its first frames open the other end's.
    pub fn open(&mut self, outbox: &mut Outbox) {
        self.phase = Phase::Up;
        for lane in &mut self.lanes {
            (lane.open, lane.owes_first_frame) = (true, true);
        }
        self.enlist(outbox);
    }

    /// Has each lane find out whether the peer's adapter still answers.
    pub fn probe(&mut self, outbox: &mut Outbox, now: Instant) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.probe == Probe::Answered) {
            lane.probe = Probe::Due(now);
        }
        self.enlist(outbox);
    }

    /// Gives the peer a ring, if there is memory to spare.
    pub fn offer_ring(&mut self, outbox: &mut Outbox, slots: u16) -> bool {
        let memory = outbox.pinner.pin_if_spare(usize::from(slots) * ring::SLOT, Rights::ReadWrite);
        self.reader = memory.map(|memory| ring::Reader::new(memory, slots));
        self.rings.owes_offer = self.reader.is_some();
        self.enlist(outbox);
        self.reader.is_some()
    }

    /// Whether the next fragment is sure to make a completion. If not, the peer is told that we
    /// are about to sleep, and its answer will wake us.
    pub fn prepare_sleep(&mut self, outbox: &mut Outbox) -> bool {
        let safe = self.rings.paused_at == Some(self.expected);
        if !safe && !std::mem::replace(&mut self.rings.awaits_paused, true) {
            self.rings.owes_asleep = true;
            self.enlist(outbox);
        }
        safe
    }

    /// Returns the frames that were never sent to their pools.
    pub fn discard_staged(&mut self, outbox: &mut Outbox) {
        for frame in self.lanes.iter_mut().filter_map(|lane| lane.staged.take()) {
            outbox.put_back(frame.pool, frame.buffer);
        }
    }
}
