//! What a rank publishes, and how two ranks pair their modules off from that alone.
//!
//! Interfaces that share a subnet are paired. A shared subnet proves little, since two container
//! bridges can look alike, and a router can join subnets that differ. So the first pair, or the two
//! fastest interfaces if there is none, also tries each of the peer's addresses that is left over.

use crate::interfaces::Interface;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, SocketAddr};

/// Everything that a peer needs in order to reach one rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub host: [u8; 16],
    pub sites: Vec<Site>,
}

/// One interface, as peers see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub networks: Vec<IpNet>,
    /// Where the module of each link listens, on all of the rank's addresses.
    pub ports: Vec<Ports>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ports {
    pub v4: u16,
    pub v6: u16,
}

/// One of a rank's modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rail {
    pub interface: usize,
    pub link: usize,
}

/// One way to the peer's module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub to: SocketAddr,
    /// Our address on the same subnet, if we have one.
    pub from: Option<IpAddr>,
}

/// How one module is to reach one peer.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub routes: Vec<Route>,
    /// The peer's addresses that would lead back to this host.
    pub duplicates: Vec<IpAddr>,
}

impl Address {
    /// An address with no ports yet.
    pub fn new(host: [u8; 16], interfaces: &[Interface]) -> Self {
        let site = |from: &Interface| Site { networks: from.networks.clone(), ports: Vec::new() };
        Self { host, sites: interfaces.iter().map(site).collect() }
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("an address holds only numbers and lists")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    pub fn ips(&self) -> impl Iterator<Item = IpAddr> {
        self.sites.iter().flat_map(Site::ips)
    }

    /// How our module `rail` reaches `peer`, or `None` if it has no partner there.
    /// `is_lower` says whether ours is the lower rank.
    pub fn plan(&self, rail: Rail, peer: &Self, is_lower: bool) -> Option<Plan> {
        let same_host = self.host == peer.host;
        let matched = if same_host { Vec::new() } else { self.pairs(peer, is_lower) };
        let first = matched.first().copied().unwrap_or((0, 0));
        let &(ours, theirs) =
            matched.iter().chain([&first]).find(|pair| pair.0 == rail.interface)?;
        let ports = *peer.sites.get(theirs)?.ports.get(rail.link)?;
        let route = |ip: IpAddr, from| {
            let port = if ip.is_ipv4() { ports.v4 } else { ports.v6 };
            Route { to: SocketAddr::new(ip, port), from }
        };
        if same_host {
            let routes = peer.sites[theirs].ips().map(|ip| route(ip, None)).collect();
            return Some(Plan { routes, duplicates: Vec::new() });
        }
        let neighbours = |(ours, theirs)| self.neighbours(ours, peer, theirs);
        let mut plan = Plan::default();
        plan.routes.extend(neighbours((ours, theirs)).map(|(from, to)| route(to, Some(from))));
        if (ours, theirs) == first {
            let paired: Vec<_> =
                matched.into_iter().flat_map(neighbours).map(|ips| ips.1).collect();
            for ip in peer.ips().filter(|ip| !paired.contains(ip)) {
                if ip.is_loopback() || self.has(ip) {
                    plan.duplicates.push(ip);
                } else {
                    plan.routes.push(route(ip, None));
                }
            }
        }
        Some(plan)
    }

    fn has(&self, ip: IpAddr) -> bool {
        self.ips().any(|own| own == ip)
    }

    /// Pairs our interfaces with the peer's. The lower rank's order decides, so both ends agree.
    fn pairs(&self, peer: &Self, is_lower: bool) -> Vec<(usize, usize)> {
        if !is_lower {
            return peer.pairs(self, true).into_iter().map(|(low, high)| (high, low)).collect();
        }
        let mut pairs: Vec<(usize, usize)> = Vec::new();
        for ours in 0..self.sites.len() {
            let partner = (0..peer.sites.len()).find(|&theirs| {
                pairs.iter().all(|pair| pair.1 != theirs)
                    && self.neighbours(ours, peer, theirs).next().is_some()
            });
            pairs.extend(partner.map(|theirs| (ours, theirs)));
        }
        pairs
    }

    /// Each address of the peer's interface that shares a subnet with ours, after that one of ours.
    /// Addresses that both hosts have are left out.
    fn neighbours(
        &self,
        ours: usize,
        peer: &Self,
        theirs: usize,
    ) -> impl Iterator<Item = (IpAddr, IpAddr)> {
        let distinct = peer.sites[theirs].networks.iter().filter(|far| !self.has(far.addr()));
        distinct.filter_map(move |far| {
            let near = self.sites[ours].networks.iter().find(|near| {
                near.contains(&far.addr()) && far.contains(&near.addr()) && !peer.has(near.addr())
            })?;
            Some((near.addr(), far.addr()))
        })
    }
}

impl Site {
    fn ips(&self) -> impl Iterator<Item = IpAddr> {
        self.networks.iter().map(IpNet::addr)
    }
}

#[cfg(test)]
mod tests;
