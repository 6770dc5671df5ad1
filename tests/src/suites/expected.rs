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

/// Performs a run. An expected failure counts as such only if its reason holds.
pub fn judge(run: &Run, library: Library, seconds: u64) -> Verdict {
    /// Enough for the listed tests, which are short unless they hang.
    const LIMIT_IF_EXCUSED: u64 = 10;
    let excuse = excuse(run);
    let needed = excuse.and_then(|excuse| excuse.strip_prefix("needs "));
    let seconds = if excuse.is_some() && needed.is_none() { LIMIT_IF_EXCUSED } else { seconds };
    let (passed, outcome) = run.perform(library, seconds);
    if passed {
        return Verdict::Passed(tests_in(&outcome.stderr));
    }
    let holds = |_: &&str| match needed {
        Some(function) => outcome.stderr.contains(function) || outcome.stdout.contains(function),
        None => !run.perform(Library::Reference, seconds).0,
    };
    excuse
        .filter(holds)
        .map_or_else(|| Verdict::Failed(outcome.to_string()), Verdict::FailedAsExpected)
}

/// Python's test runner says how many tests it ran. Any other run is one test.
fn tests_in(output: &str) -> usize {
    let count = |line: &str| line.strip_prefix("Ran ")?.split(' ').next()?.parse().ok();
    output.lines().find_map(count).unwrap_or(1)
}
