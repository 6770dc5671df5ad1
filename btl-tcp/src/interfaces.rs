//! Finding this host's interfaces, and choosing among them.

use crate::{Family, Selector, TcpParams};
use ipnet::IpNet;
use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use weft_btl::Unusable;
use weft_mca::Value;

/// Every address is published to every peer, and every interface costs descriptors.
const MOST_ADDRESSES: usize = 64;

/// Megabits per second, for an interface that does not say.
const ASSUMED_SPEED: u32 = 1000;

pub struct Interface {
    pub name: String,
    /// Each is one of its addresses, with the length of that subnet's prefix.
    pub networks: Vec<IpNet>,
    /// Megabits per second.
    pub speed: u32,
}

impl Interface {
    pub fn loopback(params: &TcpParams) -> Self {
        let ip: IpAddr = match params.disable_family {
            Family::V4 => Ipv6Addr::LOCALHOST.into(),
            Family::V6 | Family::Neither => Ipv4Addr::LOCALHOST.into(),
        };
        Self { name: "lo".to_owned(), networks: vec![ip.into()], speed: 50_000 }
    }

    fn named(name: &str) -> Self {
        let reported = std::fs::read_to_string(format!("/sys/class/net/{name}/speed"));
        let speed = reported.ok().and_then(|text| text.trim().parse().ok()).filter(|&n| n > 0);
        Self { name: name.to_owned(), networks: Vec::new(), speed: speed.unwrap_or(ASSUMED_SPEED) }
    }
}

/// The interfaces that may lead to other hosts, fastest first; or else loopback alone.
pub fn usable(params: &TcpParams) -> Result<Vec<Interface>, Unusable> {
    let present = addresses_that_are_up()?;
    let mut chosen: Vec<_> =
        present.iter().filter(|(name, network)| is_wanted(params, name, network.addr())).collect();
    if chosen.is_empty() && !params.if_include.is_empty() {
        let list: Vec<_> = present.iter().map(|(name, net)| format!("{name} ({net})")).collect();
        return Err(Unusable::Misconfigured(format!(
            "btl_tcp_if_include={} matches no usable interface on {}; those that are up are: {}",
            params.if_include.show(),
            rustix::system::uname().nodename().to_string_lossy(),
            list.join(", "),
        )));
    }
    chosen.retain(|(_, network)| !network.addr().is_loopback());
    if chosen.len() > MOST_ADDRESSES {
        return Err(Unusable::Misconfigured(format!(
            "this host has {} addresses, and tcp can use {MOST_ADDRESSES}; choose among them with \
             btl_tcp_if_include",
            chosen.len()
        )));
    }
    Ok(if chosen.is_empty() { vec![Interface::loopback(params)] } else { grouped(&chosen) })
}

fn addresses_that_are_up() -> Result<Vec<(String, IpNet)>, Unusable> {
    let all = if_addrs::get_if_addrs()
        .map_err(|error| Unusable::Absent(format!("cannot list network interfaces: {error}")))?;
    let describe = |interface: if_addrs::Interface| {
        let prefix = match &interface.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        };
        let network = IpNet::new(interface.ip(), prefix).ok()?;
        Some((interface.name, network))
    };
    Ok(all.into_iter().filter(if_addrs::Interface::is_oper_up).filter_map(describe).collect())
}

/// The interface behind an address's label: `eth0` for `eth0:1`.
fn device(label: &str) -> &str {
    label.split_once(':').map_or(label, |(device, _)| device)
}

fn is_wanted(params: &TcpParams, label: &str, ip: IpAddr) -> bool {
    let is_in = |list: &[Selector]| {
        list.iter().any(|item| item.matches(label, ip) || item.matches(device(label), ip))
    };
    // A link-local IPv6 address means nothing without a scope, which is private to each host.
    let needs_scope = matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
    !needs_scope
        && Family::of(ip) != params.disable_family
        && (params.if_include.is_empty() || is_in(&params.if_include))
        && !is_in(&params.if_exclude)
}

fn grouped(addresses: &[&(String, IpNet)]) -> Vec<Interface> {
    let mut interfaces: Vec<Interface> = Vec::new();
    for (label, network) in addresses {
        let known = interfaces.iter().position(|interface| interface.name == device(label));
        let index = known.unwrap_or_else(|| {
            interfaces.push(Interface::named(device(label)));
            interfaces.len() - 1
        });
        interfaces[index].networks.push(*network);
    }
    interfaces.sort_by_key(|interface| Reverse(interface.speed));
    interfaces
}
