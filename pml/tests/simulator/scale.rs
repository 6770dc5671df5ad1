//! How a rank's memory and work grow with the job, up to 1,024 ranks in one process.

use crate::cluster::Cluster;
use crate::memory::Area;
use crate::program::pattern_for;
use crate::scenario::Scenario;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use weft_pml::{Envelope, Outcome, Rank, SendMode};

thread_local! {
    static ALLOCATED: Cell<isize> = const { Cell::new(0) };
}

/// Counts the bytes that each thread has allocated and not freed.
struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        ALLOCATED.set(ALLOCATED.get() - layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Every rank exchanges a message with the one whose number differs from its own by `bit`.
fn exchange(cluster: &mut Cluster, ranks: Rank, bit: Rank, len: usize) {
    let from = |rank: Rank| Envelope { context: 0, source: rank as i32, tag: 0 };
    let greeting = |rank: Rank| rank.to_ne_bytes().repeat(len / 4);
    let start = |rank| {
        let areas = [Area::contiguous(len).holding(&greeting(rank)), Area::contiguous(len)];
        let engine = cluster.engine(rank);
        let send = engine.isend(rank ^ bit, from(rank), areas[0].buffer(), SendMode::Standard);
        (rank, [send, engine.irecv(pattern_for(from(rank ^ bit)), areas[1].buffer())], areas)
    };
    let started: Vec<_> = (0..ranks).map(start).collect();
    cluster.come_to_rest();
    for (rank, requests, [_, target]) in started {
        let outcomes = requests.map(|it| cluster.engine(rank).take(it).unwrap().unwrap().outcome);
        assert_eq!(outcomes, [Outcome::Done; 2]);
        assert!(target.snapshot() == target.image(&greeting(rank ^ bit)));
    }
}

/// The bytes and the operations that each rank needs for a short and a long message to each of
/// its neighbours in a hypercube.
fn cost_per_rank(ranks: Rank) -> (usize, u64) {
    let mut cluster = Cluster::new(&Scenario::calm(0, ranks));
    for (dimension, len) in (0..ranks.ilog2()).flat_map(|it| [(it, 8), (it, 1000)]) {
        exchange(&mut cluster, ranks, 1 << dimension, len);
    }
    let (operations, with_engines) = (cluster.network().operations, ALLOCATED.get());
    cluster.drop_engines();
    ((with_engines - ALLOCATED.get()) as usize / ranks as usize, operations / u64::from(ranks))
}

#[test]
fn a_rank_pays_for_the_peers_it_uses_and_a_word_for_each_other() {
    for ranks in [4, 64, 1024] {
        let ((bytes, operations), peers) = (cost_per_rank(ranks), ranks.ilog2());
        println!("{ranks:5} ranks, {peers:2} peers each: {bytes} bytes, {operations} operations");
        assert!(bytes <= 8192 + 2048 * peers as usize + 8 * ranks as usize);
        assert!(operations <= 5 * u64::from(peers));
    }
}
