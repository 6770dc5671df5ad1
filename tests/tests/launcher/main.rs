//! `weft run` and `weft cc` as their users meet them, and jobs under other launchers.

mod cleanup;
mod clusters;
mod install;
mod options;
mod status;
mod streams;
mod stuck;

use weft_tests::{Job, bin, mpirun, shell};

/// Runs a case often enough to catch a race. `WEFT_TEST_REPEATS` asks for more.
fn repeat(usual: usize, case: impl Fn()) {
    let times = std::env::var("WEFT_TEST_REPEATS").map_or(usual, |times| times.parse().unwrap());
    (0..times).for_each(|_| case());
}

/// A job whose ranks run a shell script, in which `$R` is the rank.
fn scripted(launcher: Job, script: &str) -> Job {
    launcher.args(["sh", "-c", &format!("R=$OMPI_COMM_WORLD_RANK; {script}"), "sh"])
}

/// `mpirun -n RANKS`, followed by words separated by blanks.
fn launch(ranks: u32, words: &str) -> Job {
    mpirun(ranks).args(words.split_whitespace())
}

/// A script with the installation first on its `PATH`.
fn user_script(script: &str) -> Job {
    let path = std::env::var("PATH").unwrap();
    shell(script).env("PATH", format!("{}:{path}", bin("").display()))
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}
