//! The transport over TCP.
//!
//! Each usable interface gives one module, or several with `btl_tcp_links`. From their published
//! addresses two ranks pair their modules off alike. `setup` then finds a connection that both ends
//! have proved, and `traffic` moves frames over it.

mod address;
mod alarm;
mod interfaces;
mod module;
mod params;
mod poller;
mod setup;
mod socket;
#[cfg(test)]
mod tests;
mod traffic;
mod vigil;

pub use params::{Family, Selector, TcpParams};

use address::{Address, Rail, Site};
use interfaces::Interface;
use module::Module;
use setup::Listeners;
use std::sync::Arc;
use weft_btl::{Attributes, Btl, Component, Device, Fact, Job, Unusable};
use weft_mca::Settings;

/// The `tcp` component.
pub struct Tcp;

impl Component for Tcp {
    const NAME: &'static str = "tcp";
    type Params = TcpParams;

    fn open(job: &Job, settings: &Settings) -> Result<Vec<Box<dyn Btl>>, Unusable> {
        let params = TcpParams::checked(settings)?;
        let interfaces = if job.local_size == job.size {
            vec![Interface::loopback(&params)]
        } else {
            interfaces::usable(&params)?
        };
        let mut address = Address::new(job.host, &interfaces);
        let mut rails = Vec::new();
        for interface in 0..interfaces.len() {
            for link in 0..params.links {
                let listeners = Listeners::open(address.ips().collect(), &params)?;
                address.sites[interface].ports.push(listeners.ports());
                rails.push((Rail { interface, link: link.into() }, listeners));
            }
        }
        for (interface, Site { networks, ports }) in interfaces.iter().zip(&address.sites) {
            tracing::debug!("tcp: {} has {networks:?} and listens on {ports:?}", interface.name);
        }
        let address = Arc::new(address);
        let open = |(rail, listeners): (Rail, Listeners)| {
            let attributes = attributes(&params, &interfaces[rail.interface]);
            let module = Module::new(job, &params, attributes, address.clone(), rail, listeners);
            Ok(Box::new(module.map_err(socket::cannot_open)?) as Box<dyn Btl>)
        };
        rails.into_iter().map(open).collect()
    }

    fn check(settings: &Settings) -> Result<(), Unusable> {
        TcpParams::checked(settings).map(drop)
    }

    fn devices(settings: &Settings) -> Result<Vec<Device>, Unusable> {
        let params = TcpParams::checked(settings)?;
        let fact = |name: &str, value| Fact { name: name.to_owned(), value, source: String::new() };
        let describe = |interface: Interface| {
            let addresses = interface.networks.iter().map(|net| fact("address", net.to_string()));
            let bandwidth =
                fact("bandwidth", attributes(&params, &interface).bandwidth.to_string());
            Device { facts: addresses.chain([bandwidth]).collect(), name: interface.name }
        };
        Ok(interfaces::usable(&params)?.into_iter().map(describe).collect())
    }
}

fn attributes(params: &TcpParams, interface: &Interface) -> Attributes {
    let whole = if params.bandwidth == 0 { interface.speed } else { params.bandwidth };
    Attributes {
        exclusivity: params.exclusivity,
        latency: params.latency,
        bandwidth: whole.div_ceil(params.links.into()),
        operations: params.flags,
        eager_limit: params.eager_limit.bytes(),
        max_send_size: params.max_send_size.bytes(),
        pipelining_from: usize::MAX,
        min_rdma_size: 16 << 10,
        max_rdma_size: 1 << 30,
    }
}
