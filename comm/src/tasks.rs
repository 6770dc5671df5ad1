//! Operations of several steps that go on behind a request, advanced by the progress hook.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::task::{Context, Waker};

use weft_pml::{Caller, Pml, Request, Status};

use crate::runtime::Runtime;
use crate::steps::Steps;

/// The threads on which a task may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    Any,
    /// It calls the user's code, so the helper thread leaves it alone.
    Users,
}

struct Task {
    future: Pin<Box<dyn Future<Output = ()>>>,
    steps: Rc<Steps>,
    threads: Threads,
    request: Request,
}

// SAFETY: the only clones of `steps` are in the task and its future, so they change threads
// together. All else in the future comes from the `Send` closure given to `spawn`, or is made by
// this crate's operations, which hold nothing tied to a thread across a step.
unsafe impl Send for Task {}

/// Tasks that wait for transfers. One is taken out while it runs, so that it runs under no lock.
static WAITING: Mutex<Vec<Task>> = Mutex::new(Vec::new());

fn waiting() -> MutexGuard<'static, Vec<Task>> {
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts `operation`. The request completes, with the outcome of its steps, when it returns.
pub(crate) fn spawn(
    runtime: &'static Runtime,
    threads: Threads,
    operation: impl AsyncFnOnce(&Steps) + Send + 'static,
) -> Request {
    static HOOKED: Once = Once::new();
    let pml = &runtime.pml;
    HOOKED.call_once(|| pml.set_hook(Box::new(move |caller| advance(&runtime.pml, caller))));

    let steps = Rc::new(Steps::deferred(pml));
    let shared = Rc::clone(&steps);
    let future = Box::pin(async move { operation(&shared).await });
    let request = {
        let mut engine = pml.lock();
        engine.add_hook_user();
        engine.begin_manual()
    };
    Task { future, steps, threads, request }.run(pml);
    request
}

/// Runs tasks until none can go on. The last look comes after the last task was put back, so a
/// transfer that ended while its task was out is not missed.
fn advance(pml: &Pml, caller: Caller) {
    loop {
        let ready = take_ready(pml, caller);
        if ready.is_empty() {
            return;
        }
        ready.into_iter().for_each(|task| task.run(pml));
    }
}

fn take_ready(pml: &Pml, caller: Caller) -> Vec<Task> {
    let on_helper = matches!(caller, Caller::Helper);
    let mut waiting = waiting();
    let mut engine = pml.lock();
    let is_ready = |task: &mut Task| {
        !(on_helper && task.threads == Threads::Users) && task.steps.collect(&mut engine)
    };
    waiting.extract_if(.., is_ready).collect()
}

impl Task {
    fn run(mut self, pml: &Pml) {
        let mut context = Context::from_waker(Waker::noop());
        while self.future.as_mut().poll(&mut context).is_pending() {
            let mut waiting = waiting();
            if !self.steps.collect(&mut pml.lock()) {
                return waiting.push(self);
            }
        }
        let status = Status { outcome: self.steps.outcome(), ..Status::SENT };
        let mut engine = pml.lock();
        engine.remove_hook_user();
        engine.finish_manual(self.request, status);
    }
}
