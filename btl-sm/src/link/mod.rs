//! The link to one peer: two rings, and the copies between the two processes.

mod copies;

use crate::cells::{CELL, Cells};
use crate::contest::Contest;
use crate::copy;
use crate::lobby::Lobby;
use crate::ring::{Consumer, Corrupt, Fragment, INLINE, Kind, Producer};
use crate::stores::{STREAMED_FROM, Stores};
use copies::Copies;
use rustix::net::SendFlags;
use rustix::process::Pid;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use weft_btl::sync::{Instant, fence};
use weft_btl::{Descriptor, Flow, Header, Order, Rank, Refusal, Sent, Sink};

/// A ring that stays full for this long has no one reading it.
const NEGLECT: Duration = Duration::from_millis(1);

/// Copying this much takes longer than a cache miss.
const LONG_COPY: usize = 8192;

/// A longer fragment ends a quick poll, so that its cells can be answered while they are warm.
const TAKEN_SINGLY_ABOVE: usize = CELL;

/// This many fragments in a row, with none sent back, are a stream.
const STREAM: u32 = 8;
/// About as long as a line takes between distant cores.
const PAUSES_BEHIND_STREAM: u32 = 16;

pub struct Link {
    pub outgoing: Producer,
    pub incoming: Consumer,
    /// One of the two processes lacks heavy fences, so both use full ones.
    fenced: bool,
    pub rank: Rank,
    /// A send has been refused since the consumer last made room.
    pub blocked: bool,
    /// Where and when the outgoing ring was found full.
    full_since: (u32, Instant),
    /// The link is among those that every poll looks at.
    pub watched: bool,
    /// How far the incoming ring had come when that was last reviewed.
    pub reviewed_at: u32,
    /// Where both rings stood when we last sent, or had what we were waiting for.
    stream_began: (u32, u32),
    lobby: Lobby,
    /// Our seat in the peer's lobby.
    seat: u32,
    /// It carries no data. It closes when the peer dies, and a byte on it raises the peer's alarm.
    pub socket: OwnedFd,
    cells: Cells,
    stores: Stores,
    copies: Copies,
    contest: Contest,
}

impl Link {
    pub fn new(
        rank: Rank,
        rings: (Producer, Consumer),
        (lobby, seat): (Lobby, u32),
        socket: OwnedFd,
        process: Option<Pid>,
        fenced: bool,
    ) -> Self {
        Self {
            // SAFETY: the rings are this link's, and are dropped only with it.
            cells: unsafe { Cells::new(rings.0.stock(), rings.1.stock()) },
            stores: Stores::default(),
            outgoing: rings.0,
            incoming: rings.1,
            fenced,
            rank,
            blocked: false,
            full_since: (0, Instant::now()),
            watched: false,
            reviewed_at: 0,
            stream_began: (0, 0),
            lobby,
            seat,
            socket,
            copies: Copies::new(process),
            contest: Contest::default(),
        }
    }

    /// Pairs with the peer's heavy fence: it sees what we have written, or we see what it wants.
    #[inline(always)]
    fn light_fence(&self) {
        if self.fenced { fence(SeqCst) } else { weft_btl::fence::light() }
    }

