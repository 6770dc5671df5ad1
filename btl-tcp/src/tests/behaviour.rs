//! What tcp promises beyond the transport trait.

use super::{listening_address, pair, try_open};
use std::time::{Duration, Instant};
use weft_btl::conformance::{Fragment, World};
use weft_btl::{Descriptor, Job, Priority, Sent, Sweep};

/// How a burst of small non-blocking sends is taken.
fn burst(world: &mut World) -> Vec<Sent> {
    let mut to = Descriptor { may_hold: true, ..world.descriptor(Priority::High) };
    let sent: Vec<_> = (0..200).map(|serial| Fragment::numbered(0, serial, 8)).collect();
    let taken = sent.iter().map(|fragment| world.offer(&mut to, fragment).unwrap()).collect();
    world.expect(&sent);
    taken
}

/// Drives the sender alone, as if the receiver were stopped, and checks that it stays patient.
fn neglect(world: &mut World, time: Duration) {
    let end = Instant::now() + time;
    while Instant::now() < end {
        world.sender().turn(Sweep::Full);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(world.sender().log.lost, []);
}

#[test]
fn the_first_of_a_burst_leaves_at_once_and_the_rest_wait() {
    let mut world = pair(&[]);
    world.link();
    for _ in 0..3 {
        let taken = burst(&mut world);
        assert_eq!(taken[0], Sent::Gone);
        assert_eq!(taken.last(), Some(&Sent::Queued));
    }
}

#[test]
fn batching_can_be_turned_off() {
    let mut world = pair(&[("btl_tcp_batch_size", "0")]);
    world.link();
    assert!(burst(&mut world).iter().all(|&sent| sent == Sent::Gone));
}

#[test]
fn a_link_that_is_read_directly_still_wakes_its_owner() {
    let mut world = pair(&[]);
    world.link();
    let to = world.descriptor(Priority::High);
    for round in 0..4 {
        for serial in 1..=100 {
            world.offer(&mut { to }, &Fragment::numbered(0, serial, 8)).unwrap();
            world.spin(|world| world.receiver().poll(Sweep::Quick));
        }
        world.receiver().log.fragments.clear();
        // Armed or not, input must not go unnoticed.
        assert!(round % 2 == 0 || world.receiver().btl.arm());
        world.offer(&mut { to }, &Fragment::numbered(0, 0, 8)).unwrap();
        while world.receiver().log.fragments.is_empty() {
            world.receiver().sleep();
            world.receiver().attend();
        }
    }
}

#[test]
fn a_rank_that_is_slow_to_answer_or_to_read_is_not_given_up() {
    let mut world = pair(&[("btl_tcp_connect_timeout", "1"), ("btl_tcp_peer_timeout", "2")]);
    assert!(world.connect(0, 1));
    neglect(&mut world, Duration::from_millis(1200));
    world.link();
    let (mut to, mut sent) = (world.descriptor(Priority::Bulk), Vec::new());
    loop {
        let fragment = Fragment::numbered(0, sent.len(), 200_000);
        let Ok(_) = world.offer(&mut to, &fragment) else { break };
        sent.push(fragment);
    }
    neglect(&mut world, Duration::from_millis(3500));
    world.expect(&sent);
}

#[test]
fn a_failed_connect_names_the_address_and_the_cause() {
    let mut world = pair(&[]);
    let mut other_job = pair(&[]);
    let stranger = other_job.ends.remove(1);
    let address = listening_address(&stranger);
    world.ends[1] = stranger;
    assert!(world.connect(0, 1));
    world.until(|world| world.sender().log.has_lost(1));
    let expected = format!("tcp tried {address}: the rank there belongs to another job");
    assert_eq!(world.sender().log.lost, [(1, expected)]);
}

#[test]
fn each_link_pairs_with_its_like_and_a_spare_one_with_none() {
    let job = World::job(2);
    let mut low = try_open(&job, &[("btl_tcp_links", "3")]).unwrap();
    let high = try_open(&Job { rank: 1, ..job }, &[("btl_tcp_links", "2")]).unwrap();
    assert!(!low.pop().unwrap().connect(1, high[0].address()));
    for (low, high) in low.into_iter().zip(high) {
        let mut world = World::of([low, high]);
        world.link();
        burst(&mut world);
    }
}
