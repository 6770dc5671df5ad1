//! The system calls by which threads sleep and wake one another.

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd};
use rustix::thread::futex;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};
use std::cell::Cell;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicU32;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

pub fn new_event() -> io::Result<OwnedFd> {
    Ok(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)
}

pub fn signal(event: &OwnedFd) {
    // It fails only when the counter is full, and then it is readable anyway.
    let _ = rustix::io::write(event, &1u64.to_ne_bytes());
}

pub fn new_timer() -> io::Result<OwnedFd> {
    let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
    Ok(rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?)
}

pub fn start_timer(timer: &OwnedFd, delay: Duration) {
    let it_value = Timespec { tv_sec: 0, tv_nsec: delay.subsec_nanos().into() };
    let once = Itimerspec { it_interval: Timespec::default(), it_value };
    rustix::time::timerfd_settime(timer, TimerfdTimerFlags::empty(), &once)
        .expect("the timer and its delay are valid");
}

/// Empties an event or a timer.
pub fn clear(descriptor: &OwnedFd) {
    let _ = rustix::io::read(descriptor, &mut [0; 8]);
}

/// Waits until a descriptor is readable, or a signal comes, and answers which are.
pub fn poll<'a>(
    descriptors: impl Iterator<Item = &'a OwnedFd>,
    limit: Option<&Timespec>,
) -> Vec<bool> {
    let mut watched: Vec<PollFd> =
        descriptors.map(|fd| PollFd::from_borrowed_fd(fd.as_fd(), PollFlags::IN)).collect();
    // A failure leaves all unready, which is a wake-up for nothing.
    let _ = rustix::event::poll(&mut watched, limit);
    watched.iter().map(|fd| !fd.revents().is_empty()).collect()
}

/// Sleeps while `word` holds `seen`, or until a signal comes.
pub fn wait_on(word: &AtomicU32, seen: u32, limit: Option<&Timespec>) {
    let _ = futex::wait(word, futex::Flags::PRIVATE, seen, limit);
}

pub fn wake_all(word: &AtomicU32) {
    let _ = futex::wake(word, futex::Flags::PRIVATE, i32::MAX as u32);
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    Builder::new().name(name.into()).spawn(work)
}

/// Whether this thread has had to let another run on its core since it last asked.
pub fn has_been_displaced() -> bool {
    thread_local!(static SWITCHES: Cell<libc::c_long> = const { Cell::new(0) });
    // SAFETY: the structure holds only integers, and the call writes nothing else.
    let switches = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw
    };
    SWITCHES.replace(switches) != switches
}
