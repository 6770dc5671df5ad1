//! One module: its handshakes and its links, behind the transport trait.

use crate::TcpParams;
use crate::address::{Address, Rail};
use crate::alarm::Alarm;
use crate::setup::{Connector, Listeners, Proved};
use crate::traffic::{Extent, Links};
use crate::vigil::Vigil;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::Instant;
use weft_btl::{
    Access, Attributes, Btl, Descriptor, Header, Job, Key, Rank, Refusal, Sent, Sink, Span, Sweep,
    Transfer, Wakeups,
};

pub struct Module {
    rank: Rank,
    attributes: Attributes,
    address: Arc<Address>,
    published: Vec<u8>,
    rail: Rail,
    alarm: Alarm,
    connector: Connector,
    links: Links,
    vigil: Vigil,
    is_armed: bool,
}

impl Module {
    pub fn new(
        job: &Job,
        params: &TcpParams,
        attributes: Attributes,
        address: Arc<Address>,
        rail: Rail,
        listeners: Listeners,
    ) -> io::Result<Self> {
        let (alarm, links) = (Alarm::new()?, Links::new(job.size, params)?);
        Ok(Self {
            rank: job.rank,
            attributes,
            published: address.encode(),
            address,
            rail,
            connector: Connector::new(job, params, &alarm.poller, listeners)?,
            vigil: Vigil::new(&alarm, &links, params.silence_limit())?,
            alarm,
            links,
            is_armed: false,
        })
    }

    /// Runs an operation that takes the one queue, and sets the order tag if it is accepted.
    #[inline]
    fn queue<T>(
        &mut self,
        descriptor: &mut Descriptor,
        operation: impl FnOnce(&mut Links, &Descriptor) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut tagged = *descriptor;
        tagged.take_only_queue()?;
        let result = operation(&mut self.links, &tagged);
        self.wake_for_news();
        result.inspect(|_| *descriptor = tagged)
    }

    /// A thread may be asleep on us, and no socket will tell it what another's call has caused.
    #[inline]
    fn wake_for_news(&mut self) {
        if self.is_armed && self.links.has_news() {
            self.alarm.raise_by(Instant::now());
        }
    }

    #[inline]
    fn check_fragment(&self, len: usize) -> Result<(), Refusal> {
        if len <= self.attributes.max_send_size { Ok(()) } else { Err(Refusal::TooLong) }
    }

    /// The local and remote ends of a transfer.
    fn ends(&self, is_on_offer: bool, transfer: &Transfer) -> Result<(Extent, Extent), Refusal> {
        let &Transfer { local, local_offset, remote, remote_offset, len, .. } = transfer;
        if !is_on_offer {
            return Err(Refusal::Unavailable);
        }
        if len > self.attributes.max_rdma_size {
            return Err(Refusal::TooLong);
        }
        let extent = |key, offset| Extent { key, offset, len };
        Ok((extent(local, local_offset), extent(remote, remote_offset)))
    }

    fn advance_handshakes(&mut self, sink: &mut dyn Sink) {
        for cause in self.alarm.causes().chain(self.connector.overdue(Instant::now())) {
            if let Some(Proved { peer, socket }) = self.connector.handle(cause) {
                self.links.open(peer, socket, sink);
            }
        }
        while let Some((peer, reason)) = self.connector.next_unreachable() {
            sink.lost(peer, &reason);
        }
        if let Some(deadline) = self.connector.next_deadline() {
            self.alarm.raise_by(deadline);
        }
    }
}

impl Btl for Module {
    fn attributes(&self) -> Attributes {
        self.attributes
    }

    fn address(&self) -> &[u8] {
        &self.published
    }

    fn connect(&mut self, peer: Rank, address: &[u8]) -> bool {
        if peer == self.rank || self.connector.is_settled(peer) {
            return self.links.contains(peer);
        }
        let plan = Address::decode(address)
            .and_then(|theirs| self.address.plan(self.rail, &theirs, self.rank < peer));
        let Some(plan) = plan else { return false };
        self.alarm.raise_by(self.connector.dial(peer, plan));
        true
    }

    fn disconnect(&mut self, peer: Rank) {
        self.connector.settle(peer);
        self.links.close(peer);
    }

    #[inline]
    fn send_inline(
        &mut self,
        descriptor: &mut Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> Result<Sent, Refusal> {
        self.check_fragment(payload.len())?;
        self.queue(descriptor, |links, to| links.send_inline(to, header, payload))
    }

    #[inline]
    fn alloc(&mut self, descriptor: &Descriptor, len: usize) -> Result<&mut [u8], Refusal> {
        self.check_fragment(len)?;
        self.links.alloc(descriptor.peer, len)
    }

    #[inline]
    fn send(&mut self, descriptor: &mut Descriptor, header: &Header) -> Result<Sent, Refusal> {
        self.queue(descriptor, |links, to| links.send(to, header))
    }

    fn flush(&mut self) -> bool {
        let is_done = self.links.flush();
        self.wake_for_news();
        is_done
    }

    unsafe fn register(&mut self, memory: Span, access: Access) -> Result<Key, Refusal> {
        Ok(self.links.regions().insert(memory, access))
    }

    fn deregister(&mut self, key: Key) {
        self.links.regions().remove(key);
    }

    fn put(&mut self, descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal> {
        let (local, remote) = self.ends(self.attributes.operations.put, transfer)?;
        self.queue(descriptor, |links, to| links.put(to.peer, local, remote, transfer.token))
    }

    fn get(&mut self, descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal> {
        let (local, remote) = self.ends(self.attributes.operations.get, transfer)?;
        self.queue(descriptor, |links, to| links.get(to.peer, remote, local, transfer.token))
    }

    #[inline]
    fn poll(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        self.vigil.note_sweep(sweep);
        let progress = self.links.poll(sweep, sink);
        if progress && self.vigil.note_polling(&mut self.alarm, &self.links) && !self.is_armed {
            self.links.detach_busy();
        }
        progress
    }

    fn wakeups(&self) -> Wakeups {
        let (traffic, alarm) = (self.links.poller.as_fd(), self.alarm.poller.as_fd());
        Wakeups { traffic: traffic.as_raw_fd(), alarm: alarm.as_raw_fd() }
    }

    fn arm(&mut self) -> bool {
        self.links.attach_all();
        let may_sleep = !self.links.has_news() && !self.links.is_holding();
        self.is_armed |= may_sleep;
        may_sleep
    }

    fn attend(&mut self, sink: &mut dyn Sink) {
        self.is_armed = false;
        self.advance_handshakes(sink);
        self.vigil.attend(&mut self.alarm, &mut self.links, sink);
    }
}
