//! Holds the result of a run against `tests/suites/expected-failures.txt`.

use super::{Library, Run};

const EXPECTED: &str = include_str!("../../suites/expected-failures.txt");

pub enum Verdict {
    /// With how many tests the run held, and how many of those it skipped.
    Passed { tests: usize, skipped: usize },
    /// With the reason that the list gives, which has just been confirmed.
    FailedAsExpected(&'static str),
    /// With a report.
    Failed(String),
}

fn excuse(run: &Run) -> Option<&'static str> {
    let program = run.name.split(' ').next()?;
    let entries = EXPECTED.lines().filter_map(|line| line.split_once(": "));
    entries.into_iter().find(|(name, _)| [program, &run.name].contains(name)).map(|(_, why)| why)
}

const LIKE_MPICH: &str = "MPICH fails too";
/// This reason ends with a function, which the run must report as unsupported.
const NEEDS: &str = "needs ";

/// Performs a run. An expected failure counts as such only if its reason holds.
pub fn judge(run: &Run, library: Library, seconds: u64) -> Verdict {
    /// Enough for the runs that MPICH fails, which are short unless they hang.
    const SHORT_LIMIT: u64 = 10;
    let excuse = excuse(run);
    let seconds = if excuse == Some(LIKE_MPICH) { SHORT_LIMIT } else { seconds };
    let (passed, outcome) = run.perform(library, seconds);
    let says = |text: &str| outcome.stderr.contains(text) || outcome.stdout.contains(text);
    let holds = |excuse: &'static str| match excuse {
        LIKE_MPICH => !run.perform(Library::Reference, seconds).0,
        _ => excuse.strip_prefix(NEEDS).is_some_and(|function| {
            says(&format!("{function}: ")) && says("MPI_ERR_UNSUPPORTED_OPERATION")
        }),
    };
    match excuse {
        _ if passed => count_tests(&outcome.stderr),
        Some(excuse) if holds(excuse) => Verdict::FailedAsExpected(excuse),
        _ => Verdict::Failed(outcome.to_string()),
    }
}

/// Python's test runner says how many tests it ran and skipped. Any other run is one test.
fn count_tests(output: &str) -> Verdict {
    let number_after = |start| {
        let rest = output.lines().find_map(|line| line.strip_prefix(start))?;
        rest.split([' ', ',', ')']).next()?.parse().ok()
    };
    let (tests, skipped) = (number_after("Ran "), number_after("OK (skipped="));
    Verdict::Passed { tests: tests.unwrap_or(1), skipped: skipped.unwrap_or(0) }
}
