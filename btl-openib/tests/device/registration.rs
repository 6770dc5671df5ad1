//! The registration cache. A device really pins pages, so a stale registration shows as old bytes.

use crate::{DEFAULTS, subject};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};
use weft_btl::conformance::World;
use weft_btl::{Access, Priority, Span, Transfer};

const LEN: usize = 32 << 10;

/// Fresh pages full of `byte`, at `address` unless that is zero. They are never unmapped.
fn pages(address: usize, byte: u8) -> Span {
    let fixed = if address == 0 { MapFlags::empty() } else { MapFlags::FIXED };
    let (at, access) =
        (Span { address, len: LEN }.start().cast(), ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: an address that is given is that of an earlier call, and nothing refers to it.
    let start = unsafe { mmap_anonymous(at, LEN, access, MapFlags::PRIVATE | fixed) }.unwrap();
    fill(Span::new(start.cast(), LEN), byte)
}

fn fill(memory: Span, byte: u8) -> Span {
    // SAFETY: the memory is from `pages`.
    unsafe { memory.start().write_bytes(byte, LEN) };
    memory
}

fn discard_and_fill(memory: Span, byte: u8) {
    // SAFETY: the memory is from `pages`.
    unsafe { madvise(memory.start().cast(), LEN, Advice::LinuxDontNeed) }.unwrap();
    fill(memory, byte);
}

/// Registers the receiver's `memory`, and returns the byte that the sender reads all over it.
fn read_remotely(world: &mut World, memory: Span) -> u8 {
    let mut copy = vec![0; LEN];
    // SAFETY: both keys are revoked below, before `copy` is used or dropped.
    let (local, remote) = unsafe {
        let local =
            world.sender().btl.register(Span::new(copy.as_mut_ptr(), LEN), Access::ReadWrite);
        (local.unwrap(), world.receiver().btl.register(memory, Access::Read).unwrap())
    };
    let transfer =
        Transfer { local, local_offset: 0, remote, remote_offset: 0, len: LEN, token: 0 };
    let mut to = world.descriptor(Priority::Bulk);
    world.insist(|world| world.sender().btl.get(&mut to, &transfer)).unwrap();
    world.until(|world| !world.sender().log.completed.is_empty());
    assert_eq!(world.sender().log.completed.pop(), Some((0, Ok(()))));
    world.sender().btl.deregister(local);
    world.sender().btl.forget(Span::new(copy.as_ptr(), LEN));
    world.receiver().btl.deregister(remote);
    assert!(copy == vec![copy[0]; LEN]);
    copy[0]
}

#[test]
fn memory_that_nobody_vouched_for_is_never_cached() {
    let mut world = World::linked(DEFAULTS);
    let memory = pages(0, 1);
    assert_eq!(read_remotely(&mut world, memory), 1);
    pages(memory.address, 2);
    assert_eq!(read_remotely(&mut world, memory), 2);
    discard_and_fill(memory, 3);
    assert_eq!(read_remotely(&mut world, memory), 3);
}

#[test]
fn a_registration_is_cached_until_the_last_promise_ends() {
    let mut world = World::linked(DEFAULTS);
    let memory = pages(0, 1);
    world.receiver().btl.remember(memory);
    world.receiver().btl.remember(memory);
    assert_eq!(read_remotely(&mut world, memory), 1);
    world.receiver().btl.forget(memory);
    // Breaking the promise is the one way to see the cache, and shows that these tests can fail.
    pages(memory.address, 2);
    assert_eq!(read_remotely(&mut world, memory), 1);
    world.receiver().btl.forget(memory);
    assert_eq!(read_remotely(&mut world, memory), 2);
}

#[test]
fn a_promise_for_a_part_does_not_cache_the_whole() {
    let mut world = World::linked(DEFAULTS);
    let memory = pages(0, 1);
    world.receiver().btl.remember(memory.part(0, LEN / 2).unwrap());
    assert_eq!(read_remotely(&mut world, memory), 1);
    pages(memory.address, 2);
    assert_eq!(read_remotely(&mut world, memory), 2);
}

#[test]
fn leave_pinned_caches_all_but_what_is_known_to_be_freed() {
    let mut world = World::linked(subject!(mpi_leave_pinned = "1"));
    let memory = pages(0, 1);
    assert_eq!(read_remotely(&mut world, memory), 1);
    pages(memory.address, 2);
    assert_eq!(read_remotely(&mut world, memory), 1);
    world.receiver().btl.remember(memory);
    world.receiver().btl.forget(memory);
    assert_eq!(read_remotely(&mut world, memory), 2);
}
