//! The record of what each rank asked for and what came of it.

use crate::cluster::Cluster;
use crate::memory::Area;
use weft_pml::{Envelope, Pattern, Rank, Request, SendMode, Status};

pub enum Fate {
    Pending(Request),
    /// The request was freed before it completed, so only the buffer tells.
    Released,
    Complete {
        status: Status,
        /// The area as it was at that moment.
        snapshot: Vec<u8>,
        moment: u64,
    },
}

/// What sends and receives have in common.
pub struct Call {
    pub area: Area,
    pub fate: Fate,
    pub began: u64,
    pub cancelled_at: Option<u64>,
}

impl Call {
    pub fn status(&self) -> Option<Status> {
        if let Fate::Complete { status, .. } = self.fate { Some(status) } else { None }
    }

    pub fn request(&self) -> Option<Request> {
        if let Fate::Pending(request) = self.fate { Some(request) } else { None }
    }

    pub fn completed_at(&self) -> Option<u64> {
        if let Fate::Complete { moment, .. } = self.fate { Some(moment) } else { None }
    }

    /// Takes the status if there is one, and at once puts the memory to other use.
    fn harvest(&mut self, cluster: &mut Cluster, rank: Rank, moment: u64) {
        let Some(request) = self.request() else { return };
        let Some(status) = cluster.inspect(rank).take(request).unwrap() else { return };
        let is_registered = cluster.network().registered(rank).any(|it| self.area.overlaps(it));
        assert!(!is_registered, "rank {rank} completed with its buffer registered: {status:?}");
        assert!(self.area.has_clean_margins(), "rank {rank} wrote outside a buffer: {status:?}");
        self.fate = Fate::Complete { status, snapshot: self.area.snapshot(), moment };
        self.area.retire();
    }
}

pub struct Send {
    pub call: Call,
    pub to: Rank,
    pub envelope: Envelope,
    pub payload: &'static [u8],
    pub mode: SendMode,
}

pub struct Receive {
    pub call: Call,
    pub pattern: Pattern,
    /// What a probe said just before.
    pub foretold: Option<Status>,
}

/// One rank's calls, in the order it made them.
#[derive(Default)]
pub struct History {
    pub sends: Vec<Send>,
    pub receives: Vec<Receive>,
    /// It has claimed a message and put it back, which a sender's cancel may have missed.
    pub has_unclaimed: bool,
}

impl History {
    pub fn calls(&mut self) -> impl Iterator<Item = &mut Call> {
        let sends = self.sends.iter_mut().map(|send| &mut send.call);
        sends.chain(self.receives.iter_mut().map(|receive| &mut receive.call))
    }

    pub fn harvest(&mut self, cluster: &mut Cluster, rank: Rank, moment: u64) {
        self.calls().for_each(|call| call.harvest(cluster, rank, moment));
    }

    pub fn check_nothing_was_written_late(&mut self) {
        for call in self.calls().filter(|call| call.status().is_some()) {
            assert!(call.area.is_as_retired(), "written after completion: {:?}", call.status());
        }
    }
}
