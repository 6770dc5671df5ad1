//! Real engines on the simulated network, taking turns in a seeded order.

use crate::network::{FALSE_START, FIRST_RAIL, LOOPBACK, Network};
use crate::scenario::{Scenario, pick};
use crate::transport::Simulated;
use fastrand::Rng;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use weft_btl::Attributes;
use weft_mca::ByteSize;
use weft_pml::{Directory, Engine, Module, PmlParams, Rank, Setup, Sweep};

/// A run that takes more rounds than this to come to rest is taken to go round in circles.
const MOST_ROUNDS: usize = 2_000_000;

struct Node {
    engine: Engine,
    /// It has armed its transports, and makes no call until one of them wakes it.
    asleep: bool,
    /// It gets a turn in one round out of so many.
    sloth: u8,
}

pub struct Cluster {
    network: Arc<Mutex<Network>>,
    nodes: Vec<Node>,
    rng: Rng,
    warnings: Arc<AtomicUsize>,
}

struct Everyone;

impl Directory for Everyone {
    fn address(&mut self, _peer: Rank, _component: &str) -> Result<Option<Vec<u8>>, String> {
        Ok(Some(Vec::new()))
    }
}

fn new_engine(scenario: &Scenario, network: &Arc<Mutex<Network>>, rank: Rank) -> Engine {
    let preferred = |exclusivity| Attributes { exclusivity, ..scenario.rails[0] };
    let modules = [(LOOPBACK, preferred(u32::MAX))]
        .into_iter()
        .chain(scenario.has_false_start.then(|| (FALSE_START, preferred(u32::MAX - 1))))
        .chain((FIRST_RAIL..).zip(scenario.rails.iter().copied()))
        .map(|(module, attributes)| Module {
            component: "simulated".into(),
            btl: Box::new(Simulated::new(network, rank, module, attributes)),
        });
    Engine::new(Setup {
        rank,
        size: scenario.ranks,
        modules: modules.collect(),
        directory: Box::new(Everyone),
        params: PmlParams {
            unexpected_budget: ByteSize(scenario.budget),
            recv_pipeline_depth: scenario.pipeline_depth,
            ..PmlParams::default()
        },
        survives_losses: scenario.survives_losses,
    })
}

impl Cluster {
    pub fn new(scenario: &Scenario) -> Self {
        let network = Arc::new(Mutex::new(Network::new(scenario)));
        let warnings = Arc::<AtomicUsize>::default();
        let mut rng = Rng::with_seed(scenario.seed.rotate_left(16));
        let node = |rank| {
            let (mut engine, warnings) = (new_engine(scenario, &network, rank), warnings.clone());
            engine.warn_by(move |_| _ = warnings.fetch_add(1, Relaxed));
            Node { engine, asleep: false, sloth: pick(&mut rng, &[1, 1, 2, 10]) }
        };
        Self { nodes: (0..scenario.ranks).map(node).collect(), network, rng, warnings }
    }

    pub fn network(&self) -> MutexGuard<'_, Network> {
        self.network.lock().unwrap()
    }

    /// A rank's engine, to look at.
    pub fn inspect(&mut self, rank: Rank) -> &mut Engine {
        &mut self.nodes[rank as usize].engine
    }

    /// A rank's engine, for a call after which it polls for a while.
    pub fn engine(&mut self, rank: Rank) -> &mut Engine {
        self.nodes[rank as usize].asleep = false;
        self.inspect(rank)
    }

    pub fn is_dead(&self, rank: Rank) -> bool {
        self.network().dead == Some(rank)
    }

    pub fn drop_engines(&mut self) {
        self.nodes = Vec::new();
    }

    pub fn warnings(&self) -> usize {
        self.warnings.load(Relaxed)
    }

    /// Runs until all ranks sleep with nothing on its way to wake them.
    pub fn come_to_rest(&mut self) {
        self.run(|_, _| Wish::Rest);
    }

    /// The same, and `program` acts for a rank after each of its turns.
    pub fn run(&mut self, mut program: impl FnMut(&mut Self, Rank) -> Wish) {
        self.nodes.iter_mut().for_each(|node| node.asleep = false);
        for _ in 0..MOST_ROUNDS {
            let mut all_asleep = true;
            for rank in 0..self.nodes.len() as Rank {
                let Node { asleep, sloth, .. } = self.nodes[rank as usize];
                if self.is_dead(rank) || asleep && !self.network().wakes(rank) {
                    continue;
                }
                all_asleep = false;
                if self.rng.u8(..sloth) == 0 {
                    self.take_turn(rank);
                    match program(self, rank) {
                        Wish::Rest => {}
                        Wish::GoOn => self.nodes[rank as usize].asleep = false,
                        Wish::EndTheJob => return,
                    }
                }
            }
            if all_asleep && self.network().is_idle() {
                return;
            }
            self.network().advance(all_asleep);
        }
        panic!("the job never comes to rest");
    }

    fn take_turn(&mut self, rank: Rank) {
        let Node { engine, asleep, .. } = &mut self.nodes[rank as usize];
        match self.rng.u8(..8) {
            _ if std::mem::take(asleep) => engine.attend(),
            0 => engine.attend(),
            1..4 => _ = engine.progress(Sweep::Quick),
            4..6 => _ = engine.progress(Sweep::Full),
            _ => *asleep = engine.arm(),
        }
    }
}

/// What a rank's program wants after a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wish {
    /// It only waits, and may sleep.
    Rest,
    /// It has more calls to make.
    GoOn,
    EndTheJob,
}
