//! Making, refusing and ending links.

use super::fragments::tagged;
use super::{Fragment, Subject, World};
use crate::{Descriptor, Job, Priority, Rank, Refusal, Sweep};

/// Has every rank send to every other, and finds the fragments by quick polls alone.
fn exchange(world: &mut World) {
    let size = world.ends.len() as Rank;
    world.until(|world| world.ends.iter().all(|end| end.log.connected.len() + 1 == size as usize));
    let addressed = |to: Rank| {
        let others = (0..size).filter(move |&from| from != to);
        others.map(move |from| Fragment::numbered(from, to as usize, 40))
    };
    for to in 0..size {
        for fragment in addressed(to) {
            world.send(Descriptor::new(to, Priority::High), &fragment);
        }
    }
    world.spin(|world| {
        world.ends.iter_mut().fold(true, |done, end| {
            end.btl.flush();
            end.poll(Sweep::Quick);
            done && end.log.fragments.len() + 1 >= size as usize
        })
    });
    for (to, end) in (0..).zip(&mut world.ends) {
        end.log.fragments.sort_by_key(|fragment| fragment.peer);
        assert!(end.log.fragments.drain(..).eq(addressed(to)), "rank {to} heard the wrong bytes");
        assert_eq!(end.log.lost, []);
    }
}

fn assert_unlinked(world: &mut World, peer: Rank) {
    let mut to = Descriptor::new(peer, Priority::High);
    assert_eq!(world.offer(&mut to, &Fragment::numbered(0, 0, 8)), Err(Refusal::NotConnected));
}

pub fn nothing_is_sent_without_a_link(subject: Subject) {
    let mut world = World::apart(subject);
    let target = world.target;
    assert_unlinked(&mut world, target);
    world.link();
    tagged(&mut world);
    world.sender().btl.disconnect(target);
    assert_unlinked(&mut world, target);
    world.sender().attend();
    world.sender().turn(Sweep::Full);
    assert_eq!(world.sender().log.lost, [], "the end that disconnects hears nothing more");
}

pub fn crossed_connects_make_one_link(subject: Subject) {
    // Each schedule picks who starts, and who moves in the four turns before the other does too.
    for schedule in 0..32 {
        let mut world = World::apart(subject);
        let first = schedule & 1;
        assert!(world.connect(first, 1 - first));
        for turn in 1..5 {
            world.ends[schedule as usize >> turn & 1].turn(Sweep::Full);
        }
        assert!(world.connect(1 - first, first));
        exchange(&mut world);
    }
}

pub fn connecting_again_changes_nothing(subject: Subject) {
    let mut world = World::linked(subject);
    assert!(world.connect(0, 1) && world.connect(1, 0));
    exchange(&mut world);
    exchange(&mut world);
}

pub fn several_peers_are_told_apart(subject: Subject) {
    let mut world = World::open(subject, 4);
    for from in 0..4 {
        for to in (0..4).filter(|&to| to != from) {
            assert!(world.connect(from, to));
        }
    }
    for _ in 0..20 {
        exchange(&mut world);
    }
}

pub fn a_disconnect_is_heard_after_the_last_fragment(subject: Subject) {
    let mut world = World::linked(subject);
    let last = Fragment::numbered(0, 0, 100);
    world.send(world.descriptor(Priority::High), &last);
    world.until(|world| world.sender().btl.flush());
    world.sender().btl.disconnect(1);
    world.until(|world| world.receiver().log.has_lost(0));
    assert!(world.receiver().log.fragments == [last], "the last fragment was dropped");
    let reply = world.offer(&mut Descriptor::new(0, Priority::High), &Fragment::numbered(1, 0, 8));
    assert_eq!(reply, Err(Refusal::NotConnected));
    assert_eq!(world.sender().log.lost, []);
}

pub fn a_peer_that_vanishes_raises_the_alarm(subject: Subject) {
    let mut world = World::linked(subject);
    tagged(&mut world);
    world.ends.pop();
    world.spin(|world| {
        world.sender().answer_alarm();
        world.sender().log.has_lost(1)
    });
    assert_unlinked(&mut world, 1);
}

/// Connects rank 0 to an address that must not lead to a link.
fn assert_unreachable(world: &mut World, address: &[u8]) {
    if world.sender().connect(1, address) {
        world.until(|world| world.sender().log.has_lost(1));
    }
    assert!(world.ends.iter().all(|end| end.log.connected.is_empty()));
    assert_unlinked(world, 1);
}

pub fn a_peer_that_is_gone_cannot_be_connected(subject: Subject) {
    let mut world = World::apart(subject);
    let address = world.receiver().btl.address().to_vec();
    world.ends.pop();
    assert_unreachable(&mut world, &address);
}

pub fn another_jobs_secret_is_refused(subject: Subject) {
    let jobs = [World::job(2), Job { rank: 1, ..World::job(2) }];
    let mut world = World::of(jobs.iter().map(subject.open));
    let address = world.receiver().btl.address().to_vec();
    assert_unreachable(&mut world, &address);
    assert_eq!(world.receiver().log.lost, [], "a stranger must not cost a rank its peer");
}
