//! `put` and `get`, and the keys that guard them.

use super::{End, Fragment, Subject, World, pattern};
use crate::{Access, Key, Order, Priority, Refusal, Span, Transfer};

/// Bytes on each side of a transfer that must stay as they were.
const MARGIN: usize = 67;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Put,
    Get,
}

pub(super) fn on_offer(world: &mut World) -> Vec<Direction> {
    let operations = world.sender().btl.attributes().operations;
    let put = operations.put.then_some(Direction::Put);
    put.into_iter().chain(operations.get.then_some(Direction::Get)).collect()
}

/// A copy of the bytes in a span that [`Region::new`] made.
pub(super) fn contents(memory: Span) -> Vec<u8> {
    // SAFETY: regions are leaked, so the memory is valid, and no reference to it is held.
    unsafe { std::slice::from_raw_parts(memory.start(), memory.len) }.to_vec()
}

/// Registered memory, and what it held at first.
struct Region {
    memory: Span,
    key: Key,
    original: Vec<u8>,
}

impl Region {
    fn new(end: &mut End, original: Vec<u8>, access: Access) -> Self {
        let memory = Span::new(original.clone().leak().as_mut_ptr(), original.len());
        // SAFETY: the memory is leaked, so it outlives the key.
        let key = unsafe { end.btl.register(memory, access) }.expect("registering is refused");
        Self { memory, key, original }
    }

    fn is_untouched(&self) -> bool {
        contents(self.memory) == self.original
    }
}

/// A transfer between two fresh regions, from one offset to another.
pub(super) struct Trial {
    direction: Direction,
    source: Region,
    sink: Region,
    transfer: Transfer,
}

impl Trial {
    pub(super) fn new(world: &mut World, direction: Direction, len: usize, token: u64) -> Self {
        Self::with_sink_access(world, direction, len, token, Access::ReadWrite)
    }

    fn with_sink_access(
        world: &mut World,
        direction: Direction,
        len: usize,
        token: u64,
        access: Access,
    ) -> Self {
        let whole = (len + 2 * MARGIN).min(world.sender().btl.attributes().max_rdma_size);
        let (from, to) = oriented(direction, 0, world.target as usize);
        let source = Region::new(&mut world.ends[from], pattern(token, whole), Access::Read);
        let sink = Region::new(&mut world.ends[to], vec![0xEE; whole], access);
        let (local, remote) = oriented(direction, source.key, sink.key);
        let (local_offset, remote_offset) = oriented(direction, 1, MARGIN);
        let len = whole - 2 * MARGIN;
        let transfer = Transfer { local, local_offset, remote, remote_offset, len, token };
        Self { direction, source, sink, transfer }
    }

    /// Starts the transfer, waiting for room, and returns the tag that it went under.
    pub(super) fn start(&self, world: &mut World) -> Result<Order, Refusal> {
        let mut to = world.descriptor(Priority::Bulk);
        world.insist(|world| match self.direction {
            Direction::Put => world.sender().btl.put(&mut to, &self.transfer),
            Direction::Get => world.sender().btl.get(&mut to, &self.transfer),
        })?;
        assert!(to.order.queue().is_some(), "a transfer must set the order tag");
        Ok(to.order)
    }

    /// What the sink should hold in the end.
    fn expected(&self) -> Vec<u8> {
        let (mut expected, len) = (self.sink.original.clone(), self.transfer.len);
        expected[MARGIN..][..len].copy_from_slice(&self.source.original[1..][..len]);
        expected
    }

    /// Checks every byte of both regions, and revokes their keys.
    fn finish(self, world: &mut World) {
        let (direction, len) = (self.direction, self.transfer.len);
        assert!(contents(self.sink.memory) == self.expected(), "{direction:?} of {len} is wrong");
        assert!(self.source.is_untouched());
        world.sender().btl.deregister(self.transfer.local);
        world.receiver().btl.deregister(self.transfer.remote);
    }

    /// Starts a transfer that must fail, at once, at completion or by ending the link.
    fn assert_fails(&self, world: &mut World) {
        match self.start(world) {
            Err(refusal) => assert_eq!(refusal, Refusal::BadKey),
            Ok(_) => world.until(|world| {
                let log = &world.sender().log;
                log.completed.iter().any(|(_, result)| result.is_err()) || !log.lost.is_empty()
            }),
        }
        assert!(self.source.is_untouched() && self.sink.is_untouched());
    }
}

/// Turns (source, sink) into (local, remote), or back.
fn oriented<T>(direction: Direction, first: T, second: T) -> (T, T) {
    match direction {
        Direction::Put => (first, second),
        Direction::Get => (second, first),
    }
}

