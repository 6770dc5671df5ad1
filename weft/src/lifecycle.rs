//! Starting Weft, finishing it, and ending the job when a rank fails.

use crate::{AnyError, Communicator, Endpoint, Error, ProgressMode, Result};
use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use weft_comm::Runtime;

/// The exit status that Rust gives a program that panics.
const PANICKED: i32 = 101;

/// One user's share of Weft. Any number of libraries in a process may each hold one.
///
/// It should end in [`finish`](Self::finish). Dropping it waits for nobody: in a panic that ends
/// the job, and otherwise the launcher does, if the process exits before Weft has finished.
///
/// ```
/// use weft::{ProgressMode, Weft};
///
/// let solver = Weft::start_in(ProgressMode::Interrupt)?;
/// let logger = Weft::start_in(ProgressMode::Polling)?;
/// assert_eq!(logger.progress_mode(), ProgressMode::Interrupt);
/// solver.finish()?;
/// logger.world().barrier()?;
/// logger.finish()?;
/// # Ok::<(), weft::Error>(())
/// ```
#[must_use = "call `finish` on it when the work is done"]
pub struct Weft {
    pub(crate) runtime: &'static Runtime,
}

impl Weft {
    /// Joins the job, or shares in it if this process has joined. The first start is collective.
    ///
    /// ```
    /// let weft = weft::Weft::start()?;
    /// weft.world().barrier()?;
    /// weft.finish()?;
    /// # Ok::<(), weft::Error>(())
    /// ```
    pub fn start() -> Result<Self> {
        Self::start_asking(None)
    }

    /// Starts, and asks for a progress mode. The mode in force may be raised, but never lowered.
    ///
    /// ```
    /// let weft = weft::Weft::start_in(weft::ProgressMode::Polling)?;
    /// assert_eq!(weft.progress_mode(), weft::ProgressMode::Polling);
    /// weft.finish()?;
    /// # Ok::<(), weft::Error>(())
    /// ```
    pub fn start_in(mode: ProgressMode) -> Result<Self> {
        Self::start_asking(Some(mode))
    }

    fn start_asking(mode: Option<ProgressMode>) -> Result<Self> {
        Ok(Self { runtime: Runtime::start(mode).map_err(Error::of_comm)? })
    }

    /// The progress mode in force.
    ///
    /// ```
    /// # weft::run(|weft| {
    /// let overlaps = weft.progress_mode() == weft::ProgressMode::Interrupt;
    /// assert!(overlaps, "that is the default");
    /// # Ok(()) });
    /// ```
    pub fn progress_mode(&self) -> ProgressMode {
        self.runtime.progress_mode()
    }

    /// Every rank of the job. All users in a process get the same communicator.
    ///
    /// ```
    /// # weft::run(|weft| {
    /// weft.world().send(0, 0, &[1u8])?;
    /// assert_eq!(weft.world().receive_one::<u8>(0, 0)?.0, 1);
    /// # Ok(()) });
    /// ```
    pub fn world(&self) -> Communicator {
        static WORLD: OnceLock<Communicator> = OnceLock::new();
        WORLD
            .get_or_init(|| Communicator::new(weft_comm::Communicator::world(self.runtime)))
            .clone()
    }

    /// The way to active messages and one-sided operations.
    ///
    /// ```
    /// # weft::run(|weft| {
    /// let region = weft.endpoint().region(8)?;
    /// assert_eq!(weft.endpoint().fetch_add(&region.key(), 0, 1)?, 0);
    /// # Ok(()) });
    /// ```
    pub fn endpoint(&self) -> Endpoint {
        Endpoint::new(self.runtime)
    }

    /// Gives this share up. The last to do so delivers all that was sent and waits for every rank;
    /// after that calls fail, and Weft cannot start again.
    ///
    /// It first [flushes](Endpoint::flush_all), and fails at once if an operation was refused.
    ///
    /// ```
    /// let weft = weft::Weft::start()?;
    /// let world = weft.world();
    /// weft.finish()?;
    /// assert!(world.send(0, 0, &[1u8]).is_err());
    /// # Ok::<(), weft::Error>(())
    /// ```
    pub fn finish(self) -> Result<()> {
        let is_refusal = |error: &Error| !matches!(error, Error::PeerLost { .. });
        let flushes = self.endpoint().flush_each()?;
        flushes.into_iter().filter_map(Result::err).find(is_refusal).map_or(Ok(()), Err)?;
        let runtime = std::mem::ManuallyDrop::new(self).runtime;
        runtime.finish().map_err(Error::of_comm)
    }

