//! The protocols of remote operations.
//!
//! ```text
//! short active message   Short ->                      (<- Answer, once it is handled)
//! long active message    Long ->  and a tagged message (<- Answer, once it is handled)
//! put                    Put.. ->                      (Confirm ->  <- Answer)
//! get                    Get ->   <- Got..
//! atomic                 Atomic ->   <- Value
//! put by the transport   (Lease ->  <- Leased)   (put)   Put ->, empty, in the put's queue
//! get by the transport   (Lease ->  <- Leased)   (get)
//! revocation             <- Revoke   Release ->
//! ```
//!
//! A transport only ever sees keys that are on lease, and a region stays registered until all its
//! leases are back. So a stale key is refused here, and never by an adapter, which would break the
//! link over it.

mod mail;
mod origin;
mod target;

pub(crate) use mail::{Desk, window_cost};
pub(crate) use origin::Queued;
pub(crate) use target::Reply;

use super::Protocol;
use crate::slots::{Id, Slots};
use crate::wire::{Note, Violation};
use crate::{Fault, Memory};
use mail::{Letter, Mail};
use origin::Call;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::Arc;
use target::{Exposed, land};
use weft_btl::hint::usually;
use weft_btl::{Header, Key, Rank};

/// How much a rank may have sent to one peer's handlers that they have not dealt with.
const WINDOW: u64 = 256 << 10;

/// One rank's remote operations, as their origin and as their target.
#[derive(Default)]
pub(crate) struct Remotes {
    pub calls: Slots<Call>,
    calls_in_flight: usize,
    /// Why the requests that ended as cancelled failed.
    pub faults: FxHashMap<u64, Fault>,
    /// The keys that we have on lease, by their owner and region.
    pub leases: FxHashMap<(Rank, u64), Key>,
    pub exposed: FxHashMap<u64, Exposed>,
    /// The one of them that was last put to, and its name.
    latest: Option<(u64, Arc<Memory>)>,
    /// Regions that wait for their leases to come back.
    revoked: FxHashMap<u64, Exposed>,
    /// Memory to let go of once the chores that deregister it are done.
    pub retired: Vec<Arc<Memory>>,
    regions_made: u64,
    pub mail: Mail,
}

impl Remotes {
    /// Whether a peer may need us at any time.
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.mail.has_handlers()
            || !self.exposed.is_empty()
            || self.calls_in_flight + self.leases.len() + self.revoked.len() + self.retired.len()
                > 0
    }

    /// Whether no handler is due to run, and no memory to be freed.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.mail.is_empty() && self.retired.is_empty()
    }
}

/// The remote operations between this rank and one peer.
pub(crate) struct Dealings {
    /// Our operations, in order. Only the first has begun.
    pub queue: VecDeque<Queued>,
    /// These wait for nothing but room in the transport.
    pub replies: VecDeque<Reply>,
    /// What we may still send to its handlers, and what our handlers have freed of its window.
    pub window: u64,
    window_owed: u64,
    long_messages_sent: u32,
    /// Something has been sent since the last flush.
    pub is_unflushed: bool,
    /// Why it refused an operation that had ended here. The next flush tells.
    fault: Option<Fault>,
    /// We have told it of such a fault since it last asked for confirmation.
    has_complained: bool,
}

impl Default for Dealings {
    fn default() -> Self {
        Self {
            queue: VecDeque::new(),
            replies: VecDeque::new(),
            window: WINDOW,
            window_owed: 0,
            long_messages_sent: 0,
            is_unflushed: false,
            fault: None,
            has_complained: false,
        }
    }
}

impl Dealings {
    pub fn has_work(&self) -> bool {
        !self.queue.is_empty() || !self.replies.is_empty()
    }
}

