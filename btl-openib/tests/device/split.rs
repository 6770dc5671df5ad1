//! Reads of which the peer writes one half.

use crate::subject;
use std::time::Duration;
use weft_btl::conformance::{Subject, World};
use weft_btl::{Access, Key, Priority, Refusal, Span, Sweep, Transfer};

const LEN: usize = (128 << 10) + 1;
const SPLIT: Subject = subject!(split_reads = "1");

/// A read of the receiver's `byte`s into the sender's zeros. Both are leaked.
struct Read {
    room: Span,
    transfer: Transfer,
}

impl Read {
    fn new(world: &mut World, byte: u8) -> Self {
        Self::with_access(world, byte, Access::Read)
    }

    fn with_access(world: &mut World, byte: u8, access: Access) -> Self {
        let [room, source] = [0, byte].map(|it| Span::new(vec![it; LEN].leak().as_mut_ptr(), LEN));
        // SAFETY: the memory is leaked, so it outlives the keys.
        let (local, remote) = unsafe {
            let local = world.sender().btl.register(room, Access::ReadWrite).unwrap();
            (local, world.receiver().btl.register(source, access).unwrap())
        };
        let token = byte.into();
        let transfer =
            Transfer { local, local_offset: 0, remote, remote_offset: 0, len: LEN, token };
        Self { room, transfer }
    }

    fn start(&self, world: &mut World) {
        let mut to = world.descriptor(Priority::Bulk);
        world.insist(|world| world.sender().btl.get(&mut to, &self.transfer)).unwrap();
    }

    /// How many of the bytes have come.
    fn landed(&self) -> usize {
        // SAFETY: the memory is leaked, and each byte is read by itself.
        let byte = |at| unsafe { self.room.start().add(at).read_volatile() };
        (0..LEN).filter(|&at| u64::from(byte(at)) == self.transfer.token).count()
    }
}

fn completions(world: &mut World, count: usize) -> Vec<(u64, Result<(), Refusal>)> {
    world.until(|world| world.sender().log.completed.len() >= count);
    let mut completed = std::mem::take(&mut world.sender().log.completed);
    completed.sort_by_key(|&(token, _)| token);
    completed
}

#[test]
fn a_split_read_ends_only_when_the_peer_has_written_its_half() {
    let mut world = World::linked(SPLIT);
    let read = Read::new(&mut world, 7);
    read.start(&mut world);
    world.spin(|_| read.landed() == LEN / 2);
    world.sender().wakes_within(Duration::from_millis(50));
    world.sender().turn(Sweep::Full);
    assert_eq!(world.sender().log.completed, []);
    assert_eq!((completions(&mut world, 1), read.landed()), (vec![(7, Ok(()))], LEN));
}

#[test]
fn a_read_that_is_not_split_needs_nothing_of_the_peer() {
    for (subject, access) in
        [(subject!(split_reads = "0"), Access::Read), (SPLIT, Access::ReadWrite)]
    {
        let mut world = World::linked(subject);
        let read = Read::with_access(&mut world, 7, access);
        read.start(&mut world);
        world.spin(|world| {
            world.sender().turn(Sweep::Full);
            !world.sender().log.completed.is_empty()
        });
        assert_eq!(read.landed(), LEN);
    }
}

#[test]
fn reads_that_outnumber_the_credits_and_slots_each_end_once() {
    let mut world =
        World::linked(subject!(split_reads = "1", receive_queues = "P,128,2:P,8192,3,2,1"));
    let reads: Vec<_> = (1..=24).map(|byte| Read::new(&mut world, byte)).collect();
    reads.iter().for_each(|read| read.start(&mut world));
    assert_eq!(completions(&mut world, 24), Vec::from_iter((1..=24).map(|token| (token, Ok(())))));
    assert!(reads.iter().all(|read| read.landed() == LEN));
}

#[test]
fn the_peer_writes_nothing_for_a_key_that_it_does_not_know() {
    let mut world = World::linked(SPLIT);
    let mut read = Read::new(&mut world, 7);
    // The adapter knows only the upper half of this word, and so serves the front.
    let Key([address, len, name]) = read.transfer.remote;
    read.transfer.remote = Key([address, len, name ^ 1 << 20]);
    read.start(&mut world);
    assert_eq!(completions(&mut world, 1), [(7, Err(Refusal::BadKey))]);
    assert_eq!(read.landed(), LEN / 2);
}
