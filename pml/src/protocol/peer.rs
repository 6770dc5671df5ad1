//! What is known of each peer, and the work that waits for it.

use super::credit::Grant;
use super::inflow::Inflow;
use super::placing::Announced;
use super::remote::Dealings;
use super::sequence::Sequence;
use super::{Action, Chore, ModuleId};
use crate::slots::Id;
use crate::wire::Packet;
use std::collections::VecDeque;
use weft_btl::{Attributes, Rank};
use weft_datatype::Buffer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RailState {
    Connecting,
    Up,
    Down,
}

/// One module's link to a peer.
pub(crate) struct Rail {
    pub module: ModuleId,
    pub attributes: Attributes,
    pub state: RailState,
    /// The peer's name for this rail, once a packet has told it.
    pub far_name: Option<u8>,
    /// Bytes given to this rail over its bandwidth. The least loaded takes the next.
    pub load: u64,
}

pub(crate) struct Peer {
    pub rank: Rank,
    /// Shorter messages may go straight to `express_module`. Zero while they may not.
    pub express_limit: usize,
    pub express_module: ModuleId,
    allows_express: bool,
    /// What we may still send unasked.
    pub credit: u64,
    pub grant: Grant,
    pub sequence: Sequence,

    /// Messages whose envelopes have yet to go, in order. The first may be half pushed.
    pub envelopes: VecDeque<Id>,
    pub control: VecDeque<Action>,
    pub bulk: VecDeque<Action>,
    /// The peer is in the list of those with work.
    listed: bool,

    pub rails: Vec<Rail>,
    /// The engine has yet to look for more of them.
    pub searching: bool,
    pub has_been_reached: bool,
    /// Modules of this exclusivity and above have been tried.
    pub tried_down_to: Option<u32>,
    /// Why each rail went down.
    pub failures: Vec<String>,
    pub lost: bool,

    /// The inbound transfer that the peer is pushing.
    pub pushing: Id,
    /// What it is pushing instead, if that needs no transfer.
    pub inflow: Option<Inflow>,
    /// A part of either whose bytes are still with the transport.
    pub announced: Option<Announced>,
    /// Our offers that wait for credit, oldest first.
    pub unpaid_sends: VecDeque<Id>,
    /// The peer's unexpected offers that wait for credit, oldest first.
    pub unpaid_arrivals: VecDeque<Id>,
    pub awaits_farewell: bool,
    pub dealings: Dealings,
}

/// Whether the receiver of a message is likely to be waiting for it.
#[derive(Clone, Copy)]
pub(crate) enum Pace {
    /// It is, so short fragments let it begin sooner.
    Alone,
    /// It is busy with other messages, so the message is best cut as little as possible.
    Crowded,
}

impl Pace {
    #[inline(always)]
    pub fn fragment_len(self, rail: &Attributes, message: &Buffer) -> usize {
        /// So that the receiver unpacks one while the next is packed. With its headers it fits 64 KiB.
        const LONGEST_PACKED: usize = (64 << 10) - 512;
        let cuts_by_itself = rail.pipelining_from < rail.max_send_size;
        match self {
            _ if !cuts_by_itself && message.as_contiguous().is_none() => {
                rail.max_send_size.min(LONGEST_PACKED)
            }
            Self::Alone => rail.fragment_len(message.len()),
            Self::Crowded => rail.max_send_size,
        }
    }
}

impl Peer {
    pub fn rails_up(&self) -> impl Iterator<Item = &Rail> {
        self.rails.iter().filter(|rail| rail.state == RailState::Up)
    }

    pub fn rail(&mut self, module: ModuleId) -> Option<&mut Rail> {
        self.rails.iter_mut().find(|rail| rail.module == module)
    }

    /// Whether a failed rail can be survived, at the price of keeping what is sent.
    pub fn is_redundant(&self) -> bool {
        self.rails.len() > 1
    }

    /// Whether it is so, or may become so: rails are added until the first packet is sent.
    pub fn may_be_redundant(&self) -> bool {
        self.is_redundant() || !self.sequence.has_sent()
    }

    /// The least of a limit over all rails, since a packet may have to move to any of them.
    pub fn limit(&self, of: impl Fn(&Attributes) -> usize) -> usize {
        self.rails.iter().map(|rail| of(&rail.attributes)).min().unwrap_or(0)
    }

    /// The length of the fragments for a message.
    pub fn fragment_len(&self, message: &Buffer, pace: Pace) -> usize {
        let is_backed_up = self.envelopes.len() > 1 || !self.bulk.is_empty();
        let pace = if is_backed_up { Pace::Crowded } else { pace };
        self.limit(|rail| pace.fragment_len(rail, message))
    }

