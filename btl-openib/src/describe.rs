//! Each port and what it would run with, for `weft info`.

use crate::config::Sourced;
use crate::ports::{Port, Unused};
use crate::verbs::GidKind;
use weft_btl::{Device, Fact};

pub fn describe(found: Result<Port, Unused>) -> Device {
    match found {
        Ok(port) => Device { name: port.name(), facts: facts(&port) },
        Err(Unused { name, why }) => Device { name, facts: vec![fact("unused", why, "")] },
    }
}

fn facts(port: &Port) -> Vec<Fact> {
    let tuning = &port.tuning;
    let mut facts = vec![
        fact("fabric", port.state.fabric, ""),
        fact("vendor_id", format!("{:#x}", port.limits.vendor_id), ""),
        fact("vendor_part_id", port.limits.part_id, ""),
        fact("bandwidth", port.state.megabits, "the port"),
    ];
    facts.extend(port.ip.map(|ip| fact("address", ip, "")));
    facts.extend(port.gid.map(|gid| {
        let kind = match gid.kind {
            GidKind::InfiniBand => "InfiniBand",
            GidKind::RoceV1 => "RoCE v1",
            GidKind::RoceV2 => "RoCE v2",
        };
        fact("gid", format!("{} ({kind}, index {})", gid.value, gid.index), "")
    }));
    let eager = tuning.use_eager_rdma.value.map_or("auto".to_owned(), |on| on.to_string());
    facts.extend([
        fact("mtu", tuning.mtu.value, &tuning.mtu.source),
        inline(port),
        fact("use_eager_rdma", eager, &tuning.use_eager_rdma.source),
        fact("receive_queues", &tuning.receive_queues.value, &tuning.receive_queues.source),
        fact("split_reads", tuning.split_reads.value, &tuning.split_reads.source),
    ]);
    facts.extend(port.check_queues().err().map(|why| fact("unused", why, "")));
    facts
}

fn inline(port: &Port) -> Fact {
    let Sourced { value: asked, source } = &port.tuning.max_inline_data;
    match port.inline_bytes() {
        Ok(bytes) if Some(bytes) == *asked => fact("max_inline_data", bytes, source),
        Ok(bytes) => fact("max_inline_data", bytes, "a trial"),
        Err(error) => fact("max_inline_data", error, "a trial"),
    }
}

fn fact(name: &str, value: impl ToString, source: &str) -> Fact {
    Fact { name: name.to_owned(), value: value.to_string(), source: source.to_owned() }
}
