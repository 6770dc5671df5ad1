//! Finding the way to a peer.

use crate::cluster::{Cluster, received};
use crate::{FABRIC, MIB, TWO_FABRICS, traffic};
use std::collections::BTreeSet;
use weft_tests::{Outcome, compile};

/// Exchanges 8 bytes and then `mib` MiB between all ranks, which must go without a word.
fn exchange(cluster: Cluster, mib: u64) -> Outcome {
    let outcome = cluster.run(&traffic(), &["exchange", "8", &(mib * MIB).to_string()]);
    assert!(outcome.status == 0 && outcome.stderr.is_empty(), "{outcome}");
    outcome
}

/// The transports that `btl_base_verbose` names for one pair.
fn transports(outcome: &Outcome, from: u32, to: u32) -> BTreeSet<&str> {
    let start = format!("rank {from} reaches rank {to} by ");
    outcome.stderr.lines().filter_map(|line| Some(line.split_once(&start)?.1)).collect()
}

#[test]
fn eight_ranks_on_four_misleading_hosts_use_the_right_transports() {
    let outcome = Cluster::new(4, 2, &format!("misleading; {FABRIC}"))
        .mca("btl_base_verbose", "100")
        .run(&traffic(), &["exchange", "0", "8", "70000", "1000000"])
        .with_status(0);
    for (from, to) in (0..8).flat_map(|from| (0..8).map(move |to| (from, to))) {
        let expected = match from % 4 == to % 4 {
            true if from == to => "self",
            true => "sm",
            false => "tcp",
        };
        assert_eq!(transports(&outcome, from, to), [expected].into(), "{from} to {to}: {outcome}");
    }
    assert!(received(&outcome, "fabric") > 12_000_000);
}

#[test]
fn eight_ranks_on_four_misleading_hosts_pass_the_collective_programs() {
    for program in ["coll/movement", "coll/reductions"] {
        let cluster = Cluster::new(4, 2, &format!("misleading; {FABRIC}"));
        let outcome = cluster.run(&compile(program), &[]).with_status(0);
        assert!(outcome.stdout.contains("passed") && outcome.stderr.is_empty(), "{outcome}");
    }
}

#[test]
fn the_point_to_point_programs_pass_over_two_rails() {
    for program in ["requests", "cancel", "truncation", "datatypes"] {
        let cluster = Cluster::new(2, 1, &format!("misleading; {TWO_FABRICS}"));
        cluster.run(&compile(program), &[]).with_status(0);
    }
}

#[test]
fn misleading_interfaces_need_no_flags() {
    let outcome = exchange(Cluster::new(2, 1, &format!("misleading; {FABRIC}")), 64);
    assert!(received(&outcome, "fabric") > 64 * MIB);
}

#[test]
fn a_routed_path_is_found_behind_a_subnet_that_drops_packets() {
    // With fixed ports, the address that leads back to the caller's host finds a rank listening.
    let cluster =
        Cluster::new(2, 2, "misleading; routed uplink").mca("btl_tcp_port_min_v4", "4000");
    assert!(received(&exchange(cluster, 1), "uplink") > 4 * MIB);
}

#[test]
fn two_good_networks_share_a_long_message() {
    let outcome = exchange(Cluster::new(2, 1, TWO_FABRICS), 64);
    assert!(received(&outcome, "left").min(received(&outcome, "right")) > 16 * MIB, "{outcome}");
}

#[test]
fn interfaces_are_included_and_excluded_by_name_or_block() {
    for (name, value) in [
        ("btl_tcp_if_include", "right"),
        ("btl_tcp_if_include", "absent0,10.2.0.0/16"),
        ("btl_tcp_if_exclude", "lo,left"),
        ("btl_tcp_if_exclude", "10.1.0.0/24"),
    ] {
        let outcome = exchange(Cluster::new(2, 1, TWO_FABRICS).mca(name, value), 4);
        assert!(received(&outcome, "right") > 4 * MIB, "{outcome}");
        assert!(received(&outcome, "left") < MIB / 16, "{outcome}");
    }
}

#[test]
fn ipv6_works_alone_and_either_version_can_be_turned_off() {
    exchange(Cluster::new(2, 2, "network six fd00::@/64").mca("btl", "tcp,self"), 1);
    for (family, used, unused) in [("4", "six", "fabric"), ("6", "fabric", "six")] {
        let cluster = Cluster::new(2, 1, &format!("{FABRIC}; network six fd00::@/64"));
        let outcome = exchange(cluster.mca("btl_tcp_disable_family", family), 4);
        assert!(received(&outcome, used) > 4 * MIB && received(&outcome, unused) < MIB / 16);
    }
}

#[test]
fn ranks_listen_only_in_the_port_ranges() {
    let outcome = Cluster::new(2, 2, "network fabric 10.0.0.@/24 fd00::@/64")
        .mca("btl_tcp_port_min_v4", "4000")
        .mca("btl_tcp_port_range_v4", "2")
        .mca("btl_tcp_port_min_v6", "6000")
        .mca("btl_tcp_port_range_v6", "2")
        .run(&traffic(), &["run", "ss -Hltn"])
        .with_status(0);
    let listeners = outcome.stdout.lines().filter(|line| line.starts_with("LISTEN"));
    let found: BTreeSet<_> = listeners.filter_map(|line| line.split_whitespace().nth(3)).collect();
    assert_eq!(found, ["0.0.0.0:4000", "0.0.0.0:4001", "[::]:6000", "[::]:6001"].into());
}

#[test]
fn first_contact_from_every_thread_at_once_loses_nothing() {
    let rounds: u64 = std::env::var("WEFT_TEST_ROUNDS").map_or(3, |text| text.parse().unwrap());
    let wiring = "network left 10.1.0.@/24 fd00::@/64; network right 10.2.0.@/24";
    let repeated = format!(r#"{wiring}; for _ in $(seq 2 {rounds}); do "$@"; done"#);
    let cluster = Cluster::new(4, 4, &repeated).limit(120 + 5 * rounds);
    let outcome = cluster.mca("btl", "tcp,self").run(&traffic(), &["storm"]);
    assert!(outcome.status == 0 && outcome.stderr.is_empty(), "{outcome}");
}
