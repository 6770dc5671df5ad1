//! What a rank publishes about its ports, and how two ranks pair theirs off.

use crate::verbs::Fabric;
use bytemuck::{Pod, Zeroable};
use ipnet::IpNet;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// How to call one port. A rank's address is one of these for each of its modules.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct PortAddress {
    /// Chosen at random, so that a greeting is good for this port of this process alone.
    pub nonce: [u8; 8],
    /// IPv4 addresses are mapped.
    pub ip: [u8; 16],
    pub gid: [u8; 16],
    /// The queue pair that takes calls by datagram, or zero.
    pub datagram_queue_pair: u32,
    /// The port on which rdma_cm takes calls, or zero.
    pub listener: u16,
    pub lid: u16,
    pub fabric: u16,
    pub prefix_len: u16,
}

impl PortAddress {
    /// The ports in a published address. A malformed one has none.
    pub fn decode(address: &[u8]) -> Vec<Self> {
        match address.as_chunks::<{ size_of::<Self>() }>() {
            (ports, []) => ports.iter().map(|port| bytemuck::pod_read_unaligned(port)).collect(),
            _ => Vec::new(),
        }
    }

    pub fn set_ip(&mut self, net: IpNet) {
        let mapped = match net.addr() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        (self.ip, self.prefix_len) = (mapped.octets(), net.prefix_len().into());
    }

    pub fn socket_address(&self) -> SocketAddr {
        (Ipv6Addr::from(self.ip).to_canonical(), self.listener).into()
    }

    pub fn is_on(&self, fabric: Fabric) -> bool {
        self.fabric == fabric as u16
    }

    /// Whether rdma_cm can join the two. Otherwise it takes datagrams.
    pub fn shares_rdmacm_with(&self, other: &Self) -> bool {
        let is_ipv4 = |port: &Self| port.socket_address().is_ipv4();
        self.listener != 0 && other.listener != 0 && is_ipv4(self) == is_ipv4(other)
    }

    fn can_call(&self, other: &Self) -> bool {
        let datagrams = self.datagram_queue_pair != 0 && other.datagram_queue_pair != 0;
        let subnet = !self.is_on(Fabric::InfiniBand) || self.gid[..8] == other.gid[..8];
        self.fabric == other.fabric && subnet && (datagrams || self.shares_rdmacm_with(other))
    }

    /// Ports with no IP address count as being in one subnet.
    fn ip_subnet(&self) -> Option<IpNet> {
        IpNet::new(self.socket_address().ip(), self.prefix_len as u8).ok().map(|net| net.trunc())
    }
}

impl fmt::Display for PortAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.is_on(Fabric::Iwarp), self.is_on(Fabric::InfiniBand)) {
            (true, _) => write!(out, "{}", self.socket_address().ip()),
            (_, true) => write!(out, "GID {}, LID {}", Ipv6Addr::from(self.gid), self.lid),
            _ => write!(out, "GID {}", Ipv6Addr::from(self.gid)),
        }
    }
}

/// The rails between two ranks, as indices into the ports of the lower rank and of the higher.
///
/// Ports in one IP subnet pair first. Ethernet ports in different subnets are taken to be routed
/// only if that gives no rail at all, while InfiniBand needs no help from IP.
pub fn pair(lower: &[PortAddress], higher: &[PortAddress]) -> Vec<(usize, usize)> {
    let mut rails = Vec::new();
    let mut extend = |suits: &dyn Fn(&PortAddress, &PortAddress) -> bool| {
        for (low, ours) in lower.iter().enumerate() {
            let is_free = |high| rails.iter().all(|&(a, b)| a != low && b != high);
            let fits = |high| ours.can_call(&higher[high]) && suits(ours, &higher[high]);
            let partner = (0..higher.len()).find(|&high| is_free(high) && fits(high));
            rails.extend(partner.map(|high| (low, high)));
        }
        rails.len()
    };
    let routed = extend(&|ours, theirs| ours.ip_subnet() == theirs.ip_subnet()) == 0;
    extend(&|ours, _| routed || ours.is_on(Fabric::InfiniBand));
    rails
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roce(addresses: &[&str]) -> Vec<PortAddress> {
        let port = |text: &&str| {
            let fabric = Fabric::Roce as u16;
            let mut port = PortAddress { fabric, listener: 1, ..Zeroable::zeroed() };
            port.set_ip(text.parse().unwrap());
            port
        };
        addresses.iter().map(port).collect()
    }

    fn infiniband(subnet: u8) -> PortAddress {
        let fabric = Fabric::InfiniBand as u16;
        PortAddress { fabric, datagram_queue_pair: 1, gid: [subnet; 16], ..Zeroable::zeroed() }
    }

    #[test]
    fn ports_pair_by_subnet_whatever_their_order() {
        let lower = roce(&["10.1.0.1/16", "10.2.0.1/16", "10.3.0.1/16"]);
        let higher = roce(&["10.2.0.2/16", "10.4.0.2/16", "10.1.0.2/16"]);
        assert_eq!(pair(&lower, &higher), [(0, 2), (1, 0)]);
    }

    #[test]
    fn a_routed_fabric_pairs_in_order() {
        let lower = roce(&["10.1.0.1/31", "10.2.0.1/31"]);
        let higher = roce(&["2001:db8::1/64", "10.1.0.3/31", "10.2.0.3/31"]);
        assert_eq!(pair(&lower, &higher), [(0, 1), (1, 2)]);
    }

    #[test]
    fn infiniband_ports_pair_only_within_their_subnet_and_fabric() {
        assert_eq!(
            pair(&[infiniband(1), infiniband(2)], &[infiniband(2), infiniband(3)]),
            [(1, 0)]
        );
        assert_eq!(pair(&[infiniband(0)], &roce(&["10.1.0.1/16"])), []);
    }

    #[test]
    fn a_malformed_address_has_no_ports() {
        let ports = roce(&["10.1.0.1/16", "10.2.0.1/16"]);
        let bytes: &[u8] = bytemuck::cast_slice(&ports);
        assert_eq!(PortAddress::decode(bytes), ports);
        assert_eq!(PortAddress::decode(&bytes[1..]), []);
    }
}
