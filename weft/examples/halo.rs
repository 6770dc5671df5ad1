//! Heat spreading through a plate that is cut into strips, one for each rank. The edges of the
//! strips are exchanged while their insides are computed.
//!
//!     weft run -n 4 target/debug/examples/halo

use weft::operators::{Max, Sum};

const WIDTH: usize = 32;
const HEIGHT: usize = 48;
const STEPS: usize = 100;
const UPWARDS: weft::Tag = 0;
const DOWNWARDS: weft::Tag = 1;

type Row = [f64; WIDTH];

/// The next state of `row`. The plate wraps round, so no heat is lost.
fn relax(above: &Row, row: &Row, below: &Row) -> Row {
    std::array::from_fn(|x| {
        let beside = row[(x + WIDTH - 1) % WIDTH] + row[(x + 1) % WIDTH];
        0.2 * (row[x] + beside + above[x] + below[x])
    })
}

fn step(world: &weft::Communicator, strip: &[Row], next: &mut [Row]) -> weft::Result<()> {
    let (rank, size, last) = (world.rank(), world.size(), strip.len() - 1);
    let (up, down) = ((rank + size - 1) % size, (rank + 1) % size);
    let (mut above, mut below) = ([0.0; WIDTH], [0.0; WIDTH]);
    world.scope(|scope| {
        scope.receive(up, DOWNWARDS, &mut above)?;
        scope.receive(down, UPWARDS, &mut below)?;
        scope.send(up, UPWARDS, &strip[0])?;
        scope.send(down, DOWNWARDS, &strip[last])?;
        for y in 1..last {
            next[y] = relax(&strip[y - 1], &strip[y], &strip[y + 1]);
        }
        Ok::<_, weft::Error>(())
    })?;
    next[0] = relax(&above, &strip[0], &strip[1]);
    next[last] = relax(&strip[last - 1], &strip[last], &below);
    Ok(())
}

fn main() {
    weft::run(|weft| {
        let world = weft.world();
        if 2 * world.size() > HEIGHT {
            return Err(format!("the plate has rows for at most {} ranks", HEIGHT / 2).into());
        }
        let first_row = |rank| rank * HEIGHT / world.size();
        let mut strip = vec![[0.0; WIDTH]; first_row(world.rank() + 1) - first_row(world.rank())];
        if world.rank() == 0 {
            strip[0][0] = 1000.0;
        }

        let mut next = strip.clone();
        for _ in 0..STEPS {
            step(&world, &strip, &mut next)?;
            std::mem::swap(&mut strip, &mut next);
        }

        let cells = strip.as_flattened().iter().copied();
        let (mut heat, mut peak) = ([cells.clone().sum::<f64>()], [cells.fold(0.0, f64::max)]);
        world.reduce(0, &mut heat, Sum)?;
        world.reduce(0, &mut peak, Max)?;
        if world.rank() == 0 {
            println!("after {STEPS} steps the heat is {:.3} and the peak {:.6}", heat[0], peak[0]);
        }
        Ok(())
    });
}
