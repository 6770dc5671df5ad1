//! A module on the simulated network. It does the worst that the trait allows, and fails the run
//! if its caller does anything that the trait does not.

use crate::network::{Event, LOOPBACK, Network, News, Path};
use std::sync::{Arc, Mutex, MutexGuard};
use weft_btl::{
    Access, Attributes, Btl, Descriptor, Flow, Header, Key, Order, Priority, Rank, Refusal, Sent,
    Sink, Span, Sweep, Transfer, Wakeups,
};

/// Each queue but the last takes payloads this much longer than the one before it.
pub const QUEUE_STEP: usize = 48;

pub struct Simulated {
    network: Arc<Mutex<Network>>,
    rank: Rank,
    module: usize,
    attributes: Attributes,
    lent: Vec<u8>,
}

impl Simulated {
    pub fn new(
        network: &Arc<Mutex<Network>>,
        rank: Rank,
        module: usize,
        attributes: Attributes,
    ) -> Self {
        Self { network: Arc::clone(network), rank, module, attributes, lent: Vec::new() }
    }

    fn network(&self) -> MutexGuard<'_, Network> {
        self.network.lock().unwrap()
    }

    fn path(&self, to: Rank) -> Path {
        Path { from: self.rank, to, module: self.module }
    }

    /// Decides whether an operation may go now.
    fn admit(&self, peer: Rank) -> Result<(), Refusal> {
        let (network, path) = (&mut *self.network(), self.path(peer));
        if !self.is_open(network, peer) {
            return Err(Refusal::NotConnected);
        }
        if network.meets(network.scenario.faults.busy)
            && !std::mem::replace(&mut network.port(self.rank, self.module).jammed, true)
        {
            network.schedule(path, Event::Unjam);
        }
        if network.port(self.rank, self.module).jammed { Err(Refusal::Busy) } else { Ok(()) }
    }

    fn is_open(&self, network: &mut Network, peer: Rank) -> bool {
        let link = network.port(self.rank, self.module).links.get(&peer);
        link.is_some_and(|link| link.announced && !link.closed)
    }

    /// Settles the order tag, and puts `event` on that queue.
    fn post(&self, descriptor: &mut Descriptor, len: usize, event: Event) -> Sent {
        let (network, path) = (&mut *self.network(), self.path(descriptor.peer));
        let last = network.scenario.queues - 1;
        let queue = match (descriptor.order.queue(), descriptor.priority) {
            (Some(queue), _) if !network.scenario.faults.drops_order_tags => queue,
            (_, Priority::High) => (len / QUEUE_STEP).min(last.into()) as u8,
            (_, Priority::Bulk) => last,
        };
        assert!(queue <= last, "the order tag names no queue");
        descriptor.order = Order::of_queue(queue);
        network.tempt_fate(path);
        let holds = network.meets(network.scenario.faults.queued);
        let held = &mut network.port(self.rank, self.module).held;
        if holds || !held.is_empty() {
            held.push((path, queue, event));
            return Sent::Queued;
        }
        network.enqueue(path, queue, event);
        Sent::Gone
    }

    fn post_fragment(&self, descriptor: &mut Descriptor, header: &Header, bytes: Vec<u8>) -> Sent {
        assert!(bytes.len() <= self.attributes.max_send_size, "the fragment is too long");
        self.post(descriptor, bytes.len(), Event::Arrive(*header, bytes))
    }

    /// Admits a put or a get; false if it is accepted only to fail later.
    fn admit_transfer(&self, peer: Rank, transfer: &Transfer, can: bool) -> Result<bool, Refusal> {
        self.admit(peer)?;
        let network = &mut *self.network();
        assert!(can || network.scenario.faults.garbled > 0, "it cannot do {transfer:?}");
        if transfer.len > self.attributes.max_rdma_size {
            return Err(Refusal::TooLong);
        }
        if can && !network.meets(network.scenario.faults.unavailable) {
            return Ok(true);
        }
        if network.rng.bool() {
            return Err(Refusal::Unavailable);
        }
        network.schedule(self.path(peer), Event::Complete(*transfer, Err(Refusal::Unavailable)));
        Ok(false)
    }

    /// Reports the first `count` items of the inbox, or fewer if `sweep` allows.
    fn report(&self, network: &mut Network, count: usize, sweep: Sweep, sink: &mut dyn Sink) {
        for _ in 0..count {
            let (peer, news) = network.port(self.rank, self.module).inbox.pop_front().unwrap();
            let link = network.link(self.path(peer));
            match news {
                _ if link.closed => {}
                News::Connected => {
                    link.announced = true;
                    sink.connected(peer);
                }
                News::Lost => {
                    link.closed = true;
                    sink.lost(peer, "the simulator broke the link");
                }
                News::Completed(transfer, result) => {
                    network.local(self.path(peer), &transfer, Access::Read);
                    sink.completed(transfer.token, result);
                }
                News::Fragment(header, payload)
                    if !payload.is_empty() && network.rng.u8(..4) == 0 =>
                {
                    let place = sink.place(peer, &header, payload.len());
                    let news = match place {
                        Some(place) => News::Placing(place, payload),
                        None => News::Fragment(header, payload),
                    };
                    network.port(self.rank, self.module).inbox.push_front((peer, news));
                    if sweep == Sweep::Quick {
                        return;
                    }
                    self.report(network, 1, sweep, sink);
                }
                News::Placing(place, payload) => {
                    assert_eq!(place.len, payload.len());
                    // SAFETY: the sink keeps it valid while the link is open.
                    unsafe { place.start().copy_from_nonoverlapping(payload.as_ptr(), place.len) };
                    sink.placed(peer);
                }
                News::Fragment(header, payload) => {
                    let flow = sink.fragment(peer, &header, &payload);
                    if (flow, sweep) == (Flow::Enough, Sweep::Quick) {
                        return;
                    }
                }
            }
        }
    }
}

