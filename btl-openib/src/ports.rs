//! Finding the ports that a job can use, and what each will run with.

use crate::config::{Config, OpenibParams, Supply, Tuning};
use crate::verbs::{self, Capacity, CmChannel, CmId, CompletionQueue, Device, Domain, QueuePair};
use crate::verbs::{Fabric, Gid, GidKind, Limits, PortState};
use if_addrs::{IfAddr, Interface};
use ipnet::IpNet;
use std::net::IpAddr;
use std::sync::Arc;

/// An active port, with a context of its own.
pub struct Port {
    pub domain: Arc<Domain>,
    pub number: u8,
    pub limits: Limits,
    pub state: PortState,
    pub tuning: Tuning,
    /// iWARP has no use for one.
    pub gid: Option<Gid>,
    /// What rdma_cm knows the port by, with the length of its subnet's prefix.
    pub ip: Option<IpNet>,
}

/// A port or a whole adapter that will not be used.
pub struct Unused {
    pub name: String,
    pub why: String,
}

/// Every port of the adapters that the parameters allow, in order of name.
pub fn survey(config: &Config<'_>) -> Vec<Result<Port, Unused>> {
    let mut names = Device::names();
    names.retain(|name| config.params.allows_device(name));
    names.sort();
    let mut found = Vec::new();
    for name in names {
        let mut last = 1;
        for number in 1.. {
            let port = Device::open(&name).map_err(String::from).and_then(|device| {
                let limits = device.limits()?;
                last = limits.ports;
                Port::examine(config, Arc::new(device), limits, number)
            });
            found.push(port.map_err(|why| Unused { name: format!("{name}:{number}"), why }));
            if number >= last {
                break;
            }
        }
    }
    found
}

impl Port {
    fn examine(
        config: &Config<'_>,
        device: Arc<Device>,
        limits: Limits,
        number: u8,
    ) -> Result<Self, String> {
        let (params, state) = (&config.params, device.port(number)?);
        let tuning = config.tuning(&limits, &state);
        if let Some(source) = &tuning.ignored_by {
            return Err(format!("ignore_device is set at {source}"));
        } else if !params.allows_port(device.name(), number) {
            return Err("btl_openib_if_include or _if_exclude leaves it out".to_owned());
        } else if state.fabric == Fabric::InfiniBand && !params.allow_ib {
            return Err("btl_openib_allow_ib is off".to_owned());
        } else if !state.active {
            return Err("the port is down".to_owned());
        }
        let gid = match state.fabric {
            Fabric::Iwarp => None,
            _ => Some(choose_gid(&device.gids(number)?, params)?),
        };
        let ip = match gid {
            Some(gid) if state.fabric == Fabric::Roce => routable_ip(&gid).map(|ip| {
                host_addresses().find(|net| net.addr() == ip).unwrap_or_else(|| ip.into())
            }),
            _ => bound_ip(device.name(), number, params),
        };
        if !params.allows_address(ip.map(|net| net.addr())) {
            return Err("btl_openib_ipaddr_include or _ipaddr_exclude leaves it out".to_owned());
        }
        Ok(Self { domain: Domain::new(&device)?, number, limits, state, tuning, gid, ip })
    }

    /// As in `btl_openib_if_include`.
    pub fn name(&self) -> String {
        format!("{}:{}", self.domain.device.name(), self.number)
    }

    /// Refuses receive queues that this port cannot have.
    pub fn check_queues(&self) -> Result<(), String> {
        let queues = &self.tuning.receive_queues;
        let refuse = |why: &str| {
            let (text, source, port) = (&queues.value, &queues.source, self.name());
            Err(format!("the receive queues {text} from {source} do not suit {port}: {why}"))
        };
        if queues.value.has_shared() && self.state.fabric == Fabric::Iwarp {
            return refuse("iWARP does not retry when a shared queue is empty; use P queues");
        }
        for (queue, number) in queues.value.iter().zip(1..) {
            let (needed, most) = match queue.supply {
                Supply::PerPeer { reserve, .. } => {
                    (queue.buffers + reserve, self.limits.queue_depth)
                }
                Supply::Shared { .. } => (queue.buffers, self.limits.shared_queue_depth),
            };
            if needed > most {
                return refuse(&format!(
                    "queue {number} needs {needed} entries, and it has {most}"
                ));
            }
        }
        Ok(())
    }

