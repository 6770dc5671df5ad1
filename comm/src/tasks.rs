//! Operations of several steps that go on behind a request, advanced by the progress hook.

use std::collections::VecDeque;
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

/// Tasks that can go on. The others are held by the engine, each behind one of its transfers, so
/// the cost of progress does not grow with their number.
static READY: Mutex<Ready> = Mutex::new(Ready { any: VecDeque::new(), users: VecDeque::new() });

struct Ready {
    any: VecDeque<Task>,
    users: VecDeque<Task>,
}

fn ready() -> MutexGuard<'static, Ready> {
    READY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ready {
    fn push(&mut self, task: Task) {
        match task.threads {
            Threads::Any => self.any.push_back(task),
            Threads::Users => self.users.push_back(task),
        }
    }

    fn pop(&mut self, caller: Caller) -> Option<Task> {
        self.any.pop_front().or_else(|| self.users.pop_front_if(|_| caller == Caller::User))
    }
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

/// Runs the tasks that can go on, under no lock.
fn advance(pml: &Pml, caller: Caller) {
    std::iter::from_fn(|| ready().pop(caller)).for_each(|task| task.run(pml));
}

impl Task {
    fn run(mut self, pml: &Pml) {
        let mut context = Context::from_waker(Waker::noop());
        while self.future.as_mut().poll(&mut context).is_pending() {
            let mut engine = pml.lock();
            if let Some(transfer) = self.steps.collect(&mut engine) {
                return engine.then(transfer, |_, _| ready().push(self));
            }
        }
        let status = Status { outcome: self.steps.outcome(), ..Status::SENT };
        let mut engine = pml.lock();
        engine.remove_hook_user();
        engine.finish_manual(self.request, status);
    }
}