    /// Ends every rank of the job, with this exit status and message.
    ///
    /// ```
    /// weft::testing::Job::new(2).fails_with("code 3: no mesh", |weft| {
    ///     if weft.world().rank() == 1 {
    ///         weft.abort(3, "no mesh");
    ///     }
    ///     Ok(weft.world().barrier()?)
    /// });
    /// ```
    pub fn abort(&self, status: i32, message: &str) -> ! {
        self.runtime.abort(status, message)
    }
}

impl Drop for Weft {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.runtime.abort(PANICKED, "it panicked");
        }
        self.runtime.leave();
    }
}

/// Sets an MCA parameter for this process. It is an error once Weft has started.
///
/// ```
/// weft::preset("pml_ob1_progress_mode", "polling")?;
/// weft::run(|weft| Ok(assert_eq!(weft.progress_mode(), weft::ProgressMode::Polling)));
/// assert!(weft::preset("btl", "tcp,self").is_err());
/// # Ok::<(), weft::Error>(())
/// ```
pub fn preset(name: &str, value: &str) -> Result<()> {
    weft_mca::preset(name, value).map_err(|error| Error::Runtime(error.to_string()))
}

/// Starts Weft, runs a program's `body`, and finishes.
///
/// If `body` returns an error, or any thread or task panics from now on, the job ends at once with
/// the message. No destructor runs after a panic, so none can wait for a peer.
///
/// ```
/// let ranks = weft::run(|weft| Ok(weft.world().size()));
/// assert_eq!(ranks, 1);
/// ```
pub fn run<T>(body: impl FnOnce(&Weft) -> Result<T, AnyError>) -> T {
    let weft = Weft::start().unwrap_or_else(|error| fail(&error));
    let (runtime, report) = (weft.runtime, panic::take_hook());
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        runtime.abort(PANICKED, &panic_text(panic.payload()));
    }));
    let value = body(&weft).unwrap_or_else(|error| fail(&*error));
    weft.finish().unwrap_or_else(|error| fail(&error));
    value
}

fn fail(error: &(dyn std::error::Error + 'static)) -> ! {
    let causes: Vec<_> = std::iter::successors(Some(error), |error| error.source()).collect();
    let message = causes.iter().map(ToString::to_string).collect::<Vec<_>>().join(": ");
    let lost = causes.iter().find_map(|cause| match cause.downcast_ref() {
        Some(&Error::PeerLost { rank, .. }) => Some(rank as u32),
        _ => None,
    });
    match (Runtime::current(), lost) {
        (Some(runtime), Some(peer)) => runtime.rte.abort_for_lost_peer(peer, &message),
        _ => end_job(|| message),
    }
}

/// Ends the job, even if making the message panics.
pub(crate) fn end_job(message: impl FnOnce() -> String) -> ! {
    let message = panic::catch_unwind(AssertUnwindSafe(message));
    let message = message.unwrap_or_else(|panic| {
        let text = panic_text(&*panic);
        std::mem::forget(panic);
        text
    });
    match Runtime::current() {
        Some(runtime) => runtime.abort(1, &message),
        None => {
            eprintln!("weft: {message}");
            std::process::exit(1)
        }
    }
}

/// Runs the user's code from inside a call, which cannot unwind while buffers are on loan.
#[inline(always)]
pub(crate) fn or_end_job<T>(what: &str, callback: impl FnOnce() -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(callback))
        .unwrap_or_else(|panic| end_job(move || format!("in {what}, {}", panic_text(&*panic))))
}

pub(crate) fn panic_text(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<&str>().copied();
    match text.or_else(|| payload.downcast_ref::<String>().map(String::as_str)) {
        Some(text) => format!("it panicked: {text}"),
        None => "it panicked".into(),
    }
}
