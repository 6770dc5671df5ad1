//! The one module of the `self` transport.

use bytemuck::{Pod, Zeroable};
use rustix::event::{EventfdFlags, eventfd};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use weft_btl::{
    Access, Attributes, Btl, ByteQueue, Descriptor, Flow, Header, Key, Rank, Refusal, Regions,
    Sent, Sink, Span, Sweep, Transfer, Wakeups,
};

/// Senders are told to wait once this many bytes are queued.
const BACKLOG: usize = 256 << 10;

/// What precedes each payload in the queue.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Prefix {
    len: usize,
    header: Header,
}

const PREFIX: usize = size_of::<Prefix>();

#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    Unused,
    /// Connected, but the sink has not been told.
    Unannounced,
    Open,
    Closed,
}

/// Reaches one rank: the one that opened it.
pub struct Module {
    rank: Rank,
    attributes: Attributes,
    link: Link,
    fragments: ByteQueue,
    /// The length of the payload that `alloc` last lent.
    lent: usize,
    /// The tokens of transfers that are done and not yet reported.
    completed: Vec<u64>,
    regions: Regions,
    /// Wakes a thread that went to sleep before another one sent.
    doorbell: OwnedFd,
    armed: bool,
}

impl Module {
    /// Fails only if the process has no descriptor to spare.
    pub fn new(rank: Rank, attributes: Attributes) -> io::Result<Self> {
        Ok(Self {
            rank,
            attributes,
            link: Link::Unused,
            fragments: ByteQueue::default(),
            lent: 0,
            completed: Vec::new(),
            regions: Regions::default(),
            doorbell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            armed: false,
        })
    }

    #[inline]
    fn check(&self, mut descriptor: Descriptor, len: usize, limit: usize) -> Result<(), Refusal> {
        if descriptor.peer != self.rank || self.link != Link::Open {
            return Err(Refusal::NotConnected);
        }
        if len > limit {
            return Err(Refusal::TooLong);
        }
        descriptor.take_only_queue()
    }

    #[inline]
    fn wake_sleeper(&mut self) {
        if self.armed {
            self.armed = false;
            // It can fail only when the counter is full, and then it is readable anyway.
            let _ = rustix::io::write(&self.doorbell, &1u64.to_ne_bytes());
        }
    }

    /// Does a transfer, given the key and offset of each end.
    fn copy(
        &mut self,
        descriptor: &mut Descriptor,
        transfer: &Transfer,
        from: (Key, usize),
        to: (Key, usize),
    ) -> Result<(), Refusal> {
        self.check(*descriptor, transfer.len, self.attributes.max_rdma_size)?;
        let from = self.regions.find(from.0, from.1, transfer.len, Access::Read)?;
        let to = self.regions.find(to.0, to.1, transfer.len, Access::ReadWrite)?;
        // SAFETY: `find` has shown that both ranges lie in live registrations with the access
        // needed, which the caller of `register` keeps valid. `copy` allows them to overlap.
        unsafe { std::ptr::copy(from.start(), to.start(), transfer.len) };
        self.completed.push(transfer.token);
        self.wake_sleeper();
        descriptor.take_only_queue()
    }

    #[inline]
    fn has_news(&self) -> bool {
        !self.fragments.is_empty() || !self.completed.is_empty() || self.link == Link::Unannounced
    }

    fn announce(&mut self, sink: &mut dyn Sink) {
        if self.link == Link::Unannounced {
            self.link = Link::Open;
            sink.connected(self.rank);
        }
    }

    #[inline(never)]
    fn report(&mut self, sweep: Sweep, sink: &mut dyn Sink) {
        self.announce(sink);
        self.completed.drain(..).for_each(|token| sink.completed(token, Ok(())));
        while let Some((prefix, rest)) = self.fragments.contents().split_first_chunk::<PREFIX>() {
            let Prefix { len, header } = bytemuck::pod_read_unaligned(prefix);
            let flow = sink.fragment(self.rank, &header, &rest[..len]);
            self.fragments.consume(PREFIX + len);
            if flow == Flow::Enough && sweep == Sweep::Quick {
                break;
            }
        }
    }
}

impl Btl for Module {
    fn attributes(&self) -> Attributes {
        self.attributes
    }

    fn address(&self) -> &[u8] {
        &[]
    }

    fn connect(&mut self, peer: Rank, _address: &[u8]) -> bool {
        if peer == self.rank && self.link == Link::Unused {
            self.link = Link::Unannounced;
            self.wake_sleeper();
        }
        peer == self.rank && self.link != Link::Closed
    }

    fn disconnect(&mut self, peer: Rank) {
        if peer == self.rank {
            self.link = Link::Closed;
            self.fragments = ByteQueue::default();
            self.completed.clear();
        }
    }

    #[inline]
    fn alloc(&mut self, descriptor: &Descriptor, len: usize) -> Result<&mut [u8], Refusal> {
        self.check(*descriptor, len, self.attributes.max_send_size)?;
        if self.fragments.len() >= BACKLOG {
            return Err(Refusal::Busy);
        }
        self.lent = len;
        Ok(&mut self.fragments.room(PREFIX + len)[PREFIX..])
    }

    #[inline]
    fn send(&mut self, descriptor: &mut Descriptor, header: &Header) -> Result<Sent, Refusal> {
        descriptor.take_only_queue()?;
        let prefix = Prefix { len: self.lent, header: *header };
        self.fragments.room(PREFIX).copy_from_slice(bytemuck::bytes_of(&prefix));
        self.fragments.commit(PREFIX + self.lent);
        self.wake_sleeper();
        Ok(Sent::Gone)
    }

    unsafe fn register(&mut self, memory: Span, access: Access) -> Result<Key, Refusal> {
        Ok(self.regions.insert(memory, access))
    }

    fn deregister(&mut self, key: Key) {
        self.regions.remove(key);
    }

    fn put(&mut self, descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal> {
        let &Transfer { local, local_offset, remote, remote_offset, .. } = transfer;
        self.copy(descriptor, transfer, (local, local_offset), (remote, remote_offset))
    }

    fn get(&mut self, descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal> {
        let &Transfer { local, local_offset, remote, remote_offset, .. } = transfer;
        self.copy(descriptor, transfer, (remote, remote_offset), (local, local_offset))
    }

    #[inline]
    fn poll(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        let has_news = self.has_news();
        if has_news {
            self.report(sweep, sink);
        }
        has_news
    }

    fn wakeups(&self) -> Wakeups {
        Wakeups { traffic: self.doorbell.as_raw_fd(), alarm: Wakeups::NONE }
    }

    fn arm(&mut self) -> bool {
        self.armed |= !self.has_news();
        !self.has_news()
    }

    fn attend(&mut self, sink: &mut dyn Sink) {
        self.armed = false;
        // It fails when the doorbell has not been rung, which leaves nothing to clear.
        let _ = rustix::io::read(&self.doorbell, &mut [0; 8]);
        self.announce(sink);
    }
}
