//! The link to one peer: two rings, and the copies between the two processes.

use crate::errand::{ERRANDS, End, Plan};
use crate::lobby::Lobby;
use crate::remote::{self, Direction};
use crate::ring::{Consumer, Corrupt, Producer};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::SendFlags;
use rustix::process::Pid;
use std::collections::VecDeque;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::Duration;
use weft_btl::sync::{Instant, fence};
use weft_btl::{
    Access, Descriptor, Flow, Header, Key, Order, Rank, Refusal, Regions, Sent, Sink, Span,
    Transfer,
};

/// A ring that stays full for this long has no one reading it.
const NEGLECT: Duration = Duration::from_millis(1);

/// A sender that has not begun to wait this long after its offer is taken to be computing.
const HESITATION: Duration = Duration::from_micros(10);

/// A get that we have started.
struct Get {
    plan: Plan,
    token: u64,
    begun: bool,
    /// Chunks that we have not claimed: the assistant's, once none is left to claim.
    not_ours: u32,
    result: Result<(), Refusal>,
}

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
    lobby: Lobby,
    /// Our seat in the peer's lobby.
    seat: u32,
    /// It carries no data. It closes when the peer dies, and a byte on it raises the peer's alarm.
    pub socket: OwnedFd,
    /// The peer's process, while we may copy to and from it.
    process: Option<Pid>,
    /// Gets that may be declined, and when each was asked for.
    undecided: VecDeque<(Transfer, Instant)>,
    gets: VecDeque<Get>,
    gets_started: u64,
    /// The peer's gets that we can help with.
    assists: VecDeque<Plan>,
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
            outgoing: rings.0,
            incoming: rings.1,
            fenced,
            rank,
            blocked: false,
            full_since: (0, Instant::now()),
            watched: false,
            reviewed_at: 0,
            lobby,
            seat,
            socket,
            process,
            undecided: VecDeque::new(),
            gets: VecDeque::new(),
            gets_started: 0,
            assists: VecDeque::new(),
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
        if !self.outgoing.push(header, payload, false) {
            return Err(self.refuse());
        }
        descriptor.order = Order::of_queue(0);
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
        // Short messages are often answered, and claiming the line takes longer than the answer.
        if self.incoming.is_next_short() {
            self.outgoing.prepare();
        }
        let mut flow = Flow::Continue;
        for _ in 0..self.incoming.capacity() {
            let Some(popped) = self.incoming.pop(|fragment| match fragment.internal {
                false => sink.fragment(self.rank, fragment.header, fragment.payload),
                true => note_assist(&mut self.assists, fragment.payload),
            }) else {
                break;
            };
            flow = popped?;
            if flow == Flow::Enough {
                break;
            }
        }
        self.light_fence();
        let wants_room = &self.incoming.control().wants_room.0;
        if wants_room.load(Relaxed) != 0 {
            wants_room.store(0, Relaxed);
            self.lobby.knock(self.seat);
        }
        Ok(flow)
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

    /// Copies between registered memory here and there.
    fn copy(
        &mut self,
        direction: Direction,
        local: Span,
        key: Key,
        offset: usize,
    ) -> Result<(), Refusal> {
        let process = self.process.ok_or(Refusal::Unavailable)?;
        let needed = if direction == Direction::Write { Access::ReadWrite } else { Access::Read };
        // The owner revokes and then reads `touching`, so it waits for us or we see the key gone.
        let touching = &self.outgoing.control().touching.0;
        touching.store(key.0[0], SeqCst);
        let copied = match self.incoming.control().closed.0.load(SeqCst) {
            0 => self.lobby.find(key, offset, local.len, needed).map(|remote| {
                // SAFETY: `local` comes from a live registration that allows the access, and the
                // peer's registration has just been seen to allow ours.
                unsafe { remote::copy(process, direction, local, remote) }
            }),
            _ => Err(Refusal::NotConnected),
        };
        touching.store(0, Release);
        copied?.map_err(|errno| {
            // A fault is about this memory, such as a device's. Anything else is about the process.
            if errno != Errno::FAULT {
                tracing::info!(target: "btl", "sm stops copying straight to rank {}: {errno}", self.rank);
                self.process = None;
            }
            Refusal::Unavailable
        })
    }

    pub fn put(&mut self, regions: &Regions, transfer: &Transfer) -> Result<(), Refusal> {
        let local =
            regions.find(transfer.local, transfer.local_offset, transfer.len, Access::Read)?;
        self.copy(Direction::Write, local, transfer.remote, transfer.remote_offset)
    }

    /// Starts a get, unless the peer is waiting anyway and can fill the ring.
    ///
    /// Two cores move more through the ring than with the kernel's help, above all if the data has
    /// just been written. One core alone is better off with a single copy.
    pub fn get_or_decline(&mut self, transfer: &Transfer) -> Result<(), Refusal> {
        if self.process.is_none() || self.lobby.will_serve(transfer.remote, self.seat) == Some(true)
        {
            return Err(Refusal::Unavailable);
        }
        self.undecided.push_back((*transfer, Instant::now()));
        Ok(())
    }

    fn decide(&mut self, regions: &Regions, sink: &mut dyn Sink) -> bool {
        let Some(&(transfer, since)) = self.undecided.front() else { return false };
        let started = match self.lobby.will_serve(transfer.remote, self.seat) {
            None if Instant::now() - since < HESITATION => return false,
            Some(true) => Err(Refusal::Unavailable),
            _ => self.get(regions, &transfer),
        };
        self.undecided.pop_front();
        if started.is_err() {
            sink.completed(transfer.token, started);
        }
        true
    }

    pub fn get(&mut self, regions: &Regions, transfer: &Transfer) -> Result<(), Refusal> {
        let &Transfer { local, local_offset, remote, remote_offset, len, token } = transfer;
        self.process.ok_or(Refusal::Unavailable)?;
        regions.find(local, local_offset, len, Access::ReadWrite)?;
        self.lobby.find(remote, remote_offset, len, Access::Read)?;
        let serial = self.gets_started;
        self.gets_started += 1;
        let plan = Plan {
            destination: local,
            destination_offset: local_offset,
            source: remote,
            source_offset: remote_offset,
            len,
            serial,
        };
        self.gets.push_back(Get {
            plan,
            token,
            begun: false,
            not_ours: plan.chunks(),
            result: Ok(()),
        });
        self.begin_get(self.gets.len() - 1);
        Ok(())
    }

    /// Opens the get at this place in the queue to both ends, if its errand is free.
    fn begin_get(&mut self, place: usize) {
        let Some(get) = self.gets.get_mut(place).filter(|get| place < ERRANDS && !get.begun) else {
            return;
        };
        get.begun = true;
        self.outgoing.control().errands[get.plan.errand()].0.begin(&get.plan);
        if get.plan.chunks() > 1
            && self.outgoing.push(&Header::default(), bytemuck::bytes_of(&get.plan), true)
        {
            self.announce();
        }
    }

    #[inline(always)]
    pub fn has_copies(&self) -> bool {
        !(self.undecided.is_empty() && self.gets.is_empty() && self.assists.is_empty())
    }

    /// Whether `advance_copies` could do anything now.
    pub fn can_advance_copies(&self) -> bool {
        let errands = &self.outgoing.control().errands;
        let can_advance = |(place, get): (usize, &Get)| {
            let errand = &errands[get.plan.errand()].0;
            errand.has_unclaimed() || place == 0 && errand.outcome(get.not_ours).is_some()
        };
        !(self.assists.is_empty() && self.undecided.is_empty())
            || self.gets.iter().take(ERRANDS).enumerate().any(can_advance)
    }

    /// Copies one chunk, and completes the gets that are whole; true if it did either.
    pub fn advance_copies(&mut self, regions: &Regions, sink: &mut dyn Sink) -> bool {
        let copied =
            self.decide(regions, sink) || self.read_a_chunk(regions) || self.assist(regions);
        let before = self.gets.len();
        while let Some(&Get { plan, token, not_ours, result, .. }) = self.gets.front()
            && let Some(assisted) =
                self.outgoing.control().errands[plan.errand()].0.outcome(not_ours)
        {
            self.gets.pop_front();
            self.begin_get(ERRANDS - 1);
            sink.completed(
                token,
                if assisted { result } else { self.read(regions, &plan, 0..plan.len) },
            );
        }
        copied || self.gets.len() != before
    }

    fn read(&mut self, regions: &Regions, plan: &Plan, part: Range<usize>) -> Result<(), Refusal> {
        let local = regions.find(
            plan.destination,
            plan.destination_offset + part.start,
            part.len(),
            Access::ReadWrite,
        )?;
        self.copy(Direction::Read, local, plan.source, plan.source_offset + part.start)
    }

    fn read_a_chunk(&mut self, regions: &Regions) -> bool {
        let errands = &self.outgoing.control().errands;
        let claim = |(place, get): (usize, &Get)| {
            Some((place, errands[get.plan.errand()].0.claim(&get.plan, End::Front)?))
        };
        let Some((place, chunk)) = self.gets.iter().take(ERRANDS).enumerate().find_map(claim)
        else {
            return false;
        };
        let Get { plan, result, .. } = self.gets[place];
        self.gets[place].result =
            result.and_then(|()| self.read(regions, &plan, plan.chunk(chunk)));
        self.gets[place].not_ours -= 1;
        true
    }

    fn assist(&mut self, regions: &Regions) -> bool {
        while let Some(&plan) = self.assists.front() {
            let errand = &self.incoming.control().errands[plan.errand()].0;
            let Some(chunk) = self.process.and_then(|_| errand.claim(&plan, End::Back)) else {
                self.assists.pop_front();
                continue;
            };
            let part = plan.chunk(chunk);
            let written = regions
                .find(
                    plan.source,
                    plan.source_offset.wrapping_add(part.start),
                    part.len(),
                    Access::Read,
                )
                .and_then(|local| {
                    self.copy(
                        Direction::Write,
                        local,
                        plan.destination,
                        plan.destination_offset.wrapping_add(part.start),
                    )
                });
            self.incoming.control().errands[plan.errand()].0.report(written.is_ok());
            self.announce();
            return true;
        }
        false
    }

    /// Waits while the peer is copying a chunk to or from a registration that `chosen` accepts.
    pub fn wait_out_copy(&self, chosen: impl Fn(u64) -> bool) {
        let pause = Timespec { tv_sec: 0, tv_nsec: 20_000 };
        while let touched @ 1.. = self.incoming.control().touching.0.load(SeqCst)
            && chosen(touched)
            && rustix::event::poll(&mut [PollFd::new(&self.socket, PollFlags::RDHUP)], Some(&pause))
                != Ok(1)
        {}
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.outgoing.control().closed.0.store(1, SeqCst);
        self.wait_out_copy(|_| true);
    }
}

#[cold]
fn note_assist(assists: &mut VecDeque<Plan>, payload: &[u8]) -> Flow {
    assists.extend(
        bytemuck::try_pod_read_unaligned::<Plan>(payload)
            .ok()
            .filter(|plan| plan.len <= isize::MAX as usize),
    );
    Flow::Continue
}
