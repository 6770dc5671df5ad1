//! Receives that can be given up at any moment without losing a message.
//!
//! Such a receive is never posted. It waits as a claimant, to whom a message is offered once that
//! has arrived unexpected, and the message keeps its place until its receiver has all of it.

use super::Protocol;
use super::arrival::{Arrival, Body};
use crate::matcher::{Posted, Ticket};
use crate::slots::{Id, Slots};
use crate::{Envelope, Message, Outcome, Pattern, Request, Status};
use std::any::Any;
use std::task::Waker;
use weft_datatype::Buffer;

/// A task's place in the line for a message.
#[derive(Debug)]
pub struct Claimant(Id);

struct Waiting {
    pattern: Pattern,
    ticket: Ticket,
    waker: Option<Waker>,
    offered: Option<(Message, Status)>,
}

/// The payload of a message that was given back while it was on its way.
struct Returned {
    data: Buffer,
    /// It keeps `data` alive.
    _owner: Box<dyn Any + Send>,
    ended: Option<Status>,
    /// The receive that has matched the message since.
    heir: Option<(Request, Buffer)>,
}

/// A receive whose message can still be given back.
#[derive(Debug)]
pub struct Tentative {
    pub request: Request,
    /// Keeps the message's place, unless the receive was complete at once.
    place: Option<Message>,
    /// The payload that it is heir to, if the message had been given back before.
    inherits: Option<Id>,
    len: usize,
}

#[derive(Default)]
pub(crate) struct Claims {
    waiting: Slots<Waiting>,
    line: Posted<Id>,
    /// How many unexpected messages had arrived when they were last offered.
    arrivals_seen: u64,
    returned: Slots<Returned>,
    /// The tasks to wake, outside the lock.
    pub due: Vec<Waker>,
}

impl Claims {
    #[inline]
    pub fn has_waiters(&self) -> bool {
        !self.line.is_empty()
    }
}

impl Protocol {
    /// Offers the messages that have arrived since the last call.
    #[inline]
    pub fn offer_arrivals(&mut self) {
        let seen = std::mem::replace(&mut self.claims.arrivals_seen, self.unexpected.arrived());
        if self.claims.has_waiters() && seen != self.claims.arrivals_seen {
            self.unexpected.since(seen).into_iter().for_each(|it| self.offer_to_claimants(it));
        }
    }

    fn offer_to_claimants(&mut self, message: Id) {
        let Some((envelope, arrival)) = self.unexpected.get(message) else { return };
        let status = Status { envelope, len: arrival.body.len(), outcome: Outcome::Done };
        if let Some(claimant) = self.claims.line.take(envelope) {
            self.unexpected.set_aside(message);
            self.settle_claim(claimant, Message(message), status);
        }
    }

    fn settle_claim(&mut self, claimant: Id, message: Message, status: Status) {
        let waiting = &mut self.claims.waiting[claimant];
        waiting.offered = Some((message, status));
        self.claims.due.extend(waiting.waker.take());
    }

    /// Claims a message, or joins the line for one. `waker` is swapped for the one given before.
    pub fn poll_claim(
        &mut self,
        claimant: &mut Option<Claimant>,
        pattern: Pattern,
        waker: &mut Option<Waker>,
    ) -> Option<(Message, Status)> {
        self.offer_arrivals();
        let Some(Claimant(key)) = *claimant else {
            return self.claim(pattern).or_else(|| {
                let Claims { line, waiting, .. } = &mut self.claims;
                *claimant = Some(Claimant(line.post(pattern.envelope(), |ticket| {
                    waiting.insert(Waiting { pattern, ticket, waker: waker.take(), offered: None })
                })));
                None
            });
        };
        let waiting = &mut self.claims.waiting[key];
        std::mem::swap(&mut waiting.waker, waker);
        waiting.offered?;
        let waiting = self.claims.waiting.remove(key)?;
        (*claimant, *waker) = (None, waiting.waker);
        waiting.offered
    }

