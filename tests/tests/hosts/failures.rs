//! Peers that cannot be reached, or that stop being reachable.

use crate::cluster::Cluster;
use crate::{FABRIC, TWO_FABRICS, traffic};
use weft_tests::Outcome;

#[track_caller]
fn failed(outcome: Outcome) -> Outcome {
    assert_ne!(outcome.status, 0, "{outcome}");
    outcome
}

/// A command with which a rank makes the switch drop all that the second host sends or is sent.
fn unplug(network: &str) -> String {
    format!("nsenter --net=/run/netns/switch ip link set {network}-2 nomaster")
}

fn send_once(wiring: &str) -> Outcome {
    let cluster = Cluster::new(2, 1, wiring).mca("btl_tcp_port_min_v4", "4000");
    failed(cluster.mca("btl_tcp_connect_timeout", "1").run(&traffic(), &["once"])).saying("rank 1")
}

#[test]
fn addresses_that_drop_packets_are_each_named() {
    send_once("container_bridge; black_hole left 10.1.0.@/24; black_hole right 10.2.0.@/24")
        .saying("10.1.0.2:400")
        .saying("10.2.0.2:400")
        .saying("no answer in 1 s")
        .saying("172.17.0.1: this host has that address too");
}

#[test]
fn addresses_that_refuse_are_each_named() {
    // The switch answers for the second host's addresses, and has nothing listening.
    let wiring = "cable left 10.1.0.@/24; cable right 10.2.@.2/24; \
        ip address add 10.1.0.2/24 dev left-1";
    send_once(wiring)
        .saying(": Connection refused")
        .saying("10.1.0.2:400")
        .saying(": Network is unreachable")
        .saying("10.2.2.2:400");
}

#[test]
fn a_host_that_goes_silent_is_noticed_idle_or_in_mid_transfer() {
    for activity in ["wait", "stream"] {
        let cluster = Cluster::new(2, 1, FABRIC).mca("btl_tcp_peer_timeout", "2");
        failed(cluster.run(&traffic(), &[activity, &unplug("fabric")]))
            .saying("tcp link to 10.0.0.")
            .saying("has not answered for 2 s (btl_tcp_peer_timeout)");
    }
}

#[test]
fn a_stream_survives_the_loss_of_one_of_two_networks_with_one_warning() {
    for fault in [unplug("left"), "ip link set right down".to_owned()] {
        let cluster = Cluster::new(2, 1, TWO_FABRICS).mca("btl_tcp_peer_timeout", "2");
        let outcome = cluster.run(&traffic(), &["stream", &fault]).with_status(0).saying("warning");
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}
