//! The `weft` command. Called by the name of one of MPI's usual tools, it acts as that tool.

mod bench;
mod cc;
mod info;
mod run;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use cc::Language;

const EXAMPLES: &str = "\
Examples:
  weft cc ring.c -o ring     Build an MPI program
  weft run -n 4 ./ring       Run it as four ranks
  weft info --all            List the transports and every parameter
  weft bench                 Measure each transport on this host";

/// Build, run and inspect message-passing programs
#[derive(Parser)]
#[command(name = "weft", version, after_help = EXAMPLES)]
enum Weft {
    /// Start a job (also installed as mpirun and mpiexec)
    Run(Box<run::Options>),
    /// Show the transports that work here, and the parameters' values
    Info(info::Args),
    /// Measure latency, message rate and bandwidth between two ranks on this host
    Bench(bench::Args),
    /// Compile and link C against Weft (also installed as mpicc)
    Cc,
    /// Compile and link C++ against Weft (also installed as mpicxx)
    Cxx,
    /// Print the script that gives a shell its completions
    Completions { shell: clap_complete::Shell },
}

type Outcome = Result<ExitCode, Box<dyn Error>>;

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    verbatim_tool(&words).unwrap_or_else(subcommand).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "weft: {error}");
        ExitCode::from(error.downcast_ref().map_or(1, run::Error::status))
    })
}

/// Runs the tools whose command lines follow another program's rules, and so are not clap's to read.
fn verbatim_tool(words: &[OsString]) -> Option<Outcome> {
    let (own_name, rest) = words.split_first()?;
    let (tool, arguments) = match Path::new(own_name).file_name()?.to_str()? {
        "mpirun" | "mpiexec" => ("run", rest),
        "mpicc" => ("cc", rest),
        "mpicxx" => ("cxx", rest),
        _ => (rest.first()?.to_str()?, &rest[1..]),
    };
    Some(match tool {
        "run" => run::run(arguments),
        "cc" => cc::run(Language::C, arguments),
        "cxx" => cc::run(Language::Cxx, arguments),
        run::BECOME_RANK => Err(run::become_rank().into()),
        _ => return None,
    })
}

fn subcommand() -> Outcome {
    match Weft::parse() {
        Weft::Bench(args) => bench::run(args)?,
        Weft::Info(args) => info::run(args)?,
        Weft::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Weft::command(), "weft", &mut script);
            io::stdout().write_all(&script)?;
        }
        Weft::Run(_) | Weft::Cc | Weft::Cxx => unreachable!("`verbatim_tool` has taken these"),
    }
    Ok(ExitCode::SUCCESS)
}
