//! Connections made by exchanging queue pair numbers in datagrams, for ports with no IP address.
//!
//! A call is repeated until it is answered, and a repeated call gets the same answer again.

use super::{Event, Greeting, Line, Manager, Verdict};
use crate::address::PortAddress;
use crate::buffers::{Buffer, Ledger, Pinner, Posted, Purpose};
use crate::verbs::{self, AddressHandle, Capacity, Completion, CompletionQueue, Domain, Fabric};
use crate::verbs::{Notify, Operation, Path, QueuePair, Reliability, Work};
use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

const DEPTH: u32 = 128;
/// The adapter puts a routing header, or a gap for one, before every datagram.
const ROUTING_HEADER: usize = 40;

const CALL: u32 = 1;
const ANSWER: u32 = 2;
const GOODBYE: u32 = 3;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Datagram {
    /// In a goodbye, the one that its sender made the connection with.
    greeting: Greeting,
    kind: u32,
    /// The sender's reliable queue pair.
    queue_pair: u32,
    unused: u32,
    from: PortAddress,
}

struct Call {
    ours: Arc<QueuePair>,
    to: PortAddress,
    said: Datagram,
    heard: Option<Greeting>,
}

pub struct Datagrams {
    // Declared first: it goes before the buffers and the paths that its work names.
    queue_pair: QueuePair,
    completions: Arc<CompletionQueue>,
    domain: Arc<Domain>,
    address: PortAddress,
    /// Our end of every path.
    origin: Path,
    reliability: Reliability,
    ledger: Ledger,
    spare: Vec<Buffer>,
    paths: FxHashMap<([u8; 16], u16), AddressHandle>,
    calls: FxHashMap<Line, Call>,
    /// The call that awaits `accept` or `refuse`.
    caller: Option<Datagram>,
}

impl Datagrams {
    /// Starts to take calls, and enters its queue pair in `address`.
    pub fn listen(
        domain: &Arc<Domain>,
        pinner: &mut Pinner,
        address: &mut PortAddress,
        origin: Path,
        reliability: Reliability,
    ) -> verbs::Result<Self> {
        let completions = CompletionQueue::new(&domain.device, 2 * DEPTH)?;
        completions.notify(Notify::Any)?;
        let capacity = Capacity { sends: DEPTH, receives: DEPTH, inline_bytes: 0 };
        let queue_pair = QueuePair::datagram(domain, &completions, capacity, origin.port)?;
        address.datagram_queue_pair = queue_pair.number();
        let mut spare = pinner.buffers(2 * DEPTH, ROUTING_HEADER + size_of::<Datagram>())?;
        let receives = spare.split_off(DEPTH as usize);
        let mut manager = Self {
            queue_pair,
            completions,
            domain: domain.clone(),
            address: *address,
            origin,
            reliability,
            ledger: Ledger::default(),
            spare,
            paths: FxHashMap::default(),
            calls: FxHashMap::default(),
            caller: None,
        };
        receives
            .into_iter()
            .try_for_each(|buffer| manager.ledger.receive(&manager.queue_pair, buffer))?;
        Ok(manager)
    }

    fn path(&self, to: &PortAddress) -> Path {
        let global = self.origin.global.filter(|_| to.is_on(Fabric::Roce));
        Path { lid: to.lid, global: global.map(|(index, _)| (index, to.gid.into())), ..self.origin }
    }

    fn datagram(&self, kind: u32, greeting: Greeting, queue_pair: u32) -> Datagram {
        Datagram { greeting, kind, queue_pair, unused: 0, from: self.address }
    }

    /// With no buffer to spare, the datagram is dropped, as the fabric might have dropped it.
    fn transmit(&mut self, datagram: &Datagram, to: &PortAddress) -> verbs::Result<()> {
        let place = (to.gid, to.lid);
        if !self.paths.contains_key(&place) {
            self.paths.insert(place, AddressHandle::new(&self.domain, &self.path(to))?);
        }
        let Some(mut buffer) = self.spare.pop() else { return Ok(()) };
        buffer.bytes()[..size_of::<Datagram>()].copy_from_slice(bytemuck::bytes_of(datagram));
        let bytes = buffer.slice().first(size_of::<Datagram>());
        let (queue_pair, purpose) = (self.queue_pair.number(), Purpose::Frame { pool: 0, buffer });
        let id = self.ledger.enter(Posted::Sent { queue_pair, slots: 1, purpose });
        let operation =
            Operation::Datagram { to: &self.paths[&place], queue_pair: to.datagram_queue_pair };
        let work = Work { id, operation, bytes, signalled: true, inline: false, solicited: false };
        // SAFETY: the ledger has the buffer until its completion.
        unsafe { self.queue_pair.post(work) }
    }

