//! TCP between hosts: choosing addresses, failing clearly, and keeping strangers out.

mod addressing;
mod cluster;
mod failures;
mod one_host;

use std::path::PathBuf;

/// A working network for a `Cluster`.
const FABRIC: &str = "network fabric 10.0.0.@/24";

/// Two of them.
const TWO_FABRICS: &str = "network left 10.1.0.@/24; network right 10.2.0.@/24";

const MIB: u64 = 1 << 20;

fn traffic() -> PathBuf {
    weft_tests::compile("tcp_traffic")
}
