//! Making links and ending them.
//!
//! Each lane is a call of its own. If both ranks call at once, the lower rank's calls stand. The
//! kernel gives up on a call that a busy rank leaves waiting, and then all lanes start again.

use super::Module;
use super::watch::TICK;
use crate::address::PortAddress;
use crate::buffers::footprint;
use crate::config::{Connector, Queue, Supply};
use crate::connect::{Ending, Event, Greeting, Line, Manager, Verdict};
use crate::link::{History, Lane, Link, Phase, Standing};
use crate::verbs::{self, Capacity, QueuePair};
use crate::wire::buffer_len;
use std::time::Instant;
use weft_btl::{Rank, Sink};

impl Module {
    pub(super) fn call(&mut self, peer: Rank, to: PortAddress, history: History) {
        let unanswered = self.port.tuning.receive_queues.value.len();
        let by_rdmacm = self.own_address().shares_rdmacm_with(&to);
        let connector = if by_rdmacm { Connector::Rdmacm } else { Connector::Udcm } as usize;
        self.add_link(peer, Phase::Calling { unanswered }, history);
        for lane in 0..unanswered as u8 {
            let greeting =
                self.greet(Line { peer, lane }, Verdict::Calling, history.attempt, to.nonce);
            let link = self.links.get(peer).expect("it was just added");
            if link.failure.is_none() {
                let ours = &link.lanes[usize::from(lane)].queue_pair;
                let manager = manager(&mut self.managers, connector);
                let dialled = manager.dial(Line { peer, lane }, &to, ours, greeting);
                dialled.unwrap_or_else(|error| link.fail(&mut self.outbox, error));
            }
        }
        self.announce_failures();
    }

    pub(super) fn serve_managers(&mut self, sink: &mut dyn Sink) {
        for connector in 0..self.managers.len() {
            while let Some(event) = self.managers[connector].as_mut().and_then(|m| m.next_event()) {
                match event {
                    Event::Call(greeting) => self.take_call(connector, &greeting),
                    Event::Answer(line, answer) => self.take_answer(line, &answer, sink),
                    Event::Ended(line, ending) => self.take_ending(line.peer, ending),
                }
            }
        }
    }

    /// Drops a link that never came up, and calls again if this end wants one.
    pub(super) fn start_again(&mut self, peer: Rank, history: History) {
        self.close(peer);
        self.links.reopen(peer);
        if let Some(to) = history.partner {
            self.call(peer, to, History { attempt: history.attempt.wrapping_add(1), ..history });
        }
    }

    fn take_ending(&mut self, peer: Rank, Ending { why, may_pass }: Ending) {
        if let Some(link) = self.links.get(peer).filter(|link| link.failure.is_none()) {
            // The call that we answered may be one that its caller had given up.
            link.may_retry = may_pass || link.phase == Phase::Answering;
            link.fail(&mut self.outbox, why);
        }
    }

    pub(super) fn fail(&mut self, peer: Rank, why: impl ToString) {
        if let Some(link) = self.links.get(peer) {
            link.fail(&mut self.outbox, why);
        }
    }

    /// Ends the link for good, and tells the peer but not the sink.
    pub(super) fn close(&mut self, peer: Rank) {
        self.rings.retain(|&other| other != peer);
        self.outbox.backlog.retain(|&other| other != peer);
        self.outbox.failed.retain(|&other| other != peer);
        let Some(mut link) = self.links.close(peer) else { return };
        for manager in self.managers.iter_mut().flatten() {
            (0..link.lanes.len() as u8).for_each(|lane| manager.hang_up(Line { peer, lane }));
        }
        // Before that, no key has been handed out, and the manager may still be using them.
        if !matches!(link.phase, Phase::Calling { .. }) {
            for error in link.lanes.iter().filter_map(|lane| lane.queue_pair.halt().err()) {
                tracing::debug!("{}: {error}", self.port.name());
            }
        }
        link.discard_staged(&mut self.outbox);
        self.retired.push((Instant::now(), link));
        self.alarm.ring_within(TICK);
    }

    fn take_call(&mut self, connector: usize, call: &Greeting) {
        let (nonce, line) = (self.own_address().nonce, Line { peer: call.from, lane: call.lane });
        if !call.is_genuine(&self.job, nonce) || call.verdict() != Some(Verdict::Calling) {
            tracing::debug!("{} refused a call from outside the job", self.port.name());
            return manager(&mut self.managers, connector).refuse(None);
        }
        let verdict = self.judge(call);
        let answer = self.greet(line, verdict, call.attempt, nonce);
        let manager = manager(&mut self.managers, connector);
        match self.links.get(line.peer) {
            Some(link) if verdict == Verdict::Accepted => {
                link.beacon = call.beacon();
                let ours = &link.lanes[usize::from(line.lane)].queue_pair;
                if let Err(error) = manager.accept(line, ours, answer) {
                    self.take_ending(line.peer, error.into());
                }
            }
            _ => manager.refuse(Some(answer)),
        }
    }