    /// For datagrams whose loss is made up for by a repeated call or by a probe.
    fn try_to_transmit(&mut self, datagram: &Datagram, to: &PortAddress) {
        if let Err(error) = self.transmit(datagram, to) {
            tracing::debug!("a datagram to {to} was not sent: {error}");
        }
    }

    fn next_datagram(&mut self) -> Option<Datagram> {
        let mut batch = [Completion::default()];
        while self.completions.poll(&mut batch) == 1 {
            let [done] = &batch;
            match self.ledger.settle(done) {
                Some(Posted::Sent { purpose: Purpose::Frame { buffer, .. }, .. }) => {
                    self.spare.push(buffer);
                }
                Some(Posted::Own { mut buffer, .. }) if done.succeeded() => {
                    let bytes = buffer.bytes().get(ROUTING_HEADER..done.received());
                    let read = bytes.and_then(|bytes| bytemuck::try_pod_read_unaligned(bytes).ok());
                    self.ledger.receive(&self.queue_pair, buffer).ok()?;
                    if read.is_some() {
                        return read;
                    }
                }
                _ => {}
            }
        }
        None
    }

    fn interpret(&mut self, datagram: Datagram) -> Option<Event> {
        let greeting = datagram.greeting;
        let line = Line { peer: greeting.from, lane: greeting.lane };
        let known = self.calls.get(&line).map(|call| (call.said, call.to, call.heard));
        match (datagram.kind, known) {
            (CALL, Some((said, to, heard))) if heard == Some(greeting) => {
                self.try_to_transmit(&said, &to);
                None
            }
            (CALL, _) => {
                self.caller = Some(datagram);
                Some(Event::Call(greeting))
            }
            // The called port's nonce is known only to the job, so strays end here.
            (ANSWER, Some((_, to, None))) if datagram.from.nonce == to.nonce => {
                Some(match self.complete(line, &datagram) {
                    Ok(()) => Event::Answer(line, greeting),
                    Err(error) => Event::Ended(line, error.into()),
                })
            }
            (GOODBYE, Some((.., heard))) if heard == Some(greeting) => {
                Some(Event::Ended(line, "the peer closed the connection".into()))
            }
            _ => None,
        }
    }

    fn complete(&mut self, line: Line, answer: &Datagram) -> verbs::Result<()> {
        let call = self.calls.get_mut(&line).expect("the answer is to a known call");
        call.heard = Some(answer.greeting);
        let (ours, to) = (call.ours.clone(), call.to);
        match answer.greeting.verdict() {
            Some(Verdict::Accepted) => self.join(&ours, &to, answer),
            _ => Ok(()),
        }
    }

    fn join(&self, ours: &QueuePair, to: &PortAddress, theirs: &Datagram) -> verbs::Result<()> {
        ours.connect(&self.path(to), theirs.queue_pair, &theirs.greeting.agree(&self.reliability))
    }
}

impl Manager for Datagrams {
    fn dial(
        &mut self,
        line: Line,
        to: &PortAddress,
        ours: &Arc<QueuePair>,
        greeting: Greeting,
    ) -> verbs::Result<()> {
        let said = self.datagram(CALL, greeting, ours.number());
        self.calls.insert(line, Call { ours: ours.clone(), to: *to, said, heard: None });
        self.transmit(&said, to)
    }

    fn accept(&mut self, line: Line, ours: &Arc<QueuePair>, answer: Greeting) -> verbs::Result<()> {
        let call = self.caller.take().expect("a call is waiting");
        self.join(ours, &call.from, &call)?;
        let said = self.datagram(ANSWER, answer, ours.number());
        let heard = Some(call.greeting);
        self.calls.insert(line, Call { ours: ours.clone(), to: call.from, said, heard });
        self.transmit(&said, &call.from)
    }

    fn refuse(&mut self, answer: Option<Greeting>) {
        let call = self.caller.take().expect("a call is waiting");
        if let Some(answer) = answer {
            self.try_to_transmit(&self.datagram(ANSWER, answer, 0), &call.from);
        }
    }

    fn hang_up(&mut self, line: Line) {
        if let Some(call) = self.calls.remove(&line) {
            self.try_to_transmit(&Datagram { kind: GOODBYE, ..call.said }, &call.to);
        }
    }

    fn next_event(&mut self) -> Option<Event> {
        if self.completions.take_events() {
            self.completions.notify(Notify::Any).ok()?;
        }
        loop {
            let datagram = self.next_datagram()?;
            if let Some(event) = self.interpret(datagram) {
                return Some(event);
            }
        }
    }

    fn repeat_calls(&mut self) {
        let unanswered = self.calls.values().filter(|call| call.heard.is_none());
        for (said, to) in unanswered.map(|call| (call.said, call.to)).collect::<Vec<_>>() {
            self.try_to_transmit(&said, &to);
        }
    }
}

impl AsFd for Datagrams {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.completions.as_fd()
    }
}
