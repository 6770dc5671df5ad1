//! Puts and gets, which copy straight between the two processes.

use super::Link;
use crate::errand::{ERRANDS, End, Plan, Share};
use crate::remote::{self, Direction};
use crate::ring::Kind;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::Pid;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::time::Duration;
use weft_btl::sync::Instant;
use weft_btl::{Access, Flow, Header, Key, Refusal, Regions, Sink, Span, Transfer};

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

#[derive(Default)]
pub(super) struct Copies {
    /// The peer's process, while we may copy to and from it.
    process: Option<Pid>,
    /// Gets that may be declined, and when each was asked for.
    undecided: VecDeque<(Transfer, Instant)>,
    gets: VecDeque<Get>,
    gets_started: u64,
    /// The peer's gets that we can help with.
    assists: VecDeque<Plan>,
}

impl Copies {
    pub fn new(process: Option<Pid>) -> Self {
        Self { process, ..Self::default() }
    }

    /// Takes the peer's word that it has begun a get.
    #[cold]
    pub fn note_assist(&mut self, payload: &[u8]) -> Flow {
        let plan = bytemuck::try_pod_read_unaligned::<Plan>(payload).ok();
        self.assists.extend(plan.filter(|plan| plan.len <= isize::MAX as usize));
        Flow::Continue
    }
}

