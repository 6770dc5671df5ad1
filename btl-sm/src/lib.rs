//! The transport between ranks on one host.
//!
//! Two ranks that talk get a ring in each direction, in memory that has no name. Long messages are
//! copied straight between the processes, by both at once, where the kernel allows that.

mod cells;
mod contest;
mod copy;
mod errand;
mod forecast;
mod handshake;
mod link;
mod lobby;
#[cfg(all(test, feature = "loom"))]
mod models;
mod module;
mod pages;
mod remote;
mod ring;
mod segment;
mod stores;
mod switchboard;

use module::Module;
use pages::Pages;
use ring::Shape;
use weft_btl::{Attributes, Btl, Component, Job, Operations, Unusable};
use weft_mca::{ByteSize, Settings};

weft_mca::enumeration! {
    /// How a long message crosses between processes.
    pub enum SingleCopy {
        /// By `process_vm_readv` and `process_vm_writev`, wherever a trial shows that they work.
        Cma = 1 => "cma",
        /// Through the ring, with two copies.
        None = 3 => "none" | "emulated",
    }
}

weft_mca::params! {
    /// The parameters of the `sm` transport.
    pub struct SmParams in "btl_sm" | "btl_vader" {
        /// Longest message that is sent before its receive is posted. Raising it saves a round
        /// trip, but makes receivers buffer more.
        eager_limit: ByteSize = ByteSize::kib(960),
        /// Longest payload of one fragment. It is lowered to a quarter of the ring if need be.
        #[mca(range = 128..=1 << 20)]
        max_send_size: ByteSize = ByteSize::kib(256),
        /// A longer message is cut into fragments, so that the receiver copies one out while the
        /// next goes in. Their length is a power of two near this one.
        #[mca(level = 5, range = 128..=1 << 20)]
        pipelining_from: ByteSize = ByteSize::kib(24),
        /// Shortest message that may be copied straight between processes.
        #[mca(level = 5)]
        min_single_copy_size: ByteSize = ByteSize::kib(512),
        /// Whether long messages may be copied straight between processes.
        #[mca(level = 3)]
        single_copy_mechanism: SingleCopy = SingleCopy::Cma,
        /// Whether to ask the kernel for huge pages behind memory that keeps carrying long messages.
        /// They make a copy between processes about three times as fast.
        #[mca(level = 4)]
        huge_pages: bool = true,
        /// About how much shared memory a rank uses if it sends to every rank on its host.
        #[mca(level = 5)]
        segment_size: ByteSize = ByteSize::mib(16),
        /// Of the transports that reach a peer, only those with the highest value serve it.
        #[mca(level = 7)]
        exclusivity: u32 = 65_536,
        /// Microseconds. The transport with the lowest value carries envelopes.
        #[mca(level = 5)]
        latency: u32 = 1,
        /// Megabits per second: this transport's weight when a message is striped.
        #[mca(level = 5, range = 1..=1 << 30)]
        bandwidth: u32 = 100_000,
        /// The operations to use. With `send` alone, everything goes through the ring.
        #[mca(level = 5)]
        flags: Operations = Operations { put: true, get: true, prefers_put: false },
    }
}

/// The `sm` component.
pub struct SharedMemory;

impl Component for SharedMemory {
    const NAME: &'static str = "sm";
    const ALIASES: &'static [&'static str] = &["vader"];
    type Params = SmParams;

    fn open(job: &Job, settings: &Settings) -> Result<Vec<Box<dyn Btl>>, Unusable> {
        let params = SmParams::read(settings)?;
        if job.local_size < 2 {
            return Ok(Vec::new());
        }
        let shape = Shape::within(params.segment_size.bytes() / job.local_size as usize);
        let single_copy = params.single_copy_mechanism == SingleCopy::Cma;
        let attributes = Attributes {
            exclusivity: params.exclusivity,
            latency: params.latency,
            bandwidth: params.bandwidth,
            operations: if single_copy { params.flags } else { Operations::default() },
            eager_limit: params.eager_limit.bytes(),
            max_send_size: params.max_send_size.bytes().min(shape.longest_payload()),
            pipelining_from: params.pipelining_from.bytes(),
            min_rdma_size: params.min_single_copy_size.bytes(),
            max_rdma_size: isize::MAX as usize,
        };
        let module = Module::new(job, attributes, shape, Pages::new(params.huge_pages));
        Ok(vec![Box::new(module.map_err(|error| Unusable::Absent(handshake::explain(&error)))?)])
    }
}

#[cfg(test)]
mod conformance {
    use super::*;

    weft_btl::conformance_suite!(between_ranks: |job| {
        SharedMemory::open(job, &Settings::default()).unwrap().remove(0)
    });
}
