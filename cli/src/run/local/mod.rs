//! Runs a job on this host.
//!
//! The launcher is two processes. The *front* is the one that the user started, and only passes
//! signals on. Its child, the *supervisor*, starts the ranks and serves them. Each adopts orphans,
//! so whichever is killed, the other finds and ends all that the job has started.

mod descendants;
mod events;
mod front;
mod lines;
mod output;
mod spawn;
mod stats;
mod supervisor;

use std::process::ExitCode;

use super::Error;
use super::options::JobOptions;
use super::plan::Plan;

pub fn run(job: &JobOptions, plan: &Plan) -> Result<ExitCode, Error> {
    let spawner = spawn::Spawner::new(job, plan)?;
    match front::split()? {
        front::Role::Front(front) => front.wait(),
        front::Role::Supervisor(lifeline) => supervisor::run(job, spawner, lifeline),
    }
}
