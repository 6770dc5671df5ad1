//! The options of `weft run`, under Open MPI's names and Hydra's.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, ValueEnum, ValueHint, value_parser};

use super::binding::{BindTo, Mapping};
use super::hosts::Host;
use weft_rte::CpuList;

const EXAMPLES: &str = "\
Long options also work with one dash, as in -np 4.

Examples:
  weft run -n 4 ./ring                        Four ranks on this host
  weft run -n 2 --mca btl tcp,self ./ring     Over TCP only
  weft run -n 1 ./boss : -n 7 ./worker        Two programs in one job
  weft run -n 8 --bind-to core ./ring         Each rank on a core of its own
  weft run --hostfile hosts ./ring            A rank in each slot of many hosts";

/// Start a job (also installed as mpirun and mpiexec)
#[derive(Parser)]
#[command(name = "weft", version, after_help = EXAMPLES)]
#[command(override_usage = "weft run [OPTIONS] PROGRAM [ARG]... [: [OPTIONS] PROGRAM [ARG]...]...")]
pub struct Options {
    #[command(flatten)]
    pub program: ProgramOptions,
    #[command(flatten)]
    pub job: JobOptions,
}

/// What may differ among the programs of one job.
#[derive(Args)]
#[command(next_help_heading = "For one program", args_override_self = true)]
pub struct ProgramOptions {
    /// How many ranks to start [default: one for each slot, or each core]
    #[arg(short = 'n', long = "np", short_alias = 'c', alias = "n", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=weft_rte::MAX_RANKS.into()))]
    pub ranks: Option<u32>,
    /// Hosts to run on, as in a,b:4
    #[arg(short = 'H', long, alias = "hosts", value_delimiter = ',', value_name = "LIST")]
    pub host: Vec<Host>,
    /// A file of hosts, with lines such as `a slots=4` or `a:4`
    #[arg(short = 'f', long, alias = "machinefile", value_name = "FILE", conflicts_with = "host")]
    pub hostfile: Option<PathBuf>,
    /// Set a variable. Those before the first program reach every program
    #[arg(short = 'x', value_name = "NAME[=VALUE]")]
    pub export: Vec<OsString>,
    /// Set a variable for this program alone
    #[arg(long, num_args = 2, allow_hyphen_values = true, value_names = ["NAME", "VALUE"])]
    pub env: Vec<OsString>,
    /// The directory that the ranks start in
    #[arg(long, alias = "wd", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub wdir: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
#[command(next_help_heading = "For the whole job", args_override_self = true)]
pub struct JobOptions {
    /// Set a parameter; `weft info --all` lists them
    #[arg(long, alias = "gmca", num_args = 2, allow_hyphen_values = true)]
    #[arg(value_names = ["NAME", "VALUE"])]
    mca: Vec<String>,
    /// Read parameters from files, of which the leftmost wins
    #[arg(long, alias = "am", value_name = "FILES", value_hint = ValueHint::FilePath)]
    pub tune: Vec<String>,
    /// Set a variable for every program
    #[arg(long, num_args = 2, allow_hyphen_values = true, value_names = ["NAME", "VALUE"])]
    pub genv: Vec<OsString>,

    /// How many ranks each host gets
    #[arg(short = 'N', long, aliases = ["ppn", "perhost"], value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=weft_rte::MAX_RANKS.into()))]
    pub npernode: Option<u32>,
    /// Deal ranks out by slot, node, package, numa, l3cache, core, hwthread or ppr:N:UNIT;
    /// add :PE=N for N cores a rank
    #[arg(long, value_name = "UNIT")]
    pub map_by: Option<Mapping>,
    /// Pin each rank to a hwthread, core, l3cache, numa or package [default: none]
    #[arg(long, value_name = "UNIT")]
    pub bind_to: Option<BindTo>,
    /// Use these CPUs only, as in 0-3,8
    #[arg(long, alias = "cpu-list", value_name = "LIST")]
    pub cpu_set: Option<CpuList>,
    /// Count each hardware thread as a core
    #[arg(long)]
    pub use_hwthread_cpus: bool,
    /// Print the CPUs that each rank may use
    #[arg(long)]
    pub report_bindings: bool,

    /// The rank that reads standard input, or `none`
    #[arg(long, value_name = "RANK", default_value = "0", value_parser = reader)]
    pub stdin: Reader,
    /// Start each line with [1,RANK]<stdout>:
    #[arg(long)]
    pub tag_output: bool,
    /// Start each line with [RANK]
    #[arg(short = 'l', long, conflicts_with = "tag_output")]
    pub prepend_rank: bool,
    /// Send the ranks' standard error to standard output
    #[arg(long)]
    pub merge_stderr_to_stdout: bool,
    /// Give ranks a pipe for standard output, where they would have a pseudo-terminal
    #[arg(long)]
    pub no_pty: bool,

    /// End the job with status 110 after this long [env: MPIEXEC_TIMEOUT]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Let the other ranks go on when one dies. The status is still the first failure's
    #[arg(long, aliases = ["enable-recovery", "disable-auto-cleanup"])]
    pub keep_going: bool,

    /// Report a deadlock but leave the ranks waiting, for a debugger. Ctrl-\ gives a report at any time
    #[arg(long)]
    pub keep_deadlocked: bool,
    /// Warn when all ranks have waited this long, though other threads could still act [default: 60]
    #[arg(long, value_name = "SECONDS")]
    pub warn_after: Option<u32>,
    /// End with a table of the traffic between each pair of ranks. Short sends get slower
    #[arg(long)]
    pub stats: bool,

    /// Hand the job to this launcher, even on one host
    #[arg(long, value_name = "LAUNCHER")]
    pub via: Option<Launcher>,
    /// An argument for the launcher that the job is handed to
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub via_arg: Vec<OsString>,
    /// Let Slurm start more ranks than it has given CPUs. Elsewhere that needs no flag
    #[arg(long)]
    pub oversubscribe: bool,
    /// Accepted, since what these ask for is always so
    #[arg(long, aliases = ["genvall", "envall"], hide = true)]
    allow_run_as_root: bool,
}

impl JobOptions {
    pub fn parameters(&self) -> Vec<(String, String)> {
        pairs(&self.mca).collect()
    }
}

/// The values of an option that takes two.
pub fn pairs<T: Clone>(values: &[T]) -> impl Iterator<Item = (T, T)> {
    values.as_chunks().0.iter().map(|[name, value]| (name.clone(), value.clone()))
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Launcher {
    Hydra,
    Prterun,
    Srun,
}

/// The rank that gets standard input, if any does.
#[derive(Clone, Copy)]
pub struct Reader(pub Option<u32>);

fn reader(text: &str) -> Result<Reader, &'static str> {
    match text {
        "none" => Ok(Reader(None)),
        rank => {
            rank.parse().map(|rank| Reader(Some(rank))).map_err(|_| "expected a rank or `none`")
        }
    }
}

/// No time at all stands for no limit, as it does for other launchers.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().filter(|&seconds| seconds <= f64::from(u32::MAX));
    seconds.and_then(|n| Duration::try_from_secs_f64(n).ok()).ok_or("expected a number of seconds")
}
