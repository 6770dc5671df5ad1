//! The module for one port: the transport's trait, in terms of links.

mod dwell;
mod handshake;
mod open;
mod progress;
mod watch;

use crate::address::{self, PortAddress};
use crate::alarm::Alarm;
use crate::buffers::Purpose;
use crate::config::OpenibParams;
use crate::connect::{Greeting, Manager};
use crate::link::{History, Link, Links, Outbox, Standing};
use crate::memlock::Memlock;
use crate::ports::Port;
use crate::registry;
use crate::shared::SharedReceives;
use crate::verbs::{Completion, CompletionQueue, Operation, Remote};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};
use weft_btl::{Access, Attributes, Btl, Descriptor, Header, Job, Key, Rank, Refusal, Sent};
use weft_btl::{Sink, Span, Sweep, Transfer, Wakeups};

/// The completions that one call to the adapter takes.
const BATCH: usize = 16;

pub struct Module {
    // Queue pairs come first, so that they are dropped before the memory that they use.
    links: Links,
    /// Links that are closed, kept until the adapter has flushed their work.
    retired: Vec<(Instant, Box<Link>)>,
    /// rdma_cm and datagrams, as far as they are in use.
    managers: [Option<Box<dyn Manager>>; 2],
    /// For each lane that has one.
    shared: Vec<Option<SharedReceives>>,
    outbox: Outbox,
    completions: Arc<CompletionQueue>,
    completion_capacity: usize,
    /// Completions that `arm` or `flush` came upon, and so could not report.
    batch: Box<[Completion; BATCH]>,
    unreported: usize,
    /// A shared queue has buffers to post again.
    owes_refill: bool,
    dwell: dwell::Dwell,
    /// The lane and the length of the room that `alloc` last lent.
    lent: (usize, usize),
    /// The peers whose rings are polled.
    rings: Vec<Rank>,

    alarm: Alarm,
    armed: bool,
    /// How long to sleep before looking at rings whose writers have not said that they paused.
    nap: Duration,
    next_probe: Instant,
    port_is_down: bool,

    job: Job,
    params: OpenibParams,
    port: Port,
    memlock: Memlock,
    attributes: Attributes,
    /// The parts of a greeting that are the same in all.
    greeting: Greeting,
    /// All the component's ports, and which of them this is.
    addresses: Vec<PortAddress>,
    index: usize,
}

impl Module {
    /// Tells each module of the others, so that all publish the same address.
    pub fn introduce(modules: &mut [Self]) {
        let addresses: Vec<_> = modules.iter().map(|module| *module.own_address()).collect();
        for (index, module) in modules.iter_mut().enumerate() {
            (module.addresses, module.index) = (addresses.clone(), index);
        }
    }

    fn own_address(&self) -> &PortAddress {
        &self.addresses[self.index]
    }

    /// The peer's port that this one is paired with.
    fn partner(&self, peer: Rank, address: &[u8]) -> Option<PortAddress> {
        let (ours, theirs) = (&self.addresses, PortAddress::decode(address));
        let mut rails = match self.job.rank < peer {
            true => address::pair(ours, &theirs),
            false => address::pair(&theirs, ours).into_iter().map(|(a, b)| (b, a)).collect(),
        };
        rails.retain(|&(our_port, _)| our_port == self.index);
        rails.first().map(|&(_, their_port)| theirs[their_port])
    }

    fn transfer(
        &mut self,
        descriptor: &mut Descriptor,
        transfer: &Transfer,
        (local, remote): (Access, Access),
        operation: fn(Remote) -> Operation<'static>,
    ) -> Result<(), Refusal> {
        let link = self.links.usable(descriptor.peer)?;
        let len = transfer.len;
        if len > self.port.state.longest_message {
            return Err(Refusal::TooLong);
        }
        let bytes =
            self.outbox.registry.local(transfer.local, transfer.local_offset, len, local)?;
        let target = registry::remote(transfer.remote, transfer.remote_offset, len, remote)?;
        let (outbox, operation) = (&mut self.outbox, operation(target));
        let may_split =
            self.port.tuning.split_reads.value && matches!(operation, Operation::Read(_));
        let started = link.lane_for_transfer(outbox, descriptor).and_then(|lane| {
            let split = may_split.then(|| link.split_read(outbox, lane, transfer, bytes)).flatten();
            let (bytes, purpose) =
                split.unwrap_or((bytes, Purpose::Transfer { token: transfer.token }));
            // SAFETY: the bytes lie in a live registration, which `register`'s caller keeps valid,
            // and may not revoke while a transfer uses it.
            unsafe { link.transfer(outbox, lane, (operation, bytes), purpose) }
        });
        self.announce_failures();
        started
    }

