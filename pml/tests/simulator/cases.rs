//! Runs that are set up to show one thing.

use crate::cluster::{Cluster, Wish};
use crate::job::Job;
use crate::memory::{Area, contents};
use crate::network::{FIRST_RAIL, Path};
use crate::program::pattern_for;
use crate::scenario::{Faults, PLAIN_RAIL, Scenario};
use crate::transport::QUEUE_STEP;
use fastrand::Rng;
use std::panic::catch_unwind;
use weft_btl::{Attributes, Operations};
use weft_pml::{Envelope, Outcome, Request, SendMode};

const FROM_ZERO: Envelope = Envelope { context: 0, source: 0, tag: 0 };

/// A message from rank 0 to rank 1.
struct Letter {
    payload: &'static [u8],
    _source: Area,
    send: Request,
    target: Area,
}

impl Letter {
    fn send(cluster: &mut Cluster, payload: &'static [u8]) -> Self {
        let source = Area::contiguous(payload.len()).holding(payload);
        let send = cluster.engine(0).isend(1, FROM_ZERO, source.buffer(), SendMode::Standard);
        Self { payload, _source: source, send, target: Area::contiguous(payload.len()) }
    }

    fn receive(&self, cluster: &mut Cluster) -> Request {
        cluster.engine(1).irecv(pattern_for(FROM_ZERO), self.target.buffer())
    }

    fn check(&self, cluster: &mut Cluster, receive: Request) {
        let outcomes = [(0, self.send), (1, receive)].map(|(rank, request)| {
            cluster.engine(rank).take(request).unwrap().map(|it| it.outcome)
        });
        assert_eq!(outcomes, [Some(Outcome::Done); 2]);
        assert!(self.target.snapshot() == self.target.image(self.payload), "wrong bytes");
    }
}

/// Receives the letters in order, lets the job come to rest, and checks them.
fn deliver(cluster: &mut Cluster, letters: &[Letter]) {
    let receives: Vec<Request> = letters.iter().map(|letter| letter.receive(cluster)).collect();
    cluster.come_to_rest();
    letters.iter().zip(receives).for_each(|(letter, receive)| letter.check(cluster, receive));
}

/// Whether fifty messages arrive whole by `put`, whose data lands after its local completion.
fn puts_arrive(seed: u64, drops_order_tags: bool) -> bool {
    let operations = Operations { put: true, get: false, prefers_put: true };
    let scenario = Scenario {
        rails: vec![Attributes { operations, ..PLAIN_RAIL }],
        faults: Faults { drops_order_tags, ..Faults::default() },
        delay: 100,
        ..Scenario::calm(seed, 2)
    };
    let run = || {
        let (cluster, rng) = (&mut Cluster::new(&scenario), &mut Rng::with_seed(seed));
        for _ in 0..50 {
            let letter = Letter::send(cluster, contents(rng, 1000));
            deliver(cluster, &[letter]);
        }
    };
    catch_unwind(run).is_ok()
}

#[test]
fn the_put_protocol_needs_the_order_tag_of_its_fin() {
    assert!((0..10).all(|seed| puts_arrive(seed, false)));
    assert!((0..10).all(|seed| !puts_arrive(seed, true)));
}

#[test]
fn order_survives_the_wrap_of_the_counter_and_a_packet_held_behind_70_000() {
    let (cluster, rng) = (&mut Cluster::new(&Scenario::calm(1, 2)), &mut Rng::with_seed(1));
    let greeting = Letter::send(cluster, &[]);
    deliver(cluster, &[greeting]);

    // The empty message takes the first queue, which stands still while the others run on.
    let path = Path { from: 0, to: 1, module: FIRST_RAIL };
    cluster.network().link(path).last_due[0] = u64::MAX / 2;
    let mut lengths = vec![0];
    lengths.extend((0..70_000).map(|_| rng.usize(QUEUE_STEP..3 * QUEUE_STEP)));
    lengths.extend((0..130_000).map(|_| rng.usize(..PLAIN_RAIL.eager_limit + 5)));
    let letters = lengths.into_iter().map(|len| Letter::send(cluster, contents(rng, len)));
    let letters: Vec<Letter> = letters.collect();
    deliver(cluster, &letters);
}

#[test]
fn a_rail_that_fails_at_any_step_costs_one_warning_and_no_byte() {
    let rails = vec![Attributes { max_rdma_size: 500, ..PLAIN_RAIL }; 2];
    for (step, module) in (0..60).flat_map(|step| [(step, FIRST_RAIL), (step, FIRST_RAIL + 1)]) {
        let scenario = Scenario { rails: rails.clone(), ..Scenario::calm(step, 2) };
        let (cluster, rng) = (&mut Cluster::new(&scenario), &mut Rng::with_seed(step));
        let long_enough_for_both_rails = Letter::send(cluster, contents(rng, 2000));
        deliver(cluster, &[long_enough_for_both_rails]);

        let moment = cluster.network().operations + step;
        let letters = [8, 6000, 0, 300, 4000].map(|len| Letter::send(cluster, contents(rng, len)));
        let receives = letters.each_ref().map(|letter| letter.receive(cluster));
        cluster.run(|cluster, _| {
            if cluster.network().operations < moment { Wish::Rest } else { Wish::EndTheJob }
        });
        cluster.network().sever(Path { from: 0, to: 1, module });
        cluster.come_to_rest();
        letters.iter().zip(receives).for_each(|(letter, receive)| letter.check(cluster, receive));
        assert_eq!(cluster.warnings(), 1, "at step {step}");
    }
}

#[test]
fn a_seed_replays_its_run() {
    let operations = |seed| {
        let scenario = Scenario::random(seed);
        let mut job = Job::new(&scenario);
        job.run_and_check();
        let network = job.cluster.network();
        (network.operations, network.rng.get_seed())
    };
    (0..20).for_each(|seed| assert_eq!(operations(seed), operations(seed)));
}
