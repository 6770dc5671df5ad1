//! The three things that a task can wait for, and what dropping each of them does.
//!
//! A waker may be anybody's code, so here it is only cloned and dropped outside the lock.

use super::driver;
use crate::Plain;
use crate::plain::lend;
use std::pin::Pin;
use std::ptr;
use std::task::{Context, Poll};
use weft_datatype::Buffer;
use weft_pml::{Claimant, Message, Pattern, Pml, Request, Status, Tentative};

const POLLED_AGAIN: &str = "a future was polled after it had ended";

fn is_complete(pml: &'static Pml, request: Request, context: &Context) -> bool {
    let mut waker = Some(context.waker().clone());
    let is_complete = pml.lock().poll_request(request, &mut waker);
    if !is_complete {
        driver::ensure(pml);
    }
    is_complete
}

/// Keeps what owns a request's memory until the request is complete, and leaves it to be taken.
pub(crate) struct Ending<O: Send + 'static> {
    pml: &'static Pml,
    request: Request,
    owner: Option<O>,
}

impl<O: Send> Ending<O> {
    /// The memory must not move when `owner` does, and dropping that must only free it.
    pub fn new(pml: &'static Pml, request: Request, owner: O) -> Self {
        Self { pml, request, owner: Some(owner) }
    }
}

impl<O: Send> Unpin for Ending<O> {}

impl<O: Send> Future for Ending<O> {
    type Output = O;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<O> {
        if !is_complete(self.pml, self.request, context) {
            return Poll::Pending;
        }
        Poll::Ready(self.owner.take().expect(POLLED_AGAIN))
    }
}

impl<O: Send> Drop for Ending<O> {
    fn drop(&mut self) {
        if let Some(owner) = self.owner.take() {
            let _waker = self.pml.lock().unfollow(self.request);
            self.pml.lock().then(self.request, move |engine, request| {
                engine.take_remote(request);
                drop(owner);
            });
        }
    }
}

/// Waits for a message, and sets it aside.
pub(super) struct Claiming {
    pml: &'static Pml,
    pattern: Pattern,
    claimant: Option<Claimant>,
}

impl Claiming {
    pub fn new(pml: &'static Pml, pattern: Pattern) -> Self {
        Self { pml, pattern, claimant: None }
    }
}

impl Future for Claiming {
    type Output = (Message, Status);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let (Self { pml, pattern, claimant }, mut waker) =
            (&mut *self, Some(context.waker().clone()));
        let claimed = pml.lock().poll_claim(claimant, *pattern, &mut waker);
        claimed.map(Poll::Ready).unwrap_or_else(|| {
            driver::ensure(pml);
            Poll::Pending
        })
    }
}

impl Drop for Claiming {
    fn drop(&mut self) {
        if let Some(claimant) = self.claimant.take() {
            let _waker = self.pml.lock().resign(claimant);
        }
    }
}

/// Receives a message that was set aside. It must be polled before it is dropped.
pub(super) struct Arriving<T: Plain> {
    pml: &'static Pml,
    under_way: Option<(Tentative, Buffer, Vec<T>)>,
}

impl<T: Plain> Arriving<T> {
    pub fn new(pml: &'static Pml, message: Message, mut values: Vec<T>) -> Self {
        // SAFETY: `values` stays untouched here until the receive has ended or, if this is dropped
        // first, with the engine.
        let room = unsafe { lend(ptr::from_mut(values.as_mut_slice())) };
        let receive = pml.lock().irecv_tentatively(message, room.clone());
        Self { pml, under_way: Some((receive, room, values)) }
    }
}

impl<T: Plain> Unpin for Arriving<T> {}

impl<T: Plain> Future for Arriving<T> {
    type Output = (Vec<T>, Status);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let pml = self.pml;
        let ended =
            self.under_way.take_if(|(receive, ..)| is_complete(pml, receive.request, context));
        ended.map_or(Poll::Pending, |(receive, _, values)| {
            Poll::Ready((values, pml.lock().keep(receive)))
        })
    }
}

impl<T: Plain> Drop for Arriving<T> {
    fn drop(&mut self) {
        if let Some((receive, room, values)) = self.under_way.take() {
            let _waker = self.pml.lock().unfollow(receive.request);
            self.pml.lock().give_back(receive, room, Box::new(values));
        }
    }
}