    /// Decides on a genuine call, and makes the link if it is the first to be accepted.
    fn judge(&mut self, call: &Greeting) -> Verdict {
        let (peer, lanes) = (call.from, self.port.tuning.receive_queues.value.len());
        if call.queues != self.greeting.queues || usize::from(call.lane) >= lanes {
            return Verdict::QueuesDiffer;
        }
        let earlier = match self.links.standing(peer) {
            Standing::Unused => History::new(None),
            Standing::Closed => return Verdict::Closed,
            Standing::Live(link) => match link.phase {
                _ if link.failure.is_some() && !link.may_retry => return Verdict::Closed,
                Phase::Up => return Verdict::Crossed,
                Phase::Calling { .. } if self.job.rank < peer => return Verdict::Crossed,
                Phase::Answering
                    if link.history.attempt == call.attempt && link.failure.is_none() =>
                {
                    return Verdict::Accepted;
                }
                _ => link.history,
            },
        };
        self.close(peer);
        let made =
            self.add_link(peer, Phase::Answering, History { attempt: call.attempt, ..earlier });
        if made { Verdict::Accepted } else { Verdict::NoResources }
    }

    fn take_answer(&mut self, line: Line, answer: &Greeting, sink: &mut dyn Sink) {
        let Some(link) = self.links.get(line.peer).filter(|link| link.failure.is_none()) else {
            return;
        };
        let (Phase::Calling { unanswered }, Some(called)) = (link.phase, link.history.partner)
        else {
            return;
        };
        let genuine = answer.is_genuine(&self.job, called.nonce)
            && (answer.from, answer.lane) == (line.peer, line.lane);
        let why = match answer.verdict().filter(|_| genuine) {
            Some(Verdict::Accepted) => {
                link.beacon = answer.beacon();
                link.phase = Phase::Calling { unanswered: unanswered - 1 };
                if unanswered == 1 {
                    link.open(&mut self.outbox);
                    sink.connected(line.peer);
                }
                return;
            }
            // The peer's own calls are on their way, and will replace ours.
            Some(Verdict::Crossed) => return,
            Some(Verdict::Closed) => "the peer has closed this link".to_owned(),
            Some(Verdict::QueuesDiffer) => format!(
                "the peer's receive queues are not {}; give all ranks one btl_openib_receive_queues",
                self.port.tuning.receive_queues.value
            ),
            Some(Verdict::NoResources) => {
                "the peer could not make its queue pairs; see `ulimit -l` on its host".to_owned()
            }
            Some(Verdict::Calling) | None => {
                "whoever answered is not a rank of this job".to_owned()
            }
        };
        link.fail(&mut self.outbox, why);
    }

    fn greet(&self, line: Line, verdict: Verdict, attempt: u8, nonce: [u8; 8]) -> Greeting {
        let greeting =
            Greeting { lane: line.lane, verdict: verdict as u8, attempt, ..self.greeting };
        greeting.signed(&self.job, line.peer, nonce)
    }

    /// Enters a new link. If its lanes cannot be made, it has failed, and the answer is false.
    fn add_link(&mut self, peer: Rank, phase: Phase, history: History) -> bool {
        let queues = self.port.tuning.receive_queues.value.clone();
        let mut lanes = Vec::new();
        let made = (queues.iter()).try_for_each(|queue| self.add_lane(queue, &mut lanes));
        let mut link = Link::new(peer, lanes, phase, history);
        if let Err(error) = &made {
            let need =
                queues.iter().map(|queue| footprint(own_receives(queue), buffer_len(queue.size)));
            link.fail(&mut self.outbox, self.memlock.explain(error, need.sum::<usize>().max(4096)));
        }
        self.links.insert(link);
        self.alarm.ring_within(TICK);
        made.is_ok()
    }

    fn add_lane(&mut self, queue: &Queue, lanes: &mut Vec<Lane>) -> verbs::Result<()> {
        let shared = self.shared[lanes.len()].as_ref().map(|shared| &shared.queue);
        let (sends, receives) =
            (Lane::depth(queue, self.port.limits.queue_depth), own_receives(queue));
        let capacity = Capacity { sends, receives, inline_bytes: self.outbox.inline_bytes as u32 };
        let queue_pair =
            QueuePair::reliable(&self.port.domain, &self.completions, shared, capacity)?;
        queue_pair.initialize(self.port.number)?;
        let lane = lanes.push_mut(Lane::new(queue_pair, queue, sends));
        if receives > 0 {
            for buffer in self.outbox.pinner.buffers(receives, buffer_len(queue.size))? {
                self.outbox.ledger.receive(&lane.queue_pair, buffer)?;
            }
        }
        Ok(())
    }
}

/// The receive buffers that a lane has to itself.
fn own_receives(queue: &Queue) -> u32 {
    match queue.supply {
        Supply::PerPeer { reserve, .. } => queue.buffers + reserve,
        Supply::Shared { .. } => 0,
    }
}

fn manager(managers: &mut [Option<Box<dyn Manager>>], connector: usize) -> &mut dyn Manager {
    managers[connector].as_deref_mut().expect("only managers that are in our address are used")
}