    /// The most inline bytes that the adapter accepts, up to what was asked for.
    pub fn inline_bytes(&self) -> verbs::Result<u32> {
        let asked = self.tuning.max_inline_data.value.unwrap_or(256);
        let completions = CompletionQueue::new(&self.domain.device, 2)?;
        let accepts = |&inline_bytes: &u32| {
            let capacity = Capacity { sends: 1, receives: 1, inline_bytes };
            QueuePair::reliable(&self.domain, &completions, None, capacity).is_ok()
        };
        let usual = [512, 256, 192, 128, 96, 64, 48, 32].into_iter().filter(|&size| size < asked);
        Ok([asked].into_iter().chain(usual).find(accepts).unwrap_or(0))
    }
}

/// The address that a RoCE v2 entry stands for, unless it is only good on one link.
fn routable_ip(gid: &Gid) -> Option<IpAddr> {
    let routable = gid.kind == GidKind::RoceV2 && !gid.value.is_unicast_link_local();
    routable.then(|| gid.value.to_canonical())
}

/// Ports list their link-local entries first, so the first is seldom the right one.
fn choose_gid(table: &[Gid], params: &OpenibParams) -> Result<Gid, String> {
    if let Some(index) = params.gid_index {
        let entry = table.iter().find(|gid| gid.index == index);
        return entry.copied().ok_or_else(|| {
            let used: Vec<_> = table.iter().map(|gid| gid.index).collect();
            format!("btl_openib_gid_index is {index}, but the entries in use are {used:?}")
        });
    }
    let drawbacks = |gid: &&Gid| {
        let ip = routable_ip(gid);
        let ipv4 = ip.is_some_and(|ip| ip.is_ipv4());
        (!params.allows_address(ip), ip.is_none(), !ipv4, gid.kind != GidKind::RoceV2, gid.index)
    };
    table.iter().min_by_key(drawbacks).copied().ok_or_else(|| "it has no GID".to_owned())
}

/// The host's addresses that a peer could use.
fn host_addresses() -> impl Iterator<Item = IpNet> {
    let usable = |found: &Interface| !found.is_loopback() && !found.is_link_local();
    if_addrs::get_if_addrs().into_iter().flatten().filter(usable).filter_map(|found| {
        let (IfAddr::V4(if_addrs::Ifv4Addr { prefixlen, .. })
        | IfAddr::V6(if_addrs::Ifv6Addr { prefixlen, .. })) = found.addr;
        IpNet::new(found.ip(), prefixlen).ok()
    })
}

/// An address that rdma_cm takes to mean this port. Only it knows, for IPoIB and iWARP.
fn bound_ip(device: &str, port: u8, params: &OpenibParams) -> Option<IpNet> {
    let channel = CmChannel::new().ok()?;
    let lands_here = |net: &IpNet| {
        CmId::new(&channel).is_ok_and(|id| {
            id.bind((net.addr(), 0).into()).is_ok() && id.place() == Some((device.to_owned(), port))
        })
    };
    let drawbacks = |net: &IpNet| (!params.allows_address(Some(net.addr())), net.addr().is_ipv6());
    host_addresses().filter(lands_here).min_by_key(drawbacks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use weft_mca::Settings;

    /// The index chosen from a table like that of a ConnectX port with three addresses.
    fn chosen(entries: usize, pairs: &[(&str, &str)]) -> Result<u8, String> {
        let addresses = ["fe80::1", "2001:db8::1", "::ffff:10.1.0.1", "::ffff:10.2.0.1"];
        let both = |text: &str| {
            let value = text.parse().unwrap();
            [(GidKind::RoceV1, value), (GidKind::RoceV2, value)]
        };
        let table = addresses.into_iter().flat_map(both).take(entries).zip(0..);
        let table: Vec<_> =
            table.map(|((kind, value), index)| Gid { index, kind, value }).collect();
        let params = OpenibParams::read(&Settings::from_pairs(pairs.to_vec())).unwrap();
        choose_gid(&table, &params).map(|gid| gid.index)
    }

    #[test]
    fn a_routable_v2_gid_is_chosen_over_those_listed_first() {
        assert_eq!([2, 4, 8].map(|entries| chosen(entries, &[])), [Ok(1), Ok(3), Ok(5)]);
    }

    #[test]
    fn the_user_may_choose_by_index_or_by_subnet() {
        assert_eq!(chosen(8, &[("btl_openib_gid_index", "0")]), Ok(0));
        assert_eq!(chosen(8, &[("btl_openib_ipaddr_include", "10.2.0.0/16")]), Ok(7));
        assert!(chosen(2, &[("btl_openib_gid_index", "3")]).unwrap_err().contains("[0, 1]"));
    }
}
