//! `weft run`: starts a job's ranks on this host, or hands the job to a cluster's own launcher.

mod binding;
mod command_line;
mod error;
mod handoff;
mod hosts;
mod local;
mod options;
mod placement;
mod plan;

use std::ffi::OsString;
use std::io;
use std::process::Command;

pub use error::Error;
pub use handoff::{BECOME_RANK, become_rank};
pub use options::Options;

use crate::Outcome;
use placement::Placement;
use plan::Plan;

pub fn run(words: &[OsString]) -> Outcome {
    let (job, programs) = command_line::parse(words).unwrap_or_else(|mistake| mistake.exit());
    let settings = weft_mca::Settings::for_launch(job.parameters(), job.tune.clone())?;
    weft_comm::transports::check(&settings)?;
    let placement = Placement::new(&job, &programs)?;
    let plan = Plan::new(&job, programs, &placement, settings.environment())?;
    if placement.is_local() && job.via.is_none() {
        Ok(local::run(&job, &plan)?)
    } else {
        Err(handoff::exec(&job, &plan, &placement).into())
    }
}

/// A command that runs this executable as `ranks` local ranks. Arguments added to it go to them.
pub fn own_ranks(ranks: u32, parameters: &[(&str, &str)]) -> io::Result<Command> {
    let own_path = std::env::current_exe()?;
    let mut command = Command::new(&own_path);
    command.args(["run", "--host", "localhost", "-n", &ranks.to_string()]);
    command.args(parameters.iter().flat_map(|&(name, value)| ["--mca", name, value]));
    command.arg(own_path);
    Ok(command)
}
