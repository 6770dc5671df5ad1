//! What the two ranks of `weft bench` do.

use std::time::{Duration, Instant};

use weft::{AnyError, Communicator, Result, Tag};

use super::Figures;

const DATA: Tag = 0;
const WINDOW_TAKEN: Tag = 1;
/// A figure is the median of this many batches, each at least this long.
const BATCHES: usize = 5;
const BATCH_TIME: Duration = Duration::from_millis(10);
/// A window holds this many messages, or as many as make this many bytes, but at least two.
const WINDOW: usize = 64;
const WINDOW_BYTES: usize = 8 << 20;

/// Measures each size. Rank 0 prints the figures as JSON.
pub fn as_rank(world: &Communicator, sizes: &[usize]) -> Result<(), AnyError> {
    let figures = sizes.iter().map(|&bytes| measure(world, bytes)).collect::<Result<Vec<_>>>()?;
    if world.rank() == 0 {
        println!("{}", serde_json::to_string(&figures)?);
    }
    Ok(())
}

fn measure(world: &Communicator, bytes: usize) -> Result<Figures> {
    let window = (WINDOW_BYTES / bytes.max(1)).clamp(2, WINDOW);
    let mut memory = vec![1u8; window * bytes];
    let mut rest = memory.as_mut_slice();
    let mut buffers: Vec<&mut [u8]> =
        (0..window).filter_map(|_| rest.split_off_mut(..bytes)).collect();
    let (outgoing, incoming) = buffers.split_at_mut(1);
    let round_trip = seconds_for(world, || ping_pong(world, outgoing[0], incoming[0]))?;
    let whole_window = seconds_for(world, || stream(world, &mut buffers))?;
    Ok(Figures {
        bytes,
        latency_us: round_trip / 2.0 * 1e6,
        messages_per_s: window as f64 / whole_window,
    })
}

fn ping_pong(world: &Communicator, outgoing: &[u8], incoming: &mut [u8]) -> Result<()> {
    if world.rank() == 0 {
        world.send(1, DATA, outgoing)?;
        world.receive(1, DATA, incoming).map(drop)
    } else {
        world.receive(0, DATA, incoming)?;
        world.send(0, DATA, outgoing)
    }
}

fn stream(world: &Communicator, buffers: &mut [&mut [u8]]) -> Result<()> {
    if world.rank() == 0 {
        world.scope(|scope| {
            buffers.iter().try_for_each(|data| scope.send(1, DATA, data).map(drop))
        })?;
        world.receive::<u8>(1, WINDOW_TAKEN, &mut []).map(drop)
    } else {
        world.scope(|scope| {
            buffers.iter_mut().try_for_each(|room| scope.receive(0, DATA, room).map(drop))
        })?;
        world.send::<u8>(0, WINDOW_TAKEN, &[])
    }
}

/// The time that one call of `round` takes, by rank 0's clock.
fn seconds_for(world: &Communicator, mut round: impl FnMut() -> Result<()>) -> Result<f64> {
    round()?;
    let (mut rounds, mut samples) = (1u32, Vec::new());
    while samples.len() < BATCHES {
        world.barrier()?;
        let start = Instant::now();
        (0..rounds).try_for_each(|_| round())?;
        let mut took = [start.elapsed().as_secs_f64()];
        world.broadcast(0, &mut took)?;
        if samples.is_empty() && took[0] < BATCH_TIME.as_secs_f64() {
            rounds *= 2;
        } else {
            samples.push(took[0] / f64::from(rounds));
        }
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[BATCHES / 2])
}
