//! Passes a token round all ranks, each of which adds its number.
//!
//!     weft run -n 4 target/debug/examples/ring

const TOKEN: weft::Tag = 0;
const LAPS: u32 = 3;

#[derive(Clone, Copy, weft::Plain)]
#[repr(C)]
struct Token {
    hops: u32,
    sum: u32,
}

fn main() {
    weft::run(|weft| {
        let world = weft.world();
        let (rank, size) = (world.rank(), world.size());
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);

        if rank == 0 {
            world.send(next, TOKEN, &[Token { hops: 0, sum: 0 }])?;
        }
        for lap in 1..=LAPS {
            let (Token { hops, sum }, _) = world.receive_one(previous, TOKEN)?;
            let token = Token { hops: hops + 1, sum: sum + rank as u32 };
            if rank == 0 && lap == LAPS {
                println!("after {} hops the sum is {}", token.hops, token.sum);
            } else {
                world.send(next, TOKEN, &[token])?;
            }
        }
        Ok(())
    });
}
