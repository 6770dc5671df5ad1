//! Arming, wake-ups and the alarm. In these cases a sleeping rank makes no call until it is woken.

use super::fragments::{fill, tagged};
use super::transfers::{Trial, on_offer};
use super::{End, Fragment, Subject, World};
use crate::{Priority, Refusal, Sweep};
use std::time::Duration;

/// Brings a rank to the point where it would fall asleep, with no wake-up pending.
fn lull(world: &mut World, who: fn(&mut World) -> &mut End) {
    world.spin(|world| {
        let end = who(world);
        end.attend();
        end.turn(Sweep::Full);
        end.btl.arm() && !end.wakes_within(Duration::ZERO)
    });
}

/// Sends a fragment with no call on the receiver's side.
fn send_to_sleeper(world: &mut World, serial: usize) -> Fragment {
    let fragment = Fragment::numbered(0, serial, 8);
    let mut to = world.descriptor(Priority::High);
    world.offer(&mut to, &fragment).expect("an idle transport refuses a small fragment");
    world.spin(|world| world.sender().btl.flush());
    fragment
}

/// Drives the receiver alone, while the sender sleeps, until the sender is woken.
fn serve_until_sender_wakes(world: &mut World) {
    world.spin(|world| {
        let woken = world.sender().wakes_within(Duration::ZERO);
        world.receiver().turn(Sweep::Full);
        woken
    });
}

pub fn an_arrival_wakes_the_sleeper(subject: Subject) {
    let mut world = World::linked(subject);
    for serial in 0..100 {
        lull(&mut world, World::receiver);
        let fragment = send_to_sleeper(&mut world, serial);
        world.receiver().sleep();
        world.receiver().attend();
        world.expect(&[fragment]);
    }
}

pub fn an_arrival_just_before_arming_is_not_missed(subject: Subject) {
    let mut world = World::linked(subject);
    for serial in 0..100 {
        lull(&mut world, World::receiver);
        world.receiver().attend();
        let fragment = send_to_sleeper(&mut world, serial);
        if world.receiver().btl.arm() {
            world.receiver().sleep();
        }
        world.receiver().attend();
        world.expect(&[fragment]);
    }
}

pub fn polling_does_not_disarm(subject: Subject) {
    let mut world = World::linked(subject);
    lull(&mut world, World::receiver);
    for sweep in [Sweep::Quick, Sweep::Full].repeat(100) {
        world.receiver().poll(sweep);
    }
    let fragment = send_to_sleeper(&mut world, 0);
    world.receiver().sleep();
    world.expect(&[fragment]);
}

pub fn a_completion_wakes_the_sleeper(subject: Subject) {
    let mut world = World::linked(subject);
    for (token, direction) in (0..).zip(on_offer(&mut world)) {
        let trial = Trial::new(&mut world, direction, 4096, token);
        lull(&mut world, World::sender);
        trial.start(&mut world).expect("the transfer is refused"); // As if by another thread.
        serve_until_sender_wakes(&mut world);
        world.until(|world| world.sender().log.completed.contains(&(token, Ok(()))));
    }
}

pub fn room_wakes_a_refused_sender(subject: Subject) {
    let mut world = World::linked(subject);
    let to = tagged(&mut world);
    let sent = fill(&mut world, to);
    if world.sender().btl.arm() {
        serve_until_sender_wakes(&mut world);
    }
    world.sender().attend();
    world.expect(&sent);
}

pub fn a_stalled_sender_raises_the_alarm(subject: Subject) {
    let mut world = World::linked(subject);
    let mut to = tagged(&mut world);
    let mut sent = fill(&mut world, to);
    // As much again cannot be accepted unless the receiver has taken its input.
    for fragment in sent.clone() {
        world.spin(|world| match world.offer(&mut to, &fragment) {
            Err(Refusal::Busy) => {
                world.sender().turn(Sweep::Full);
                world.receiver().answer_alarm();
                false
            }
            result => result.is_ok(),
        });
        sent.push(fragment);
    }
    world.expect(&sent);
}

pub fn an_idle_module_lets_its_owner_sleep(subject: Subject) {
    let mut world = World::linked(subject);
    let to = tagged(&mut world);
    let sent = fill(&mut world, to);
    world.expect(&sent);
    for who in [World::sender, World::receiver] {
        world.spin(|world| {
            lull(world, who);
            !who(world).wakes_within(Duration::from_millis(100))
        });
    }
}