impl Protocol {
    /// Takes a short message for the latest handler, or a signal for the latest region, if that is
    /// next in its sequence. Like the other shortcuts, it does all of its job or nothing.
    #[inline(always)]
    pub fn take_express_note(
        &mut self,
        rank: Rank,
        header: &Header,
        mut payload: &[u8],
    ) -> Option<()> {
        let peer = self.peers.known(rank)?;
        usually(peer.is_in_step())?;
        let sequence = peer.sequence.received as u32;
        if let Some(Note::Short { handler, header_len, call }) =
            Note::as_plain(header, Note::SHORT, sequence, &mut payload)
        {
            let letter = Letter::short(rank, handler, header_len.into(), call, payload).ok()?;
            self.remote.mail.take_express(letter, payload)?;
        } else if let Some(Note::Put(place, signal)) =
            Note::as_plain(header, Note::LOW_SIGNAL, sequence, &mut payload)
        {
            let (_, memory) =
                self.remote.latest.as_ref().filter(|(name, _)| *name == place.region)?;
            land(memory, place.offset, signal, payload)?;
        } else {
            return None;
        }
        peer.sequence.received += 1;
        Some(())
    }

    pub(super) fn on_note(&mut self, rank: Rank, note: Note, data: &[u8]) -> Result<(), Violation> {
        match note {
            Note::Short { handler, header_len, call } => {
                self.sort(Letter::short(rank, handler, header_len.into(), call, data)?, data);
            }
            Note::Long { handler, call, len, tag } => {
                self.on_long(rank, handler, call, (len, tag), data)?;
            }
            Note::Window(amount) => {
                let window = &mut self.peers.wake(rank).dealings.window;
                *window = window.saturating_add(amount);
            }
            Note::Put(place, signal) => self.on_put(rank, place, signal, data),
            Note::Get { place, len, call } => self.on_get(rank, place, len, call),
            Note::Got { call, offset } => self.on_got_part(rank, call, offset, data)?,
            Note::Atomic { place, operation, call } => self.on_atomic(rank, place, operation, call),
            Note::Value { call, value } => self.on_value(rank, call, value)?,
            Note::Confirm { region, call } => self.on_confirm(rank, region, call),
            Note::Answer { call, fault } => self.on_answer(rank, call, fault)?,
            Note::Lease { region } => self.reply_with(rank, Reply::Lease { region }),
            Note::Leased { region, key } => self.on_leased(rank, region, key)?,
            Note::Revoke { region } => self.on_revoke(rank, region),
            Note::Release { region } => self.on_release(rank, region),
        }
        Ok(())
    }

    fn reply_with(&mut self, rank: Rank, reply: Reply) {
        if !self.peers.get(rank).lost {
            self.peers.wake(rank).dealings.replies.push_back(reply);
        }
    }

    fn reply(&mut self, rank: Rank, note: Note) {
        self.reply_with(rank, Reply::Note(note));
    }

    /// Fails a peer's `call` or, if that has ended already, its next flush.
    #[cold]
    fn refuse(&mut self, rank: Rank, call: Id, fault: Fault) {
        let has_complained = &mut self.peers.get(rank).dealings.has_complained;
        if call != Id::NONE || !std::mem::replace(has_complained, true) {
            self.reply(rank, Note::Answer { call, fault: Some(fault) });
        }
    }

    /// Ends all dealings with a peer that is lost.
    pub(super) fn fail_remote(&mut self, rank: Rank) {
        let dealings = &mut self.peers.get(rank).dealings;
        (dealings.queue, dealings.replies) = Default::default();
        for call in self.remote.calls.select(|call| call.peer == rank) {
            self.finish_call(call, Some(Fault::PeerLost(rank)));
        }
        self.remote.leases.retain(|&(owner, _), _| owner != rank);
        self.remote.exposed.values_mut().for_each(|region| region.lessees.retain(|&it| it != rank));
        for region in self.remote.revoked.keys().copied().collect::<Vec<_>>() {
            self.on_release(rank, region);
        }
    }

    /// The transports are gone with their keys, and nothing more can come, not even from `rank`.
    pub fn close_remote(&mut self, rank: Rank) {
        self.remote.exposed.values_mut().for_each(|region| region.keys.clear());
        self.doomed_by.get_or_insert(rank);
    }

    /// The peer whose loss ends waits that name none.
    #[inline]
    pub fn doomed_by(&self) -> Option<Rank> {
        self.doomed_by
    }
}
