//! The process that the user sees. It passes signals to the supervisor and waits for it.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::mem::MaybeUninit;
use std::process::ExitCode;
use std::ptr;

use rustix::process::{Pid, Signal, WaitOptions, getpid, getsid, kill_process, waitpid};

use super::descendants;
use crate::run::Error;

pub enum Role {
    Front(Front),
    Supervisor(Lifeline),
}

pub struct Front {
    supervisor: Pid,
    signals: SignalSet,
    _lifeline: PipeWriter,
}

/// What ties the supervisor to the front.
pub struct Lifeline {
    /// Reaches its end when the front dies.
    pub pipe: PipeReader,
    /// The signals that will be passed on. They are blocked until the supervisor can take them.
    pub signals: SignalSet,
}

/// Forks. It must be called before the process has a second thread.
pub fn split() -> Result<Role, Error> {
    let signals = SignalSet::of_interest();
    signals.change_mask(libc::SIG_BLOCK);
    let (pipe, _lifeline) = io::pipe()?;
    // SAFETY: the default action needs no handler. Were it ignored, no status could be collected.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    // SAFETY: there is one thread, so the child inherits no lock that is held.
    let child = unsafe { libc::fork() };
    if child < 0 {
        return Err(io::Error::last_os_error().into());
    }
    rustix::process::set_child_subreaper(Some(getpid()))?;
    if let Some(supervisor) = Pid::from_raw(child) {
        return Ok(Role::Front(Front { supervisor, signals, _lifeline }));
    }
    // In a session of their own, the supervisor outlives a kill of the front's process group, and
    // a rank may read the terminal without being stopped as a background job.
    rustix::process::setsid()?;
    rustix::thread::set_name(c"weft-supervisor")?;
    Ok(Role::Supervisor(Lifeline { pipe, signals }))
}

impl Front {
    pub fn wait(self) -> Result<ExitCode, Error> {
        let mut was_interrupted = false;
        loop {
            let signal = self.signals.next();
            if signal != Signal::CHILD {
                was_interrupted |= signal == Signal::INT;
                kill_process(self.supervisor, signal)?;
                if signal == Signal::TSTP {
                    kill_process(getpid(), Signal::STOP)?;
                }
            } else if let Some((_, end)) = waitpid(Some(self.supervisor), WaitOptions::NOHANG)? {
                let status = match end.terminating_signal() {
                    Some(signal) => clean_up_after(signal),
                    None => end.exit_status().unwrap_or(1),
                };
                if was_interrupted && status == 128 + libc::SIGINT {
                    die_of_interrupt();
                }
                return Ok(ExitCode::from(status as u8));
            }
        }
    }
}

fn clean_up_after(signal: i32) -> i32 {
    // Children in our own session are not the job's: a shell left them to us when it ran `exec`.
    descendants::kill_all(getsid(None).ok());
    let _ = writeln!(io::stderr(), "weft: signal {signal} killed the job's supervisor");
    128 + signal
}

/// A shell leaves a loop on Ctrl-C only if its command died of that signal.
fn die_of_interrupt() {
    SignalSet(vec![Signal::INT]).change_mask(libc::SIG_UNBLOCK);
    // SAFETY: the default action needs no handler, and `raise` takes no pointer.
    unsafe {
        libc::signal(libc::SIGINT, libc::SIG_DFL);
        libc::raise(libc::SIGINT);
    }
}

pub struct SignalSet(pub Vec<Signal>);

impl SignalSet {
    fn of_interest() -> Self {
        use Signal as S;
        let always = [S::CHILD, S::INT, S::TERM, S::QUIT, S::TSTP, S::CONT, S::USR1, S::USR2];
        // Under `nohup` it stays ignored, for the ranks too.
        let hang_up = Some(S::HUP).filter(|&signal| !is_ignored(signal));
        Self(always.into_iter().chain(hang_up).collect())
    }

    pub fn unblock(&self) {
        self.change_mask(libc::SIG_UNBLOCK);
    }

    fn change_mask(&self, how: libc::c_int) {
        // SAFETY: the set is initialised, and the old mask is not asked for.
        unsafe { libc::pthread_sigmask(how, &self.to_raw(), ptr::null_mut()) };
    }

    /// Sleeps until one of these signals, which must be blocked, arrives.
    fn next(&self) -> Signal {
        let mut number = 0;
        // SAFETY: the set is initialised, and `number` is writable.
        unsafe { libc::sigwait(&self.to_raw(), &mut number) };
        Signal::from_named_raw(number).unwrap_or(Signal::CHILD)
    }

    fn to_raw(&self) -> libc::sigset_t {
        let mut set = MaybeUninit::zeroed();
        // SAFETY: `sigemptyset` initialises the set before anything else uses it.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in &self.0 {
                libc::sigaddset(set.as_mut_ptr(), signal.as_raw());
            }
            set.assume_init()
        }
    }
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only fills `action`, for which zeros are valid as well.
    unsafe {
        libc::sigaction(signal.as_raw(), ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
