//! Runs outside suites on the installation, and prints the counts.

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use weft_tests::suites::{self, Library, Run, Verdict, judge};

/// Runs other people's test suites on Weft.
#[derive(Parser)]
struct Args {
    /// Suites such as mpich/pt2pt, or their beginnings such as mpi4py [default: all]
    suites: Vec<String>,
    /// The transports to run on, one after the other; `reference` is MPICH's library
    #[arg(long, value_delimiter = ',', default_value = "sm,tcp")]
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

    fn wants(&self, run: &Run) -> bool {
        let named_in = |parts: &[String]| parts.iter().any(|part| run.name.contains(part));
        !self.build_only && (self.only.is_empty() || named_in(&self.only)) && !named_in(&self.skip)
    }
}

#[derive(Default)]
struct Counts {
    passed: usize,
    tests: usize,
    expected: usize,
    failed: usize,
}

fn perform(runs: &[Run], btl: &str, limit: u64) -> Counts {
    let library = if btl == "reference" { Library::Reference } else { Library::Weft(btl) };
    let mut counts = Counts::default();
    for run in runs {
        let start = Instant::now();
        let result = match judge(run, library, limit) {
            Verdict::Passed(tests) => {
                counts.passed += 1;
                counts.tests += tests;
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

fn main() -> ExitCode {
    let args = Args::parse();
    let mut rows = Vec::new();
    for suite in args.suites() {
        let runs: Vec<_> = suites::runs(suite).into_iter().filter(|run| args.wants(run)).collect();
        rows.extend(args.btl.iter().map(|btl| (suite, btl, perform(&runs, btl, args.limit))));
    }
    println!(
        "\nsuite                 transport  runs passed  tests in them  expected failures  failures"
    );
    for (suite, btl, Counts { passed, tests, expected, failed }) in &rows {
        println!("{suite:21} {btl:10} {passed:11} {tests:14} {expected:18} {failed:9}");
    }
    ExitCode::from(u8::from(rows.iter().any(|(_, _, counts)| counts.failed > 0)))
}
