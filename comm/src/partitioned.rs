//! Partitioned sends and receives.
//!
//! The buffer goes as one message once all its partitions are ready, so the two sides may divide
//! it differently. The nth send that is set up with a peer and a tag pairs with the nth such
//! receive, in whatever order they are later started: n travels in the envelope's source, beside
//! the rank, and no handshake is needed.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use weft_datatype::Buffer;
use weft_pml::{Engine, Envelope, Request, SendMode, Status};

use crate::request::{Action, Operation, Persistent, State};
use crate::{Class, Communicator, Destination, Error, Lane, Result};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Direction {
    Out,
    In,
}

/// Counts a communicator's partitioned requests by direction, peer and tag.
#[derive(Default)]
pub struct Channels(Mutex<HashMap<(Direction, u32, i32), u64>>);

impl Channels {
    /// The source field for the next request, whose sender is `source` among `senders`.
    fn next(&self, key: (Direction, u32, i32), source: i32, senders: usize) -> i32 {
        let mut counts = self.0.lock().expect("no holder panics");
        let count = counts.entry(key).or_default();
        let channel = *count % (i32::MAX as u64 / senders as u64);
        *count += 1;
        source + (channel * senders as u64) as i32
    }

    /// Moves a plain send or receive of `comm` onto its next channel.
    fn divert(&self, comm: &Communicator, action: Action) -> Action {
        let context = comm.lane(Lane::Partitioned);
        match action {
            Action::Send(Destination { peer, envelope: Envelope { source, tag, .. } }, _) => {
                let source = self.next((Direction::Out, peer, tag), source, comm.size());
                let envelope = Envelope { context, source, tag };
                Action::Send(Destination { peer, envelope }, SendMode::Standard)
            }
            Action::Receive(mut pattern) => {
                let key = (Direction::In, pattern.source as u32, pattern.tag);
                pattern.source = self.next(key, pattern.source, comm.peers().size());
                pattern.context = context;
                Action::Receive(pattern)
            }
            other => other,
        }
    }
}

fn check_partition(partition: i64, count: usize) -> Result<usize> {
    usize::try_from(partition).ok().filter(|&partition| partition < count).ok_or_else(|| {
        Error::invalid(Class::Arg, format!("there is no partition {partition} among {count}"))
    })
}

pub struct PartitionedSend {
    whole: Persistent,
    readiness: Mutex<Readiness>,
}

struct Readiness {
    ready: Vec<bool>,
    missing: usize,
    /// Stands in for the send from the start until the last partition is ready. Finishing it wakes
    /// any thread that is already waiting.
    gate: Option<Request>,
}

impl PartitionedSend {
    pub fn new(
        comm: &Communicator,
        channels: &Channels,
        action: Action,
        buffer: Buffer,
        partitions: usize,
    ) -> Self {
        let action = channels.divert(comm, action);
        let readiness = Readiness { ready: vec![false; partitions], missing: 0, gate: None };
        let whole = Persistent::new(&mut comm.runtime().pml.lock(), action, buffer);
        Self { whole, readiness: Mutex::new(readiness) }
    }

    fn readiness(&self) -> MutexGuard<'_, Readiness> {
        self.readiness.lock().expect("no holder panics")
    }

    pub fn mark_ready(&self, engine: &mut Engine, partition: i64) -> Result<()> {
        let mut readiness = self.readiness();
        let partition = check_partition(partition, readiness.ready.len())?;
        if readiness.gate.is_none() || std::mem::replace(&mut readiness.ready[partition], true) {
            let reason = format!("partition {partition} is ready already, or was never started");
            return Err(Error::invalid(Class::Request, reason));
        }
        readiness.missing -= 1;
        self.send_if_ready(engine, &mut readiness)
    }

    fn send_if_ready(&self, engine: &mut Engine, readiness: &mut Readiness) -> Result<()> {
        if readiness.missing == 0 {
            self.whole.start(engine)?;
            readiness.open_gate(engine);
        }
        Ok(())
    }
}

impl Readiness {
    fn open_gate(&mut self, engine: &mut Engine) {
        if let Some(gate) = self.gate.take() {
            engine.finish_manual(gate, Status::SENT);
            engine.release(gate);
        }
    }
}

impl Operation for PartitionedSend {
    fn state(&self, engine: &mut Engine) -> State {
        if self.readiness().gate.is_some() { State::Pending } else { self.whole.state(engine) }
    }

    fn retire(&self, engine: &mut Engine) {
        self.whole.retire(engine);
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(&self, engine: &mut Engine) -> Result<()> {
        let mut readiness = self.readiness();
        readiness.ready.fill(false);
        readiness.missing = readiness.ready.len();
        readiness.gate = Some(engine.begin_manual());
        self.send_if_ready(engine, &mut readiness)
    }

    fn free(&self, engine: &mut Engine) {
        self.readiness().open_gate(engine);
        self.whole.free(engine);
    }
}

pub struct PartitionedReceive {
    whole: Persistent,
    partitions: usize,
    /// What the status shows in place of the channel's envelope.
    envelope: Envelope,
}

impl PartitionedReceive {
    pub fn new(
        comm: &Communicator,
        channels: &Channels,
        action: Action,
        buffer: Buffer,
        partitions: usize,
    ) -> Self {
        let envelope = match &action {
            Action::Receive(pattern) => pattern.envelope(),
            Action::Nothing(status) => status.envelope,
            Action::Send(to, _) | Action::BufferedSend(to, _) => to.envelope,
        };
        let action = channels.divert(comm, action);
        let whole = Persistent::new(&mut comm.runtime().pml.lock(), action, buffer);
        Self { whole, partitions, envelope }
    }

    pub fn has_arrived(&self, engine: &mut Engine, partition: i64) -> Result<bool> {
        check_partition(partition, self.partitions)?;
        Ok(self.state(engine) != State::Pending)
    }
}

impl Operation for PartitionedReceive {
    fn state(&self, engine: &mut Engine) -> State {
        match self.whole.state(engine) {
            State::Complete(status) => {
                State::Complete(Status { envelope: self.envelope, ..status })
            }
            other => other,
        }
    }

    fn retire(&self, engine: &mut Engine) {
        self.whole.retire(engine);
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(&self, engine: &mut Engine) -> Result<()> {
        self.whole.start(engine)
    }

    fn free(&self, engine: &mut Engine) {
        self.whole.free(engine);
    }
}
