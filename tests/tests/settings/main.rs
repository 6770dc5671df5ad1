//! Parameters, plugins and `weft info`, as a user of an installation meets them.

mod info;
mod jobs;
mod plugins;

use std::path::PathBuf;
use weft_tests::{Job, bin, compile};

/// Keeps the user's own parameter files out of a test.
fn homeless(job: Job) -> Job {
    job.env("HOME", "/nonexistent")
}

fn mpirun(ranks: u32) -> Job {
    homeless(weft_tests::mpirun(ranks))
}

fn weft_info(flags: &str) -> Job {
    homeless(Job::new(bin("weft"))).arg("info").args(flags.split_whitespace())
}

fn probe() -> PathBuf {
    compile("settings_probe")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

/// The transport that `btl_base_verbose` says serves `peer` for rank 0.
#[track_caller]
fn route(log: &str, peer: u32) -> &str {
    let stem = format!("weft: rank 0: rank 0 reaches rank {peer} by ");
    log.lines()
        .find_map(|line| line.strip_prefix(&stem))
        .unwrap_or_else(|| panic!("no route in:\n{log}"))
}
