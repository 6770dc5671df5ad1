//! Tests with several ranks, under plain `cargo test`.
//!
//! A [`Job`] starts the test's own executable once for each rank, to run that one test. In those
//! processes, the call that started them runs the body and exits. So the code before it runs in
//! every rank too, and should do nothing but start jobs; the code after it runs once.
//!
//! ```
//! # fn main() { sums_the_ranks() }
//! # /*
//! #[test]
//! # */
//! fn sums_the_ranks() {
//!     weft::testing::Job::new(3).run(|weft| {
//!         let mut sum = [weft.world().rank()];
//!         weft.world().all_reduce(&mut sum, weft::operators::Sum)?;
//!         assert_eq!(sum, [3]);
//!         Ok(())
//!     });
//! }
//! ```

mod supervisor;

use crate::{AnyError, Weft};
use rustix::process::{Signal, set_parent_process_death_signal};
use std::cell::Cell;
use std::io::{self, Write};
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

/// Tells a rank which of its test's jobs it belongs to, counting from 0.
const JOB_VARIABLE: &str = "WEFT_TEST_JOB";

thread_local! {
    static JOBS_MET: Cell<u32> = const { Cell::new(0) };
}

/// The ranks of a test. Start it on the test's own thread.
///
/// ```
/// for ranks in [1, 3] {
///     weft::testing::Job::new(ranks).run(|weft| Ok(weft.world().barrier()?));
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    ranks: u32,
    parameters: Vec<(String, String)>,
    limit: Duration,
    keep_going: bool,
}

impl Job {
    /// A job of this many ranks on this host, which has two minutes to end.
    ///
    /// ```
    /// weft::testing::Job::new(4).run(|weft| Ok(assert_eq!(weft.world().size(), 4)));
    /// ```
    pub fn new(ranks: u32) -> Self {
        assert!(ranks > 0, "a job needs at least one rank");
        Self { ranks, parameters: Vec::new(), limit: Duration::from_secs(120), keep_going: false }
    }

    /// Sets an MCA parameter in every rank.
    ///
    /// ```
    /// let job = weft::testing::Job::new(2).mca("pml_ob1_progress_mode", "polling");
    /// job.run(|weft| Ok(assert_eq!(weft.progress_mode(), weft::ProgressMode::Polling)));
    /// ```
    pub fn mca(mut self, name: &str, value: &str) -> Self {
        self.parameters.push((name.into(), value.into()));
        self
    }

    /// Sets how long the job may take.
    ///
    /// ```
    /// let job = weft::testing::Job::new(1).limit(std::time::Duration::from_millis(100));
    /// job.fails_with("time ran out", |_| loop {
    ///     std::thread::park();
    /// });
    /// ```
    pub fn limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// Lets the other ranks go on when a signal kills one, and does not count that as a failure.
    ///
    /// ```
    /// weft::testing::Job::new(2).keep_going().run(|weft| {
    ///     let world = weft.world();
    ///     world.barrier()?;
    ///     if world.rank() == 1 {
    ///         std::process::abort();
    ///     }
    ///     std::assert_matches!(world.probe(1, 0), Err(weft::Error::PeerLost { rank: 1, .. }));
    ///     Ok(())
    /// });
    /// ```
    pub fn keep_going(self) -> Self {
        Self { keep_going: true, ..self }
    }

    /// Runs `body` in every rank, as [`run`](crate::run) does.
    ///
    /// # Panics
    /// If a rank fails, the ranks deadlock, or time runs out. The message has their output.
    ///
    /// ```
    /// weft::testing::Job::new(2).run(|weft| {
    ///     assert_eq!(weft.world().all_gather(&[weft.world().rank()])?, [0, 1]);
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn run(&self, body: impl FnOnce(&Weft) -> Result<(), AnyError>) {
        self.run_main(|| crate::run(body), None);
    }

    /// Like [`run`](Self::run), for a job that must fail with `text` in its report or its output.
    ///
    /// ```
    /// weft::testing::Job::new(2).fails_with("no input", |weft| match weft.world().rank() {
    ///     0 => Err("no input".into()),
    ///     _ => Ok(weft.world().barrier()?),
    /// });
    /// ```
    #[track_caller]
    pub fn fails_with(&self, text: &str, body: impl FnOnce(&Weft) -> Result<(), AnyError>) {
        self.run_main(|| crate::run(body), Some(text));
    }

    /// Runs a `main` that starts and finishes Weft by itself. The job must succeed or, given a
    /// `failure`, fail with that text.
    ///
    /// ```
    /// weft::testing::Job::new(2).run_main(|| weft::Weft::start().unwrap().finish().unwrap(), None);
    /// ```
    #[track_caller]
    pub fn run_main(&self, main: impl FnOnce(), failure: Option<&str>) {
        let number = JOBS_MET.replace(JOBS_MET.get() + 1).to_string();
        match env::var(JOB_VARIABLE) {
            Ok(ours) if ours == number => self.be_rank(main),
            Ok(_) => {}
            Err(_) => self.judge(&number, failure),
        }
    }

    fn be_rank(&self, main: impl FnOnce()) -> ! {
        set_parent_process_death_signal(Some(Signal::KILL)).expect("the signal is a valid one");
        for (name, value) in &self.parameters {
            crate::preset(name, value).expect("a test starts Weft only inside its jobs");
        }
        main();
        let _ = io::stdout().flush();
        std::process::exit(0)
    }

    #[track_caller]
    fn judge(&self, number: &str, expected: Option<&str>) {
        let ended = supervisor::supervise(self, || this_test(number));
        let supervisor::Ended { failures, output } =
            ended.unwrap_or_else(|error| panic!("cannot start the ranks of {self:?}: {error}"));
        let story = format!("{}\n{output}", failures.join("\n"));
        match expected {
            None if failures.is_empty() => print!("{output}"),
            None => panic!("{self:?} failed: {story}"),
            Some(text) => assert!(
                !failures.is_empty() && story.contains(text),
                "{self:?} was to fail with {text:?}, but: {story}"
            ),
        }
    }
}

/// The command that comes to the same job again. The test harness names a thread after its test.
fn this_test(job: &str) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    match thread::current().name() {
        Some("main") => command.args(env::args_os().skip(1)),
        Some(test) => {
            command.args([test, "--exact", "--include-ignored", "--nocapture", "--quiet"])
        }
        None => return Err(io::Error::other("a job must be started on its test's own thread")),
    };
    for (name, _) in env::vars_os().filter(|(name, _)| weft_rte::is_launcher_variable(name)) {
        command.env_remove(name);
    }
    command.env(JOB_VARIABLE, job);
    Ok(command)
}
