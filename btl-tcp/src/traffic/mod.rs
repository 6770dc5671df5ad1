//! Moving frames over a module's links.

mod buffers;
mod frame;
mod inbox;
mod link;
mod outbox;
mod polling;
mod sending;

pub use frame::Extent;
use link::{Common, Fault, Link};

use crate::TcpParams;
use crate::poller::{Poller, Watched};
use crate::socket::is_silent;

use std::io;
use std::time::Duration;
use weft_btl::{Rank, Regions, Sink};

/// All of a module's links.
pub struct Links {
    /// The set of their sockets, which is also the wake-up for traffic.
    pub poller: Poller,
    /// By rank.
    table: Vec<Option<Box<Link>>>,
    count: usize,
    common: Common,
    /// Room for the ranks that epoll names.
    ready: Vec<u64>,
    /// Those that may have output waiting.
    listed: Vec<Rank>,
    /// Those that have failed, and of which the sink has not heard.
    failed: Vec<Rank>,
    /// The one that was last heard from, and how many times in a row.
    busy: Option<Rank>,
    streak: u32,
    /// Counts polls.
    turn: u64,
    /// Something has been refused as busy, and no write has made room since.
    has_refused: bool,
    /// A write has made room since something was refused, and no `poll` has said so.
    has_new_room: bool,
    batch_size: usize,
    /// The length of the payload that was last lent.
    lent: usize,
}

impl Links {
    pub fn new(job_size: u32, params: &TcpParams) -> io::Result<Self> {
        Ok(Self {
            poller: Poller::new()?,
            table: (0..job_size).map(|_| None).collect(),
            count: 0,
            common: Common::default(),
            ready: Vec::new(),
            listed: Vec::new(),
            failed: Vec::new(),
            busy: None,
            streak: 0,
            turn: 0,
            has_refused: false,
            has_new_room: false,
            batch_size: params.batch_size.bytes(),
            lent: 0,
        })
    }

    pub fn regions(&mut self) -> &mut Regions {
        &mut self.common.regions
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn contains(&self, peer: Rank) -> bool {
        matches!(self.table.get(peer as usize), Some(Some(_)))
    }

    /// How many bytes have been read and written since the last call.
    pub fn take_moved(&mut self) -> usize {
        std::mem::take(&mut self.common.moved)
    }

    /// Whether `poll` has something to report that no socket will signal.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_new_room || !self.common.completed.is_empty() || !self.failed.is_empty()
    }

    /// Makes a link of a proved connection.
    pub fn open(&mut self, peer: Rank, mut socket: Watched, sink: &mut dyn Sink) {
        if let Err(error) = socket.hand_over(&self.poller, peer.into()) {
            return sink.lost(peer, &format!("tcp cannot watch another socket: {error}"));
        }
        let link = Link::new(peer, socket);
        tracing::debug!("tcp: linked to rank {peer} at {}", link.remote);
        self.table[peer as usize] = Some(Box::new(link));
        self.count += 1;
        self.busy.get_or_insert(peer);
        sink.connected(peer);
    }

    /// Closes the link to `peer`, and forgets all that was to be reported of it.
    pub fn close(&mut self, peer: Rank) {
        if self.table.get_mut(peer as usize).and_then(Option::take).is_some() {
            self.count -= 1;
            self.busy.take_if(|busy| *busy == peer);
            self.common.completed.retain(|&(other, _)| other != peer);
            self.listed.retain(|&other| other != peer);
            self.failed.retain(|&other| other != peer);
        }
    }

    /// Fails each link whose peer's host has been silent for `limit`.
    pub fn fail_silent(&mut self, limit: Duration) {
        for peer in 0..self.table.len() {
            if self.table[peer].as_ref().is_some_and(|link| is_silent(&link.socket, limit)) {
                self.fail(peer as Rank, Fault::Silent(limit));
            }
        }
    }

    /// Marks a link as failed, for the next `poll` to report. The first fault is the one that counts.
    #[cold]
    fn fail(&mut self, peer: Rank, fault: Fault) {
        if let Some(link) = self.table[peer as usize].as_mut().filter(|link| link.fault.is_none()) {
            link.fault = Some(fault);
            self.failed.push(peer);
        }
    }
}
