//! A lock that costs the thread that keeps using it two plain stores.
//!
//! The lock is biased towards one thread, which enters by raising a flag on its own seat. Any other
//! thread takes an ordinary spin lock, removes the bias, and pays for a heavy fence to be sure of
//! seeing that flag. Threads that keep taking turns simply share the spin lock.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use weft_btl::fence::{self, Heavy};
use weft_btl::hint::{likely, usually};
use weft_btl::sync::{AtomicBool, AtomicPtr, spin_loop, thread};

/// Entries in a row that earn a thread the bias. It doubles whenever that turns out a mistake.
const FIRST_STREAK: u32 = 16;
const LONGEST_STREAK: u32 = 1 << 14;
const SPINS_BEFORE_YIELD: u32 = 64;

/// Each thread that ever had the bias has its own, so one that lost it cannot disturb the next.
struct Seat {
    thread: usize,
    inside: AtomicBool,
}

/// The seat of no thread, which stands for the absence of a bias.
static NOBODY: Seat = Seat { thread: 0, inside: AtomicBool::new(false) };

/// What the holder of the spin lock knows.
struct History {
    #[expect(clippy::vec_box, reason = "seats must not move")]
    seats: Vec<Box<Seat>>,
    last_thread: usize,
    streak: u32,
    streak_needed: u32,
    /// Who is to have the bias once the spin lock is released.
    heir: Option<*mut Seat>,
}

pub(super) struct BiasedLock<T> {
    /// `NOBODY` or one of `history.seats`. Only the holder of the spin lock changes it.
    favoured: AtomicPtr<Seat>,
    taken: AtomicBool,
    history: UnsafeCell<History>,
    heavy: Option<Heavy>,
    value: UnsafeCell<T>,
}

// SAFETY: the pointers in `history` lead to seats that the lock owns.
unsafe impl<T: Send> Send for BiasedLock<T> {}
// SAFETY: `value` is reached only through a `Held`, of which there is one at a time, and `history`
// only by the holder of the spin lock.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

/// Something that has a lock. A [`Held`] leads back to it, and so is only two words, which is what
/// keeps it in registers.
///
/// # Safety
/// `biased_lock` must always answer the same lock.
pub(super) unsafe trait Guarded: Sized {
    type Value;

    fn biased_lock(&self) -> &BiasedLock<Self::Value>;
}

// SAFETY: it answers itself.
unsafe impl<T> Guarded for BiasedLock<T> {
    type Value = T;

    fn biased_lock(&self) -> &Self {
        self
    }
}

pub(super) struct Held<'a, T: Guarded> {
    owner: &'a T,
    /// The seat by which we came in, or none if by the spin lock.
    seat: Option<&'a Seat>,
    stays_on_its_thread: PhantomData<*mut T>,
}

/// A number that no other live thread has, and that is not zero.
#[inline(always)]
fn this_thread() -> usize {
    std::cfg_select! {
        feature = "loom" => { weft_btl::sync::model::this_thread() }
        target_arch = "x86_64" => {
            let thread;
            // SAFETY: the ABI keeps the thread pointer at offset 0 of the `fs` segment. Reading it
            // here spares a shared library the call that a thread-local variable would cost.
            unsafe {
                std::arch::asm!("mov {}, fs:0", out(reg) thread, options(nostack, nomem, pure, preserves_flags));
            }
            thread
        }
        _ => {
            // SAFETY: `pthread_self` has no preconditions.
            unsafe { libc::pthread_self() as usize }
        }
    }
}

fn spin_while(blocked: impl Fn() -> bool) {
    for spins in (0..).take_while(|_: &u64| blocked()) {
        if spins < SPINS_BEFORE_YIELD.into() { spin_loop() } else { thread::yield_now() }
    }
}

fn nobody() -> *mut Seat {
    ptr::from_ref(&NOBODY).cast_mut()
}

