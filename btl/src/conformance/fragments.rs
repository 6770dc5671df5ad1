//! Sending and receiving: sizes, order tags, batching and back-pressure.

use super::{Fragment, Subject, World};
use crate::{Descriptor, Order, Priority, Refusal, Sent, Sweep};

const PRIORITIES: [Priority; 2] = [Priority::High, Priority::Bulk];

/// A transport that takes this much with nobody receiving has no bound at all.
const UNBOUNDED: usize = 512 << 20;

/// Sends by `alloc` and `send`.
fn pack(world: &mut World, to: &mut Descriptor, fragment: &Fragment) -> Result<Sent, Refusal> {
    let btl = &mut world.sender().btl;
    btl.alloc(to, fragment.payload.len())?.copy_from_slice(&fragment.payload);
    btl.send(to, &fragment.header)
}

/// A descriptor bound to the last queue, which carries fragments of every size.
pub(super) fn tagged(world: &mut World) -> Descriptor {
    let untagged = world.descriptor(Priority::Bulk);
    let probe = Fragment::numbered(0, 0, world.sender().btl.attributes().max_send_size);
    let order = world.send(untagged, &probe);
    world.expect(&[probe]);
    untagged.ordered(order)
}

/// Sends, with nobody receiving, until the module refuses. Returns what it accepted.
pub(super) fn fill(world: &mut World, mut to: Descriptor) -> Vec<Fragment> {
    let len = world.sender().btl.attributes().max_send_size.min(50_000);
    let mut sent = Vec::new();
    loop {
        let fragment = Fragment::numbered(0, sent.len(), len);
        match world.offer(&mut to, &fragment) {
            Ok(_) => sent.push(fragment),
            Err(Refusal::Busy) => return sent,
            Err(refusal) => panic!("a full transport must answer `Busy`, not {refusal:?}"),
        }
        assert!(sent.len() * len < UNBOUNDED, "the backlog has no bound");
    }
}

pub fn every_size_arrives_intact(subject: Subject) {
    let mut world = World::linked(subject);
    let longest = world.sender().btl.attributes().max_send_size;
    assert!(longest >= 128);
    let around_powers = (8..=longest.ilog2()).flat_map(|n| [(1 << n) - 1, 1 << n, (1 << n) + 1]);
    for len in (0..=128).chain(around_powers).chain([longest]).filter(|&len| len <= longest) {
        for priority in PRIORITIES {
            let mut to = world.descriptor(priority);
            let (inline, packed) = (Fragment::numbered(0, len, len), Fragment::numbered(0, 1, len));
            world.send(to, &inline);
            world.expect(&[inline]);
            world.insist(|world| pack(world, &mut to, &packed)).expect("packing is refused");
            world.expect(&[packed]);
        }
    }
}

pub fn an_overlong_fragment_is_refused(subject: Subject) {
    let mut world = World::linked(subject);
    let overlong = Fragment::numbered(0, 0, world.sender().btl.attributes().max_send_size + 1);
    let mut to = world.descriptor(Priority::Bulk);
    assert_eq!(world.offer(&mut to, &overlong), Err(Refusal::TooLong));
    assert_eq!(pack(&mut world, &mut to, &overlong), Err(Refusal::TooLong));
    tagged(&mut world);
}

pub fn only_sending_sets_the_order_tag(subject: Subject) {
    let mut world = World::linked(subject);
    for priority in PRIORITIES {
        let mut to = world.descriptor(priority);
        assert_eq!(to.order, Order::NO_ORDER);
        let fragment = [Fragment::numbered(0, 0, 8)];
        let inline = world.send(to, &fragment[0]);
        world.expect(&fragment);
        world.insist(|world| pack(world, &mut to, &fragment[0])).expect("packing is refused");
        world.expect(&fragment);
        assert!(inline.queue().is_some() && to.order.queue().is_some());
    }
}

pub fn a_tag_keeps_order_whatever_the_priority(subject: Subject) {
    let mut world = World::linked(subject);
    let tagged = tagged(&mut world);
    let longest = world.sender().btl.attributes().max_send_size;
    let mut sent = Vec::new();
    for serial in 0..600 {
        let len = if serial % 97 == 0 { longest } else { [0, 8, 100, 9, 5000][serial % 5] };
        let fragment = Fragment::numbered(0, serial, len.min(longest));
        let mut to =
            Descriptor { priority: PRIORITIES[serial % 2], may_hold: serial % 11 > 1, ..tagged };
        let send = if serial % 3 == 0 { pack } else { World::offer };
        world.insist(|world| send(world, &mut to, &fragment)).expect("the fragment is refused");
        assert_eq!(to.order, tagged.order, "a tag that was set beforehand has changed");
        sent.push(fragment);
    }
    world.expect(&sent);
}

pub fn a_tag_that_names_no_queue_is_refused(subject: Subject) {
    let mut world = World::linked(subject);
    let mut to = world.descriptor(Priority::High).ordered(Order::of_queue(254));
    let fragment = Fragment::numbered(0, 1, 8);
    assert_eq!(world.offer(&mut to, &fragment), Err(Refusal::WrongQueue));
    assert_eq!(pack(&mut world, &mut to, &fragment), Err(Refusal::WrongQueue));
    tagged(&mut world);
}

pub fn what_is_gone_or_flushed_needs_no_further_call(subject: Subject) {
    let mut world = World::linked(subject);
    let tagged = tagged(&mut world);
    for (burst, may_hold) in [(1, false), (1, true), (4, false), (4, true)] {
        let sent: Vec<_> = (0..burst).map(|serial| Fragment::numbered(0, serial, 8)).collect();
        let mut queued = false;
        for fragment in &sent {
            let mut to = Descriptor { may_hold, ..tagged };
            queued |= world.insist(|world| world.offer(&mut to, fragment)) != Ok(Sent::Gone);
        }
        if queued {
            world.until(|world| world.sender().btl.flush());
        }
        world.spin(|world| {
            world.receiver().turn(Sweep::Quick);
            world.receiver().log.fragments.len() >= burst
        });
        world.expect(&sent);
    }
}

pub fn a_full_transport_refuses_and_loses_nothing(subject: Subject) {
    let mut world = World::linked(subject);
    let to = tagged(&mut world);
    for may_hold in [false, true] {
        let mut sent = fill(&mut world, Descriptor { may_hold, ..to });
        sent.push(Fragment::numbered(0, sent.len(), 8));
        world.send(to, &sent[sent.len() - 1]);
        world.expect(&sent);
    }
}

pub fn a_sink_that_has_had_enough_loses_nothing(subject: Subject) {
    let mut world = World::linked(subject);
    let to = tagged(&mut world);
    world.receiver().log.sated = true;
    let sent: Vec<_> = (0..50).map(|serial| Fragment::numbered(0, serial, serial)).collect();
    for fragment in &sent {
        world.send(to, fragment);
    }
    world.receiver().poll(Sweep::Quick);
    world.expect(&sent);
}
