//! Holds the result of a run against `tests/suites/expected-failures.txt`.

use super::{Library, Run};

const EXPECTED: &str = include_str!("../../suites/expected-failures.txt");

pub enum Verdict {
    /// With how many tests the run held.
    Passed(usize),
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
/// These reasons end with a text that the run must print.
const SIGNS: [&str; 2] = ["needs ", "uses a freed handle "];

/// Performs a run. An expected failure counts as such only if its reason holds.
pub fn judge(run: &Run, library: Library, seconds: u64) -> Verdict {
    /// Enough for the runs that MPICH fails, which are short unless they hang.
    const SHORT_LIMIT: u64 = 10;
    let excuse = excuse(run);
    let seconds = if excuse == Some(LIKE_MPICH) { SHORT_LIMIT } else { seconds };
    let (passed, outcome) = run.perform(library, seconds);
    let says = |text| outcome.stderr.contains(text) || outcome.stdout.contains(text);
    let holds = |excuse: &'static str| match excuse {
        LIKE_MPICH => !run.perform(Library::Reference, seconds).0,
        _ => SIGNS.iter().find_map(|start| excuse.strip_prefix(start)).is_some_and(says),
    };
    match excuse {
        _ if passed => Verdict::Passed(tests_in(&outcome.stderr)),
        Some(excuse) if holds(excuse) => Verdict::FailedAsExpected(excuse),
        _ => Verdict::Failed(outcome.to_string()),
    }
}

/// Python's test runner says how many tests it ran. Any other run is one test.
fn tests_in(output: &str) -> usize {
    let count = |line: &str| line.strip_prefix("Ran ")?.split(' ').next()?.parse().ok();
    output.lines().find_map(count).unwrap_or(1)
}
