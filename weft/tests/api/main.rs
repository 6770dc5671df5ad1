//! The Rust API, through real processes. `WEFT_TEST_BTL` lists the transports, by default `sm,tcp`.

#![forbid(unsafe_code)]

mod active;
mod collectives;
mod completion;
mod endings;
mod messages;
mod one_sided;
mod tasks;
mod tour;

use rustix::process::{Signal, getpid, kill_process};
use std::time::{Duration, Instant};
use weft::testing::Job;
use weft::{AnyError, Weft};

type Outcome = Result<(), AnyError>;

/// Far longer than anything here should take.
const LONG: Duration = Duration::from_secs(100);
/// Long enough for a waiter to have fallen asleep.
const PAUSE: Duration = Duration::from_millis(30);
/// In bytes: one for every protocol of every transport, and the edges of short active messages.
const LENGTHS: [usize; 8] = [0, 1, 33, 4096, 4097, 20_000, 150_001, 1_100_000];

fn jobs(ranks: u32) -> Vec<Job> {
    let transports = std::env::var("WEFT_TEST_BTL").unwrap_or("sm,tcp".into());
    transports.split(',').map(|btl| Job::new(ranks).mca("btl", &format!("{btl},self"))).collect()
}

#[track_caller]
fn on_each_transport(ranks: u32, body: impl Fn(&Weft) -> Outcome) {
    with_parameters(ranks, &[], body);
}

#[track_caller]
fn with_parameters(ranks: u32, parameters: &[(&str, &str)], body: impl Fn(&Weft) -> Outcome) {
    for job in jobs(ranks) {
        parameters.iter().fold(job, |job, (name, value)| job.mca(name, value)).run(&body);
    }
}

const POLLING: &[(&str, &str)] = &[("pml_ob1_progress_mode", "polling")];

#[track_caller]
fn in_both_modes(ranks: u32, body: impl Fn(&Weft) -> Outcome) {
    on_each_transport(ranks, &body);
    with_parameters(ranks, POLLING, &body);
}

/// Bytes that differ with their place and with `seed`.
fn pattern(len: usize, seed: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter((0..251).map(|at| (at + seed) as u8)).repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

/// Makes no call into Weft until `is_done`.
#[track_caller]
fn compute_until(is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < LONG, "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn die() -> ! {
    kill_process(getpid(), Signal::KILL).unwrap();
    unreachable!("the signal cannot be caught");
}
