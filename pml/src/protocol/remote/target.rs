//! Exposed regions, and what peers ask of them.

use crate::protocol::{Chore, Protocol, Registration};
use crate::request::State;
use crate::slots::Id;
use crate::wire::Note;
use crate::{Atomic, Fault, Memory, Place, Request, Signal, Status, region_name};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Release, SeqCst};
use weft_btl::Rank;

pub(crate) struct Exposed {
    pub memory: Arc<Memory>,
    /// One for each module that has needed one.
    pub keys: Vec<Registration>,
    pub lessees: Vec<Rank>,
    /// It completes when the last lease is back.
    revocation: Request,
}

pub(crate) enum Reply {
    Note(Note),
    /// Send what is left of a get's range.
    Data {
        call: Id,
        memory: Arc<Memory>,
        range: Range<usize>,
    },
    /// Register a region, and send the key.
    Lease {
        region: u64,
    },
}

/// Writes all of a put, or nothing.
#[inline(always)]
pub(super) fn land(
    memory: &Memory,
    offset: usize,
    signal: Option<Signal>,
    data: &[u8],
) -> Option<()> {
    let Some(signal) = signal else { return memory.write(offset, data) };
    let flag = memory.word(signal.offset)?;
    memory.write(offset, data).map(|()| flag.store(signal.value, Release))
}

impl Protocol {
    /// Opens `memory` to all peers, and answers the serial of its name.
    pub fn expose(&mut self, memory: Arc<Memory>) -> u64 {
        let remote = &mut self.remote;
        remote.regions_made += 1;
        let name = region_name(remote.regions_made, memory.size());
        let (keys, lessees) = (Vec::new(), Vec::new());
        remote.exposed.insert(name, Exposed { memory, keys, lessees, revocation: Request::SENT });
        remote.regions_made
    }

    /// Closes a region. Once the request is complete, no peer touches it again.
    pub fn revoke(&mut self, name: u64) -> Request {
        let Some(mut region) = self.remote.exposed.remove(&name) else { return Request::SENT };
        self.remote.latest = None;
        let request = self.requests.begin(State::Running);
        region.revocation = request;
        region.lessees.iter().for_each(|&rank| self.reply(rank, Note::Revoke { region: name }));
        self.remote.revoked.insert(name, region);
        self.retire_if_released(name);
        request
    }

    pub(super) fn on_release(&mut self, rank: Rank, name: u64) {
        if let Some(region) = self.remote.revoked.get_mut(&name) {
            region.lessees.retain(|&lessee| lessee != rank);
            self.retire_if_released(name);
        }
    }

    fn retire_if_released(&mut self, name: u64) {
        if self.remote.revoked[&name].lessees.is_empty()
            && let Some(region) = self.remote.revoked.remove(&name)
        {
            region.keys.into_iter().for_each(|key| self.peers.chore(Chore::Deregister(key)));
            self.remote.retired.push(region.memory);
            self.requests.finish(region.revocation, Status::SENT);
        }
    }

    #[inline]
    fn memory(&self, place: Place) -> Option<&Arc<Memory>> {
        self.remote.exposed.get(&place.region).map(|region| &region.memory)
    }

    pub(super) fn on_put(&mut self, rank: Rank, place: Place, signal: Option<Signal>, data: &[u8]) {
        let memory = self.make_latest(place.region);
        if memory.and_then(|memory| land(memory, place.offset, signal, data)).is_none() {
            self.refuse(rank, Id::NONE, Fault::BadKey);
        }
    }

    fn make_latest(&mut self, name: u64) -> Option<&Memory> {
        if self.remote.latest.as_ref().is_none_or(|(latest, _)| *latest != name) {
            self.remote.latest = Some((name, self.remote.exposed.get(&name)?.memory.clone()));
        }
        self.remote.latest.as_ref().map(|(_, memory)| &**memory)
    }

    pub(super) fn on_get(&mut self, rank: Rank, place: Place, len: usize, call: Id) {
        let data = self.memory(place).and_then(|memory| {
            Some(Reply::Data {
                call,
                range: memory.range(place.offset, len)?,
                memory: memory.clone(),
            })
        });
        match data {
            Some(data) => self.reply_with(rank, data),
            None => self.refuse(rank, call, Fault::BadKey),
        }
    }

    pub(super) fn on_atomic(&mut self, rank: Rank, place: Place, operation: Atomic, call: Id) {
        let Some(word) = self.memory(place).and_then(|memory| memory.word(place.offset)) else {
            return self.refuse(rank, call, Fault::BadKey);
        };
        let (Ok(value) | Err(value)) = match operation {
            Atomic::Add(amount) => Ok(word.fetch_add(amount, SeqCst)),
            Atomic::Swap { expected, new } => word.compare_exchange(expected, new, SeqCst, SeqCst),
        };
        self.reply(rank, Note::Value { call, value });
    }

    pub(super) fn on_confirm(&mut self, rank: Rank, region: Option<u64>, call: Id) {
        self.peers.get(rank).dealings.has_complained = false;
        let is_gone = region.is_some_and(|name| !self.remote.exposed.contains_key(&name));
        self.reply(rank, Note::Answer { call, fault: is_gone.then_some(Fault::BadKey) });
    }
}
