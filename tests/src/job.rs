//! Runs a command under a time limit, and keeps what it prints.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, kill_process_group, pidfd_open};

/// Long enough for a loaded machine: it is there to catch hangs, not to measure.
const USUAL_LIMIT: Duration = Duration::from_secs(120);

/// `mpirun -n RANKS` from the installation. Add options, then the program.
pub fn mpirun(ranks: u32) -> Job {
    Job::new(crate::bin("mpirun")).arg("-n").arg(ranks.to_string())
}

/// A bash script that stops at its first error. Arguments added to it are `$1` and on.
pub fn shell(script: &str) -> Job {
    Job::new("bash").args(["-euo", "pipefail", "-c", script, "bash"])
}

/// A command to run. Parameters in the user's own environment do not reach it.
#[must_use]
pub struct Job {
    words: Vec<OsString>,
    variables: Vec<(OsString, Option<OsString>)>,
    directory: Option<PathBuf>,
    stdin: Stdio,
    limit: Duration,
    is_isolated: bool,
}

impl Job {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let names = env::vars_os().map(|(name, _)| name);
        let parameters = names.filter(|name| name.to_string_lossy().contains("_MCA_"));
        Self {
            words: vec![program.as_ref().to_owned()],
            variables: parameters.map(|name| (name, None)).collect(),
            directory: None,
            stdin: Stdio::null(),
            limit: USUAL_LIMIT,
            is_isolated: false,
        }
    }

    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn args(mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Adds `--mca NAME VALUE`.
    pub fn mca(self, name: &str, value: &str) -> Self {
        self.args(["--mca", name, value])
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().to_owned(), Some(value.as_ref().to_owned())));
        self
    }

    pub fn without_env(mut self, name: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().to_owned(), None));
        self
    }

    pub fn in_directory(mut self, directory: impl AsRef<Path>) -> Self {
        self.directory = Some(directory.as_ref().to_owned());
        self
    }

    pub fn stdin(mut self, source: impl Into<Stdio>) -> Self {
        self.stdin = source.into();
        self
    }

    pub fn input(self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.stdin(file)
    }

    /// Replaces the usual limit of two minutes.
    pub fn limit(mut self, seconds: u64) -> Self {
        self.limit = Duration::from_secs(seconds);
        self
    }

    /// Runs it as root of a fresh network namespace, in which only loopback is up.
    pub fn isolated(mut self) -> Self {
        self.is_isolated = true;
        self
    }

    pub fn start(self) -> Running {
        let mut command = self.command();
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        command
            .stdin(self.stdin)
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        let description = self.words.join(OsStr::new(" ")).to_string_lossy().into_owned();
        let child = command.spawn().unwrap_or_else(|error| {
            panic!("cannot start `{description}`: {error}; tests/set-up installs what tests need")
        });
        Running { child, description, stdout, stderr, deadline: Instant::now() + self.limit }
    }

    /// Runs it to its end, whatever its status. Panics at the time limit.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.start().finish()
    }

    /// Runs it, asserts that it exits with 0, and gives its standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        self.run().with_status(0).stdout
    }

    /// Runs it, asserts that it does not exit with 0, and gives its standard error.
    #[track_caller]
    pub fn fails(self) -> String {
        let outcome = self.run();
        assert_ne!(outcome.status, 0, "{outcome}");
        outcome.stderr
    }

    fn command(&self) -> Command {
        let mut words = self.words.clone();
        if self.is_isolated {
            let enter = r#"PATH=$PATH:/usr/sbin ip link set lo up && exec "$@""#;
            let as_root = (!rustix::process::geteuid().is_root()).then_some("--map-root-user");
            let wrapper =
                ["unshare", "--net"].into_iter().chain(as_root).chain(["sh", "-c", enter, "sh"]);
            words.splice(..0, wrapper.map(OsString::from));
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).process_group(0);
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }
}

/// A command that has started. Dropping it kills its process group.
pub struct Running {
    child: Child,
    description: String,
    stdout: File,
    stderr: File,
    deadline: Instant,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Waits until `holds`. Panics at the time limit.
    #[track_caller]
    pub fn wait_until(&self, mut holds: impl FnMut(&Self) -> bool) {
        while !holds(self) {
            assert!(Instant::now() < self.deadline, "waited in vain on {}", self.outcome(-1));
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits for its end. Panics at the time limit.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let process = pidfd_open(self.pid(), PidfdFlags::empty()).unwrap();
        let ended = rustix::io::retry_on_intr(|| {
            let left = self.deadline.saturating_duration_since(Instant::now());
            poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&left.try_into().unwrap()))
        });
        assert_eq!(ended, Ok(1), "out of time: {}", self.outcome(-1));
        let status = self.child.wait().unwrap();
        self.outcome(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap())
    }

    fn outcome(&self, status: i32) -> Outcome {
        let command = self.description.clone();
        Outcome { status, stdout: self.stdout(), stderr: self.stderr(), command }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process_group(self.pid(), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy_owned(bytes)
}

/// How a command ended. It displays as a report fit for an assertion's message.
pub struct Outcome {
    /// As a shell gives it: 128 plus the signal for a command that was killed.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Outcome {
    #[track_caller]
    pub fn with_status(self, expected: i32) -> Self {
        assert_eq!(self.status, expected, "{self}");
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn saying(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} from {self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tail = |text: &str| {
            text[text.floor_char_boundary(text.len().saturating_sub(8000))..].to_owned()
        };
        let (stdout, stderr) = (tail(&self.stdout), tail(&self.stderr));
        write!(
            out,
            "`{}`, status {}\n--- stdout\n{stdout}\n--- stderr\n{stderr}",
            self.command, self.status
        )
    }
}
