//! The one descriptor that stands for all of a module's rare events, and the timer among them.

use crate::verbs::{self, Error};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

pub struct Alarm {
    epoll: OwnedFd,
    timer: OwnedFd,
    due: Option<Instant>,
}

impl Alarm {
    pub fn new() -> verbs::Result<Self> {
        let epoll =
            epoll::create(CreateFlags::CLOEXEC).map_err(|e| Error::new("epoll_create", e))?;
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)
            .map_err(|cause| Error::new("timerfd_create", cause))?;
        let alarm = Self { epoll, timer, due: None };
        alarm.watch(alarm.timer.as_fd())?;
        Ok(alarm)
    }

    pub fn watch(&self, source: BorrowedFd<'_>) -> verbs::Result<()> {
        epoll::add(&self.epoll, source, EventData::new_u64(0), EventFlags::IN)
            .map_err(|cause| Error::new("epoll_ctl", cause))
    }

    /// Says whether a source that is watched raises the alarm for now.
    pub fn heed(&self, source: BorrowedFd<'_>, heeded: bool) {
        let events = if heeded { EventFlags::IN } else { EventFlags::empty() };
        epoll::modify(&self.epoll, source, EventData::new_u64(0), events)
            .expect("the source is watched, and changing its events allocates nothing");
    }

    /// Raises the alarm after `delay` at the latest.
    pub fn ring_within(&mut self, delay: Duration) {
        let due = Instant::now() + delay;
        if self.due.is_some_and(|earlier| earlier <= due) {
            return;
        }
        self.due = Some(due);
        let delay = delay.max(Duration::from_nanos(1)); // Zero would stop the timer.
        let it_value = Timespec::try_from(delay).expect("parameters bound every delay");
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)
            .expect("the timer is ours, and the time is valid");
    }

    /// Whether the timer has run out. That forgets every earlier `ring_within`.
    pub fn take_expiry(&mut self) -> bool {
        let expired = rustix::io::read(&self.timer, &mut [0; 8]).is_ok();
        self.due.take_if(|_| expired);
        expired
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}