    #[inline(never)]
    fn send_staged(
        &mut self,
        descriptor: &mut Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> Result<Sent, Refusal> {
        self.alloc(descriptor, payload.len())?.copy_from_slice(payload);
        self.send(descriptor, header)
    }

    /// Works through the backlog; true if no fragment is left in it.
    fn push_fragments(&mut self) -> bool {
        self.push_backlog();
        self.announce_failures();
        let mut waiting = self.outbox.backlog.iter();
        !waiting.any(|&peer| self.links.get(peer).is_some_and(|link| link.has_staged()))
    }

    /// Has `attend` called soon if a link has failed, since only a sink can be told.
    #[inline]
    fn announce_failures(&mut self) {
        if !self.outbox.failed.is_empty() {
            self.alarm.ring_within(Duration::ZERO);
        }
    }
}

impl Btl for Module {
    fn attributes(&self) -> Attributes {
        self.attributes
    }

    fn address(&self) -> &[u8] {
        bytemuck::cast_slice(&self.addresses)
    }

    fn connect(&mut self, peer: Rank, address: &[u8]) -> bool {
        let partner = self.partner(peer, address).filter(|_| peer != self.job.rank);
        if let Some(link) = self.links.get(peer) {
            link.history.partner = link.history.partner.or(partner);
            return true;
        }
        let is_unused = matches!(self.links.standing(peer), Standing::Unused);
        partner.filter(|_| is_unused).map(|to| self.call(peer, to, History::new(partner))).is_some()
    }

    fn disconnect(&mut self, peer: Rank) {
        self.see_frames_off(peer);
        self.close(peer);
    }

    #[inline]
    fn send_inline(
        &mut self,
        descriptor: &mut Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> Result<Sent, Refusal> {
        let link = self.links.usable(descriptor.peer)?;
        if !link.send_express(&mut self.outbox, descriptor, header, payload) {
            return self.send_staged(descriptor, header, payload);
        }
        let sent = link.gone();
        self.dwell.expect_reply();
        self.announce_failures();
        sent
    }

    #[inline]
    fn alloc(&mut self, descriptor: &Descriptor, len: usize) -> Result<&mut [u8], Refusal> {
        let link = self.links.usable(descriptor.peer)?;
        if len > self.attributes.max_send_size {
            return Err(Refusal::TooLong);
        }
        let lane = link.choose_lane(descriptor, len)?;
        self.lent = (lane, len);
        link.lend(&mut self.outbox, lane, len)
    }

    #[inline]
    fn send(&mut self, descriptor: &mut Descriptor, header: &Header) -> Result<Sent, Refusal> {
        self.dwell.expect_reply();
        let link = self.links.usable(descriptor.peer);
        let sent =
            link.and_then(|link| link.commit(&mut self.outbox, self.lent, descriptor, header));
        self.announce_failures();
        sent
    }

    fn flush(&mut self) -> bool {
        self.outbox.turn += 1;
        self.outbox.backlog.is_empty() || self.push_fragments() || {
            self.make_room();
            self.push_fragments()
        }
    }

    unsafe fn register(&mut self, memory: Span, access: Access) -> Result<Key, Refusal> {
        static WARNING: Once = Once::new();
        self.outbox.registry.register(memory, access).map_err(|error| {
            let why = self.memlock.explain(&error, memory.len);
            tracing::debug!("{}: {why}", self.port.name());
            if self.memlock.is_cause_of(&error) {
                WARNING.call_once(|| crate::warn(&format!("copying instead of RDMA: {why}")));
            }
            Refusal::Unavailable
        })
    }

    fn deregister(&mut self, key: Key) {
        self.outbox.registry.deregister(key);
    }

    fn remember(&mut self, memory: Span) {
        self.outbox.registry.remember(memory);
    }

    fn forget(&mut self, memory: Span) {
        self.outbox.registry.forget(memory);
    }

    fn put(&mut self, descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal> {
        if !self.attributes.operations.put {
            return Err(Refusal::Unavailable);
        }
        self.transfer(descriptor, transfer, (Access::Read, Access::ReadWrite), Operation::Write)
    }

    fn get(&mut self, descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal> {
        if !self.attributes.operations.get {
            return Err(Refusal::Unavailable);
        }
        self.transfer(descriptor, transfer, (Access::ReadWrite, Access::Read), Operation::Read)
    }

    #[inline]
    fn poll(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        self.progress(sweep, sink)
    }

    fn wakeups(&self) -> Wakeups {
        let [traffic, alarm] =
            [self.completions.as_fd(), self.alarm.as_fd()].map(|fd| fd.as_raw_fd());
        Wakeups { traffic, alarm }
    }

    fn arm(&mut self) -> bool {
        self.prepare_sleep()
    }

    fn attend(&mut self, sink: &mut dyn Sink) {
        self.answer_alarm(sink);
    }
}
