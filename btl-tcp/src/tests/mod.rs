//! The transport over loopback. What needs several hosts is tested with whole jobs.

mod behaviour;
mod parameters;
mod strangers;

use crate::Tcp;
use crate::address::Address;
use proptest::test_runner::{Config, RngSeed};
use std::net::{Ipv4Addr, SocketAddr};
use weft_btl::conformance::{End, World};
use weft_btl::{Btl, Component, Job, Unusable};
use weft_mca::Settings;

type Pairs<'a> = &'a [(&'a str, &'a str)];

/// The same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn try_open(job: &Job, settings: Pairs) -> Result<Vec<Box<dyn Btl>>, Unusable> {
    Tcp::open(job, &Settings::from_pairs(settings.iter().copied()))
}

fn open(job: &Job, settings: Pairs) -> Box<dyn Btl> {
    try_open(job, settings).unwrap().remove(0)
}

/// Two ranks with no link.
fn pair(settings: Pairs) -> World {
    let job = World::job(2);
    World::of([0, 1].map(|rank| open(&Job { rank, ..job }, settings)))
}

fn listening_address(end: &End) -> SocketAddr {
    let address = Address::decode(end.btl.address()).unwrap();
    (Ipv4Addr::LOCALHOST, address.sites[0].ports[0].v4).into()
}

mod conformance {
    weft_btl::conformance_suite!(between_ranks: |job| super::open(job, &[]));
}

/// Small buffers cut frames at many places, and keep the backlog in use.
mod conformance_with_small_buffers {
    const SETTINGS: super::Pairs = &[("btl_tcp_sndbuf", "96k"), ("btl_tcp_rcvbuf", "128k")];
    weft_btl::conformance_suite!(between_ranks: |job| super::open(job, SETTINGS));
}
