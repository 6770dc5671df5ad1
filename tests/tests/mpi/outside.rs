//! The quick part of `make conformance`.

use weft_tests::suites::{self, Library, Verdict, judge};

use crate::transports;

/// Runs a suite, but for the runs whose names hold one of `slow`.
fn passes(suite: &str, slow: &[&str]) {
    let mut runs = suites::runs(suite);
    runs.retain(|run| !slow.iter().any(|part| run.name.contains(part)));
    assert!(!runs.is_empty());
    for transport in transports() {
        for run in &runs {
            if let Verdict::Failed(report) = judge(run, Library::Weft(&transport), 300) {
                panic!("{} failed on {transport}: {report}", run.name);
            }
        }
    }
}

#[test]
fn netpipe_passes_its_integrity_check() {
    passes("netpipe", &[]);
}

#[test]
fn mpich_point_to_point_tests_pass() {
    let slow = ["large_message", "sendflood", "bsendpending", "sendrecv3", "eagerdt", "scancel 2"];
    passes("mpich/pt2pt", &slow);
}

#[test]
fn mpi4py_point_to_point_tests_pass_on_two_ranks() {
    passes("mpi4py/p2p", &[" 1", " 3", "p2p_buf 2"]);
}

#[test]
fn mpich_attribute_info_and_group_tests_pass() {
    for list in ["mpich/attr", "mpich/info", "mpich/group"] {
        passes(list, &[]);
    }
}

#[test]
fn hpc_challenge_succeeds() {
    passes("hpcc", &[]);
}