    /// Opens or closes the express path, after a change to the rails.
    pub fn review_express(&mut self) {
        (self.express_module, self.express_limit) = match self.rails.as_slice() {
            [Rail { module, attributes, state: RailState::Up, .. }] if self.allows_express => {
                (*module, attributes.eager_limit.min(attributes.fragment_len(0)) + 1)
            }
            _ => (0, 0),
        };
    }

    /// Whether the packet with the next number is all that there is to act on.
    #[inline(always)]
    pub fn is_in_step(&self) -> bool {
        !self.sequence.has_early() && !self.lost
    }

    pub fn note_failure(&mut self, reason: String) {
        if !self.failures.contains(&reason) {
            self.failures.push(reason);
        }
    }

    pub fn has_work(&self) -> bool {
        !(self.envelopes.is_empty() && self.control.is_empty() && self.bulk.is_empty())
            || self.sequence.has_work()
            || self.dealings.has_work()
    }
}

/// All peers. One takes up room only from its first use.
pub(crate) struct Peers {
    by_rank: Vec<Option<Box<Peer>>>,
    first_grant: u64,
    /// False if every send must go through the protocols, to be counted or changed.
    pub allows_express: bool,
    /// The peers that may have work.
    pub listed: Vec<Rank>,
    pub chores: Vec<Chore>,
    /// Something may be waiting for the engine: work, a chore, or a transport's flush.
    pub unsettled: bool,
}

impl Peers {
    pub fn new(ranks: u32, first_grant: u64) -> Self {
        let by_rank = (0..ranks).map(|_| None).collect();
        Self {
            by_rank,
            first_grant,
            allows_express: true,
            listed: Vec::new(),
            chores: Vec::new(),
            unsettled: false,
        }
    }

    /// A peer that has been used before.
    #[inline]
    pub fn known(&mut self, rank: Rank) -> Option<&mut Peer> {
        self.by_rank.get_mut(rank as usize)?.as_deref_mut()
    }

    pub fn all_known(&self) -> impl Iterator<Item = &Peer> {
        self.by_rank.iter().filter_map(Option::as_deref)
    }

    /// A peer. Its first use starts the search for rails to it.
    #[inline(always)]
    pub fn get(&mut self, rank: Rank) -> &mut Peer {
        if self.known(rank).is_none() {
            self.meet(rank);
        }
        self.known(rank).expect("it has just been met")
    }

    #[cold]
    fn meet(&mut self, rank: Rank) {
        self.by_rank[rank as usize] = Some(Box::new(Peer {
            rank,
            express_limit: 0,
            express_module: 0,
            allows_express: self.allows_express,
            credit: self.first_grant,
            grant: Grant::new(self.first_grant),
            sequence: Sequence::default(),
            envelopes: VecDeque::new(),
            control: VecDeque::new(),
            bulk: VecDeque::new(),
            listed: false,
            rails: Vec::new(),
            searching: false,
            has_been_reached: false,
            tried_down_to: None,
            failures: Vec::new(),
            lost: false,
            pushing: Id::NONE,
            inflow: None,
            announced: None,
            unpaid_sends: VecDeque::new(),
            unpaid_arrivals: VecDeque::new(),
            awaits_farewell: false,
            dealings: Dealings::default(),
        }));
        self.search(rank);
    }

    /// Has the engine look for rails to a peer, before anything more is sent to it.
    pub fn search(&mut self, rank: Rank) {
        if !std::mem::replace(&mut self.get(rank).searching, true) {
            self.chore(Chore::Connect(rank));
        }
    }

    pub fn chore(&mut self, chore: Chore) {
        self.chores.push(chore);
        self.unsettled = true;
    }

    /// A peer that is about to be given work.
    pub fn wake(&mut self, rank: Rank) -> &mut Peer {
        if !std::mem::replace(&mut self.get(rank).listed, true) {
            self.listed.push(rank);
        }
        self.unsettled = true;
        self.get(rank)
    }

    /// Takes the peer at this place off the list of those with work.
    pub fn unlist(&mut self, place: usize) {
        let rank = self.listed.swap_remove(place);
        self.get(rank).listed = false;
    }

    /// Queues a control packet for whichever rail is best.
    pub fn tell(&mut self, rank: Rank, packet: Packet) {
        self.wake(rank).control.push_back(Action::Send(packet, None));
    }

    /// Returns credit, if any is due.
    #[inline]
    pub fn repay(&mut self, rank: Rank, due: Option<u64>) {
        if let Some(amount) = due {
            self.send_credit(rank, amount);
        }
    }

    #[cold]
    fn send_credit(&mut self, rank: Rank, amount: u64) {
        self.tell(rank, Packet::Credit(amount));
    }
}
