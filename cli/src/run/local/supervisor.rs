//! Starts the ranks, serves them, and decides when the job is over and with what status.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group};
use weft_rte::Rank;
use weft_rte::pmi::{Action, Failure, Server};

use super::events::{Event, Events, Replies, Timer};
use super::front::Lifeline;
use super::output::{Notes, Output, Stream, write_all};
use super::spawn::Spawner;
use super::{descendants, stats};
use crate::run::Error;
use crate::run::options::JobOptions;

/// How long a rank that was asked to end has before it is killed.
const GRACE: Duration = Duration::from_secs(1);
/// How long what the ranks left in the background may keep their output open.
const LINGER: Duration = Duration::from_secs(2);
/// Open MPI's status for a job that ran out of time.
const TIMED_OUT: u8 = 110;

pub fn run(job: &JobOptions, spawner: Spawner, lifeline: Lifeline) -> Result<ExitCode, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(supervise(job, spawner, lifeline));
    runtime.shutdown_background();
    outcome.inspect_err(|_| descendants::kill_all(None))
}

async fn supervise(
    job: &JobOptions,
    spawner: Spawner<'_>,
    lifeline: Lifeline,
) -> Result<ExitCode, Error> {
    let (events, mut queue) = Events::new();
    events.watch_front(lifeline)?;
    if let Some(limit) = job.timeout {
        events.after(limit, Timer::TimeLimit);
    }
    let mut supervisor = Supervisor::start(job, &spawner, events)?;
    while !supervisor.is_finished() {
        let event = queue.recv().await.expect("the supervisor holds a sender");
        supervisor.handle(event);
    }
    Ok(supervisor.conclude())
}

#[derive(PartialEq)]
enum Phase {
    Running,
    Ending,
    /// The user has given up on the job, and on its output if nobody is reading that.
    Abandoned,
}

struct Supervisor<'a> {
    job: &'a JobOptions,
    server: Server,
    events: Events,
    notes: Notes,
    replies: Vec<Replies>,
    living: HashMap<Pid, Rank>,
    has_children: bool,
    phase: Phase,
    /// That of the first failure.
    status: Option<u8>,
    /// What to say once the ranks have said all.
    last_words: Vec<String>,
    /// Set when all output is written: whether that left standard error in mid-line.
    output_end: Option<bool>,
}

impl<'a> Supervisor<'a> {
    fn start(job: &'a JobOptions, spawner: &Spawner, events: Events) -> Result<Self, Error> {
        let output = Output::new(job, spawner.size(), events.clone());
        let (mut replies, mut living) = (Vec::new(), HashMap::new());
        for rank in 0..spawner.size() {
            let started = spawner.spawn(rank)?;
            living.insert(started.pid, rank);
            replies.push(events.watch_rank(rank, started.pmi)?);
            output.forward(rank, Stream::Stdout, started.stdout)?;
            output.forward(rank, Stream::Stderr, started.stderr)?;
        }
        let universe_size = spawner.size().max(weft_rte::CpuList::allowed().iter().len() as u32);
        let mut server = Server::new(spawner.appnums(), universe_size, job.keep_going);
        if let Some(seconds) = job.warn_after {
            server.set_patience(seconds);
        }
        if job.stats {
            server.collect_flows();
        }
        Ok(Self {
            job,
            server,
            events,
            notes: output.notes(),
            replies,
            living,
            has_children: true,
            phase: Phase::Running,
            status: None,
            last_words: Vec::new(),
            output_end: None,
        })
    }

