//! The module: which links are polled, and how it goes to sleep.

use crate::link::Link;
use crate::lobby::Lobby;
use crate::pages::Pages;
use crate::ring::{Shape, Tripwire};
use crate::switchboard::{Event, Switchboard};
use rustix::io::Errno;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use weft_btl::fence::Heavy;
use weft_btl::hint::likely;
use weft_btl::{
    Access, Attributes, Btl, Descriptor, Flow, Header, Job, Key, Order, Rank, Refusal, Regions,
    Sent, Sink, Span, Sweep, Transfer, Wakeups,
};

/// Polls between two looks for links that have gone quiet. Dropping those takes a heavy fence.
const REVIEW_INTERVAL: u32 = 1 << 14;
/// This many links cost too little to be worth dropping.
const ALWAYS_WATCHED: usize = 2;

/// What `alloc` has lent, and how many bytes of it.
enum Lent {
    Cell(usize),
    Staging(usize),
}

pub struct Module {
    /// By rank.
    links: Vec<Option<Box<Link>>>,
    /// The links that every poll looks at. The others knock at the lobby.
    watched: Vec<Rank>,
    /// Stands for the only watched link, from an idle poll until anything changes.
    tripwire: Option<Tripwire>,
    /// The peer that was last heard from.
    latest: Rank,
    lobby: Lobby,
    polls: u32,
    /// A handshake, a copy or a completion may be under way.
    has_side_work: bool,
    attributes: Attributes,
    heavy: Option<Heavy>,
    /// Where a payload is packed if there is no warm cell for it.
    staging: Vec<u8>,
    lent: Lent,
    regions: Regions,
    pages: Pages,
    /// The latest registration, if it lies in huge pages.
    in_huge_pages: Option<Key>,
    /// The latest registration, until a wait has begun after it.
    unoffered: Option<Key>,
    finished_puts: Vec<(Rank, u64)>,
    switchboard: Switchboard,
}

impl Module {
    pub fn new(job: &Job, attributes: Attributes, shape: Shape, pages: Pages) -> io::Result<Self> {
        let heavy = Heavy::among_processes();
        let (lobby, lobby_file) = Lobby::create(job.local_size)?;
        Ok(Self {
            links: (0..job.size).map(|_| None).collect(),
            watched: Vec::new(),
            tripwire: None,
            latest: job.rank,
            lobby,
            polls: 0,
            has_side_work: false,
            attributes,
            heavy,
            staging: Vec::new(),
            lent: Lent::Staging(0),
            regions: Regions::default(),
            pages,
            in_huge_pages: None,
            unoffered: None,
            finished_puts: Vec::new(),
            switchboard: Switchboard::new(job, shape, heavy.is_some(), lobby_file)?,
        })
    }

    fn watch(&mut self, rank: Rank) {
        self.tripwire = None;
        watch(&mut self.links, &mut self.watched, rank);
    }

    /// Another thread may be asleep, and this one need not poll again.
    fn begin_side_work(&mut self) {
        self.has_side_work = true;
        self.lobby.rouse();
    }

    /// Pairs with each link's light fence.
    fn heavy_fence(&self) {
        weft_btl::sync::fence(SeqCst);
        if let Some(heavy) = self.heavy {
            heavy.fence();
        }
    }

    /// Stops watching the links that have been quiet since the last review.
    #[cold]
    fn review(&mut self) {
        let is_quiet =
            |link: &Link| link.incoming.position() == link.reviewed_at && !link.has_copies();
        let mut any = false;
        for &rank in &self.watched {
            if let Some(link) = self.links[rank as usize].as_deref().filter(|link| is_quiet(link)) {
                link.incoming.control().wants_notice.0.store(1, Relaxed);
                any = true;
            }
        }
        if any {
            self.heavy_fence();
        }
        self.watched.retain(|&rank| {
            let Ok(link) = link(&mut self.links, rank) else { return false };
            link.watched = !is_quiet(link) || link.incoming.is_ready();
            link.reviewed_at = link.incoming.position();
            link.watched
        });
    }

