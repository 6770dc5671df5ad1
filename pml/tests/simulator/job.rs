//! A whole job from one seed: bursts of random calls, each checked at rest, and then finalize.

use crate::cluster::{Cluster, Wish};
use crate::history::{Fate, History};
use crate::model::Model;
use crate::program::{Program, Turn, pattern_for};
use crate::scenario::{Scenario, pick};
use fastrand::Rng;
use weft_pml::{Envelope, Rank};

pub struct Job<'a> {
    scenario: &'a Scenario,
    rng: Rng,
    pub cluster: Cluster,
    programs: Vec<Program<'a>>,
    histories: Vec<History>,
    moment: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Receiving,
    Flushing,
    Leaving,
    AtTheBarrier,
}

impl<'a> Job<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let mut rng = Rng::with_seed(scenario.seed.rotate_left(32));
        Self {
            scenario,
            cluster: Cluster::new(scenario),
            programs: (0..scenario.ranks)
                .map(|it| Program::new(scenario, it, rng.fork()))
                .collect(),
            histories: (0..scenario.ranks).map(|_| History::default()).collect(),
            moment: 0,
            rng,
        }
    }

    /// Runs the job, and panics at the first breach of a rule.
    pub fn run_and_check(&mut self) {
        for _ in 0..self.rng.u8(1..=3) {
            self.burst();
            self.check_rest();
        }
        self.cancel_receives();
        self.check_rest();
        if self.rng.u8(..4) == 0 {
            self.flood();
            self.check_rest();
        }
        self.finalize();
        self.cluster.come_to_rest();
        self.check_rest();
        for rank in self.living() {
            assert_eq!(self.cluster.network().registered(rank).count(), 0, "registrations leak");
        }
        let broken = self.cluster.network().rails_broken;
        assert!(self.cluster.warnings() <= broken, "a failed rail is worth one warning");
    }

    /// Lets every rank make random calls, and the job come to rest.
    pub fn burst(&mut self) {
        let most = pick(&mut self.rng, &[5, 20, 50]);
        let mut plan = |_| (self.rng.u8(..=most), pick(&mut self.rng, &[20, 50, 50, 90]));
        let mut plans: Vec<(u8, u8)> = (0..self.scenario.ranks).map(&mut plan).collect();
        let (pace, mut rng) = (pick(&mut self.rng, &[1, 3, 10]), self.rng.fork());
        self.run(|program, turn, rank| {
            let (steps, sends) = &mut plans[rank as usize];
            if *steps == 0 {
                return Wish::Rest;
            }
            if rng.u8(..pace) == 0 {
                program.step(turn, *sends);
                *steps -= 1;
            }
            if *steps == 0 {
                program.settle_claim(turn);
            }
            Wish::GoOn
        });
        self.histories.iter_mut().for_each(History::check_nothing_was_written_late);
    }

    /// Has every rank send one rank messages that fit the eager limit, which it does not receive.
    fn flood(&mut self) {
        let (to, mut rng) = (self.rng.u32(..self.scenario.ranks), self.rng.fork());
        let mut left = vec![30; self.histories.len()];
        let eager_limit = self.scenario.limit(|rail| rail.eager_limit);
        self.run(|program, turn, rank| {
            if left[rank as usize] == 0 {
                return Wish::Rest;
            }
            left[rank as usize] -= 1;
            program.send_to(turn, to, rng.usize(eager_limit / 2..=eager_limit));
            Wish::GoOn
        });
    }

    fn run(&mut self, mut act: impl FnMut(&mut Program, &mut Turn, Rank) -> Wish) {
        let Self { cluster, programs, histories, moment, .. } = self;
        cluster.run(|cluster, rank| {
            let history = &mut histories[rank as usize];
            history.harvest(cluster, rank, *moment);
            *moment += 1;
            let turn = &mut Turn { engine: cluster.inspect(rank), history, moment: *moment };
            let wish = act(&mut programs[rank as usize], turn, rank);
            history.harvest(cluster, rank, *moment);
            wish
        });
    }

    fn living(&self) -> Vec<Rank> {
        (0..self.scenario.ranks).filter(|&rank| !self.cluster.is_dead(rank)).collect()
    }

    fn check_rest(&mut self) {
        for rank in self.living() {
            Model::replay(self.scenario, &mut self.cluster, &self.histories, rank)
                .check_rest(&mut self.cluster);
            self.histories[rank as usize].check_nothing_was_written_late();
        }
    }

    fn cancel_receives(&mut self) {
        self.run(|_, turn, _| {
            let calls = turn.history.receives.iter_mut().map(|receive| &mut receive.call);
            let mut wish = Wish::Rest;
            for call in calls.filter(|call| call.cancelled_at.is_none()) {
                if let Some(request) = call.request() {
                    turn.engine.cancel(request);
                    (call.cancelled_at, wish) = (Some(turn.moment), Wish::GoOn);
                }
            }
            wish
        });
    }

    /// Starts a few more sends on each rank, and answers by rank all that is yet to be received.
    fn last_messages(&mut self) -> Vec<Vec<Envelope>> {
        let mut expected = vec![Vec::new(); self.histories.len()];
        for rank in self.living() {
            let model = Model::replay(self.scenario, &mut self.cluster, &self.histories, rank);
            expected[rank as usize].extend(model.unmatched().map(|send| send.envelope));
        }
        for rank in self.living() {
            let history = &mut self.histories[rank as usize];
            let turn =
                &mut Turn { engine: self.cluster.engine(rank), history, moment: self.moment };
            for _ in 0..self.rng.u8(..5) {
                let (to, envelope) = self.programs[rank as usize].send(turn);
                expected[to as usize].push(envelope);
            }
        }
        expected
    }

    /// Each rank frees its last requests and leaves. All must be delivered once all have left.
    fn finalize(&mut self) {
        let mut expected = self.last_messages();
        let mut stages = vec![Stage::Receiving; expected.len()];
        self.run(|program, turn, rank| {
            let stage = &mut stages[rank as usize];
            let before = *stage;
            match before {
                Stage::Receiving => match expected[rank as usize].pop() {
                    Some(envelope) => program.receive(turn, pattern_for(envelope)),
                    None => {
                        release_all(turn);
                        *stage = Stage::Flushing;
                    }
                },
                Stage::Flushing if turn.engine.is_flushed() => {
                    turn.engine.take_leave();
                    *stage = Stage::Leaving;
                }
                Stage::Leaving if turn.engine.has_left() => *stage = Stage::AtTheBarrier,
                _ => return Wish::Rest,
            }
            let all_met = stages.iter().all(|&stage| stage == Stage::AtTheBarrier);
            if all_met { Wish::EndTheJob } else { Wish::GoOn }
        });
        for rank in self.living() {
            assert!(stages[rank as usize] == Stage::AtTheBarrier, "{rank} hangs in finalize");
            Model::replay(self.scenario, &mut self.cluster, &self.histories, rank);
        }
    }
}

fn release_all(turn: &mut Turn) {
    for call in turn.history.calls() {
        if let Some(request) = call.request() {
            turn.engine.release(request);
            call.fate = Fate::Released;
        }
    }
}