    #[inline(always)]
    pub fn push(
        &mut self,
        descriptor: &mut Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> Result<Sent, Refusal> {
        descriptor.clone().take_only_queue()?;
        let is_sent = if payload.len() >= STREAMED_FROM {
            self.push_long(header, payload)
        } else {
            payload.len() > INLINE && self.cells.holds_any() && self.push_in_cell(header, payload)
                || self.outgoing.push(header, payload, Kind::Plain)
        };
        if !is_sent {
            return Err(self.refuse());
        }
        descriptor.order = Order::of_queue(0);
        self.announce();
        Ok(Sent::Gone)
    }

    #[inline(never)]
    fn push_long(&mut self, header: &Header, payload: &[u8]) -> bool {
        let may_take_cells = payload.len() <= LONG_COPY || !self.stores.prefers_ring();
        let is_sent =
            may_take_cells && self.cells.holds_any() && self.push_in_cell(header, payload)
                || !(may_take_cells && self.awaits_cells(payload))
                    && self.push_in_ring(header, payload);
        if is_sent {
            self.stores.count(payload.len(), || self.outgoing.time_a_miss());
            self.outgoing.limit_forecasts(self.stores.worth_forecasting());
        }
        is_sent
    }

    #[inline(always)]
    fn push_in_ring(&mut self, header: &Header, payload: &[u8]) -> bool {
        let fill = |room: &mut [u8], indent| self.stores.fill(room, indent, payload);
        self.outgoing.push_by(header, payload, Kind::Plain, fill)
    }

    /// Whether a payload should wait for cells that have arrived but have yet to be taken in. That
    /// cannot go on for ever, since the peer runs out of them.
    #[inline(always)]
    fn awaits_cells(&self, payload: &[u8]) -> bool {
        payload.len() > TAKEN_SINGLY_ABOVE && self.incoming.is_ticket_next()
    }

    #[inline(never)]
    fn push_in_cell(&mut self, header: &Header, payload: &[u8]) -> bool {
        self.outgoing.has_room(0)
            && self.cells.fill(payload).is_some_and(|ticket| {
                self.outgoing.push(header, bytemuck::bytes_of(&ticket), Kind::Ticket)
            })
    }

    /// Room for a payload in a warm cell. The ring must have a slot, and `push_lent` must follow.
    #[inline(always)]
    pub fn lend(&mut self, len: usize) -> Option<&mut [u8]> {
        self.cells.lend(len).filter(|_| len > INLINE)
    }

    pub fn push_lent(
        &mut self,
        descriptor: &mut Descriptor,
        header: &Header,
        len: usize,
    ) -> Result<Sent, Refusal> {
        descriptor.take_only_queue()?;
        let ticket = self.cells.give_up_lent(len).expect("a cell has been lent");
        let is_sent = self.outgoing.push(header, bytemuck::bytes_of(&ticket), Kind::Ticket);
        assert!(is_sent, "the ring had a slot");
        self.announce();
        Ok(Sent::Gone)
    }

    /// Follows each fragment. It tells the peer, unless that is watching anyway.
    #[inline(always)]
    pub fn announce(&self) {
        self.light_fence();
        let wants_notice = &self.outgoing.control().wants_notice.0;
        if wants_notice.load(Relaxed) != 0 {
            wants_notice.store(0, Relaxed);
            self.lobby.knock(self.seat);
        }
    }

    /// Delivers what has arrived, up to a ringful; `Enough` if the sink said so.
    #[inline(always)]
    pub fn deliver(&mut self, sink: &mut dyn Sink) -> Result<Flow, Corrupt> {
        let is_short = self.incoming.is_next_short();
        let mut flow = Flow::Continue;
        for _ in 0..self.incoming.capacity() {
            let Some(popped) = self.incoming.pop(
                #[inline(always)]
                |Fragment { header, payload, kind, next_slot }| {
                    let payload = match kind {
                        Kind::Plain => payload,
                        Kind::Ticket => self.cells.receive(payload)?,
                        Kind::Plan => return Ok(self.copies.note_assist(payload)),
                    };
                    // A long copy hides the miss on the next slot, and a bare header is often the word
                    // that an answer is coming. Any other look would only get in the peer's way.
                    if payload.is_empty() || kind == Kind::Ticket && payload.len() >= LONG_COPY {
                        copy::prefetch(next_slot);
                    }
                    let flow = sink.fragment(self.rank, header, payload);
                    if payload.len() > INLINE {
                        self.contest.note_payload(payload.len());
                    }
                    Ok(if payload.len() > TAKEN_SINGLY_ABOVE { Flow::Enough } else { flow })
                },
            ) else {
                break;
            };
            flow = popped.flatten()?;
            if flow == Flow::Enough {
                break;
            }
        }
        if is_short {
            // It is often answered, and claiming the line takes longer than the answer. Any sooner,
            // and the peer would have it back by then.
            self.outgoing.prepare();
        } else {
            self.keep_distance(flow);
        }
        self.light_fence();
        let wants_room = &self.incoming.control().wants_room.0;
        if wants_room.load(Relaxed) != 0 {
            wants_room.store(0, Relaxed);
            self.lobby.knock(self.seat);
        }
        Ok(flow)
    }

    /// Lets the sender of a stream get ahead. A reader at its heels takes away each line that it is
    /// about to write, so that every fragment waits for a cache miss.
    fn keep_distance(&mut self, flow: Flow) {
        let (sent, taken) = (self.outgoing.position(), self.incoming.position());
        if flow == Flow::Enough || sent != self.stream_began.0 {
            self.stream_began = (sent, taken);
        } else if taken.wrapping_sub(self.stream_began.1) >= STREAM {
            (0..PAUSES_BEHIND_STREAM).for_each(|_| std::hint::spin_loop());
        }
    }

    /// Notes that the outgoing ring is full. If it stays so, the peer's helper is woken to empty it.
    #[cold]
    pub fn refuse(&mut self) -> Refusal {
        self.blocked = true;
        let (position, now) = (self.outgoing.position(), Instant::now());
        match self.full_since {
            (full_at, since) if full_at == position && now - since < NEGLECT => {
                return Refusal::Busy;
            }
            (full_at, _) if full_at == position => self.nudge_if_neglected(),
            _ => {}
        }
        self.full_since = (position, now);
        Refusal::Busy
    }

    /// Wakes the peer's helper if what we sent is still lying in the ring.
    pub fn nudge_if_neglected(&self) {
        if !self.outgoing.was_drained() {
            let _ =
                rustix::net::send(&self.socket, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.outgoing.control().closed.0.store(1, SeqCst);
        self.wait_out_copy(|_| true);
    }
}