impl Btl for Simulated {
    fn attributes(&self) -> Attributes {
        self.attributes
    }

    fn address(&self) -> &[u8] {
        &[]
    }

    fn connect(&mut self, peer: Rank, _address: &[u8]) -> bool {
        let network = &mut *self.network();
        let reaches = (peer == self.rank) == (self.module == LOOPBACK);
        if reaches {
            network.dial(self.path(peer));
        }
        reaches && !network.link(self.path(peer)).closed
    }

    fn disconnect(&mut self, peer: Rank) {
        let network = &mut *self.network();
        network.link(self.path(peer)).closed = true;
        network.sever(self.path(peer));
    }

    fn send_inline(
        &mut self,
        descriptor: &mut Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> Result<Sent, Refusal> {
        self.admit(descriptor.peer)?;
        Ok(self.post_fragment(descriptor, header, payload.to_vec()))
    }

    fn alloc(&mut self, descriptor: &Descriptor, len: usize) -> Result<&mut [u8], Refusal> {
        self.admit(descriptor.peer)?;
        self.lent = vec![0; len];
        Ok(&mut self.lent)
    }

    fn send(&mut self, descriptor: &mut Descriptor, header: &Header) -> Result<Sent, Refusal> {
        let payload = std::mem::take(&mut self.lent);
        Ok(self.post_fragment(descriptor, header, payload))
    }

    fn flush(&mut self) -> bool {
        let network = &mut *self.network();
        let port = network.port(self.rank, self.module);
        if port.jammed {
            return port.held.is_empty();
        }
        for (path, queue, event) in std::mem::take(&mut port.held) {
            network.enqueue(path, queue, event);
        }
        true
    }

    unsafe fn register(&mut self, memory: Span, access: Access) -> Result<Key, Refusal> {
        let network = &mut *self.network();
        if network.meets(network.scenario.faults.unavailable) {
            return Err(Refusal::Unavailable);
        }
        let port = network.port(self.rank, self.module);
        let key = port.regions.insert(memory, access);
        port.registered.push((key, memory));
        Ok(key)
    }

    fn deregister(&mut self, key: Key) {
        let network = &mut *self.network();
        let port = network.port(self.rank, self.module);
        let place = port.registered.iter().position(|&(live, _)| live == key);
        port.registered.swap_remove(place.expect("a key is deregistered once"));
        port.regions.remove(key);
    }

    fn put(&mut self, descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal> {
        if self.admit_transfer(descriptor.peer, transfer, self.attributes.operations.put)? {
            let path = self.path(descriptor.peer);
            let source = self.network().local(path, transfer, Access::Read);
            // SAFETY: the range is registered, so its owner keeps it valid.
            let bytes = unsafe { std::slice::from_raw_parts(source.start(), source.len) };
            self.post(descriptor, bytes.len(), Event::Land(*transfer, bytes.to_vec()));
            self.network().schedule(path, Event::Complete(*transfer, Ok(())));
        }
        Ok(())
    }

    fn get(&mut self, descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal> {
        if self.admit_transfer(descriptor.peer, transfer, self.attributes.operations.get)? {
            let (network, path) = (&mut *self.network(), self.path(descriptor.peer));
            descriptor.order = Order::of_queue(network.scenario.queues - 1);
            network.tempt_fate(path);
            // A later fragment may pass a read, even on its own queue.
            network.schedule(path, Event::Read(*transfer));
        }
        Ok(())
    }

    fn poll(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        let network = &mut *self.network();
        let port = network.port(self.rank, self.module);
        port.has_room_again = false;
        let waiting = port.inbox.len();
        let count = if sweep == Sweep::Full { waiting } else { network.rng.usize(..=waiting) };
        self.report(network, count, sweep, sink);
        count > 0
    }

    fn wakeups(&self) -> Wakeups {
        Wakeups { traffic: Wakeups::NONE, alarm: Wakeups::NONE }
    }

    fn arm(&mut self) -> bool {
        let network = &mut *self.network();
        let port = network.port(self.rank, self.module);
        let is_idle = port.inbox.is_empty() && (port.held.is_empty() || port.jammed);
        port.armed |= is_idle;
        is_idle
    }

    fn attend(&mut self, sink: &mut dyn Sink) {
        let network = &mut *self.network();
        let port = network.port(self.rank, self.module);
        (port.armed, port.has_room_again) = (false, false);
        let last_alarm = port.inbox.iter().rposition(|(_, news)| news.raises_alarm());
        self.report(network, last_alarm.map_or(0, |last| last + 1), Sweep::Full, sink);
    }
}
