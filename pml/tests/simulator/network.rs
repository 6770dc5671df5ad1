//! The simulated network: every module's state, and the events that are on their way.

use crate::garble::garble;
use crate::scenario::Scenario;
use fastrand::Rng;
use std::collections::{BTreeMap, VecDeque};
use weft_btl::{Access, Header, Key, Rank, Refusal, Regions, Span, Transfer};

/// The module by which a rank reaches itself.
pub const LOOPBACK: usize = 0;
/// The module that never manages to connect.
pub const FALSE_START: usize = 1;
pub const FIRST_RAIL: usize = 2;

/// One direction of a link, or the end of it that `from` holds.
#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub from: Rank,
    pub to: Rank,
    pub module: usize,
}

impl Path {
    fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

/// What a module has to tell its sink about a peer.
pub enum News {
    Connected,
    Fragment(Header, Vec<u8>),
    /// A fragment for which the sink has given memory.
    Placing(Span, Vec<u8>),
    Completed(Transfer, Result<(), Refusal>),
    Lost,
}

impl News {
    pub fn raises_alarm(&self) -> bool {
        matches!(self, Self::Connected | Self::Lost)
    }
}

/// Something that will happen to the path that it is scheduled with.
pub enum Event {
    /// The handshake ends at this end.
    Establish,
    Arrive(Header, Vec<u8>),
    /// A put reaches the peer's memory, perhaps long after its completion.
    Land(Transfer, Vec<u8>),
    /// A get reads the peer's memory.
    Read(Transfer),
    Complete(Transfer, Result<(), Refusal>),
    /// Nothing more gets through in this direction.
    Cut,
    /// This end finds out that the link is broken.
    Notice,
    Unjam,
}

/// One end of a link.
#[derive(Default)]
pub struct Link {
    established: bool,
    /// The sink has heard `connected`.
    pub announced: bool,
    /// The sink has heard `lost`, or has disconnected.
    pub closed: bool,
    broken: bool,
    cut: bool,
    /// When the latest event of each outgoing queue is due.
    pub last_due: [u64; 3],
}

/// One rank's module.
#[derive(Default)]
pub struct Port {
    pub links: BTreeMap<Rank, Link>,
    pub inbox: VecDeque<(Rank, News)>,
    /// What waits for a flush, with the queue that it will take.
    pub held: Vec<(Path, u8, Event)>,
    pub regions: Regions,
    pub registered: Vec<(Key, Span)>,
    /// Everything is refused as busy, until an event ends that.
    pub jammed: bool,
    /// A jam has ended since the last poll.
    pub has_room_again: bool,
    pub armed: bool,
}

pub struct Network {
    pub scenario: Scenario,
    pub rng: Rng,
    /// The fragments, puts and gets that have been accepted.
    pub operations: u64,
    pub rails_broken: usize,
    pub dead: Option<Rank>,
    ports: Vec<Vec<Port>>,
    now: u64,
    scheduled: u64,
    events: BTreeMap<(u64, u64), (Path, Event)>,
}

impl Network {
    pub fn new(scenario: &Scenario) -> Self {
        let modules = FIRST_RAIL + scenario.rails.len();
        let ports = |_| (0..modules).map(|_| Port::default()).collect();
        Self {
            scenario: scenario.clone(),
            rng: Rng::with_seed(!scenario.seed),
            operations: 0,
            rails_broken: 0,
            dead: None,
            ports: (0..scenario.ranks).map(ports).collect(),
            now: 0,
            scheduled: 0,
            events: BTreeMap::new(),
        }
    }

    pub fn port(&mut self, rank: Rank, module: usize) -> &mut Port {
        &mut self.ports[rank as usize][module]
    }

    pub fn link(&mut self, path: Path) -> &mut Link {
        self.port(path.from, path.module).links.entry(path.to).or_default()
    }

    /// True with a chance of so many in a thousand.
    pub fn meets(&mut self, chance: u32) -> bool {
        chance > 0 && self.rng.u32(..1000) < chance
    }

    fn some_time_later(&mut self) -> u64 {
        let stretch = if self.rng.u8(..30) == 0 { 20 } else { 1 };
        self.now + self.rng.u64(..=stretch * self.scenario.delay)
    }

    fn schedule_at(&mut self, due: u64, path: Path, event: Event) {
        self.scheduled += 1;
        self.events.insert((due, self.scheduled), (path, event));
    }

    pub fn schedule(&mut self, path: Path, event: Event) {
        let due = self.some_time_later();
        self.schedule_at(due, path, event);
    }

    /// Schedules an event behind all earlier ones of its queue.
    pub fn enqueue(&mut self, path: Path, queue: u8, event: Event) {
        let earliest = self.some_time_later();
        let last_due = &mut self.link(path).last_due[usize::from(queue)];
        *last_due = earliest.max(*last_due);
        let due = *last_due;
        self.schedule_at(due, path, event);
    }

    /// Begins the handshake of a link, unless either end has done so already.
    pub fn dial(&mut self, path: Path) {
        if self.port(path.from, path.module).links.contains_key(&path.to) {
            return;
        }
        let hopeless =
            path.module == FALSE_START || [path.from, path.to].map(Some).contains(&self.dead);
        for end in [path, path.reversed()] {
            self.link(end);
            if !hopeless {
                self.schedule(end, Event::Establish);
            }
        }
        if hopeless { self.sever(path) } else { self.tempt_fate(path) }
    }

