//! Ranks that die in the middle of a protocol, or run out of descriptors.

use crate::{TRANSPORTS, over};
use weft_tests::{compile, scratch};

const KILLED: i32 = 128 + 9;
const STEPS: [&str; 9] = [
    "stranger",
    "stranger-addressed",
    "idle",
    "unmatched-synchronous",
    "unmatched-long",
    "starved",
    "receiving",
    "offered",
    "sending",
];

#[test]
fn a_death_at_any_step_ends_the_job_and_names_the_rank() {
    // Rank 0 brings about the death in "offered", and expects to outlive it.
    for step in STEPS.into_iter().filter(|&step| step != "offered") {
        for transport in TRANSPORTS {
            let job = over(transport, 3).arg(compile("peer_death")).args(["fatal", step]);
            job.run().with_status(KILLED).saying("rank 2");
        }
    }
}

#[test]
fn survivors_see_errors_and_go_on_after_a_death_at_any_step_of_any_protocol() {
    let ways = [("send", "polling"), ("send,put", "interrupt"), ("send,put,get", "polling")];
    for (transport, (flags, mode)) in
        TRANSPORTS.into_iter().flat_map(|it| ways.map(|way| (it, way)))
    {
        let outcome = over(transport, 2 + STEPS.len() as u32)
            .mca(&format!("btl_{transport}_flags"), flags)
            .mca("pml_ob1_progress_mode", mode)
            .mca("pml_ob1_unexpected_budget", "1k")
            .arg("--keep-going")
            .arg(compile("peer_death"))
            .arg("return")
            .args(STEPS)
            .run()
            .with_status(KILLED);
        print!("{transport}, {flags}:\n{}", outcome.stdout);
        let count = |word| outcome.stdout.matches(word).count();
        assert_eq!((count("outlived"), count("finished")), (STEPS.len(), 2), "{outcome}");
    }
}

#[test]
fn shared_memory_without_descriptors_falls_back_or_names_the_cure() {
    let starve = |transports, limit, rank| {
        let directory = scratch();
        let job = over(transports, 2).isolated().in_directory(&directory);
        job.arg(compile("tcp_traffic")).args(["starve", limit, rank]).run()
    };
    for rank in ["0", "1"] {
        starve("sm,tcp", "soft", rank).with_status(0);
        starve("sm", "hard", rank).with_status(1).saying("ulimit -n");
    }
}