    /// Leaves the line, and answers the waker for dropping outside the lock.
    pub fn resign(&mut self, Claimant(key): Claimant) -> Option<Waker> {
        let Waiting { pattern, ticket, waker, offered } = self.claims.waiting.remove(key)?;
        match offered {
            Some((message, _)) => self.give_up(message),
            None => self.claims.line.withdraw(pattern.envelope(), ticket),
        }
        waker
    }

    /// Puts a claimed message back in its place, and offers it to the next in line.
    pub fn give_up(&mut self, message: Message) {
        self.unclaim(message);
        self.offer_to_claimants(message.0);
    }

    /// Ends the claims that a loss has made hopeless.
    pub(super) fn fail_claimants(&mut self) {
        self.offer_arrivals();
        for claimant in self.claims.waiting.select(|waiting| waiting.offered.is_none()) {
            let Waiting { pattern, ticket, .. } = self.claims.waiting[claimant];
            if let Some(status) = self.hopeless(pattern) {
                self.claims.line.withdraw(pattern.envelope(), ticket);
                self.settle_claim(claimant, Message(Id::NONE), status);
            }
        }
    }

    /// Starts to receive a claimed message into `room`, which must hold all of it.
    pub fn receive_tentatively(&mut self, Message(place): Message, room: Buffer) -> Tentative {
        let (envelope, arrival) = self.unexpected.get(place).expect("the message is claimed");
        let (len, peer) = (arrival.body.len(), arrival.peer);
        let inherits = match arrival.body {
            Body::Tiny { .. } | Body::Whole(_) => {
                let request = self.receive_arrived(place, room);
                return Tentative { request, place: None, inherits: None, len };
            }
            Body::Returned { payload, .. } => Some(payload),
            _ => None,
        };
        let body = std::mem::replace(&mut arrival.body, Body::Returned { len, payload: Id::NONE });
        let twin = self.unexpected.push(envelope, Arrival { peer, body });
        let request = self.receive_arrived(twin, room);
        Tentative { request, place: Some(Message(place)), inherits, len }
    }

    /// The receiver has the message for good.
    pub fn keep(&mut self, receive: Tentative) {
        if let Some(Message(place)) = receive.place {
            self.unexpected.remove(place);
        }
    }

    /// Puts the message back. If it goes on arriving in `room`, this answers the key with which to
    /// tell [`on_returned`](Self::on_returned) of the end of the receive's request.
    pub fn give_back(
        &mut self,
        receive: &Tentative,
        data: Buffer,
        owner: Box<dyn Any + Send>,
    ) -> Option<Id> {
        let (place, returned) = (receive.place?, &mut self.claims.returned);
        let unarrived = receive.inherits.filter(|&payload| returned.get(payload).is_some());
        let payload = unarrived.unwrap_or_else(|| {
            returned.insert(Returned { data, _owner: owner, ended: None, heir: None })
        });
        if let Some((request, _)) = returned[payload].heir.take() {
            self.requests.finish(request, Status::empty(Envelope::default(), Outcome::Cancelled));
            self.requests.release(request);
        }
        self.unexpected.get(place.0)?.1.body = Body::Returned { len: receive.len, payload };
        self.give_up(place);
        unarrived.is_none().then_some(payload)
    }

    pub fn on_returned(&mut self, payload: Id, status: Status) {
        self.claims.returned[payload].ended = Some(status);
        self.hand_down(payload);
    }

    /// A receive has matched a message that was given back.
    #[cold]
    pub(super) fn inherit(&mut self, payload: Id, request: Request, buffer: Buffer) {
        self.claims.returned[payload].heir = Some((request, buffer));
        self.hand_down(payload);
    }

    fn hand_down(&mut self, payload: Id) {
        let Returned { data, ended: Some(ended), heir: Some((request, room)), .. } =
            &self.claims.returned[payload]
        else {
            return;
        };
        let status = if ended.outcome == Outcome::Done {
            data.copy_to(room);
            Status::received(ended.envelope, ended.len, room.len())
        } else {
            *ended
        };
        self.requests.finish(*request, status);
        self.claims.returned.remove(payload);
    }
}
