//! What is to happen when a request ends or a message arrives: a task to wake, or a sequel to run.
//! Each costs nothing until its event, however many there are.

use super::Engine;
use crate::{Claimant, Message, Pattern, Request, Status, Tentative};
use rustc_hash::FxHashMap;
use std::any::Any;
use std::task::Waker;
use weft_datatype::{Buffer, Bytes};

/// Runs under the lock, with the request that it is to take. It must not run the program's code.
type Sequel = Box<dyn FnOnce(&mut Engine, Request) + Send>;

#[derive(Default)]
pub(super) struct Followers {
    /// By the bits of the request.
    tasks: FxHashMap<u64, Waker>,
    sequels: FxHashMap<u64, Sequel>,
    /// Sequels and remote operations count as one user of the hook, in which they are served.
    uses_hook: bool,
}

impl Engine {
    /// Has `sequel` run once `request` is complete, which may be now.
    pub fn then(
        &mut self,
        request: Request,
        sequel: impl FnOnce(&mut Self, Request) + Send + 'static,
    ) {
        if self.protocol.requests.follow(request) {
            self.followers.sequels.insert(request.to_bits(), Box::new(sequel));
            self.enlist();
        } else {
            sequel(self, request);
            self.stir();
        }
    }

    /// Whether `request` is complete. If not, `waker` is swapped for the one that was given before,
    /// which is to be dropped outside the lock.
    pub fn poll_request(&mut self, request: Request, waker: &mut Option<Waker>) -> bool {
        let is_pending = self.protocol.requests.follow(request);
        if is_pending && let Some(new) = waker.take() {
            *waker = self.followers.tasks.insert(request.to_bits(), new);
        }
        !is_pending
    }

    /// No task awaits `request` any longer. The waker is to be dropped outside the lock.
    pub fn unfollow(&mut self, request: Request) -> Option<Waker> {
        self.followers.tasks.remove(&request.to_bits())
    }

    /// Claims a message, or joins the line for one. `waker` is swapped as above.
    pub fn poll_claim(
        &mut self,
        claimant: &mut Option<Claimant>,
        pattern: Pattern,
        waker: &mut Option<Waker>,
    ) -> Option<(Message, Status)> {
        let claimed = self.protocol.poll_claim(claimant, pattern, waker);
        self.answer();
        claimed
    }

    /// Leaves the line, and gives back a message that was claimed meanwhile.
    pub fn resign(&mut self, claimant: Claimant) -> Option<Waker> {
        let waker = self.protocol.resign(claimant);
        self.stir();
        self.answer();
        waker
    }

    /// Gives back a message that [`poll_claim`](Self::poll_claim) has answered.
    pub fn give_up(&mut self, message: Message) {
        self.protocol.give_up(message);
        self.stir();
        self.answer();
    }

    /// Starts to receive such a message into `room`, which must hold all of it.
    pub fn irecv_tentatively(&mut self, message: Message, room: Buffer) -> Tentative {
        let receive = self.protocol.receive_tentatively(message, room);
        self.answer();
        receive
    }

    /// Takes the status of a tentative receive that is complete.
    pub fn keep(&mut self, receive: Tentative) -> Status {
        let status = self.take_complete(receive.request);
        self.protocol.keep(receive);
        status
    }

    /// Puts the message of a receive that was not complete at once back in its place. Its `room`
    /// stays in use, so what owns that memory is kept.
    pub fn give_back(&mut self, receive: Tentative, room: Buffer, owner: Box<dyn Any + Send>) {
        if let Some(payload) = self.protocol.give_back(&receive, room, owner) {
            self.then(receive.request, move |engine, request| {
                let status = engine.take_complete(request);
                engine.protocol.on_returned(payload, status);
            });
        }
        self.stir();
        self.answer();
    }

    /// Room for a direct receive that cannot be too short, unless a task is ahead in the line.
    #[inline(always)]
    pub(crate) fn net_for(&mut self, pattern: Pattern) -> Option<Bytes> {
        if self.protocol.claims.has_waiters() || !self.protocol.admits_direct(pattern) {
            return None;
        }
        if self.net.is_empty() {
            let fragments = self.transports.iter().map(|it| it.attributes.max_send_size);
            self.net = vec![0; fragments.max()?];
        }
        // SAFETY: nothing else uses the net, and the caller is done with it before it unlocks.
        Some(unsafe { Bytes::new(self.net.as_mut_ptr(), self.net.len()) })
    }

    /// Frees a request that is known to be complete.
    pub fn take_complete(&mut self, request: Request) -> Status {
        self.take(request).ok().flatten().expect("the request is complete")
    }

    /// Moves the wakers of the tasks that can go on to `due`, and answers whether others still wait.
    pub fn take_wakers(&mut self, due: &mut Vec<Waker>) -> bool {
        self.follow_up();
        self.protocol.offer_arrivals();
        due.append(&mut self.protocol.claims.due);
        self.is_awaited()
    }

    /// Whether any task waits, or is yet to be woken.
    pub fn is_awaited(&self) -> bool {
        let claims = &self.protocol.claims;
        claims.has_waiters() || !claims.due.is_empty() || !self.followers.tasks.is_empty()
    }

    /// Deals with the followed requests that have ended.
    #[inline(always)]
    pub(crate) fn follow_up(&mut self) {
        let protocol = &self.protocol;
        if !protocol.requests.ended.is_empty() || !protocol.remote.retired.is_empty() {
            self.run_sequels();
        }
        if self.followers.uses_hook
            && !self.protocol.remote.is_in_use()
            && self.followers.sequels.is_empty()
        {
            self.followers.uses_hook = false;
            self.remove_hook_user();
        }
    }

    #[inline(never)]
    fn run_sequels(&mut self) {
        // Transports must have let go of memory before its owner is dropped.
        self.settle();
        self.protocol.remote.retired.clear();
        while let Some(request) = self.protocol.requests.ended.pop_front() {
            self.protocol.claims.due.extend(self.followers.tasks.remove(&request.to_bits()));
            if let Some(sequel) = self.followers.sequels.remove(&request.to_bits()) {
                sequel(self, request);
                self.stir();
            }
        }
    }

    /// Whether the hook is in use only for what peers may yet ask, and has nothing to do now.
    #[inline(always)]
    pub(super) fn only_stands_by(&self) -> bool {
        self.hook_users == usize::from(self.followers.uses_hook)
            && self.followers.sequels.is_empty()
            && self.protocol.remote.is_idle()
    }

    pub(super) fn enlist(&mut self) {
        if !std::mem::replace(&mut self.followers.uses_hook, true) {
            self.add_hook_user();
        }
    }
}
