//! Settings, good and bad.

use super::{listening_address, open, try_open};
use crate::address::Address;
use crate::{Selector, TcpParams};
use weft_btl::Unusable;
use weft_btl::conformance::{End, World};
use weft_mca::{Settings, Value};

fn complaint(settings: super::Pairs) -> String {
    match try_open(&weft_btl::Job { local_size: 1, ..World::job(2) }, settings) {
        Err(Unusable::Misconfigured(complaint)) => complaint,
        _ => panic!("{settings:?} was not refused"),
    }
}

#[test]
fn interfaces_are_chosen_by_name_block_or_address() {
    let settings =
        Settings::from_pairs([("btl_tcp_if_include", "eth0, 10.1.2.3/16,fd00::1,ib0.8")]);
    let list = TcpParams::read(&settings).unwrap().if_include;
    let picks = |name, ip: &str| list.iter().any(|item| item.matches(name, ip.parse().unwrap()));
    assert!(picks("eth0", "192.0.2.1") && picks("ib0.8", "192.0.2.1"));
    assert!(picks("eth1", "10.1.200.1") && picks("eth1", "fd00::1"));
    assert!(!picks("eth00", "10.2.0.1") && !picks("eth1", "fd00::2"));
    for bad in ["10.1.0.0/33", "10.1.0", "10.1.0.0/", "eth0 eth1", "eth0/24"] {
        assert!(Selector::parse(bad).is_err(), "{bad}");
    }
}

#[test]
fn choices_that_cannot_be_met_are_explained() {
    let both = complaint(&[("btl_tcp_if_include", "eth0"), ("btl_tcp_if_exclude", "eth1")]);
    assert!(both.contains("keep only one"), "{both}");
    let absent = complaint(&[("btl_tcp_if_include", "nosuch0")]);
    assert!(absent.contains("nosuch0") && absent.contains("lo (127.0.0.1/8)"), "{absent}");
}

#[test]
fn a_job_on_one_host_publishes_loopback_alone() {
    let address = Address::decode(open(&World::job(2), &[]).address()).unwrap();
    assert!(address.ips().eq([std::net::Ipv4Addr::LOCALHOST]));
}

#[test]
fn a_port_range_that_is_used_up_is_explained() {
    let holder = End::new(open(&World::job(2), &[]));
    let port = listening_address(&holder).port().to_string();
    let settings = [("btl_tcp_port_min_v4", &*port), ("btl_tcp_port_range_v4", "1")];
    let Err(error) = try_open(&World::job(2), &settings) else { panic!("the port is taken") };
    assert!(error.to_string().contains(&format!("no port from {port} to {port} is free")));
}
