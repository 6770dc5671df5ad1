//! Two hosts joined by two rails: rank 0 has rxe0 and rxe2, and rank 1 has rxe1 and rxe3.

use weft_tests::{Job, Outcome};

use crate::{job, quietly, traffic};

const BOTH: &str = "rxe$PMI_RANK,rxe$((PMI_RANK + 2))";
const FIRST: &str = "rxe$PMI_RANK";

/// Runs a mode of the traffic program on these devices, with short time-outs.
fn run(devices: &str, arguments: &[&str]) -> Outcome {
    let choose = format!(r#"WEFT_MCA_btl_openib_if_include={devices} exec "$@""#);
    let job = job(2).mca("btl_openib_ib_timeout", "16").mca("btl_openib_peer_timeout", "4");
    job.args(["sh", "-c", &choose, "sh"]).arg(traffic()).args(arguments).run()
}

fn bytes_sent(interface: &str) -> u64 {
    let counter = format!("/sys/class/net/{interface}/statistics/tx_bytes");
    std::fs::read_to_string(counter).unwrap().trim().parse().unwrap()
}

/// Runs a stream in the middle of which `interface` starts to drop all that it should send.
fn stream_with_loss(devices: &str, interface: &str) -> Outcome {
    let outcome =
        run(devices, &["stream", &format!("tc qdisc add dev {interface} root netem loss 100%")]);
    Job::new("tc").args(["qdisc", "del", "dev", interface, "root"]).succeeds();
    outcome
}

#[track_caller]
fn survived_with_one_warning(outcome: Outcome) {
    let outcome = outcome.with_status(0).saying("warning");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

#[test]
fn a_long_message_is_striped_over_both_rails() {
    const BYTES: u64 = 8 << 20;
    let before = ["rdma0", "rdma2"].map(bytes_sent);
    // Traffic starts as soon as one rail is up, so only the later messages are sure of both.
    let length = BYTES.to_string();
    quietly(run(BOTH, &["exchange", &length, &length, &length]));
    for (after, before) in ["rdma0", "rdma2"].map(bytes_sent).into_iter().zip(before) {
        assert!(after - before > BYTES / 4, "a rail carried {} bytes", after - before);
    }
}

#[test]
fn a_stream_survives_a_rail_that_drops_packets() {
    survived_with_one_warning(stream_with_loss(BOTH, "rdma2"));
}

/// This has a guest to itself: rdma_cm is deaf on an rxe device whose link has once been down.
#[test]
fn a_stream_survives_a_link_that_goes_down() {
    survived_with_one_warning(run(BOTH, &["stream", "ip link set rdma1 down"]));
}

#[test]
fn the_loss_of_the_only_rail_names_the_peer_the_device_and_the_status() {
    let outcome = stream_with_loss(FIRST, "rdma0");
    assert_ne!(outcome.status, 0, "{outcome}");
    outcome.saying("has lost rank ").saying(":1 (GID ::ffff:192.168.100.").saying("(status 12");
}
