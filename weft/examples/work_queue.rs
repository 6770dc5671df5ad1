//! Rank 0 hands out jobs from one tokio task for each worker. A job that takes too long is given
//! to another worker as well, and the first answer counts.
//!
//!     weft run -n 4 target/debug/examples/work_queue

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use weft::{AnyError, AsyncCommunicator};

const ORDER: weft::Tag = 0;
const ANSWER: weft::Tag = 1;
const JOBS: u64 = 20;
const JOB_SIZE: u64 = 500;
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
enum Order {
    CountPrimes(Range<u64>),
    Stop,
}

struct Board {
    waiting: VecDeque<u64>,
    answers: BTreeMap<u64, usize>,
    retries: usize,
}

async fn supervise(
    world: AsyncCommunicator,
    worker: usize,
    board: Arc<Mutex<Board>>,
) -> weft::Result<()> {
    let board = || board.lock().unwrap();
    while let Some(job) = { board().waiting.pop_front() } {
        let numbers = job * JOB_SIZE..(job + 1) * JOB_SIZE;
        world.send_value(worker, ORDER, &Order::CountPrimes(numbers)).await?;
        let (primes, _) = match timeout(PATIENCE, world.receive_value(worker, ANSWER)).await {
            Ok(answer) => answer?,
            Err(_) => {
                board().waiting.push_back(job);
                board().retries += 1;
                // The receive that timed out has lost nothing.
                world.receive_value(worker, ANSWER).await?
            }
        };
        board().answers.insert(job, primes);
        board().waiting.retain(|&other| other != job);
    }
    world.send_value(worker, ORDER, &Order::Stop).await
}

async fn manage(world: AsyncCommunicator) -> Result<(), AnyError> {
    let board = Board { waiting: (0..JOBS).collect(), answers: BTreeMap::new(), retries: 0 };
    let board = Arc::new(Mutex::new(board));
    let supervisors =
        (1..world.size()).map(|worker| supervise(world.clone(), worker, board.clone()));
    for supervised in JoinSet::from_iter(supervisors).join_all().await {
        supervised?;
    }
    let Board { answers, retries, .. } = &*board.lock().unwrap();
    let primes: usize = answers.values().sum();
    println!("there are {primes} primes below {}; time-outs: {retries}", JOBS * JOB_SIZE);
    Ok(())
}

async fn work(world: AsyncCommunicator) -> Result<(), AnyError> {
    let is_prime = |&n: &u64| n > 1 && (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    while let (Order::CountPrimes(numbers), _) = world.receive_value(0, ORDER).await? {
        // Whoever gets the first job is slow at it.
        if numbers.start == 0 {
            sleep(3 * PATIENCE).await;
        }
        world.send_value(0, ANSWER, &numbers.filter(is_prime).count()).await?;
    }
    Ok(())
}

fn main() {
    weft::run(|weft| {
        let (world, tokio) = (weft.world().to_async(), tokio::runtime::Runtime::new()?);
        match (world.rank(), world.size()) {
            (_, 1) => Err("there are no workers; start it with `weft run -n 4`".into()),
            (0, _) => tokio.block_on(manage(world)),
            _ => tokio.block_on(work(world)),
        }
    });
}
