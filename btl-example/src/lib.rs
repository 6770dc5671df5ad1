//! The smallest useful plugin: it carries a rank's messages to itself, as datagrams on a socket pair.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use weft_btl::{
    Attributes, Btl, Component, Descriptor, Header, Job, Operations, Rank, Refusal, Sent, Sink,
    Sweep, Unusable, Wakeups,
};
use weft_mca::{ByteSize, Settings};

weft_btl::export_plugin!(Example);

weft_mca::params! {
    pub struct ExampleParams in "btl_example" {
        /// Longest payload of one datagram.
        #[mca(range = 128..=32 << 10, deprecated_synonym = "btl_example_datagram_size")]
        max_send_size: ByteSize = ByteSize::kib(8),
        /// Set it above `btl_self_exclusivity` to have this transport used.
        #[mca(level = 1)]
        exclusivity: u32 = 0,
    }
}

pub struct Example;

impl Component for Example {
    const NAME: &'static str = "example";
    type Params = ExampleParams;

    fn open(job: &Job, settings: &Settings) -> Result<Vec<Box<dyn Btl>>, Unusable> {
        let params = ExampleParams::read(settings)?;
        tracing::info!("example sends datagrams of up to {}", params.max_send_size);
        let module = Module::new(job.rank, params)
            .map_err(|error| Unusable::Absent(format!("cannot make a socket pair: {error}")))?;
        Ok(vec![Box::new(module)])
    }
}

const HEADER: usize = size_of::<Header>();

#[derive(PartialEq)]
enum Link {
    Unused,
    Connecting,
    Open,
    Closed,
}

struct Module {
    rank: Rank,
    params: ExampleParams,
    link: Link,
    writer: UnixDatagram,
    reader: UnixDatagram,
    /// The datagram being sent or received: a header, then a payload.
    datagram: Vec<u8>,
    /// The length of the payload that `alloc` last lent.
    lent: usize,
}

impl Module {
    fn new(rank: Rank, params: ExampleParams) -> io::Result<Self> {
        let (writer, reader) = UnixDatagram::pair()?;
        writer.set_nonblocking(true)?;
        reader.set_nonblocking(true)?;
        let datagram = vec![0; HEADER + params.max_send_size.bytes()];
        Ok(Self { rank, params, link: Link::Unused, writer, reader, datagram, lent: 0 })
    }
}

impl Btl for Module {
    fn attributes(&self) -> Attributes {
        Attributes {
            exclusivity: self.params.exclusivity,
            latency: 2,
            bandwidth: 10_000,
            operations: Operations::default(),
            eager_limit: self.params.max_send_size.bytes(),
            max_send_size: self.params.max_send_size.bytes(),
            pipelining_from: usize::MAX,
            min_rdma_size: 0,
            max_rdma_size: 0,
        }
    }

    fn address(&self) -> &[u8] {
        &[]
    }

    fn connect(&mut self, peer: Rank, _address: &[u8]) -> bool {
        // An empty datagram is the whole handshake.
        if peer == self.rank && self.link == Link::Unused && self.writer.send(&[]).is_ok() {
            self.link = Link::Connecting;
        }
        peer == self.rank && matches!(self.link, Link::Connecting | Link::Open)
    }

    fn disconnect(&mut self, peer: Rank) {
        if peer == self.rank {
            self.link = Link::Closed;
            while self.reader.recv(&mut self.datagram).is_ok() {}
        }
    }

    fn alloc(&mut self, descriptor: &Descriptor, len: usize) -> Result<&mut [u8], Refusal> {
        if descriptor.peer != self.rank || self.link != Link::Open {
            return Err(Refusal::NotConnected);
        }
        { *descriptor }.take_only_queue()?;
        self.lent = len;
        self.datagram[HEADER..].get_mut(..len).ok_or(Refusal::TooLong)
    }

    fn send(&mut self, descriptor: &mut Descriptor, header: &Header) -> Result<Sent, Refusal> {
        self.datagram[..HEADER].copy_from_slice(bytemuck::bytes_of(header));
        // We hold both ends, so it can only be full.
        self.writer.send(&self.datagram[..HEADER + self.lent]).map_err(|_| Refusal::Busy)?;
        descriptor.take_only_queue()?;
        Ok(Sent::Gone)
    }

    fn poll(&mut self, _sweep: Sweep, sink: &mut dyn Sink) -> bool {
        let mut happened = false;
        while let Ok(len) = self.reader.recv(&mut self.datagram) {
            happened = true;
            if let Some((header, payload)) = self.datagram[..len].split_at_checked(HEADER) {
                sink.fragment(self.rank, &bytemuck::pod_read_unaligned(header), payload);
            } else {
                self.link = Link::Open;
                sink.connected(self.rank);
            }
        }
        happened
    }

    fn wakeups(&self) -> Wakeups {
        Wakeups { traffic: self.reader.as_raw_fd(), alarm: Wakeups::NONE }
    }

    // The socket is readable whenever a datagram waits, so there is nothing to arm or to clear.
    fn arm(&mut self) -> bool {
        true
    }

    fn attend(&mut self, _sink: &mut dyn Sink) {}
}
