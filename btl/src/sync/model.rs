//! Atomics, a clock and a kernel for loom.
//!
//! Loom's own atomics cannot be made of zeroed shared memory. These can: each has the size of the
//! real one, and holds the number of the loom atomic that it is given on first use.

use loom::sync::atomic::fence;
use loom::sync::{Condvar, Mutex};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};
use std::time::Duration;

const MOST_ATOMICS: usize = 32;
/// In words. Loom's own is too small for code that is not optimised.
const STACK: usize = 1 << 15;

/// One execution's objects. All of a model's threads run on one real thread.
struct Execution {
    atomics: Vec<loom::sync::atomic::AtomicU64>,
    atomics_used: Cell<u8>,
    clock: Cell<Duration>,
    kernel: Mutex<()>,
    kernel_changed: Condvar,
}

thread_local! {
    static EXECUTION: RefCell<Option<Rc<Execution>>> = const { RefCell::new(None) };
}

fn execution() -> Rc<Execution> {
    EXECUTION.with_borrow(Clone::clone).expect("this runs inside `check`")
}

/// Runs `model` under every schedule with at most so many preemptions, or `LOOM_MAX_PREEMPTIONS`.
pub fn check(preemptions: usize, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 5000;
    builder.check(move || {
        EXECUTION.set(Some(Rc::new(Execution {
            atomics: (0..MOST_ATOMICS).map(|_| 0.into()).collect(),
            atomics_used: 0.into(),
            clock: Duration::ZERO.into(),
            kernel: Mutex::new(()),
            kernel_changed: Condvar::new(),
        })));
        spawn(model).join().unwrap();
    });
}

pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    loom::thread::Builder::new().stack_size(STACK).spawn(work).unwrap()
}

/// A number that no other of the model's threads has, and that is not zero.
pub fn this_thread() -> usize {
    loom::thread_local!(static MARK: Box<u8> = Box::new(0));
    MARK.with(|mark| std::ptr::from_ref(&**mark).addr())
}

/// Makes a system call that does not block, and has sleepers look at what it changed.
pub fn in_kernel<T>(call: impl FnOnce() -> T) -> T {
    let execution = execution();
    let _inside = execution.kernel.lock().unwrap();
    execution.kernel_changed.notify_all();
    call()
}

/// Sleeps until `is_over`. If nothing can end that, loom reports a deadlock.
pub fn sleep_until(mut is_over: impl FnMut() -> bool) {
    let execution = execution();
    let mut inside = execution.kernel.lock().unwrap();
    while !is_over() {
        inside = execution.kernel_changed.wait(inside).unwrap();
    }
}

/// A clock that is a second later at every reading, so that nobody spins for long.
#[derive(Clone, Copy)]
pub struct Instant(Duration);

impl Instant {
    pub fn now() -> Self {
        let clock = &execution().clock;
        Self(clock.replace(clock.get() + Duration::from_secs(1)))
    }

    pub fn elapsed(&self) -> Duration {
        Self::now() - *self
    }
}

impl std::ops::Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0 - earlier.0
    }
}

/// Does `operation` on the loom atomic that `number` names, after giving it one if it has none.
fn operate<T>(
    number: &std::sync::atomic::AtomicU8,
    order: Ordering,
    operation: impl FnOnce(&loom::sync::atomic::AtomicU64) -> T,
) -> T {
    let execution = execution();
    if number.load(Relaxed) == 0 {
        execution.atomics_used.update(|used| used + 1);
        number.store(execution.atomics_used.get(), Relaxed);
    }
    let result = operation(&execution.atomics[usize::from(number.load(Relaxed)) - 1]);
    // Loom takes `SeqCst` accesses for `AcqRel`, so they get the fence that hardware gives them.
    if order == SeqCst {
        fence(SeqCst);
    }
    result
}

macro_rules! atomic {
    ($name:ident, $value:ty, $align:literal, $narrow:expr) => {
        #[derive(Default)]
        #[repr(C, align($align))]
        pub struct $name(std::sync::atomic::AtomicU8);

        impl $name {
            pub const fn new(value: $value) -> Self {
                assert!(value as u8 == 0, "a model's atomics start at zero");
                Self(std::sync::atomic::AtomicU8::new(0))
            }

            pub fn load(&self, order: Ordering) -> $value {
                $narrow(operate(&self.0, order, |it| it.load(order)))
            }

            pub fn store(&self, value: $value, order: Ordering) {
                // Loom leaves a plain store unordered against a concurrent swap, as no hardware does.
                self.swap(value, order);
            }

            pub fn swap(&self, value: $value, order: Ordering) -> $value {
                $narrow(operate(&self.0, order, |it| it.swap(value.into(), order)))
            }

            pub fn fetch_or(&self, value: $value, order: Ordering) -> $value {
                $narrow(operate(&self.0, order, |it| it.fetch_or(value.into(), order)))
            }

            pub fn fetch_add(&self, value: $value, order: Ordering) -> $value {
                $narrow(operate(&self.0, order, |it| it.fetch_add(value.into(), order)))
            }

            pub fn try_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let update = |value| update($narrow(value)).map(u64::from);
                let updated = operate(&self.0, set, |it| it.fetch_update(set, fetch, update));
                updated.map($narrow).map_err($narrow)
            }

            pub fn compare_exchange(
                &self,
                expected: $value,
                new: $value,
                set: Ordering,
                fetch: Ordering,
            ) -> Result<$value, $value> {
                self.try_update(set, fetch, |value| (value == expected).then_some(new))
            }
        }
    };
}

atomic!(AtomicBool, bool, 1, |word: u64| word != 0);
atomic!(AtomicU32, u32, 4, |word: u64| word as u32);
atomic!(AtomicU64, u64, 8, u64::from);