    #[cold]
    fn answer_knocks(&mut self) {
        self.lobby.answer(|seat| {
            if let Some(&rank) = self.switchboard.seated.get(seat as usize) {
                watch(&mut self.links, &mut self.watched, rank);
            }
        });
    }

    #[inline(always)]
    fn deliver(&mut self, rank: Rank, sink: &mut dyn Sink) -> Flow {
        let Ok(link) = link(&mut self.links, rank) else { return Flow::Continue };
        let delivered = link.deliver(sink);
        self.has_side_work |= link.has_copies();
        delivered.unwrap_or_else(|_| {
            self.lose(
                rank,
                "sm found its ring corrupted; something has written over shared memory",
                sink,
            );
            Flow::Continue
        })
    }

    #[inline(never)]
    fn do_side_work(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        let mut happened = !self.finished_puts.is_empty();
        self.finished_puts.drain(..).for_each(|(_, token)| sink.completed(token, Ok(())));
        // The peer may send as soon as it has answered our call, so that cannot wait for the alarm.
        if self.switchboard.is_dialling() {
            happened |= self.serve_sockets(sink);
        }
        self.has_side_work = self.switchboard.is_dialling() || self.unoffered.is_some();
        for &rank in &self.watched {
            let Ok(link) = link(&mut self.links, rank) else { continue };
            while link.advance_copies(&self.regions, sink) {
                happened = true;
                if sweep == Sweep::Quick {
                    break;
                }
            }
            self.has_side_work |= link.has_copies();
        }
        happened
    }

    fn serve_sockets(&mut self, sink: &mut dyn Sink) -> bool {
        let events = self.switchboard.serve(&self.lobby);
        let happened = !events.is_empty();
        for event in events {
            match event {
                Event::Linked(link) => {
                    let rank = link.rank;
                    self.links[rank as usize] = Some(link);
                    self.watch(rank);
                    sink.connected(rank);
                }
                Event::Failed(rank, reason) => sink.lost(rank, &reason),
                Event::Stirred(rank) => self.hear(rank, sink),
            }
        }
        happened
    }

    /// Takes a peer's nudges off its socket, and notices if that has closed.
    fn hear(&mut self, rank: Rank, sink: &mut dyn Sink) {
        let Ok(link) = link(&mut self.links, rank) else { return };
        let ended = loop {
            match rustix::io::read(&link.socket, &mut [0; 1]) {
                Ok(1..) => {}
                Err(Errno::AGAIN | Errno::INTR) => break false,
                _ => break true,
            }
        };
        self.watch(rank);
        while self.deliver(rank, sink) == Flow::Enough {}
        if ended {
            self.lose(rank, "its process has ended", sink);
        }
    }

    #[cold]
    fn lose(&mut self, rank: Rank, reason: &str, sink: &mut dyn Sink) {
        if self.links[rank as usize].is_some() {
            self.disconnect(rank);
            sink.lost(rank, reason);
        }
    }

