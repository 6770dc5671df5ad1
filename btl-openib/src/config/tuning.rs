//! The values that one port runs with: a parameter beats the adapter's section, which beats
//! `[default]`, which beats what the adapter itself suggests.

use super::ini::Values;
use super::{Config, OpenibParams, Queues};
use crate::verbs::{Fabric, Limits, PortState};
use weft_mca::Value;

/// Receive memory does not grow with the number of peers, and starts at 2.5 MiB.
const SHARED_QUEUES: &str = "S,4096,1024,1008,112,128:S,65536,256,248,32,32";
/// For adapters that have no shared queues, or no retry when one is empty.
const PER_PEER_QUEUES: &str = "P,4096,64:P,65536,16";

/// A value, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sourced<T> {
    pub value: T,
    pub source: String,
}

impl<T> Sourced<T> {
    pub fn new(value: T, source: impl Into<String>) -> Self {
        Self { value, source: source.into() }
    }
}

#[derive(Clone, Debug)]
pub struct Tuning {
    pub mtu: Sourced<u32>,
    /// `None` leaves it to each queue pair's answer.
    pub use_eager_rdma: Sourced<Option<bool>>,
    /// `None` leaves it to a trial.
    pub max_inline_data: Sourced<Option<u32>>,
    pub receive_queues: Sourced<Queues>,
    pub split_reads: Sourced<bool>,
    /// Where it says that the adapter is to be left alone.
    pub ignored_by: Option<String>,
}

impl Config<'_> {
    pub fn tuning(&self, limits: &Limits, port: &PortState) -> Tuning {
        let values = self.explicit().or(self.adapters.values(limits.vendor_id, limits.part_id));
        let shares = port.fabric != Fabric::Iwarp && limits.shared_queue_depth >= 1024;
        let queues = Queues::parse(if shares { SHARED_QUEUES } else { PER_PEER_QUEUES });
        let queues = Sourced::new(queues.expect("the default queues are valid"), "default");
        Tuning {
            mtu: (values.mtu.filter(|mtu| mtu.value <= port.mtu))
                .unwrap_or_else(|| Sourced::new(port.mtu, "the port")),
            use_eager_rdma: values.use_eager_rdma.unwrap_or(Sourced::new(None, "default")),
            max_inline_data: values.max_inline_data.unwrap_or(Sourced::new(None, "default")),
            receive_queues: values.receive_queues.unwrap_or(queues),
            split_reads: values.split_reads.unwrap_or(Sourced::new(false, "default")),
            ignored_by: values.ignore_device.filter(|set| set.value).map(|set| set.source),
        }
    }

    fn explicit(&self) -> Values {
        let params = &self.params;
        Values {
            mtu: params.mtu.and_then(|mtu| self.if_set("mtu", mtu.bytes())),
            use_eager_rdma: params
                .use_eager_rdma
                .and_then(|on| self.if_set("use_eager_rdma", Some(on))),
            max_inline_data: self.if_set("max_inline_data", params.max_inline_data),
            receive_queues: (params.receive_queues.clone())
                .and_then(|queues| self.if_set("receive_queues", queues)),
            split_reads: params.split_reads.and_then(|on| self.if_set("split_reads", on)),
            ignore_device: None,
        }
    }

    fn if_set<T>(&self, name: &str, value: T) -> Option<Sourced<T>> {
        let origin = OpenibParams::origin(self.settings, &format!("btl_openib_{name}"))?;
        Some(Sourced::new(value, origin.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use weft_mca::Settings;

    const CONNECTX_5: u32 = 4119;

    fn tuning(part_id: u32, fabric: Fabric, pairs: &[(&str, &str)]) -> Tuning {
        let limits = Limits {
            vendor_id: 0x2c9,
            part_id,
            ports: 1,
            queue_depth: 16_384,
            shared_queue_depth: 16_384,
            completions: 65_536,
            reads: 16,
        };
        let port =
            PortState { active: true, fabric, lid: 1, mtu: 2048, longest_message: 1, megabits: 1 };
        Config::read(&Settings::from_pairs(pairs.to_vec())).unwrap().tuning(&limits, &port)
    }

    #[test]
    fn a_parameter_beats_the_file_even_when_set_to_its_default() {
        let from_file = tuning(CONNECTX_5, Fabric::InfiniBand, &[]);
        assert_eq!(from_file.max_inline_data.value, Some(256));
        assert!(from_file.max_inline_data.source.contains("device-params.ini:"));
        let pairs = [("btl_openib_max_inline_data", "-1"), ("btl_openib_use_eager_rdma", "0")];
        let explicit = tuning(CONNECTX_5, Fabric::InfiniBand, &pairs);
        assert_eq!(explicit.max_inline_data, Sourced::new(None, "API"));
        assert_eq!(explicit.use_eager_rdma, Sourced::new(Some(false), "API"));
    }

    #[test]
    fn the_port_caps_the_mtu() {
        assert_eq!(tuning(CONNECTX_5, Fabric::Roce, &[]).mtu, Sourced::new(2048, "the port"));
        assert_eq!(tuning(CONNECTX_5, Fabric::Roce, &[("btl_openib_mtu", "1k")]).mtu.value, 1024);
    }

    #[test]
    fn an_unknown_adapter_gets_queues_that_suit_its_fabric() {
        assert!(tuning(1, Fabric::Roce, &[]).receive_queues.value.has_shared());
        assert!(!tuning(1, Fabric::Iwarp, &[]).receive_queues.value.has_shared());
    }
}
