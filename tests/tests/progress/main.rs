//! Whole jobs that wait, compute, flood one another, run threads and lose ranks.

mod failures;
mod flow;
mod sandbox;
mod waiting;

use weft_tests::{Job, compile, mpirun, scratch};

const TRANSPORTS: [&str; 2] = ["sm", "tcp"];

fn over(transport: &str, ranks: u32) -> Job {
    mpirun(ranks).mca("btl", &format!("{transport},self")).limit(300)
}

/// Runs a self-checking program in an empty directory, and shows the figures that it prints.
#[track_caller]
fn passes(job: Job, program: &str, arguments: &[&str]) {
    let directory = scratch();
    print!("{}", job.arg(compile(program)).args(arguments).in_directory(&directory).succeeds());
}

#[track_caller]
fn passes_everywhere(ranks: u32, program: &str, arguments: &[&str]) {
    for transport in TRANSPORTS {
        passes(over(transport, ranks), program, arguments);
    }
}
