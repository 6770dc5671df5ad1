//! Starts a rank, with a socket for PMI and a stream for each of its outputs.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, setrlimit};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use weft_rte::Rank;

use crate::run::Error;
use crate::run::binding::Seating;
use crate::run::options::JobOptions;
use crate::run::plan::{Plan, Position};

const FILES_PER_RANK: u64 = 3;
const SPARE_FILES: u64 = 64;

pub struct Spawner<'a> {
    plan: &'a Plan,
    size: u32,
    seating: Option<Seating>,
    uses_pty: bool,
    /// What the user's limit was before the launcher raised its own.
    file_limit: Rlimit,
    /// The variables of the job that this launcher is a rank of, if it is one.
    outer_identity: Vec<OsString>,
}

/// A rank's process, which leads a process group, and the launcher's ends of its streams.
pub struct Started {
    pub pid: Pid,
    pub pmi: UnixStream,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

impl<'a> Spawner<'a> {
    pub fn new(job: &JobOptions, plan: &'a Plan) -> Result<Self, Error> {
        let size = plan.size().expect("the ranks of a local job have been counted");
        let file_limit = getrlimit(Resource::Nofile);
        let needed = u64::from(size) * FILES_PER_RANK + SPARE_FILES;
        if let Some(limit) = file_limit.maximum.filter(|&limit| limit < needed) {
            return Err(Error::FileLimit { ranks: size, needed, limit });
        }
        setrlimit(Resource::Nofile, Rlimit { current: file_limit.maximum, ..file_limit })?;
        let names = std::env::vars_os().map(|(name, _)| name);
        let outer_identity = names.filter(|name| weft_rte::is_launcher_variable(name)).collect();
        let seating = plan.binding.here()?;
        Ok(Self { plan, size, seating, uses_pty: !job.no_pty, file_limit, outer_identity })
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn appnums(&self) -> impl Iterator<Item = u32> {
        (0..self.size).map(|rank| self.plan.appnum(rank) as u32)
    }

    pub fn spawn(&self, rank: Rank) -> Result<Started, Error> {
        self.try_spawn(rank).map_err(|source| self.plan.spawn_error(rank, source))
    }

    fn try_spawn(&self, rank: Rank) -> io::Result<Started> {
        let (pmi, their_pmi) = UnixStream::pair()?;
        // Ranks start one at a time and this end is closed in between, so only this rank gets it.
        fcntl_setfd(&their_pmi, FdFlags::empty())?;
        let terminal = self.uses_pty.then(pseudo_terminal).and_then(Result::ok);
        let (stdout, their_stdout) = terminal.map_or_else(pipe, Ok)?;
        let (stderr, their_stderr) = pipe()?;

        let position = Position { rank, size: self.size, local_rank: rank, local_size: self.size };
        let mut command = self.plan.command(position, self.seating.as_ref());
        for name in &self.outer_identity {
            if !command.get_envs().any(|(set, _)| set == name) {
                command.env_remove(name);
            }
        }
        command.env("PMI_FD", their_pmi.as_raw_fd().to_string());
        command.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", self.size.to_string());
        command.stdout(their_stdout).stderr(their_stderr).process_group(0);
        let file_limit = self.file_limit;
        let prepare = move || {
            // For when front and supervisor are killed together.
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            Ok(setrlimit(Resource::Nofile, file_limit)?)
        };
        // SAFETY: the closure makes two system calls, and neither allocates nor locks.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        Ok(Started { pid: Pid::from_child(&child), pmi, stdout, stderr })
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

/// C and Python flush each line to a terminal, but keep a pipe's output until it fills a buffer,
/// and lose it in a crash. In raw mode a terminal changes no byte.
fn pseudo_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    let mut mode = tcgetattr(&theirs)?;
    mode.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &mode)?;
    Ok((ours, theirs))
}