impl<T> BiasedLock<T> {
    pub fn new(value: T) -> Self {
        let history = History {
            seats: Vec::new(),
            last_thread: 0,
            streak: 0,
            streak_needed: FIRST_STREAK,
            heir: None,
        };
        Self {
            favoured: AtomicPtr::new(nobody()),
            taken: AtomicBool::new(false),
            history: UnsafeCell::new(history),
            heavy: Heavy::among_threads(),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    fn favoured(&self) -> &Seat {
        // SAFETY: it is `NOBODY` or a seat in `history`, which live as long as the lock.
        unsafe { &*self.favoured.load(Acquire) }
    }

    /// Comes in by the favoured seat, if that is this thread's.
    #[inline(always)]
    fn take_seat(&self) -> Option<&Seat> {
        let seat = self.favoured();
        usually(seat.thread == this_thread())?;
        usually(!seat.inside.load(Relaxed))?;
        seat.inside.store(true, Relaxed);
        // Pairs with the heavy fence in `take`: it sees our flag, or we see the bias gone.
        fence::light();
        if likely(ptr::eq(self.favoured(), seat)) {
            return Some(seat);
        }
        seat.inside.store(false, Release);
        None
    }

    #[cold]
    fn lock_unfavoured(&self) {
        let seat = self.favoured();
        let is_nested = seat.thread == this_thread() && seat.inside.load(Relaxed);
        assert!(!is_nested, "Weft was called from inside one of its own calls");
        let ousted = self.take();
        // SAFETY: we hold the spin lock.
        let history = unsafe { &mut *self.history.get() };
        let thread = this_thread();
        if std::mem::replace(&mut history.last_thread, thread) != thread {
            history.streak = 0;
            if ousted != nobody() {
                history.streak_needed = LONGEST_STREAK.min(4 * history.streak_needed);
            }
        }
        history.streak = history.streak.saturating_add(1);
        if history.streak >= history.streak_needed && self.heavy.is_some() {
            let place =
                history.seats.iter().position(|seat| seat.thread == thread).unwrap_or_else(|| {
                    history.seats.push(Box::new(Seat { thread, inside: AtomicBool::new(false) }));
                    history.seats.len() - 1
                });
            history.heir = Some(ptr::from_ref(&*history.seats[place]).cast_mut());
        }
    }

    fn lock_as_visitor(&self) {
        let ousted = self.take();
        // SAFETY: we hold the spin lock.
        unsafe { (*self.history.get()).heir = Some(ousted) };
    }

    /// Takes the spin lock and removes the bias, which it answers.
    fn take(&self) -> *mut Seat {
        while self.taken.swap(true, Acquire) {
            spin_while(|| self.taken.load(Relaxed));
        }
        let seat = self.favoured();
        if let Some(heavy) = self.heavy.filter(|_| seat.thread != 0) {
            self.favoured.store(nobody(), Relaxed);
            if seat.thread != this_thread() {
                heavy.fence();
            }
            spin_while(|| seat.inside.load(Acquire)); // Pairs with the Release in `Held::drop`.
        }
        ptr::from_ref(seat).cast_mut()
    }

    #[cold]
    fn unlock_unfavoured(&self) {
        // SAFETY: we hold the spin lock.
        if let Some(seat) = unsafe { (*self.history.get()).heir.take() } {
            self.favoured.store(seat, Release); // Pairs with the Acquire in `favoured`.
        }
        self.taken.store(false, Release);
    }
}

impl<'a, T: Guarded> Held<'a, T> {
    #[inline(always)]
    pub fn enter(owner: &'a T) -> Self {
        Self::enter_if_favoured(owner).unwrap_or_else(|| {
            owner.biased_lock().lock_unfavoured();
            Self { owner, seat: None, stays_on_its_thread: PhantomData }
        })
    }

    #[inline(always)]
    pub fn enter_if_favoured(owner: &'a T) -> Option<Self> {
        let seat = Some(owner.biased_lock().take_seat()?);
        Some(Self { owner, seat, stays_on_its_thread: PhantomData })
    }

    /// Locks for a thread that comes seldom, and leaves the bias where it was.
    pub fn visit(owner: &'a T) -> Self {
        owner.biased_lock().lock_as_visitor();
        Self { owner, seat: None, stays_on_its_thread: PhantomData }
    }

    #[inline(always)]
    pub fn owner(&self) -> &'a T {
        self.owner
    }

    /// Whether another thread may be using the lock too, or waiting for it.
    #[inline(always)]
    pub fn is_contested(&self) -> bool {
        !self.seat.is_some_and(|seat| ptr::eq(self.owner.biased_lock().favoured(), seat))
    }
}

impl<T: Guarded> Drop for Held<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.seat {
            Some(seat) => seat.inside.store(false, Release),
            None => self.owner.biased_lock().unlock_unfavoured(),
        }
    }
}

impl<T: Guarded> Deref for Held<'_, T> {
    type Target = T::Value;

    #[inline(always)]
    fn deref(&self) -> &T::Value {
        // SAFETY: we came in by the favoured seat while the bias stood, or hold the spin lock and
        // have seen that seat empty after removing the bias. Either excludes all other threads.
        unsafe { &*self.owner.biased_lock().value.get() }
    }
}

impl<T: Guarded> DerefMut for Held<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T::Value {
        // SAFETY: as in `deref`, and `take_seat` lets no thread in twice.
        unsafe { &mut *self.owner.biased_lock().value.get() }
    }
}

#[cfg(test)]
mod tests {
    use super::{BiasedLock, Held};

    #[test]
    fn no_update_is_lost_as_the_bias_moves() {
        const ROUNDS: u64 = 200_000;
        let lock = BiasedLock::new(0u64);
        let bump = |count: &mut u64| *count = std::hint::black_box(*count) + 1;
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| (0..ROUNDS).for_each(|_| bump(&mut Held::enter(&lock))));
            }
            scope.spawn(|| (0..ROUNDS / 100).for_each(|_| bump(&mut Held::visit(&lock))));
        });
        assert_eq!(*Held::enter(&lock), 3 * ROUNDS + ROUNDS / 100);
    }
}
