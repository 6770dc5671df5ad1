//! The module: its links, its registrations, and how it goes to sleep.

mod polling;

use crate::link::Link;
use crate::lobby::Lobby;
use crate::pages::Pages;
use crate::ring::{Shape, Tripwire};
use crate::switchboard::Switchboard;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use weft_btl::fence::Heavy;
use weft_btl::hint::likely;
use weft_btl::{
    Access, Attributes, Btl, Descriptor, Header, Job, Key, Order, Rank, Refusal, Regions, Sent,
    Sink, Span, Sweep, Transfer, Wakeups,
};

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

    #[inline(never)]
    fn send_any(
        &mut self,
        descriptor: &mut Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> Result<Sent, Refusal> {
        self.link_for(descriptor, payload.len())?.push(descriptor, header, payload)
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
