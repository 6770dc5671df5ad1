//! Runs outside suites on the installation, and prints the counts.

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

use clap::Parser;
use serde::{Deserialize, Serialize};
use weft_tests::suites::{self, Library, Run, Verdict, judge};
use weft_tests::{prefix, scratch, workspace};

/// The one suite that also runs on SoftRoCE unless transports are named.
const ON_RXE: &str = "mpich/pt2pt";
/// `large_message` holds 2 GiB in each of three ranks.
const GUEST_MIB: &str = "8192";
/// Emulation is slow, so a run's time limit is this many times longer in the guest.
const GUEST_SLOWDOWN: u64 = 4;

/// Runs other people's test suites on Weft.
#[derive(Parser)]
struct Args {
    /// Suites such as mpich/pt2pt, or their beginnings such as mpi4py [default: all]
    suites: Vec<String>,
    /// The transports to run on, one after the other; `rxe` is openib in an emulated guest, and
    /// `reference` is MPICH's library [default: sm,tcp, and for mpich/pt2pt also rxe]
    #[arg(long, value_delimiter = ',')]
    btl: Vec<String>,
    /// Keep the runs whose names hold one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Leave out the runs whose names hold one of these
    #[arg(long, value_delimiter = ',')]
    skip: Vec<String>,
    /// The time limit of each run, in seconds
    #[arg(long, default_value_t = 600)]
    limit: u64,
    /// Download and build, but run nothing
    #[arg(long)]
    build_only: bool,
    /// Write the counts to this file instead of printing them, as the guest does for its host
    #[arg(long, hide = true)]
    counts: Option<PathBuf>,
}

impl Args {
    fn suites(&self) -> Vec<&str> {
        if self.suites.is_empty() {
            return suites::ALL.into();
        }
        let expand = |name| {
            let folder = format!("{name}/");
            let inside: Vec<_> =
                suites::ALL.into_iter().filter(|it| it.starts_with(&folder)).collect();
            if inside.is_empty() { vec![name] } else { inside }
        };
        self.suites.iter().map(String::as_str).flat_map(expand).collect()
    }

    fn transports(&self, suite: &str) -> Vec<&str> {
        if self.btl.is_empty() {
            return ["sm", "tcp"].into_iter().chain((suite == ON_RXE).then_some("rxe")).collect();
        }
        self.btl.iter().map(String::as_str).collect()
    }

    fn wants(&self, run: &Run) -> bool {
        let named_in = |parts: &[String]| parts.iter().any(|part| run.name.contains(part));
        !self.build_only && (self.only.is_empty() || named_in(&self.only)) && !named_in(&self.skip)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Counts {
    passed: usize,
    tests: usize,
    skipped: usize,
    expected: usize,
    failed: usize,
}

fn perform(runs: &[Run], btl: &str, limit: u64) -> Counts {
    let library = if btl == "reference" { Library::Reference } else { Library::Weft(btl) };
    let mut counts = Counts::default();
    for run in runs {
        let start = Instant::now();
        let result = match judge(run, library, limit) {
            Verdict::Passed { tests, skipped } => {
                counts.passed += 1;
                counts.tests += tests;
                counts.skipped += skipped;
                "ok".into()
            }
            Verdict::FailedAsExpected(reason) => {
                counts.expected += 1;
                format!("failed as expected: {reason}")
            }
            Verdict::Failed(report) => {
                counts.failed += 1;
                format!("FAILED\n{report}")
            }
        };
        println!("{:6.1} s  {btl}  {}  {result}", start.elapsed().as_secs_f64(), run.name);
    }
    counts
}

/// Has a copy of this program perform the runs over openib, in one guest.
fn perform_in_guest(suite: &str, runs: &[Run], args: &Args) -> Counts {
    // The guest has no network to fetch it from.
    suites::reference();
    let (folder, limit) = (scratch(), args.limit * GUEST_SLOWDOWN);
    let parameters =
        env::vars().filter(|(name, _)| name.contains("_MCA_") || name == "XDG_CACHE_HOME");
    let status = Command::new(workspace().join("tests/rdma-vm"))
        .args(["--memory", GUEST_MIB, "--timeout", &(limit * runs.len() as u64 + 300).to_string()])
        .args(["--", "env", &format!("WEFT_PREFIX={}", prefix().canonicalize().unwrap().display())])
        .args(parameters.map(|(name, value)| format!("{name}={value}")))
        // Ranks that yield then take turns. The guest's usual scheduler instead lets idle ranks run
        // until they have had as much time as the busy one, and `sendflood` takes 7 times as long.
        .args(["chrt", "--rr", "1"])
        .arg(env::current_exe().unwrap())
        .args([suite, "--btl=openib", "--counts=counts.json", &format!("--limit={limit}")])
        .args(args.only.iter().map(|part| format!("--only={part}")))
        .args(args.skip.iter().map(|part| format!("--skip={part}")))
        .current_dir(&folder)
        .status()
        .expect("tests/rdma-vm is a program");
    let Ok(counts) = fs::read(folder.path().join("counts.json")) else {
        println!("The guest ended before {suite} did, with {status}.");
        return Counts { failed: runs.len(), ..Counts::default() };
    };
    serde_json::from_slice(&counts).unwrap()
}

struct Row<'a> {
    suite: &'a str,
    btl: &'a str,
    counts: Counts,
    seconds: u64,
}

fn print(rows: &[Row]) {
    println!(
        "\nsuite                transport  runs passed  their tests  skipped  expected failures  \
         failures  seconds"
    );
    for Row { suite, btl, counts, seconds } in rows {
        let Counts { passed, tests, skipped, expected, failed } = counts;
        println!(
            "{suite:20} {btl:10} {passed:11} {tests:12} {skipped:8} {expected:18} {failed:9} \
             {seconds:8}"
        );
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    let mut rows = Vec::new();
    for suite in args.suites() {
        let runs: Vec<_> = suites::runs(suite).into_iter().filter(|run| args.wants(run)).collect();
        for btl in args.transports(suite).into_iter().filter(|_| !runs.is_empty()) {
            let start = Instant::now();
            let counts = match btl {
                "rxe" => perform_in_guest(suite, &runs, &args),
                _ => perform(&runs, btl, args.limit),
            };
            rows.push(Row { suite, btl, counts, seconds: start.elapsed().as_secs() });
        }
    }
    match (&args.counts, &rows[..]) {
        (Some(file), [row]) => fs::write(file, serde_json::to_vec(&row.counts).unwrap()).unwrap(),
        (_, []) if args.build_only => {}
        (_, []) => {
            eprintln!("No run is left by --only and --skip.");
            return ExitCode::FAILURE;
        }
        _ => print(&rows),
    }
    ExitCode::from(u8::from(rows.iter().any(|row| row.counts.failed > 0)))
}