    fn is_finished(&self) -> bool {
        match self.phase {
            Phase::Running => self.living.is_empty() && self.output_end.is_some(),
            Phase::Ending => !self.has_children && self.output_end.is_some(),
            Phase::Abandoned => true,
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Request(rank, line) => self.server.on_line(rank, &line),
            Event::Signal(signal) => self.on_signal(signal),
            Event::FrontDied => {
                self.end(1, None, Signal::KILL);
                self.kill_all();
                self.events.after(GRACE / 2, Timer::Abandon);
            }
            Event::Timer(timer) => self.on_timer(timer),
            Event::OutputFailed(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.end(status_for(Signal::PIPE), None, Signal::TERM);
            }
            Event::OutputFailed(error) => {
                self.end(1, Some(format!("cannot write the job's output: {error}")), Signal::TERM);
            }
            Event::OutputDone { stderr_is_mid_line } => self.output_end = Some(stderr_is_mid_line),
        }
        while let Some(action) = self.server.next_action() {
            match action {
                Action::Reply(rank, line) => self.replies[rank as usize].send(&line),
                Action::Report(failure) => self.report(failure),
                Action::Deadlock(report) if !self.job.keep_deadlocked => {
                    self.end(1, Some(report), Signal::TERM)
                }
                Action::Deadlock(report) | Action::Warn(report) => self.notes.print(&report),
                Action::EndJob => self.end(1, None, Signal::TERM),
                Action::SetTimer(delay) => self.events.after(delay, Timer::Server),
            }
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::CHILD => self.reap(),
            Signal::QUIT => {
                self.notes.print(&format!("the job goes on\n{}", self.server.describe_ranks()))
            }
            Signal::TSTP => self.signal_ranks(Signal::STOP),
            Signal::CONT | Signal::USR1 | Signal::USR2 => self.signal_ranks(signal),
            _ => {
                if self.phase != Phase::Running {
                    self.kill_all();
                }
                let message = format!("the job was ended by signal {}", signal.as_raw());
                self.end(status_for(signal), Some(message), signal);
                self.events.after(GRACE + GRACE / 2, Timer::Abandon);
            }
        }
    }

    fn on_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Server => self.server.on_timer(),
            Timer::TimeLimit if !self.living.is_empty() => {
                let limit = self.job.timeout.unwrap_or_default();
                let message = format!(
                    "the job was ended at its time limit of {limit:?}\n{}",
                    self.server.describe_ranks()
                );
                self.end(TIMED_OUT, Some(message), Signal::TERM);
            }
            Timer::TimeLimit => {}
            Timer::Kill => {
                if self.phase == Phase::Running && self.has_children {
                    self.notes.print("killed what the ranks left running in the background");
                }
                self.kill_all();
            }
            Timer::Abandon => self.phase = Phase::Abandoned,
        }
    }

    fn reap(&mut self) {
        let had_ranks = !self.living.is_empty();
        self.has_children = loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if let Some(rank) = self.living.remove(&pid) {
                        self.server.on_exit(rank, ExitStatus::from_raw(status.as_raw()));
                    }
                }
                none => break none.is_ok(),
            }
        };
        if had_ranks && self.living.is_empty() && self.has_children {
            self.events.after(LINGER, Timer::Kill);
        }
    }

    fn report(&mut self, Failure { rank, cause }: Failure) {
        // Once the job is ending, deaths are our own doing.
        if self.phase != Phase::Running {
            return;
        }
        let message = format!("rank {rank} on {} {cause}", weft_rte::host_name());
        if self.job.keep_going {
            self.notes.print(&message);
        } else if self.status.is_none() {
            self.last_words.push(message);
        }
        self.status.get_or_insert(cause.status());
    }

    /// Asks the ranks to end. The status counts only if nothing has failed before.
    fn end(&mut self, status: u8, message: Option<String>, signal: Signal) {
        self.status.get_or_insert(status);
        if self.phase == Phase::Running {
            self.last_words.extend(message);
            self.phase = Phase::Ending;
            self.signal_ranks(signal);
            self.signal_ranks(Signal::CONT);
            self.events.after(GRACE, Timer::Kill);
        }
    }

    fn signal_ranks(&self, signal: Signal) {
        for &leader in self.living.keys() {
            let _ = kill_process_group(leader, signal);
        }
    }

    fn kill_all(&mut self) {
        self.signal_ranks(Signal::KILL);
        descendants::kill_all(None);
        self.living.clear();
        self.has_children = false;
    }

    fn conclude(self) -> ExitCode {
        if let Some(mut is_mid_line) = self.output_end {
            for text in self.server.flows().map(stats::table).iter().chain(&self.last_words) {
                let start = if std::mem::take(&mut is_mid_line) { "\n" } else { "" };
                let _ = write_all(Stream::Stderr, format!("{start}weft: {text}\n").as_bytes());
            }
        }
        ExitCode::from(self.status.unwrap_or(0))
    }
}

fn status_for(signal: Signal) -> u8 {
    128 + signal.as_raw() as u8
}
