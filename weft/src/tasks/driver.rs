//! The task that drives progress for all others, and wakes them. Each tokio runtime has its own for
//! as long as any task waits, since a runtime that nobody is running drives nothing.

use crate::lifecycle::{end_job, or_end_job};
use std::future::poll_fn;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::{Handle, Id};
use weft_pml::{Bed, Pml};

/// The driver sleeps when nothing has happened for this long.
const WAKEFULNESS: Duration = Duration::from_micros(100);
/// Sweeps between two turns of the runtime's other tasks.
const SWEEPS: u32 = 8;

/// The runtimes that have a driver.
static DRIVEN: Mutex<Vec<Id>> = Mutex::new(Vec::new());

fn driven() -> MutexGuard<'static, Vec<Id>> {
    DRIVEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sees to it that the current runtime has a driver. Call it after telling the engine of a wait.
pub fn ensure(pml: &'static Pml) {
    let (runtime, mut driven) = (Handle::current(), driven());
    if !driven.contains(&runtime.id()) {
        driven.push(runtime.id());
        drop(driven);
        let driver = Driver { pml, runtime: Some(runtime.id()), due: Vec::new() };
        runtime.spawn(async {
            if let Err(error) = driver.run().await
                && !tokio::runtime::is_rt_shutdown_err(&error)
            {
                end_job(|| format!("Weft cannot wait for its transports in tokio: {error}"));
            }
        });
    }
}

struct Driver {
    pml: &'static Pml,
    /// Until it has retired.
    runtime: Option<Id>,
    due: Vec<Waker>,
}

impl Driver {
    async fn run(mut self) -> io::Result<()> {
        let mut quiet = (self.pml.lock().events(), Instant::now());
        loop {
            let (events, is_needed) = self.sweep();
            self.due.drain(..).for_each(Waker::wake);
            if events != quiet.0 {
                quiet = (events, Instant::now());
            } else if quiet.1.elapsed() > WAKEFULNESS && is_needed {
                self.sleep(events).await?;
                quiet.1 = Instant::now();
                continue;
            }
            tokio::task::yield_now().await;
            if !is_needed && self.retire() {
                return Ok(());
            }
        }
    }

    /// Answers the engine's count of events, and whether anything is left to wait for.
    fn sweep(&mut self) -> (u32, bool) {
        let mut sweeps = 0;
        loop {
            let (events, is_needed) = self.pml.test(|engine| {
                let is_needed = engine.take_wakers(&mut self.due) || !engine.is_flushed();
                (engine.events(), is_needed)
            });
            sweeps += 1;
            if sweeps == SWEEPS || !is_needed || !self.due.is_empty() {
                return (events, is_needed);
            }
        }
    }

    /// Sleeps until something happens, unless it has since the count was `events`.
    async fn sleep(&self, events: u32) -> io::Result<()> {
        let bed = Bed::new(self.pml)?;
        let lies_down = {
            let mut engine = self.pml.lock();
            engine.events() == events && bed.lie_down(&mut engine)
        };
        if !lies_down {
            tokio::task::yield_now().await;
            return Ok(());
        }
        // Tokio hears only of changes, so each sleep registers anew to learn what is ready already.
        let watch = |fd| {
            // SAFETY: the registration borrows the descriptor, which thus stays open and the same.
            unsafe { Ok(AsyncFd::register_with_interest(AsFd::as_fd(fd), Interest::READABLE)?) }
        };
        let watched: Vec<_> = or_end_job("the task that drives Weft", || {
            bed.descriptors().map(watch).collect::<io::Result<_>>()
        })?;
        poll_fn(|context| {
            let is_ready = watched.iter().any(|fd| fd.poll_read_ready(context).is_ready());
            if is_ready { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        bed.get_up();
        Ok(())
    }

    /// A task that begins to wait after this has looked finds no driver, and starts one.
    fn retire(&mut self) -> bool {
        let (mut driven, engine) = (driven(), self.pml.lock());
        let is_done = !engine.is_awaited() && engine.is_flushed();
        if is_done {
            driven.retain(|&runtime| Some(runtime) != self.runtime);
            self.runtime = None;
        }
        is_done
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        driven().retain(|&runtime| Some(runtime) != self.runtime);
    }
}
