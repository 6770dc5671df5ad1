//! The descriptor that is watched always: deadlines, handshakes and unattended traffic.

use crate::poller::Poller;
use crate::socket::with_descriptor;
use rustix::event::epoll::EventFlags;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

/// What has raised the alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Timer,
    Traffic,
    Listener,
    /// A connection that was made to us, by its index.
    Call(usize),
    /// A connection that we are making, by its index.
    Dial(usize),
}

impl Cause {
    pub fn token(self) -> u64 {
        match self {
            Self::Timer => 0,
            Self::Traffic => 1,
            Self::Listener => 2,
            Self::Call(index) => (index as u64) << 3 | 3,
            Self::Dial(index) => (index as u64) << 3 | 4,
        }
    }

    fn of(token: u64) -> Self {
        match token & 7 {
            0 => Self::Timer,
            1 => Self::Traffic,
            2 => Self::Listener,
            3 => Self::Call((token >> 3) as usize),
            _ => Self::Dial((token >> 3) as usize),
        }
    }
}

/// An epoll set with one timer in it, which serves every deadline.
pub struct Alarm {
    pub poller: Poller,
    timer: OwnedFd,
    due: Option<Instant>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let create = || Ok(rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?);
        let (poller, timer) = (Poller::new()?, with_descriptor(create)?);
        poller.change(&timer, Cause::Timer.token(), EventFlags::empty(), EventFlags::IN)?;
        Ok(Self { poller, timer, due: None })
    }

    /// Makes sure that the alarm is raised no later than `when`.
    pub fn raise_by(&mut self, when: Instant) {
        if self.due.is_some_and(|due| due <= when) {
            return;
        }
        self.due = Some(when);
        // A delay of zero would stop the timer.
        let delay = when.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1));
        let it_value = Timespec::try_from(delay).expect("no deadline is more than days away");
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)
            .expect("the timer is ours and the setting is valid");
    }

    /// What is pending. The timer is cleared, so all who have a deadline must then give it again.
    pub fn causes(&mut self) -> impl Iterator<Item = Cause> + use<> {
        let mut tokens = Vec::new();
        self.poller.ready(&mut tokens, 256);
        if self.due.is_some_and(|due| due <= Instant::now())
            && rustix::io::read(&self.timer, &mut [0; 8]).is_ok()
        {
            self.due = None;
        }
        tokens.into_iter().map(Cause::of)
    }
}
