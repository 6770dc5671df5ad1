//! A small launcher: it starts a test's ranks, serves them, and ends them.

use super::Job;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};
use weft_rte::Rank;
use weft_rte::pmi::{Action, Cause, Failure, Server, read_line};

/// How often the ranks are looked at to see whether they have exited.
const PERIOD: Duration = Duration::from_millis(2);
/// How long to wait for the end of the output, which a rank's own children may hold open.
const LAST_WORDS: Duration = Duration::from_secs(5);

pub struct Ended {
    pub failures: Vec<String>,
    pub output: String,
}

struct Process {
    child: Child,
    socket: UnixStream,
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub fn supervise(job: &Job, command: impl Fn() -> io::Result<Command>) -> io::Result<Ended> {
    let (mut reader, writer) = io::pipe()?;
    let (sender, lines) = mpsc::channel();
    let mut ranks = Vec::new();
    for rank in 0..job.ranks {
        let mut command = command()?;
        command.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", job.ranks.to_string());
        command.stdout(writer.try_clone()?).stderr(writer.try_clone()?);
        ranks.push(start(command, rank, sender.clone())?);
    }
    drop(writer);
    let (output, (is_reading, has_read)) =
        (Arc::new(Mutex::new(Vec::new())), mpsc::channel::<()>());
    let collected = Arc::clone(&output);
    thread::spawn(move || {
        let (mut chunk, _until_the_end) = ([0; 4096], is_reading);
        while let Ok(len @ 1..) = reader.read(&mut chunk) {
            collected.lock().expect("no holder panics").extend(&chunk[..len]);
        }
    });
    let failures = serve(job, ranks, &lines)?;
    let _ = has_read.recv_timeout(LAST_WORDS);
    let output = String::from_utf8_lossy(&output.lock().expect("no holder panics")).into_owned();
    Ok(Ended { failures, output })
}

/// The socket goes in as standard input, where no other test's children can inherit it.
fn start(mut command: Command, rank: Rank, lines: Sender<(Rank, String)>) -> io::Result<Process> {
    let (socket, theirs) = UnixStream::pair()?;
    let mut reader = BufReader::new(socket.try_clone()?);
    let child = command.env("PMI_FD", "0").stdin(OwnedFd::from(theirs)).spawn()?;
    thread::spawn(move || {
        while read_line(&mut reader).is_ok_and(|line| lines.send((rank, line)).is_ok()) {}
    });
    Ok(Process { child, socket })
}

fn serve(
    job: &Job,
    mut ranks: Vec<Process>,
    lines: &Receiver<(Rank, String)>,
) -> io::Result<Vec<String>> {
    let mut server = Server::new(vec![0; ranks.len()], job.ranks, job.keep_going);
    let (start, mut timer, mut failures) = (Instant::now(), None, Vec::new());
    let (mut living, mut has_joined) = (Vec::from_iter(0..job.ranks), false);
    while !living.is_empty() {
        if let Ok((rank, line)) = lines.recv_timeout(PERIOD) {
            has_joined = true;
            server.on_line(rank, &line);
        }
        for rank in std::mem::take(&mut living) {
            match ranks[rank as usize].child.try_wait()? {
                Some(status) => server.on_exit(rank, status),
                None => living.push(rank),
            }
        }
        if timer.take_if(|due| *due <= Instant::now()).is_some() {
            server.on_timer();
        }
        while let Some(action) = server.next_action() {
            match action {
                Action::Reply(rank, line) => {
                    _ = ranks[rank as usize].socket.write_all(line.as_bytes())
                }
                Action::Report(failure) => failures.extend(describe(job, &failure)),
                Action::Warn(text) => eprintln!("{text}"),
                Action::SetTimer(delay) => timer = Some(Instant::now() + delay),
                Action::Deadlock(text) => return Ok([failures, vec![text]].concat()),
                Action::EndJob => return Ok(failures),
            }
        }
        if start.elapsed() > job.limit {
            failures.push(format!("time ran out\n{}", server.describe_ranks()));
            break;
        }
    }
    if !has_joined {
        failures.push("no rank started Weft; is the job run on its test's own thread?".into());
    }
    Ok(failures)
}

/// A job that keeps going may lose ranks to signals, but an exit status is still a failure.
fn describe(job: &Job, Failure { rank, cause }: &Failure) -> Option<String> {
    let is_killed = matches!(cause, Cause::Died(status) if status.code().is_none());
    (!(job.keep_going && is_killed)).then(|| format!("rank {rank} {cause}"))
}