    /// Counts an operation, and gives the faults that break things their chance.
    pub fn tempt_fate(&mut self, path: Path) {
        self.operations += 1;
        let Scenario { faults, rails, seed, .. } = &self.scenario;
        let sturdy = FIRST_RAIL + (*seed as usize + (path.from + path.to) as usize) % rails.len();
        let is_doomed =
            faults.doomed_pair == Some([path.from.min(path.to), path.from.max(path.to)]);
        let (victim, chance) = (faults.victim, faults.broken_rail);
        if path.module != LOOPBACK && (path.module != sturdy || is_doomed) && self.meets(chance) {
            self.rails_broken += usize::from(!self.link(path).broken);
            self.sever(path);
        }
        if let Some((victim, _)) = victim.filter(|&(_, moment)| moment + 1 == self.operations) {
            self.kill(victim);
        }
    }

    /// Breaks a link. Each direction stops, and each end finds out, in its own time.
    pub fn sever(&mut self, path: Path) {
        for end in [path, path.reversed()] {
            if !std::mem::replace(&mut self.link(end).broken, true) {
                self.schedule(end, Event::Cut);
                self.schedule(end, Event::Notice);
            }
        }
    }

    fn kill(&mut self, victim: Rank) {
        self.dead = Some(victim);
        for module in 0..self.ports[victim as usize].len() {
            for to in self.port(victim, module).links.keys().copied().collect::<Vec<_>>() {
                self.sever(Path { from: victim, to, module });
            }
        }
    }

    /// Lets a tick pass or, if nobody else has anything to do, all the time to the next event.
    pub fn advance(&mut self, all_asleep: bool) {
        let next = self.events.first_key_value().filter(|_| all_asleep);
        self.now = next.map_or(0, |(&(due, _), _)| due).max(self.now + 1);
        while let Some(first) = self.events.first_entry().filter(|it| it.key().0 <= self.now) {
            let (path, event) = first.remove();
            self.happen(path, event);
        }
    }

    fn happen(&mut self, path: Path, event: Event) {
        let gets_through = !self.link(path).cut && !self.link(path.reversed()).closed;
        match event {
            Event::Establish if !self.link(path).cut => self.establish(path),
            Event::Arrive(mut header, mut payload) if gets_through => {
                if self.meets(self.scenario.faults.garbled) {
                    garble(&mut self.rng, &mut header, &mut payload);
                }
                self.establish(path.reversed());
                self.tell(path.reversed(), News::Fragment(header, payload));
            }
            Event::Land(transfer, bytes) if gets_through => {
                if let Some(target) = self.remote(path, &transfer, Access::ReadWrite) {
                    // SAFETY: the range is registered, so its owner keeps it valid.
                    unsafe { target.start().copy_from(bytes.as_ptr(), bytes.len()) };
                }
            }
            Event::Read(transfer) if gets_through && !self.link(path).closed => {
                let target = self.local(path, &transfer, Access::ReadWrite);
                let source = self.remote(path, &transfer, Access::Read).ok_or(Refusal::BadKey);
                // SAFETY: both ranges are registered, so their owners keep them valid.
                let copy = |it: Span| unsafe { target.start().copy_from(it.start(), it.len) };
                self.schedule(path, Event::Complete(transfer, source.map(copy)));
            }
            Event::Complete(transfer, result) => self.tell(path, News::Completed(transfer, result)),
            Event::Cut => self.link(path).cut = true,
            Event::Notice => self.tell(path, News::Lost),
            Event::Unjam => {
                let port = self.port(path.from, path.module);
                (port.jammed, port.has_room_again) = (false, true);
            }
            Event::Establish | Event::Arrive(..) | Event::Land(..) | Event::Read(_) => {}
        }
    }

    fn establish(&mut self, end: Path) {
        if !std::mem::replace(&mut self.link(end).established, true) {
            self.tell(end, News::Connected);
        }
    }

    fn tell(&mut self, end: Path, news: News) {
        self.port(end.from, end.module).inbox.push_back((end.to, news));
    }

    /// The near end of a transfer.
    pub fn local(&mut self, path: Path, transfer: &Transfer, access: Access) -> Span {
        let regions = &self.port(path.from, path.module).regions;
        regions
            .find(transfer.local, transfer.local_offset, transfer.len, access)
            .expect("a transfer's own memory must stay registered until it completes")
    }

    /// The far end of a transfer. Only a garbled packet excuses a bad key.
    fn remote(&mut self, path: Path, transfer: &Transfer, access: Access) -> Option<Span> {
        let regions = &self.port(path.to, path.module).regions;
        let found = regions.find(transfer.remote, transfer.remote_offset, transfer.len, access);
        assert!(
            found.is_ok() || self.scenario.faults.garbled > 0,
            "a transfer reached memory that is no longer registered: {path:?}"
        );
        found.ok()
    }

    /// Whether one of the descriptors that `rank` sleeps on would be readable.
    pub fn wakes(&self, rank: Rank) -> bool {
        self.ports[rank as usize].iter().any(|port| {
            port.armed && (port.has_room_again || !port.inbox.is_empty())
                || port.inbox.iter().any(|(_, news)| news.raises_alarm())
        })
    }

    pub fn is_idle(&self) -> bool {
        self.events.is_empty()
    }

    /// All memory that `rank` has registered.
    pub fn registered(&self, rank: Rank) -> impl Iterator<Item = Span> {
        self.ports[rank as usize].iter().flat_map(|port| &port.registered).map(|&(_, span)| span)
    }
}
