//! A job in one thread: its modules, what their sinks have heard, and a loop that drives them.

use crate::{
    Btl, Descriptor, Flow, Header, Job, Order, Priority, Rank, Refusal, Sent, Sink, Span, Sweep,
    Wakeups,
};
use rustix::event::{PollFd, PollFlags, Timespec};
use std::os::fd::{BorrowedFd, RawFd};
use std::time::{Duration, Instant};

/// How long anything may take before it counts as a hang.
const PATIENCE: Duration = Duration::from_secs(60);

/// The transport under test.
#[derive(Clone, Copy)]
pub struct Subject {
    pub open: fn(&Job) -> Box<dyn Btl>,
    /// It reaches only its own rank.
    pub loopback: bool,
}

/// `len` bytes that differ from seed to seed and have no short period.
pub fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len + 8);
    let mut word = seed;
    while bytes.len() < len {
        word = word.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        bytes.extend_from_slice(&(word ^ word >> 32).to_le_bytes());
    }
    bytes.truncate(len);
    bytes
}

/// A fragment as it was sent or heard. `peer` is its sender.
#[derive(Clone, PartialEq, Eq)]
pub struct Fragment {
    pub peer: Rank,
    pub header: Header,
    pub payload: Vec<u8>,
}

impl Fragment {
    /// The `serial`th fragment from `peer`.
    pub fn numbered(peer: Rank, serial: usize, len: usize) -> Self {
        let serial = serial as u64;
        Self { peer, header: Header([serial, !serial, len as u64]), payload: pattern(serial, len) }
    }
}

/// A sink that records what it hears, and checks that it may hear it now.
#[derive(Default)]
pub struct Log {
    pub fragments: Vec<Fragment>,
    pub completed: Vec<(u64, Result<(), Refusal>)>,
    pub connected: Vec<Rank>,
    pub lost: Vec<(Rank, String)>,
    /// Answer every fragment with [`Flow::Enough`].
    pub(super) sated: bool,
    /// Memory to copy into `snapshot` at the moment when a fragment arrives.
    pub(super) watched: Option<Span>,
    pub(super) snapshot: Vec<u8>,
}

impl Log {
    pub fn has_lost(&self, peer: Rank) -> bool {
        self.lost.iter().any(|(lost, _)| *lost == peer)
    }
}

impl Sink for Log {
    fn fragment(&mut self, peer: Rank, header: &Header, payload: &[u8]) -> Flow {
        assert!(self.connected.contains(&peer), "a fragment came before `connected`");
        assert!(!self.has_lost(peer), "a fragment came after `lost`");
        self.fragments.push(Fragment { peer, header: *header, payload: payload.to_vec() });
        self.snapshot = self.watched.map_or_default(super::transfers::contents);
        if self.sated { Flow::Enough } else { Flow::Continue }
    }

    fn completed(&mut self, token: u64, result: Result<(), Refusal>) {
        self.completed.push((token, result));
    }

    fn connected(&mut self, peer: Rank) {
        assert!(!self.connected.contains(&peer), "`connected` came twice");
        assert!(!self.has_lost(peer), "`connected` came after `lost`");
        self.connected.push(peer);
    }

    fn lost(&mut self, peer: Rank, reason: &str) {
        assert!(!self.has_lost(peer), "`lost` came twice");
        assert!(!reason.is_empty(), "`lost` gave no reason");
        self.lost.push((peer, reason.to_owned()));
    }
}

/// One rank's module.
pub struct End {
    pub btl: Box<dyn Btl>,
    pub log: Log,
    has_called_connect: bool,
}

impl End {
    pub fn new(btl: Box<dyn Btl>) -> Self {
        Self { btl, log: Log::default(), has_called_connect: false }
    }

    pub fn connect(&mut self, peer: Rank, address: &[u8]) -> bool {
        self.has_called_connect = true;
        self.btl.connect(peer, address)
    }

    /// Polls, if the contract allows that yet.
    pub fn poll(&mut self, sweep: Sweep) -> bool {
        (self.has_called_connect || !self.log.connected.is_empty())
            && self.btl.poll(sweep, &mut self.log)
    }

    pub fn attend(&mut self) {
        self.btl.attend(&mut self.log);
    }

    /// Does what the messaging layer does in one turn of a wait.
    pub fn turn(&mut self, sweep: Sweep) -> bool {
        let alarmed = readable(&[self.btl.wakeups().alarm], Duration::ZERO);
        if alarmed {
            self.attend();
        }
        self.btl.flush();
        self.poll(sweep) || alarmed
    }

    /// Attends and polls if the alarm is raised, as a helper thread would, and else does nothing.
    pub(super) fn answer_alarm(&mut self) {
        if readable(&[self.btl.wakeups().alarm], Duration::from_millis(1)) {
            self.attend();
            self.poll(Sweep::Full);
        }
    }

    /// Whether either wake-up becomes readable within `limit`.
    pub fn wakes_within(&self, limit: Duration) -> bool {
        readable(&self.wakeups(), limit)
    }

    /// Sleeps until either wake-up is readable.
    pub fn sleep(&self) {
        assert!(self.wakes_within(PATIENCE), "a wake-up was lost");
    }

    fn wakeups(&self) -> [RawFd; 2] {
        let Wakeups { traffic, alarm } = self.btl.wakeups();
        [traffic, alarm]
    }
}