/// Runs transfers of these lengths all at once, and checks each one's completion and bytes.
fn run(world: &mut World, direction: Direction, lengths: &[usize]) {
    let trials: Vec<_> =
        (0..).zip(lengths).map(|(token, &len)| Trial::new(world, direction, len, token)).collect();
    let mut orders: Vec<_> =
        trials.iter().map(|trial| trial.start(world).expect("the transfer is refused")).collect();
    world.until(|world| world.sender().log.completed.len() >= trials.len());
    let mut completed = std::mem::take(&mut world.sender().log.completed);
    completed.sort_by_key(|&(token, _)| token);
    assert_eq!(
        completed,
        (0..trials.len() as u64).map(|token| (token, Ok(()))).collect::<Vec<_>>()
    );
    if direction == Direction::Put {
        orders.dedup();
        for order in orders {
            let fin = Fragment::numbered(0, 0, 0);
            world.send(world.descriptor(Priority::High).ordered(order), &fin);
            world.expect(&[fin]);
        }
    }
    trials.into_iter().for_each(|trial| trial.finish(world));
}

pub fn every_size_lands_in_its_range(subject: Subject) {
    let mut world = World::linked(subject);
    for direction in on_offer(&mut world) {
        for len in [1, 8, 63, 4096, 65_537, 1 << 20, (6 << 20) + 3] {
            run(&mut world, direction, &[len]);
        }
    }
}

pub fn many_transfers_each_complete_once(subject: Subject) {
    let mut world = World::linked(subject);
    let lengths: Vec<_> = (0..150).map(|n| 1 + n * 7919 % 20_000).collect();
    for direction in on_offer(&mut world) {
        run(&mut world, direction, &lengths);
    }
}

pub fn a_fragment_under_a_puts_tag_finds_the_data_landed(subject: Subject) {
    let mut world = World::linked(subject);
    if !on_offer(&mut world).contains(&Direction::Put) {
        return;
    }
    for (token, len) in (0..).zip([100, 300_000, 6 << 20]) {
        let trial = Trial::new(&mut world, Direction::Put, len, token);
        world.receiver().log.watched = Some(trial.sink.memory);
        let order = trial.start(&mut world).expect("the put is refused");
        let fin = Fragment::numbered(0, len, 0);
        assert_eq!(world.send(world.descriptor(Priority::High).ordered(order), &fin), order);
        world.expect(&[fin]);
        assert!(world.receiver().log.snapshot == trial.expected(), "the fragment overtook the put");
        world.until(|world| world.sender().log.completed.contains(&(token, Ok(()))));
        trial.finish(&mut world);
    }
}

/// Tries each way to spoil a transfer in each direction, on a link of its own.
fn spoil(subject: Subject, ways: &[fn(&mut World, &mut Transfer)], read_only: Direction) {
    for direction in on_offer(&mut World::apart(subject)) {
        for way in ways {
            let mut world = World::linked(subject);
            let mut trial = Trial::new(&mut world, direction, 4096, 1);
            way(&mut world, &mut trial.transfer);
            trial.assert_fails(&mut world);
        }
        if direction == read_only {
            let mut world = World::linked(subject);
            Trial::with_sink_access(&mut world, direction, 4096, 1, Access::Read)
                .assert_fails(&mut world);
        }
    }
}

pub fn a_bad_local_key_touches_nothing(subject: Subject) {
    let ways: [fn(&mut World, &mut Transfer); _] = [
        |_, transfer| transfer.local = Key::default(),
        |_, transfer| transfer.local_offset = 2 * MARGIN + 1,
        |_, transfer| transfer.local_offset = usize::MAX,
        |world, transfer| world.sender().btl.deregister(transfer.local),
    ];
    spoil(subject, &ways, Direction::Get);
}

pub fn a_bad_remote_key_touches_nothing(subject: Subject) {
    let ways: [fn(&mut World, &mut Transfer); _] = [
        |_, transfer| transfer.remote = Key::default(),
        |_, transfer| transfer.remote_offset = 2 * MARGIN + 1,
        |_, transfer| transfer.remote_offset = usize::MAX,
        |world, transfer| world.receiver().btl.deregister(transfer.remote),
    ];
    spoil(subject, &ways, Direction::Put);
}

pub fn operations_not_on_offer_are_refused(subject: Subject) {
    let mut world = World::linked(subject);
    let offered = world.sender().btl.attributes().operations;
    let (key, mut to) = (Key::default(), world.descriptor(Priority::Bulk));
    let transfer =
        Transfer { local: key, local_offset: 0, remote: key, remote_offset: 0, len: 1, token: 0 };
    let btl = &mut world.sender().btl;
    assert!(offered.put || btl.put(&mut to, &transfer) == Err(Refusal::Unavailable));
    assert!(offered.get || btl.get(&mut to, &transfer) == Err(Refusal::Unavailable));
}
