//! TCP over loopback, in a network namespace with nothing else in it.

use crate::traffic;
use weft_tests::{Job, Outcome, compile_with, mpirun, scratch};

fn two_ranks() -> Job {
    mpirun(2).mca("btl", "tcp,self").mca("btl_tcp_port_min_v4", "4000").isolated()
}

fn starve(arguments: &[&str]) -> Outcome {
    let directory = scratch();
    two_ranks().arg(traffic()).arg("starve").args(arguments).in_directory(&directory).run()
}

#[test]
fn a_local_job_listens_on_loopback_alone() {
    let printed = two_ranks().arg(traffic()).args(["run", "ss -Hltn"]).succeeds();
    let mut found: Vec<_> =
        printed.lines().filter_map(|line| line.split_whitespace().nth(3)).collect();
    found.sort_unstable();
    assert_eq!(found, ["127.0.0.1:4000", "127.0.0.1:4001"]);
}

#[test]
fn a_local_job_asks_no_resolver() {
    let outcome = two_ranks().arg(compile_with("no_resolver", &["-rdynamic"])).run();
    assert!(outcome.status == 0 && outcome.stderr.is_empty(), "{outcome}");
}

#[test]
fn strangers_on_the_jobs_ports_do_no_harm() {
    let strangers = r#"
        ulimit -Sn 2500
        for port in 4000 4001; do
            door=/dev/tcp/127.0.0.1/$port
            : >$door
            seq 1000 >$door || true
            exec {stalled}<>$door
            printf Wft2 >&$stalled
            for _ in $(seq 1000); do exec {held}<>$door; done
            # Pending handshakes are capped, so the job must have hung up on the oldest.
            cat <&$stalled
        done 2>/dev/null"#;
    let outcome = two_ranks()
        .mca("btl_tcp_connect_timeout", "3600")
        .arg(traffic())
        .args(["chatter", r#"bash -ec "$STRANGERS""#])
        .env("STRANGERS", strangers)
        .run();
    assert!(outcome.status == 0 && outcome.stderr.is_empty(), "{outcome}");
}

#[test]
fn a_rank_out_of_descriptors_raises_its_soft_limit() {
    starve(&["soft", "0", "1"]).with_status(0);
}

#[test]
fn a_rank_at_its_hard_limit_of_descriptors_is_named_with_the_cure() {
    for (rank, cause) in [("0", "Too many open files"), ("1", "run out of file descriptors")] {
        starve(&["hard", rank]).with_status(1).saying(cause).saying("ulimit -n");
    }
}
