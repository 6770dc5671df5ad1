//! Tells from the ranks' reports whether a job is stuck.
//!
//! Once every rank has reported a stall and no packet is in flight, a round begins. If each then
//! reports the same stall again, having heard of that round, there was an instant at which all were
//! asleep with nothing on its way to wake them. A rank that is stopped, or merely slow, never
//! answers the round, so no verdict rests on how long anything took.

use super::report::{Orders, Stall};
use crate::Rank;

/// How long all ranks must have waited before a job with free threads is suspected.
const USUAL_PATIENCE: u32 = 60;
/// A report has at most this many entries.
const MAX_ENTRIES: usize = 64;

/// What a rank is doing, as far as the launcher knows.
#[derive(Clone, Default, PartialEq)]
enum Activity {
    #[default]
    Running,
    Stalled(Stall),
    Exited(&'static str),
}

#[derive(Debug, PartialEq)]
pub enum Finding {
    /// Only budgets are in the way, and they are being raised.
    Starved,
    /// Nothing moves, but a thread could still make a call.
    Suspect,
    Deadlock,
}

impl Finding {
    pub fn headline(&self) -> &'static str {
        match self {
            Self::Starved => {
                "warning: every rank was waiting, because too much was sent before its receives were \
                 posted; raising pml_ob1_unexpected_budget to go on"
            }
            Self::Suspect => {
                "warning: every rank has long been waiting; unless another thread makes a call, this \
                 is a deadlock"
            }
            Self::Deadlock => "deadlock: every rank is waiting, and no message is on its way",
        }
    }
}

pub struct Vigil {
    ranks: Vec<Activity>,
    /// The ranks that have yet to be told to raise their budgets.
    must_raise: Vec<bool>,
    round: u32,
    is_round_open: bool,
    /// In seconds.
    pub patience: u32,
}

impl Vigil {
    pub fn new(size: usize) -> Self {
        Self {
            ranks: vec![Activity::Running; size],
            must_raise: vec![false; size],
            round: 0,
            is_round_open: false,
            patience: USUAL_PATIENCE,
        }
    }

    pub fn on_wake(&mut self, rank: Rank) {
        self.change(rank, Activity::Running);
    }

    pub fn on_exit(&mut self, rank: Rank, finalized: bool) {
        let how = if finalized { "has ended" } else { "has ended without calling MPI_Finalize" };
        self.change(rank, Activity::Exited(how));
    }

    fn change(&mut self, rank: Rank, activity: Activity) {
        let known = &mut self.ranks[rank as usize];
        if !matches!(known, Activity::Exited(_)) {
            (*known, self.is_round_open) = (activity, false);
        }
    }

    pub fn on_stall(&mut self, rank: Rank, stall: Stall) -> (Orders, Option<Finding>) {
        match &mut self.ranks[rank as usize] {
            Activity::Stalled(known) if is_same(known, &stall) => *known = stall,
            _ => self.change(rank, Activity::Stalled(stall)),
        }
        let finding = self.review();
        let raise_budget = std::mem::take(&mut self.must_raise[rank as usize]);
        (Orders { round: self.round, raise_budget }, finding)
    }

    fn review(&mut self) -> Option<Finding> {
        if !self.is_round_open {
            self.is_round_open = self.is_quiet();
            self.round += u32::from(self.is_round_open);
            return None;
        }
        let is_suspect = self.stalls().any(|stall| stall.has_free_threads);
        let is_due = |stall: &Stall| !is_suspect || stall.seconds >= self.patience;
        if !self.stalls().all(|stall| stall.round == self.round && is_due(stall)) {
            return None;
        }
        self.is_round_open = false;
        let is_short =
            |rank: &Activity| matches!(rank, Activity::Stalled(it) if it.is_short_of_budget);
        self.must_raise = self.ranks.iter().map(is_short).collect();
        Some(match (self.must_raise.contains(&true), is_suspect) {
            (true, _) => Finding::Starved,
            (false, true) => Finding::Suspect,
            (false, false) => Finding::Deadlock,
        })
    }

    /// No rank can have received more than it was sent, so equal totals leave nothing in flight.
    fn is_quiet(&self) -> bool {
        let total = |count: fn(&Stall) -> u64| self.stalls().map(count).fold(0, u64::wrapping_add);
        !self.ranks.contains(&Activity::Running)
            && self.stalls().all(|stall| !stall.is_moving)
            && total(|stall| stall.sent) == total(|stall| stall.received)
    }

    fn stalls(&self) -> impl Iterator<Item = &Stall> {
        self.ranks.iter().filter_map(|rank| match rank {
            Activity::Stalled(stall) => Some(stall),
            _ => None,
        })
    }

    /// An indented entry for each run of ranks that are doing the same.
    pub fn describe(&self) -> String {
        let runs: Vec<_> = self.ranks.chunk_by(|a, b| a.words() == b.words()).collect();
        let (mut lines, mut first) = (Vec::new(), 0);
        for run in runs.iter().take(MAX_ENTRIES) {
            let subject = match run.len() {
                1 => format!("rank {first}"),
                len => format!("each of ranks {first} to {}", first + len - 1),
            };
            lines.push(format!("  {subject} {}", run[0].words().replace('\n', "\n    ")));
            first += run.len();
        }
        if first < self.ranks.len() {
            lines.push(format!("  ({} more ranks are left out)", self.ranks.len() - first));
        }
        lines.join("\n")
    }
}

fn is_same(known: &Stall, new: &Stall) -> bool {
    *known == Stall { seconds: known.seconds, round: known.round, ..new.clone() }
}

impl Activity {
    fn words(&self) -> &str {
        match self {
            Self::Running => "is not in a long wait: it is computing, polling, or stopped",
            Self::Stalled(stall) => &stall.description,
            Self::Exited(how) => how,
        }
    }
}