fn readable(descriptors: &[RawFd], limit: Duration) -> bool {
    let mut watched: Vec<_> = (descriptors.iter().filter(|&&fd| fd != Wakeups::NONE))
        // SAFETY: each is a wake-up of a module that the caller holds, so it stays open.
        .map(|&fd| PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(fd) }, PollFlags::IN))
        .collect();
    let limit = Timespec::try_from(limit).expect("the limit is short");
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, Some(&limit))).expect("poll") > 0
}

/// The ranks of one job. Rank 0 is the one that sends.
pub struct World {
    pub ends: Vec<End>,
    /// The rank that receives: 1, or 0 on a loopback transport.
    pub target: Rank,
}

impl World {
    /// Rank 0 of a new job on one host, with a secret of its own.
    pub fn job(size: u32) -> Job {
        let mut secret = [0; 32];
        rustix::rand::getrandom(&mut secret, rustix::rand::GetRandomFlags::empty())
            .expect("random bytes");
        Job { rank: 0, size, local_size: size, host: [7; 16], secret }
    }

    /// `size` ranks with no links.
    pub fn open(subject: Subject, size: u32) -> Self {
        let job = Self::job(size);
        Self::of((0..size).map(|rank| (subject.open)(&Job { rank, ..job })))
    }

    /// These modules, in order of rank.
    pub fn of(modules: impl IntoIterator<Item = Box<dyn Btl>>) -> Self {
        let ends: Vec<_> = modules.into_iter().map(End::new).collect();
        Self { target: Rank::from(ends.len() > 1), ends }
    }

    /// A sender and a receiver with no link.
    pub fn apart(subject: Subject) -> Self {
        Self::open(subject, if subject.loopback { 1 } else { 2 })
    }

    /// A sender and a receiver, each of which has heard `connected`.
    pub fn linked(subject: Subject) -> Self {
        let mut world = Self::apart(subject);
        world.link();
        world
    }

    /// Connects the sender to the receiver, and waits until both have heard of it.
    pub fn link(&mut self) {
        let target = self.target;
        assert!(self.connect(0, target), "the module does not reach its peer");
        self.until(|world| {
            assert_eq!(world.sender().log.lost, []);
            world.sender().log.connected == [target] && world.receiver().log.connected == [0]
        });
    }

    pub fn sender(&mut self) -> &mut End {
        &mut self.ends[0]
    }

    pub fn receiver(&mut self) -> &mut End {
        &mut self.ends[self.target as usize]
    }

    pub fn connect(&mut self, from: Rank, to: Rank) -> bool {
        let address = self.ends[to as usize].btl.address().to_vec();
        self.ends[from as usize].connect(to, &address)
    }

    /// An untagged descriptor for the receiver.
    pub fn descriptor(&self, priority: Priority) -> Descriptor {
        Descriptor::new(self.target, priority)
    }

    /// Offers a fragment once, from the rank that it names.
    pub fn offer(&mut self, to: &mut Descriptor, fragment: &Fragment) -> Result<Sent, Refusal> {
        self.ends[fragment.peer as usize].btl.send_inline(to, &fragment.header, &fragment.payload)
    }

    /// Sends a fragment, waiting for room, and returns the tag that it went under.
    pub fn send(&mut self, mut to: Descriptor, fragment: &Fragment) -> Order {
        self.insist(|world| world.offer(&mut to, fragment)).expect("the fragment is refused");
        to.order
    }

    /// Repeats `operation` for as long as it is refused as busy.
    pub fn insist<T>(
        &mut self,
        mut operation: impl FnMut(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut result = Err(Refusal::Busy);
        self.until(|world| {
            result = operation(world);
            !matches!(result, Err(Refusal::Busy))
        });
        result
    }

    /// Waits until the receiver has as many fragments as `sent`, checks them, and forgets them.
    pub fn expect(&mut self, sent: &[Fragment]) {
        self.until(|world| world.receiver().log.fragments.len() >= sent.len());
        let heard = std::mem::take(&mut self.receiver().log.fragments);
        assert_eq!(heard.len(), sent.len(), "more fragments arrived than were sent");
        for (heard, sent) in heard.iter().zip(sent) {
            assert_eq!((heard.peer, heard.header), (sent.peer, sent.header));
            assert!(heard.payload == sent.payload, "wrong bytes in {:?}", sent.header);
        }
    }

    /// Drives every rank until `done`. It sleeps as the messaging layer does, on the wake-ups and
    /// with no time-out to rescue it, so every case that waits also looks for lost wake-ups.
    pub fn until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        let mut idle = false;
        while !done(self) {
            assert!(Instant::now() < deadline, "the awaited event never came");
            if idle {
                self.sleep_if_armed();
            }
            let busy = self.ends.iter_mut().fold(false, |busy, end| end.turn(Sweep::Full) | busy);
            idle = !idle && !busy;
        }
    }

    fn sleep_if_armed(&mut self) {
        if self.ends.iter_mut().all(|end| end.btl.arm()) {
            let wakeups: Vec<_> = self.ends.iter().flat_map(End::wakeups).collect();
            assert!(readable(&wakeups, PATIENCE), "every rank is asleep and none was woken");
        }
        self.ends.iter_mut().for_each(End::attend);
    }

    /// Repeats `step` until it answers true, driving nothing itself.
    pub fn spin(&mut self, mut step: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !step(self) {
            assert!(Instant::now() < deadline, "the awaited event never came");
            std::thread::yield_now();
        }
    }
}
