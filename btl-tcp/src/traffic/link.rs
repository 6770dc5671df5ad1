//! One proved connection.

use super::buffers::Buffers;
use super::frame::{Extent, Frame};
use super::inbox::{Arrival, Inbox, Intake};
use super::outbox::Outbox;
use crate::poller::Watched;
use rustix::event::epoll::EventFlags;
use std::io;
use std::time::{Duration, Instant};
use weft_btl::{Access, Rank, Regions, Sink, Sweep};

/// Senders are told to wait once this many bytes have been copied, or transfers queued.
const BACKLOG: usize = 512 << 10;
const MOST_TRANSFERS: usize = 64;

/// A fragment that comes later than this after the last write begins a new burst.
const BURST_GAP: Duration = Duration::from_micros(50);

/// Why a link has ended.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the peer closed the connection")]
    Closed,
    #[error("its host has not answered for {} s (btl_tcp_peer_timeout)", .0.as_secs())]
    Silent(Duration),
    #[error("the peer sent a frame that makes no sense")]
    Malformed,
    #[error("a transfer named memory that is not registered, or not for that access")]
    BadKey,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a module's links have in common.
#[derive(Default)]
pub struct Common {
    pub regions: Regions,
    pub input: Buffers,
    pub output: Buffers,
    /// The peer and token of each `put` that is written and not yet reported.
    pub completed: Vec<(Rank, u64)>,
    /// Bytes read and written since this was last reset.
    pub moved: usize,
    /// Changes at each `poll` and `flush`, which end all bursts.
    pub epoch: u64,
}

pub struct Link {
    peer: Rank,
    /// The peer's end, for messages.
    pub remote: String,
    pub socket: Watched,
    pub inbox: Inbox,
    pub outbox: Outbox,
    /// The last write left something behind.
    pub is_blocked: bool,
    /// It is in the module's list of links with output.
    pub is_listed: bool,
    /// It is out of the epoll set, and is read directly.
    pub is_detached: bool,
    /// Why it can no longer be written, until the sink is told.
    pub fault: Option<Fault>,
    /// The epoch and time of the last write of a burst.
    burst: Option<(u64, Instant)>,
}

impl Link {
    pub fn new(peer: Rank, socket: Watched) -> Self {
        let remote = socket.peer_addr().ok().and_then(|address| address.as_socket());
        Self {
            peer,
            remote: remote.map_or_else(|| format!("rank {peer}"), |address| address.to_string()),
            socket,
            inbox: Inbox::default(),
            outbox: Outbox::default(),
            is_blocked: false,
            is_listed: false,
            is_detached: false,
            fault: None,
            burst: None,
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.outbox.copied_len() >= BACKLOG
    }

    pub fn has_room_for_transfer(&self) -> bool {
        !self.is_full()
            && self.outbox.attachment_count() + self.inbox.awaited.len() < MOST_TRANSFERS
    }

    /// Whether a fragment, of which `queued` bytes are in the outbox, follows closely on others.
    #[inline]
    pub fn is_in_burst(&self, epoch: u64, queued: usize) -> bool {
        self.outbox.copied_len() > queued
            || self.burst.is_some_and(|(then, at)| then == epoch && at.elapsed() < BURST_GAP)
    }

    pub fn begin_burst(&mut self, epoch: u64) {
        self.burst = Some((epoch, Instant::now()));
    }

    /// Writes the outbox and then `tail`, and keeps what does not fit. True if any byte left.
    pub fn write(&mut self, common: &mut Common, tail: &[u8]) -> Result<bool, Fault> {
        let Common { regions, output, completed, .. } = common;
        let completed = |token| completed.push((self.peer, token));
        let written = self.outbox.write(&self.socket, output, regions, tail, completed)?;
        common.moved += written;
        self.is_blocked = !self.outbox.is_empty();
        self.update_interest()?;
        Ok(written > 0)
    }

    pub fn update_interest(&mut self) -> io::Result<()> {
        self.socket.want(match (self.is_detached, self.is_blocked) {
            (true, _) => EventFlags::empty(),
            (false, true) => EventFlags::IN | EventFlags::OUT,
            (false, false) => EventFlags::IN,
        })
    }

    /// Takes in what has arrived; true if there was anything.
    #[inline]
    pub fn read(
        &mut self,
        sweep: Sweep,
        common: &mut Common,
        sink: &mut dyn Sink,
    ) -> Result<bool, Fault> {
        let first = self.read_once(common, sink)?;
        if sweep == Sweep::Full && first.is_cut_short {
            // Only what is here now, so that a peer that keeps sending cannot hold us.
            let mut left = rustix::io::ioctl_fionread(&*self.socket).map_err(io::Error::from)?;
            while left > 0 {
                let Intake { len, is_cut_short } = self.read_once(common, sink)?;
                left = if is_cut_short { left.saturating_sub(len as u64) } else { 0 };
            }
        }
        Ok(first.len > 0)
    }

    #[inline]
    fn read_once(&mut self, common: &mut Common, sink: &mut dyn Sink) -> Result<Intake, Fault> {
        let Common { regions, input, output, .. } = common;
        let intake = self.inbox.read(&self.socket, input, regions, |arrival| {
            match arrival {
                // The bytes are read already, so a sink that has had enough would gain nothing by a halt.
                Arrival::Fragment(header, payload) => {
                    _ = sink.fragment(self.peer, &header, payload)
                }
                Arrival::Beginning(header, len) => return sink.place(self.peer, &header, len),
                Arrival::Placed => sink.placed(self.peer),
                Arrival::Request(extent) => answer(&mut self.outbox, output, regions, extent),
                Arrival::Answer(token, result) => sink.completed(token, result),
            }
            None
        })?;
        common.moved += intake.len;
        Ok(intake)
    }
}

/// Queues the answer to the peer's `get`.
fn answer(outbox: &mut Outbox, buffers: &mut Buffers, regions: &Regions, extent: Extent) {
    if extent.span(regions, Access::Read).is_ok() {
        outbox.bytes(buffers).push(&Frame::Data.encode());
        outbox.attach(extent, None);
    } else {
        outbox.bytes(buffers).push(&Frame::Denied.encode());
    }
}