    #[inline(never)]
    fn send_any(
        &mut self,
        descriptor: &mut Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> Result<Sent, Refusal> {
        self.link_for(descriptor, payload.len())?.push(descriptor, header, payload)
    }

    /// A quick poll, when the only watched link has something.
    #[inline(never)]
    fn poll_only(&mut self, sink: &mut dyn Sink) -> bool {
        (self.tripwire, self.latest) = (None, self.watched[0]);
        self.deliver(self.latest, sink);
        true
    }

    /// A poll that may have something to look at.
    #[inline(never)]
    fn poll_thoroughly(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        self.tripwire = None;
        if let Some(key) = self.unoffered.take_if(|_| sweep == Sweep::Quick) {
            self.lobby.offer_service(key);
        }
        if self.lobby.is_knocked() {
            self.answer_knocks();
        }
        let (mut happened, mut place) = (false, 0);
        while let Some(&rank) = self.watched.get(place) {
            place += 1;
            if link(&mut self.links, rank).is_ok_and(|link| link.incoming.is_ready()) {
                (happened, self.latest) = (true, rank);
                while self.deliver(rank, sink) == Flow::Enough {
                    if sweep == Sweep::Quick {
                        // The next poll begins with another link, so that none is starved.
                        if place < self.watched.len() {
                            self.watched.rotate_left(place);
                        }
                        return true;
                    }
                }
            }
        }
        if self.has_side_work {
            happened |= self.do_side_work(sweep, sink);
        }
        let is_quiet = !happened
            && !link(&mut self.links, self.latest).is_ok_and(|link| link.incoming.read_ahead());
        if let (true, &[only]) = (is_quiet, self.watched.as_slice()) {
            self.tripwire = link(&mut self.links, only).ok().map(|link| link.incoming.tripwire());
        } else if self.watched.len() > ALWAYS_WATCHED {
            self.polls += 1;
            if self.polls == REVIEW_INTERVAL {
                self.polls = 0;
                self.review();
            }
        }
        happened
    }

    #[inline(always)]
    fn link_for(&mut self, descriptor: &Descriptor, len: usize) -> Result<&mut Link, Refusal> {
        descriptor.clone().take_only_queue()?;
        if len > self.attributes.max_send_size {
            return Err(Refusal::TooLong);
        }
        link(&mut self.links, descriptor.peer)
    }
}

#[inline(always)]
fn link(links: &mut [Option<Box<Link>>], rank: Rank) -> Result<&mut Link, Refusal> {
    links.get_mut(rank as usize).and_then(Option::as_deref_mut).ok_or_else(|| {
        std::hint::cold_path();
        Refusal::NotConnected
    })
}

fn watch(links: &mut [Option<Box<Link>>], watched: &mut Vec<Rank>, rank: Rank) {
    if link(links, rank).is_ok_and(|link| !std::mem::replace(&mut link.watched, true)) {
        watched.push(rank);
    }
}

impl Btl for Module {
    fn attributes(&self) -> Attributes {
        self.attributes
    }

    fn address(&self) -> &[u8] {
        self.switchboard.address()
    }

    fn connect(&mut self, peer: Rank, address: &[u8]) -> bool {
        self.has_side_work = true;
        self.switchboard.dial(peer, address, &self.lobby)
    }

    fn disconnect(&mut self, peer: Rank) {
        self.tripwire = None;
        self.switchboard.refuse(peer);
        self.finished_puts.retain(|&(rank, _)| rank != peer);
        self.watched.retain(|&rank| rank != peer);
        if let Some(link) = self.links[peer as usize].take() {
            self.switchboard.unwatch(&link.socket);
        }
    }

