//! The lock, and the hand-over among waiters and the helper, under loom. A lost wake-up is a deadlock.

mod post;

use super::lock::{BiasedLock, Held};
use crate::{ANY_SOURCE, Outcome, Pattern, Pml, ProgressMode};
use loom::cell::Cell;
use post::Post;
use std::sync::Arc;
use weft_btl::sync::model::{check, spawn};
use weft_btl::sync::thread::{JoinHandle, yield_now};
use weft_datatype::Buffer;

fn tagged(tag: i32) -> Pattern {
    Pattern { context: 0, source: ANY_SOURCE, tag, peer: None }
}

/// Starts a thread that receives. Unless it is preempted, it is asleep by the time this returns.
fn waiter(pml: &Arc<Pml>, tag: i32) -> JoinHandle<()> {
    let pml = Arc::clone(pml);
    let waiter = spawn(move || assert_eq!(pml.recv(tagged(tag), Buffer::EMPTY).envelope.tag, tag));
    yield_now();
    waiter
}

#[test]
fn the_lock_excludes_while_its_bias_is_taken_away_and_given_back() {
    check(3, || {
        // Loom fails the model if two accesses to the cell are not ordered.
        let lock = Arc::new(BiasedLock::new(Cell::new(0)));
        let bump = |count: &Cell<u32>| count.set(count.get() + 1);
        (0..16).for_each(|_| bump(&Held::enter(&*lock)));
        let other = Arc::clone(&lock);
        let other = spawn(move || {
            bump(&Held::visit(&*other));
            bump(&Held::enter(&*other));
        });
        (0..3).for_each(|_| bump(&Held::enter(&*lock)));
        other.join().unwrap();
        assert_eq!(Held::enter(&*lock).get(), 21);
    });
}

#[test]
fn a_sleeper_wakes_when_another_thread_cancels_its_receive() {
    check(3, || {
        let (pml, _post) = Post::open(ProgressMode::Polling);
        let (request, other) = (pml.irecv(tagged(0), Buffer::EMPTY), Arc::clone(&pml));
        let other = spawn(move || other.lock().cancel(request));
        assert_eq!(pml.wait(request).unwrap().outcome, Outcome::Cancelled);
        other.join().unwrap();
    });
}

#[test]
fn a_sleeper_takes_over_from_a_watcher_that_leaves() {
    check(1, || {
        let (pml, post) = Post::open(ProgressMode::Polling);
        for (tag, waiter) in [0, 1].map(|tag| (tag, waiter(&pml, tag))) {
            post.deliver(tag);
            waiter.join().unwrap();
        }
    });
}

#[test]
fn the_helper_takes_over_from_a_program_that_stops_calling() {
    check(2, || {
        let (pml, post) = Post::open(ProgressMode::Interrupt);
        pml.irecv(tagged(0), Buffer::EMPTY);
        pml.test(|_| ());
        post.deliver(0);
        post.wait_until_taken();
        pml.close();
    });
}

#[test]
fn the_helper_takes_over_from_a_watcher_that_leaves() {
    check(1, || {
        let (pml, post) = Post::open(ProgressMode::Interrupt);
        pml.irecv(tagged(1), Buffer::EMPTY);
        let waiter = waiter(&pml, 0);
        post.deliver(0);
        waiter.join().unwrap();
        post.deliver(1);
        post.wait_until_taken();
        pml.close();
    });
}
