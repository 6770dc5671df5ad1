//! Receives that wait for a message. The earliest that accepts a message gets it.

use super::fifo::Fifo;
use super::{CLASSES, Filter, SHORT_QUEUE};
use crate::Envelope;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;

/// A receive's place in the order of posting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Clone, Copy)]
struct Waiting<T> {
    ticket: Ticket,
    receive: T,
}

/// The receives that share a filter, oldest first. Most filters have one, which needs no queue.
struct Line<T> {
    first: Waiting<T>,
    #[expect(clippy::box_collection, reason = "it keeps the hash table's entries small")]
    rest: Option<Box<VecDeque<Waiting<T>>>>,
}

pub(crate) struct Posted<T> {
    /// Receives that are not hashed yet. All are younger than every hashed one.
    recent: Fifo<(Filter, Waiting<T>)>,
    hashed: FxHashMap<Filter, Line<T>>,
    lines_by_class: [usize; CLASSES],
    tickets_issued: u64,
    /// The last envelope that no receive accepted, and how many had been posted by then.
    last_miss: Option<(Envelope, u64)>,
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        Self {
            recent: Fifo::default(),
            hashed: FxHashMap::default(),
            lines_by_class: [0; CLASSES],
            tickets_issued: 0,
            last_miss: None,
        }
    }
}

impl<T: Copy> Posted<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.hashed.is_empty()
    }

    /// Queues the receive that `make` returns, given the ticket with which it can be withdrawn.
    #[inline(always)]
    pub fn post(&mut self, wanted: Envelope, make: impl FnOnce(Ticket) -> T) -> T {
        let ticket = Ticket(self.tickets_issued);
        self.tickets_issued += 1;
        let receive = make(ticket);
        self.recent.push((Filter(wanted), Waiting { ticket, receive }));
        receive
    }

    /// Removes the earliest receive that accepts `envelope`.
    #[inline(always)]
    pub fn take(&mut self, envelope: Envelope) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        if !self.is_unhashed()
            && let Some(receive) = self.take_hashed(envelope)
        {
            return Some(receive);
        }
        self.take_recent(envelope.context, envelope.label())
    }

    /// Whether it is known without a search that no receive accepts `envelope`.
    #[inline(always)]
    pub fn surely_misses(&self, envelope: Envelope) -> bool {
        self.last_miss == Some((envelope, self.tickets_issued))
    }

    /// Whether no receive has been hashed, so that the oldest is at hand.
    #[inline(always)]
    pub fn is_unhashed(&self) -> bool {
        self.hashed.is_empty()
    }

    #[inline(always)]
    pub fn oldest_unhashed(&self) -> Option<(Envelope, T)> {
        self.recent.front().map(|&(Filter(wanted), waiting)| (wanted, waiting.receive))
    }

    /// Answers whether that was the last.
    #[inline(always)]
    pub fn remove_oldest_unhashed(&mut self) -> bool {
        self.recent.pop();
        self.recent.is_empty()
    }

    /// Whether one more can be posted without allocating.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.recent.has_room()
    }

    /// It takes the envelope as two words, so that they come in registers.
    #[inline(never)]
    fn take_recent(&mut self, context: u64, label: u64) -> Option<T> {
        let envelope = Envelope::labelled(context, label);
        while self.recent.len() > SHORT_QUEUE {
            let (filter, waiting) = self.recent.pop()?;
            if filter.accepts(envelope) {
                return Some(waiting.receive);
            }
            self.hash(filter, waiting);
        }
        let Some(place) = self.recent.iter().position(|(filter, _)| filter.accepts(envelope))
        else {
            self.last_miss = Some((envelope, self.tickets_issued));
            return None;
        };
        Some(self.recent.remove(place).1.receive)
    }

    #[inline(always)]
    fn hash(&mut self, filter: Filter, waiting: Waiting<T>) {
        match self.hashed.entry(filter) {
            Entry::Occupied(line) => {
                line.into_mut().rest.get_or_insert_default().push_back(waiting)
            }
            Entry::Vacant(place) => {
                place.insert(Line { first: waiting, rest: None });
                self.lines_by_class[filter.class()] += 1;
            }
        }
    }

    #[inline(always)]
    fn take_hashed(&mut self, envelope: Envelope) -> Option<T> {
        if self.lines_by_class[0] == self.hashed.len() {
            return self.take_first(Filter(envelope));
        }
        self.take_earliest(envelope.context, envelope.label())
    }

    #[inline(never)]
    fn take_earliest(&mut self, context: u64, label: u64) -> Option<T> {
        let envelope = Envelope::labelled(context, label);
        let (_, earliest) = (0..CLASSES)
            .filter(|&class| self.lines_by_class[class] > 0)
            .map(|class| Filter::accepting(envelope, class))
            .filter_map(|filter| Some((self.hashed.get(&filter)?.first.ticket, filter)))
            .min_by_key(|&(ticket, _)| ticket)?;
        self.take_first(earliest)
    }

    #[inline(always)]
    fn take_first(&mut self, filter: Filter) -> Option<T> {
        let Line { first, rest } = self.hashed.remove(&filter)?;
        self.lines_by_class[filter.class()] -= 1;
        if let Some(mut rest) = rest {
            crate::out_of_line(move || {
                if let Some(next) = rest.pop_front() {
                    self.hashed.insert(filter, Line { first: next, rest: Some(rest) });
                    self.lines_by_class[filter.class()] += 1;
                }
            });
        }
        Some(first.receive)
    }

    /// Removes the receive that was posted for `wanted` under `ticket`.
    pub fn withdraw(&mut self, wanted: Envelope, ticket: Ticket) {
        if let Ok(place) = self.recent.binary_search_by_key(&ticket, |(_, entry)| entry.ticket) {
            self.recent.remove(place);
        } else if let Some(line) = self.hashed.get_mut(&Filter(wanted)) {
            if line.first.ticket == ticket {
                self.take_first(Filter(wanted));
            } else if let Some(rest) = &mut line.rest
                && let Ok(place) = rest.binary_search_by_key(&ticket, |entry| entry.ticket)
            {
                rest.remove(place);
            }
        }
    }
}
