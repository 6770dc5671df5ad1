//! The lists of MPICH's test suite.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::{Run, built};
use crate::{Job, bin, cached};

const VERSION: &str = "4.0.2";

/// `list` is a folder of the suite. Its longer list, of many datatypes, is `FOLDER.dtp`.
pub fn runs(list: &str) -> Vec<Run> {
    let (name, ending) = list.strip_suffix(".dtp").map_or((list, ""), |name| (name, ".dtp"));
    let folder = built("mpich-tests", VERSION).join(name);
    let text = fs::read_to_string(folder.join(format!("testlist{ending}")));
    let text = text.unwrap_or_else(|error| panic!("MPICH has no list `{list}`: {error}"));
    cached(&format!("mpich-tests-{VERSION}/built/{}", name.replace('/', "-")), |_| {
        // A program that does not compile fails its own runs, and no others.
        let make = Job::new("make").args(["--keep-going", "-j2"]).in_directory(&folder);
        make.arg(format!("CC={}", bin("mpicc").display())).limit(3600).run();
    });
    // Lines that differ only in MPICH's own settings are one run here.
    let mut seen = HashSet::new();
    let runs = text.lines().filter_map(|line| parse(list, &folder, line));
    runs.filter(|run| seen.insert(run.name.clone())).collect()
}

/// A line holds a program, its number of ranks, and settings.
fn parse(list: &str, folder: &Path, line: &str) -> Option<Run> {
    let words: Vec<_> = line.split('#').next()?.split_whitespace().collect();
    let [program, ranks, settings @ ..] = &words[..] else { return None };
    let arguments: Vec<_> = settings.iter().filter_map(|word| word.strip_prefix("arg=")).collect();
    let name = format!("mpich/{list}/{program} {ranks} {}", arguments.join(" "));
    let words = [folder.join(program)].into_iter().chain(arguments.into_iter().map(Into::into));
    let run = Run::new(name.trim_end().into(), ranks.parse().ok()?, words);
    Some(Run { succeeded: |output, _| output.to_lowercase().contains(" no errors"), ..run })
}
