//! Turning a peer's addresses, or a caller, into one proved connection.

mod calls;
mod dial;
mod exchange;
mod handshake;
mod listeners;

pub use listeners::Listeners;

use crate::TcpParams;
use crate::address::Plan;
use crate::alarm::Cause;
use crate::poller::{Poller, Watched};
use crate::socket::is_out_of_descriptors;
use calls::Calls;
use dial::Dial;
use exchange::Failure;
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;
use std::io;
use std::time::{Duration, Instant};
use weft_btl::{Job, Rank};

/// How long addresses on a shared subnet have to themselves, before the rest are tried too.
const HEAD_START: Duration = Duration::from_millis(250);

/// The connection on which both ends have agreed.
pub struct Proved {
    pub peer: Rank,
    pub socket: Watched,
}

/// What every handshake needs to know.
struct Context {
    job: Job,
    params: TcpParams,
    /// The alarm's set.
    poller: Poller,
    /// Peers that have a link, have had one, or have been given up.
    settled: FxHashSet<Rank>,
}

/// All of a module's handshakes.
pub struct Connector {
    context: Context,
    calls: Calls,
    dials: Slab<Dial>,
    /// For each peer that we are trying to reach, what has gone wrong so far.
    wanted: FxHashMap<Rank, Vec<String>>,
    /// Wanted peers with no dial left. They are lost once no call from them is under way either.
    exhausted: Vec<Rank>,
}

impl Connector {
    pub fn new(
        job: &Job,
        params: &TcpParams,
        poller: &Poller,
        listeners: Listeners,
    ) -> io::Result<Self> {
        listeners.watch(poller)?;
        let (params, poller) = (params.clone(), poller.clone());
        Ok(Self {
            context: Context { job: *job, params, poller, settled: FxHashSet::default() },
            calls: Calls::new(listeners),
            dials: Slab::new(),
            wanted: FxHashMap::default(),
            exhausted: Vec::new(),
        })
    }

    pub fn is_settled(&self, peer: Rank) -> bool {
        self.context.settled.contains(&peer)
    }

    /// Starts to try the plan's routes, unless `peer` is being tried already.
    /// Returns when it next needs attention.
    pub fn dial(&mut self, peer: Rank, plan: Plan) -> Instant {
        let now = Instant::now();
        if self.wanted.contains_key(&peer) {
            return now;
        }
        let skipped =
            plan.duplicates.iter().map(|ip| format!("{ip}: this host has that address too"));
        self.wanted.insert(peer, skipped.collect());
        let has_neighbour = plan.routes.iter().any(|route| route.from.is_some());
        let mut dials = Vec::new();
        for route in plan.routes {
            let start = if has_neighbour && route.from.is_none() { now + HEAD_START } else { now };
            dials.push(self.dials.insert(Dial::new(peer, route, start)));
        }
        self.note_if_exhausted(peer);
        for &index in &dials {
            self.advance_dial(index); // It only sends `Hello`, so it cannot make a link.
        }
        let deadlines = dials.iter().filter_map(|&index| Some(self.dials.get(index)?.deadline));
        deadlines.min().unwrap_or(now)
    }

    /// Ends every handshake with `peer`, and refuses those to come.
    pub fn settle(&mut self, peer: Rank) {
        self.context.settled.insert(peer);
        self.wanted.remove(&peer);
        self.exhausted.retain(|&other| other != peer);
        self.dials.retain(|_, dial| dial.peer != peer);
        self.calls.drop_all_from(peer);
    }

    /// Deals with one cause of the alarm. A cause that no longer holds does no harm.
    pub fn handle(&mut self, cause: Cause) -> Option<Proved> {
        let proved = match cause {
            Cause::Call(index) => self.calls.advance(index, &self.context),
            Cause::Dial(index) => self.advance_dial(index),
            Cause::Listener => {
                self.calls.accept(&self.context);
                None
            }
            Cause::Timer | Cause::Traffic => None,
        };
        proved.inspect(|proved| self.settle(proved.peer))
    }

    /// What has to be handled because its time has come.
    pub fn overdue(&self, now: Instant) -> Vec<Cause> {
        let late = self.dials.iter().filter(|(_, dial)| dial.deadline <= now);
        late.map(|(index, _)| Cause::Dial(index)).chain(self.calls.overdue(now)).collect()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.dials.iter().map(|(_, dial)| dial.deadline).chain(self.calls.next_deadline()).min()
    }

    /// Gives up one peer that nothing can reach any more, and says why.
    pub fn next_unreachable(&mut self) -> Option<(Rank, String)> {
        let &peer = self.exhausted.iter().find(|&&peer| !self.calls.is_from(peer))?;
        let reason = format!("tcp tried {}", self.wanted[&peer].join("; "));
        self.settle(peer);
        Some((peer, reason))
    }

    fn advance_dial(&mut self, index: usize) -> Option<Proved> {
        let dial = self.dials.get_mut(index)?;
        match dial.advance(index, &self.context) {
            Ok(proved) => return proved,
            Err(Failure::Io(error))
                if is_out_of_descriptors(&error) && self.calls.drop_a_stranger() =>
            {
                dial.deadline = Instant::now();
            }
            Err(failure) => {
                let Dial { peer, route, .. } = self.dials.remove(index);
                tracing::debug!("tcp: rank {peer} is not at {}: {failure}", route.to);
                self.wanted.entry(peer).or_default().push(format!("{}: {failure}", route.to));
                self.note_if_exhausted(peer);
            }
        }
        None
    }

    fn note_if_exhausted(&mut self, peer: Rank) {
        if self.dials.iter().all(|(_, dial)| dial.peer != peer) {
            self.exhausted.push(peer);
        }
    }
}
