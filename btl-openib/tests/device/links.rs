//! Order tags, coalescing, rings, and ranks that disagree.

use crate::{DEFAULTS, open, subject};
use std::time::Duration;
use weft_btl::conformance::{Fragment, World};
use weft_btl::{Descriptor, Job, Order, Priority, Refusal, Sent, Sweep};

#[test]
fn priority_takes_the_first_queue_that_fits_and_a_tag_overrides_it() {
    let mut world = World::linked(subject!(receive_queues = "P,128,8:P,1024,8:P,4096,8"));
    let (high, bulk) = (world.descriptor(Priority::High), world.descriptor(Priority::Bulk));
    let first = Order::of_queue(0);
    for (to, len, queue) in
        [(high, 128, 0), (high, 129, 1), (bulk, 1, 2), (bulk.ordered(first), 1, 0)]
    {
        let fragment = Fragment::numbered(0, 0, len);
        assert_eq!(world.send(to, &fragment), Order::of_queue(queue));
        world.expect(&[fragment]);
    }
    let too_long = world.offer(&mut high.ordered(first), &Fragment::numbered(0, 0, 129));
    assert_eq!(too_long, Err(Refusal::WrongQueue));
}

#[test]
fn the_first_of_a_burst_leaves_at_once_and_the_rest_together() {
    let mut world = World::linked(DEFAULTS);
    let to = Descriptor { may_hold: true, ..world.descriptor(Priority::High) };
    let burst: Vec<_> = (0..50).map(|serial| Fragment::numbered(0, serial, 8)).collect();
    let fates: Vec<_> = burst.iter().map(|fragment| world.offer(&mut { to }, fragment)).collect();
    assert_eq!(fates[0], Ok(Sent::Gone));
    assert_eq!(fates[1..], [Ok(Sent::Queued); 49]);
    world.expect(&burst);
}

/// A world in which the receiver has given the sender a ring, and the sender knows it.
fn with_ring() -> World {
    let mut world = World::linked(subject!(
        use_eager_rdma = "1",
        eager_rdma_threshold = "0",
        eager_rdma_num = "4"
    ));
    // The offer went before this, on the same queue.
    world.send(Descriptor::new(0, Priority::High), &Fragment::numbered(1, 0, 0));
    world.spin(|world| {
        world.ends.iter_mut().for_each(|end| _ = end.turn(Sweep::Full));
        !world.sender().log.fragments.is_empty()
    });
    world
}

#[test]
fn fragments_keep_their_order_between_the_ring_and_the_queue() {
    let mut world = with_ring();
    let untagged = world.descriptor(Priority::High);
    let lengths = [8, 0, 900, 2000, 8, 8, 8, 8, 8, 8, 1500];
    let sent: Vec<_> = (0..400).map(|n| Fragment::numbered(0, n, lengths[n % 11])).collect();
    for (serial, fragment) in sent.iter().enumerate() {
        let to = if serial % 7 == 0 { untagged.ordered(Order::of_queue(0)) } else { untagged };
        assert_eq!(world.send(to, fragment), Order::of_queue(0));
        if serial % 13 == 0 {
            world.ends.iter_mut().for_each(|end| _ = end.turn(Sweep::Quick));
        }
    }
    world.expect(&sent);
}

#[test]
fn a_write_to_the_ring_wakes_a_sleeper_whose_writer_makes_no_further_call() {
    let mut world = with_ring();
    world.spin(|world| {
        world.receiver().attend();
        world.receiver().btl.arm() && !world.receiver().wakes_within(Duration::ZERO)
    });
    let fragment = Fragment::numbered(0, 1, 8);
    assert_eq!(world.offer(&mut world.descriptor(Priority::High), &fragment), Ok(Sent::Gone));
    while world.receiver().log.fragments.is_empty() {
        if world.receiver().btl.arm() {
            world.receiver().sleep();
        }
        world.receiver().attend();
    }
    world.expect(&[fragment]);
}

#[test]
fn ranks_with_different_queues_are_told_the_cure() {
    let job = World::job(2);
    let other = open(&Job { rank: 1, ..job }, &[("receive_queues", "P,4096,8")]);
    let mut world = World::of([open(&job, &[]), other]);
    assert!(world.connect(0, 1));
    world.until(|world| world.sender().log.has_lost(1));
    let (_, reason) = &world.sender().log.lost[0];
    assert!(reason.contains("rank 1") && reason.contains("btl_openib_receive_queues"), "{reason}");
}

#[test]
fn a_peer_that_makes_no_calls_is_not_taken_for_dead() {
    let mut world = World::linked(subject!(peer_timeout = "2"));
    let to = world.descriptor(Priority::Bulk);
    let mut sent = Vec::new();
    let next = |sent: &Vec<_>| Fragment::numbered(0, sent.len(), 40_000);
    while world.offer(&mut { to }, &next(&sent)).is_ok() {
        sent.push(next(&sent));
    }
    let start = std::time::Instant::now();
    while start.elapsed() < Duration::from_secs(3) {
        world.sender().wakes_within(Duration::from_millis(100));
        world.sender().attend();
    }
    assert_eq!(world.sender().log.lost, []);
    world.expect(&sent);
}