    fn send_inline(
        &mut self,
        descriptor: &mut Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> Result<Sent, Refusal> {
        // The commonest case has a copy of its own, which calls nothing and so saves no registers.
        match link(&mut self.links, descriptor.peer) {
            Ok(link)
                if likely(descriptor.order == Order::NO_ORDER)
                    && link.outgoing.has_slot_for(payload) =>
            {
                link.push(descriptor, header, payload)
            }
            _ => self.send_any(descriptor, header, payload),
        }
    }

    fn alloc(&mut self, descriptor: &Descriptor, len: usize) -> Result<&mut [u8], Refusal> {
        self.link_for(descriptor, len)?;
        let link = link(&mut self.links, descriptor.peer)?;
        if !link.outgoing.has_room(len) {
            return Err(link.refuse());
        }
        if let Some(room) = link.lend(len) {
            self.lent = Lent::Cell(len);
            return Ok(room);
        }
        // Small stores straight into the ring would each have to fetch the line from the consumer.
        if self.staging.len() < len {
            self.staging.resize(len, 0);
        }
        self.lent = Lent::Staging(len);
        Ok(&mut self.staging[..len])
    }

    fn send(&mut self, descriptor: &mut Descriptor, header: &Header) -> Result<Sent, Refusal> {
        let link = link(&mut self.links, descriptor.peer)?;
        match self.lent {
            Lent::Cell(len) => link.push_lent(descriptor, header, len),
            Lent::Staging(len) => link.push(descriptor, header, &self.staging[..len]),
        }
    }

    unsafe fn register(&mut self, memory: Span, access: Access) -> Result<Key, Refusal> {
        let key = self.regions.insert(memory, access);
        if self.lobby.publish(key, access) {
            (self.unoffered, self.has_side_work) = (Some(key), true);
            self.in_huge_pages = self.pages.note_use(memory).then_some(key);
            return Ok(key);
        }
        self.regions.remove(key);
        Err(Refusal::Unavailable)
    }

    fn deregister(&mut self, key: Key) {
        self.regions.remove(key);
        self.lobby.revoke(key);
        if self.regions.is_empty() {
            self.lobby.end_service();
        }
        for &rank in &self.switchboard.seated {
            if let Ok(link) = link(&mut self.links, rank) {
                link.wait_out_copy(|touched| touched == key.0[0]);
            }
        }
    }

    fn put(&mut self, descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal> {
        descriptor.clone().take_only_queue()?;
        link(&mut self.links, descriptor.peer)?.put(&self.regions, transfer)?;
        self.finished_puts.push((descriptor.peer, transfer.token));
        self.begin_side_work();
        descriptor.take_only_queue()
    }

    fn get(&mut self, descriptor: &mut Descriptor, transfer: &Transfer) -> Result<(), Refusal> {
        descriptor.clone().take_only_queue()?;
        let link = link(&mut self.links, descriptor.peer)?;
        if descriptor.may_decline {
            let is_huge = self.in_huge_pages == Some(transfer.local);
            link.get_or_decline(&self.regions, transfer, is_huge.then(|| self.pages.replaced()))
        } else {
            link.get(&self.regions, transfer)
        }?;
        self.watch(descriptor.peer);
        self.begin_side_work();
        descriptor.take_only_queue()
    }

    fn poll(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        match self.tripwire.filter(|_| !self.lobby.is_knocked() && !self.has_side_work) {
            // SAFETY: `disconnect`, which alone drops a link, removes the tripwire.
            Some(tripwire) if unsafe { tripwire.is_intact() } => false,
            Some(_) if sweep == Sweep::Quick => self.poll_only(sink),
            _ => self.poll_thoroughly(sweep, sink),
        }
    }

    fn wakeups(&self) -> Wakeups {
        Wakeups {
            traffic: self.lobby.bell().as_raw_fd(),
            alarm: self.switchboard.epoll.as_raw_fd(),
        }
    }

    fn arm(&mut self) -> bool {
        self.lobby.fall_asleep();
        for &rank in &self.switchboard.seated {
            let Ok(link) = link(&mut self.links, rank) else { continue };
            link.incoming.control().wants_notice.0.store(1, Relaxed);
            link.outgoing.control().wants_room.0.store(link.blocked.into(), Relaxed);
        }
        self.heavy_fence();
        let mut has_work = self.lobby.is_knocked()
            || !self.finished_puts.is_empty()
            || self.switchboard.has_events();
        for &rank in &self.switchboard.seated {
            let Ok(link) = link(&mut self.links, rank) else { continue };
            has_work |= link.incoming.is_ready() || link.can_advance_copies();
            has_work |= link.outgoing.refresh() && std::mem::take(&mut link.blocked);
            link.nudge_if_neglected();
        }
        !has_work
    }

    fn attend(&mut self, sink: &mut dyn Sink) {
        self.lobby.wake_up();
        self.serve_sockets(sink);
    }
}
