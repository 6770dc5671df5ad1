//! The engine: the protocols joined to the transports. None of its methods blocks.

mod dealings;
mod events;
mod followers;
mod inspect;
mod operations;
mod pump;
mod rdma;
mod remote;
mod routes;
mod sends;
mod transmit;

use crate::protocol::{ModuleId, Protocol};
use crate::{Envelope, Pattern, PmlParams};
use followers::Followers;
use std::io::Write;
use weft_btl::{Attributes, Btl, Rank, Span};

/// An open transport module.
pub struct Module {
    /// The name of its component, under which peers publish their addresses.
    pub component: String,
    pub btl: Box<dyn Btl>,
}

/// Where the peers' addresses are found.
pub trait Directory: Send {
    /// What `peer` published for `component`, if it runs that one. An error is shown to the user.
    fn address(&mut self, peer: Rank, component: &str) -> Result<Option<Vec<u8>>, String>;
}

/// All that an engine is made from.
pub struct Setup {
    pub rank: Rank,
    pub size: u32,
    /// At most 256.
    pub modules: Vec<Module>,
    pub directory: Box<dyn Directory>,
    pub params: PmlParams,
    /// Whether wildcard receives go on waiting after a peer is lost. If not, they fail with it.
    pub survives_losses: bool,
}

struct Transport {
    btl: Box<dyn Btl>,
    attributes: Attributes,
    component: String,
}

/// A module that has a link, or is making one.
#[derive(Clone, Copy)]
struct Active {
    module: ModuleId,
    /// A quick sweep looks at it when the turn has none of these bits.
    skip_mask: u32,
}

/// One rank's messaging state.
pub struct Engine {
    protocol: Protocol,
    rank: Rank,
    transports: Vec<Transport>,
    active: Vec<Active>,
    directory: Box<dyn Directory>,
    /// Whether a non-blocking send may wait for others. Someone must then see to the flush.
    holds_sends: bool,
    /// A transport has answered `Queued` since the last complete flush.
    unflushed: bool,
    turn: u32,
    /// The turn in which a fragment of an eager message last left.
    pushed_in_turn: u32,
    /// Changes whenever something happens that a waiter might be waiting for.
    events: u32,
    hook_users: usize,
    followers: Followers,
    /// Room for any one fragment, in which a task catches a message of unknown length.
    net: Vec<u8>,
    warn: Box<dyn FnMut(&str) + Send>,
    /// The latest probe that found nothing, and its turn.
    missed_probe: Option<(u32, Pattern)>,
}

impl Engine {
    pub fn new(setup: Setup) -> Self {
        assert!(setup.modules.len() <= usize::from(ModuleId::MAX) + 1, "too many modules");
        let open =
            |Module { component, btl }| Transport { attributes: btl.attributes(), btl, component };
        Self {
            protocol: Protocol::new(setup.size, &setup.params, setup.survives_losses),
            rank: setup.rank,
            transports: setup.modules.into_iter().map(open).collect(),
            active: Vec::new(),
            directory: setup.directory,
            holds_sends: false,
            unflushed: false,
            turn: 0,
            pushed_in_turn: u32::MAX,
            events: 0,
            hook_users: 0,
            followers: Followers::default(),
            net: Vec::new(),
            warn: Box::new(|warning| _ = writeln!(std::io::stderr(), "weft: warning: {warning}")),
            missed_probe: None,
        }
    }

    /// Has warnings passed to `warn` instead of being printed.
    pub fn warn_by(&mut self, warn: impl FnMut(&str) + Send + 'static) {
        self.warn = Box::new(warn);
    }

    /// Promises that the pages of `memory` stay the same until [`forget`](Self::forget), so that
    /// transports may keep them registered.
    pub fn remember(&mut self, memory: Span) {
        self.transports.iter_mut().for_each(|transport| transport.btl.remember(memory));
    }

    pub fn forget(&mut self, memory: Span) {
        self.transports.iter_mut().for_each(|transport| transport.btl.forget(memory));
    }

    /// Has the progress hook run from now on, until the matching call to remove this user.
    pub fn add_hook_user(&mut self) {
        self.hook_users += 1;
        self.stir();
    }

    pub fn remove_hook_user(&mut self) {
        self.hook_users -= 1;
    }

    /// Makes every waiter check its condition again.
    #[inline]
    pub fn stir(&mut self) {
        self.events = self.events.wrapping_add(1);
    }

    /// Why a peer was lost, in words for the user.
    pub fn why_lost(&mut self, rank: Rank) -> String {
        self.protocol.peers.known(rank).map_or_default(|peer| peer.failures.join("; "))
    }

    #[inline(always)]
    pub(crate) fn is_self(&self, rank: Rank) -> bool {
        rank == self.rank
    }

    /// Whether `rank` has been lost.
    pub fn is_lost(&mut self, rank: Rank) -> bool {
        self.protocol.peers.known(rank).is_some_and(|peer| peer.lost)
    }

    /// Every message that no receive has taken: its sender, its envelope and its length.
    pub fn unmatched_messages(&self) -> impl Iterator<Item = (Rank, Envelope, usize)> {
        self.protocol.unmatched()
    }

    /// If senders wait for room here, adds `bytes` to the budget and answers true.
    pub fn raise_budget(&mut self, bytes: usize) -> bool {
        self.protocol.raise_budget(bytes)
    }

    /// Whether every envelope has left and no transport holds anything back.
    pub fn is_flushed(&self) -> bool {
        !self.protocol.peers.unsettled
    }

    /// Begins to finish. Call it once [`is_flushed`](Self::is_flushed) holds.
    pub fn take_leave(&mut self) {
        self.protocol.take_leave();
    }

    /// Whether every peer has taken in all that we sent, and we all that was matched here.
    pub fn has_left(&self) -> bool {
        self.protocol.has_left()
    }

    /// Closes every transport.
    pub(crate) fn close(&mut self) {
        let ranks: Vec<Rank> = self.protocol.peers.all_known().map(|peer| peer.rank).collect();
        for rank in ranks.into_iter().chain([self.rank]) {
            self.protocol.lose_peer(rank, "Weft has been finalized".into());
        }
        self.protocol.close_remote(self.rank);
        self.protocol.peers.chores.clear();
        self.active.clear();
        self.transports.clear();
    }

    /// Whether a transport has accepted bytes that it has not sent.
    pub(crate) fn holds_bytes(&self) -> bool {
        self.unflushed
    }

    pub(crate) fn hold_sends(&mut self) {
        self.holds_sends = true;
    }

    /// It changes whenever something happens that a waiter might be waiting for.
    #[inline]
    pub fn events(&self) -> u32 {
        self.events
    }

    #[inline]
    pub(crate) fn has_hook_users(&self) -> bool {
        self.hook_users > 0
    }

    /// Whether anything would go undone if no thread made another call.
    #[inline]
    pub(crate) fn needs_progress(&self) -> bool {
        (self.protocol.requests.incomplete() | self.hook_users != 0) | self.protocol.peers.unsettled
    }

    /// Whether a peer may be waiting for our next step, rather than we for a message.
    pub(crate) fn is_transferring(&self) -> bool {
        self.protocol.is_transferring() || self.hook_users > 0 || self.protocol.peers.unsettled
    }
}
