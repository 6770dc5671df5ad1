//! What a seed decides before a run starts: the ranks, the transports and what goes wrong.

use fastrand::Rng;
use weft_btl::{Attributes, Operations, Rank};

#[derive(Clone, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub ranks: Rank,
    pub budget: usize,
    pub pipeline_depth: usize,
    pub survives_losses: bool,
    /// The modules that carry the traffic between ranks.
    pub rails: Vec<Attributes>,
    /// A preferred module comes first, and never manages to connect.
    pub has_false_start: bool,
    pub queues: u8,
    /// The longest ordinary delay, in ticks. Now and then one is twenty times as long.
    pub delay: u64,
    pub faults: Faults,
}

/// What goes wrong. Each number is the chance, in a thousand, that an operation meets that fault.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    pub busy: u32,
    pub queued: u32,
    /// A registration, a put or a get is refused, or ends in an error.
    pub unavailable: u32,
    /// A rail breaks. Each pair of ranks has one that never does, except for `doomed_pair`.
    pub broken_rail: u32,
    pub doomed_pair: Option<[Rank; 2]>,
    /// A rank, and the number of the job's operation at which it dies.
    pub victim: Option<(Rank, u64)>,
    /// A fragment is altered on its way.
    pub garbled: u32,
    /// The transport chooses queues as if no descriptor had an order tag.
    pub drops_order_tags: bool,
}

/// One module with short limits, so that short messages meet every protocol.
pub const PLAIN_RAIL: Attributes = Attributes {
    exclusivity: 100,
    latency: 1,
    bandwidth: 1000,
    operations: Operations { put: true, get: true, prefers_put: false },
    eager_limit: 256,
    max_send_size: 256,
    pipelining_from: usize::MAX,
    min_rdma_size: 0,
    max_rdma_size: 4096,
};

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Scenario {
    /// One rail of three queues, on which nothing goes wrong but delay.
    pub fn calm(seed: u64, ranks: Rank) -> Self {
        Self {
            seed,
            ranks,
            budget: 64 << 20,
            pipeline_depth: 4,
            survives_losses: true,
            rails: vec![PLAIN_RAIL],
            has_false_start: false,
            queues: 3,
            delay: 10,
            faults: Faults::default(),
        }
    }

    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let ranks = pick(rng, &[2, 2, 3, 4, 5]);
        // A few runs move enough bytes to need receipts and to fill the window.
        let scale = if rng.u8(..40) == 0 { 200 } else { 1 };
        Self {
            seed,
            ranks,
            budget: scale * pick(rng, &[0, 2000, 6000, 20_000, 1 << 20]),
            pipeline_depth: rng.usize(1..=4),
            survives_losses: rng.u8(..4) > 0,
            rails: (0..pick(rng, &[1, 1, 2, 2, 3])).map(|_| random_rail(rng, scale)).collect(),
            has_false_start: rng.u8(..5) == 0,
            queues: rng.u8(1..=3),
            delay: pick(rng, &[1, 4, 30]),
            faults: Faults {
                busy: pick(rng, &[0, 20, 300]),
                queued: pick(rng, &[0, 0, 200]),
                unavailable: pick(rng, &[0, 0, 100, 500]),
                broken_rail: pick(rng, &[0, 5, 30, 150]),
                doomed_pair: (rng.u8(..6) == 0).then_some([0, 1]),
                victim: (rng.u8(..6) == 0).then(|| (rng.u32(..ranks), rng.u64(..400))),
                ..Faults::default()
            },
        }
    }

    /// Whether these two ranks may come to lose each other.
    pub fn may_part(&self, a: Rank, b: Rank) -> bool {
        let is_mortal = |rank| self.faults.victim.is_some_and(|(victim, _)| victim == rank);
        self.faults.doomed_pair == Some([a.min(b), a.max(b)]) || is_mortal(a) || is_mortal(b)
    }

    /// The least of a limit over the rails.
    pub fn limit(&self, of: impl Fn(&Attributes) -> usize) -> usize {
        self.rails.iter().map(of).min().expect("there is a rail")
    }
}

fn random_rail(rng: &mut Rng, scale: usize) -> Attributes {
    Attributes {
        latency: pick(rng, &[1, 1, 5, 100]),
        bandwidth: pick(rng, &[1000, 1000, 4000]),
        operations: Operations {
            put: rng.u8(..4) > 0,
            get: rng.bool(),
            prefers_put: rng.u8(..3) == 0,
        },
        eager_limit: scale * pick(rng, &[0, 60, 128, 500, 1000]),
        max_send_size: scale * pick(rng, &[128, 200, 512]),
        pipelining_from: pick(rng, &[usize::MAX, 0, 300 * scale, 900 * scale]),
        min_rdma_size: scale * pick(rng, &[0, 0, 300, 1000]),
        max_rdma_size: scale * pick(rng, &[200, 700, 10_000]),
        ..PLAIN_RAIL
    }
}
