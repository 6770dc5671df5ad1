//! The real messaging layer on a simulated network. docs/simulator.md explains it.

mod cases;
mod cluster;
mod garble;
mod history;
mod job;
mod memory;
mod model;
mod network;
mod program;
mod scale;
mod scenario;
mod transport;

use job::Job;
use scenario::{Faults, Scenario};
use std::ops::Range;
use std::panic::catch_unwind;

/// The seeds that `WEFT_SEEDS` names, as `FIRST..END` or as one number, or else the first `usual`.
fn seeds(usual: u64) -> Range<u64> {
    let Ok(text) = std::env::var("WEFT_SEEDS") else { return 0..usual };
    let number = |text: &str| text.parse::<u64>().expect("WEFT_SEEDS is SEED or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Runs `test` on each scenario, and says how to replay the first few on which it fails.
fn check_all(scenarios: impl Iterator<Item = Scenario>, test: fn(&mut Job)) {
    let fails = |scenario: &Scenario| catch_unwind(|| test(&mut Job::new(scenario))).is_err();
    let report = |scenario: Scenario| println!("WEFT_SEEDS={} replays {scenario:?}", scenario.seed);
    assert_eq!(scenarios.filter(fails).take(20).map(report).count(), 0, "some seeds failed");
}

#[test]
fn random_jobs_keep_the_rules() {
    check_all(seeds(1000).map(Scenario::random), |job| job.run_and_check());
}

#[test]
fn garbled_packets_cause_no_panic_and_no_stray_write() {
    let garbling = |seed| {
        let sound = Scenario::random(seed);
        let garbled = [10, 50, 300][seed as usize % 3];
        Scenario { faults: Faults { garbled, ..sound.faults }, ..sound }
    };
    check_all(seeds(600).map(garbling), |job| (0..2).for_each(|_| job.burst()));
}