impl Link {
    /// Copies between registered memory here and there.
    fn copy(
        &mut self,
        direction: Direction,
        local: Span,
        key: Key,
        offset: usize,
    ) -> Result<(), Refusal> {
        let process = self.copies.process.ok_or(Refusal::Unavailable)?;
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
                self.copies.process = None;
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
    /// One core alone is better off with a single copy. Two move more through the ring than with
    /// the kernel's help, unless the pages are huge; then only a trial tells. `huge_pages` is their
    /// count, if the destination lies in them.
    pub fn get_or_decline(
        &mut self,
        regions: &Regions,
        transfer: &Transfer,
        huge_pages: Option<u32>,
    ) -> Result<(), Refusal> {
        self.copies.process.ok_or(Refusal::Unavailable)?;
        if huge_pages.is_some_and(|pages| self.contest.favours_copy(transfer.len, pages)) {
            return self.get(regions, transfer).inspect(|()| self.contest.begin_copy(transfer.len));
        }
        if self.lobby.will_serve(transfer.remote, self.seat) == Some(true) {
            return self.decline(transfer);
        }
        self.copies.undecided.push_back((*transfer, Instant::now()));
        Ok(())
    }

    fn decline(&mut self, transfer: &Transfer) -> Result<(), Refusal> {
        self.contest.begin_by_ring(transfer.len);
        Err(Refusal::Unavailable)
    }

    fn decide(&mut self, regions: &Regions, sink: &mut dyn Sink) -> bool {
        let Some(&(transfer, since)) = self.copies.undecided.front() else { return false };
        let started = match self.lobby.will_serve(transfer.remote, self.seat) {
            None if Instant::now() - since < HESITATION => return false,
            Some(true) => self.decline(&transfer),
            _ => self.get(regions, &transfer),
        };
        self.copies.undecided.pop_front();
        if started.is_err() {
            sink.completed(transfer.token, started);
        }
        true
    }

    pub fn get(&mut self, regions: &Regions, transfer: &Transfer) -> Result<(), Refusal> {
        let &Transfer { local, local_offset, remote, remote_offset, len, token } = transfer;
        self.copies.process.ok_or(Refusal::Unavailable)?;
        regions.find(local, local_offset, len, Access::ReadWrite)?;
        self.lobby.find(remote, remote_offset, len, Access::Read)?;
        let serial = self.copies.gets_started;
        self.copies.gets_started += 1;
        let plan = Plan {
            destination: local,
            destination_offset: local_offset,
            source: remote,
            source_offset: remote_offset,
            len,
            serial,
        };
        self.copies.gets.push_back(Get {
            plan,
            token,
            begun: false,
            not_ours: plan.chunks(),
            result: Ok(()),
        });
        self.begin_get(self.copies.gets.len() - 1);
        Ok(())
    }

    /// Opens the get at this place in the queue to both ends, if its errand is free.
    fn begin_get(&mut self, place: usize) {
        let Some(get) = self.copies.gets.get_mut(place).filter(|get| place < ERRANDS && !get.begun)
        else {
            return;
        };
        get.begun = true;
        self.outgoing.control().errands[get.plan.errand()].0.begin(&get.plan);
        if get.plan.chunks() > 1
            && self.outgoing.push(&Header::default(), bytemuck::bytes_of(&get.plan), Kind::Plan)
        {
            self.announce();
        }
    }

    #[inline(always)]
    pub fn has_copies(&self) -> bool {
        !(self.copies.undecided.is_empty()
            && self.copies.gets.is_empty()
            && self.copies.assists.is_empty())
    }

    /// Whether `advance_copies` could do anything now.
    pub fn can_advance_copies(&self) -> bool {
        let errands = &self.outgoing.control().errands;
        let can_advance = |(place, get): (usize, &Get)| {
            let errand = &errands[get.plan.errand()].0;
            errand.has_unclaimed(&get.plan) || place == 0 && errand.outcome(get.not_ours).is_some()
        };
        !(self.copies.assists.is_empty() && self.copies.undecided.is_empty())
            || self.copies.gets.iter().take(ERRANDS).enumerate().any(can_advance)
    }

    /// Copies one chunk, and completes the gets that are whole; true if it did either.
    pub fn advance_copies(&mut self, regions: &Regions, sink: &mut dyn Sink) -> bool {
        let copied =
            self.decide(regions, sink) || self.read_a_chunk(regions) || self.assist(regions);
        let before = self.copies.gets.len();
        while let Some(&Get { plan, token, not_ours, result, .. }) = self.copies.gets.front()
            && let Some(assisted) =
                self.outgoing.control().errands[plan.errand()].0.outcome(not_ours)
        {
            self.copies.gets.pop_front();
            self.begin_get(ERRANDS - 1);
            self.contest.end_copy();
            sink.completed(
                token,
                if assisted { result } else { self.read(regions, &plan, 0..plan.len) },
            );
        }
        copied || self.copies.gets.len() != before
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
        let claim = |share| {
            self.copies.gets.iter().take(ERRANDS).enumerate().find_map(|(place, get)| {
                Some((place, errands[get.plan.errand()].0.claim(&get.plan, End::Front, share)?))
            })
        };
        let Some((place, chunk)) = claim(Share::Own).or_else(|| claim(Share::Any)) else {
            return false;
        };
        let Get { plan, result, .. } = self.copies.gets[place];
        self.copies.gets[place].result =
            result.and_then(|()| self.read(regions, &plan, plan.chunk(chunk)));
        self.copies.gets[place].not_ours -= 1;
        true
    }

    fn assist(&mut self, regions: &Regions) -> bool {
        let errands = &self.incoming.control().errands;
        let assists = &mut self.copies.assists;
        while assists.pop_front_if(|plan| !errands[plan.errand()].0.has_unclaimed(plan)).is_some() {
        }
        let claim = |share| {
            let claim = |plan: &Plan| errands[plan.errand()].0.claim(plan, End::Back, share);
            assists.iter().find_map(|plan| Some((*plan, claim(plan)?)))
        };
        let claimed =
            self.copies.process.and_then(|_| claim(Share::Own).or_else(|| claim(Share::Any)));
        let Some((plan, chunk)) = claimed else {
            assists.clear();
            return false;
        };
        let part = plan.chunk(chunk);
        let [from, to] =
            [plan.source_offset, plan.destination_offset].map(|it| it.wrapping_add(part.start));
        let written = regions
            .find(plan.source, from, part.len(), Access::Read)
            .and_then(|local| self.copy(Direction::Write, local, plan.destination, to));
        self.incoming.control().errands[plan.errand()].0.report(written.is_ok());
        self.announce();
        true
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
