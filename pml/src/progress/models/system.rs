//! The system calls, as loom must see them. A timer fires at once, and wakes its thread whenever.

#[expect(dead_code, reason = "the model keeps only the calls that do not block")]
#[path = "../system.rs"]
mod real;

pub use real::{new_event, new_event as new_timer};

use rustix::event::Timespec;
use std::cell::Cell;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use weft_btl::sync::model::{self, in_kernel, sleep_until};
use weft_btl::sync::{AtomicU32, thread::JoinHandle};

pub fn signal(event: &OwnedFd) {
    in_kernel(|| real::signal(event));
}

pub fn start_timer(timer: &OwnedFd, _delay: Duration) {
    signal(timer);
}

pub fn clear(descriptor: &OwnedFd) {
    in_kernel(|| real::clear(descriptor));
}

pub fn poll<'a>(
    descriptors: impl Iterator<Item = &'a OwnedFd>,
    limit: Option<&Timespec>,
) -> Vec<bool> {
    let (descriptors, mut ready) = (descriptors.collect::<Vec<_>>(), Vec::new());
    if descriptors.is_empty() {
        return ready;
    }
    sleep_until(|| {
        ready = real::poll(descriptors.iter().copied(), Some(&Timespec::default()));
        limit.is_some() || ready.contains(&true)
    });
    ready
}

thread_local! {
    static WAKINGS: Cell<u64> = const { Cell::new(0) };
}

/// As in the kernel, the word is read only once, and a change to it wakes nobody.
pub fn wait_on(word: &AtomicU32, seen: u32, _limit: Option<&Timespec>) {
    let mut asleep_since = None;
    sleep_until(|| match asleep_since {
        Some(wakings) => WAKINGS.get() != wakings,
        None => {
            asleep_since = Some(WAKINGS.get());
            word.load(Relaxed) != seen
        }
    });
}

pub fn wake_all(_word: &AtomicU32) {
    in_kernel(|| WAKINGS.set(WAKINGS.get() + 1));
}

pub fn spawn(_name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    Ok(model::spawn(work))
}

/// The kernel's own count would differ from one run of a model to the next.
pub fn has_been_displaced() -> bool {
    true
}
