//! The transport from a rank to itself: fragments wait in a buffer, and transfers are copies.

mod module;

use module::Module;
use weft_btl::{Attributes, Btl, Component, Job, Operations, Unusable};
use weft_mca::{ByteSize, Settings};

weft_mca::params! {
    /// The parameters of the `self` transport.
    pub struct LoopbackParams in "btl_self" {
        /// Longest message that a rank can send itself before it posts the receive.
        eager_limit: ByteSize = ByteSize::kib(128),
        /// Longest payload of one fragment.
        #[mca(range = 128..=1 << 30)]
        max_send_size: ByteSize = ByteSize::kib(128),
        /// Of the transports that reach a peer, only those with the highest value serve it.
        #[mca(level = 7)]
        exclusivity: u32 = 131_072,
        /// Microseconds. The transport with the lowest value carries envelopes.
        #[mca(level = 5)]
        latency: u32 = 0,
        /// Megabits per second: this transport's weight when a message is striped.
        #[mca(level = 5, range = 1..=1 << 30)]
        bandwidth: u32 = 100_000,
        /// The operations to use. With `send` alone, a long message is copied twice.
        #[mca(level = 5)]
        flags: Operations = Operations { put: true, get: true, prefers_put: false },
    }
}

/// The `self` component.
pub struct Loopback;

impl Component for Loopback {
    const NAME: &'static str = "self";
    type Params = LoopbackParams;

    fn open(job: &Job, settings: &Settings) -> Result<Vec<Box<dyn Btl>>, Unusable> {
        let params = LoopbackParams::read(settings)?;
        let attributes = Attributes {
            exclusivity: params.exclusivity,
            latency: params.latency,
            bandwidth: params.bandwidth,
            operations: params.flags,
            eager_limit: params.eager_limit.bytes(),
            max_send_size: params.max_send_size.bytes(),
            pipelining_from: usize::MAX,
            min_rdma_size: 0,
            max_rdma_size: isize::MAX as usize,
        };
        let module = Module::new(job.rank, attributes).map_err(|error| {
            Unusable::Misconfigured(format!("cannot open a descriptor: {error}; raise `ulimit -n`"))
        })?;
        Ok(vec![Box::new(module)])
    }
}

#[cfg(test)]
mod conformance {
    use super::*;

    weft_btl::conformance_suite!(loopback: |job| {
        Loopback::open(job, &Settings::default()).unwrap().remove(0)
    });
}
