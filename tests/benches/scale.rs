//! How start-up grows with the number of local ranks: `make stage && cargo bench --bench scale -p weft-tests`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use weft_tests::{compile, mpirun};

const RUNS: usize = 7;

struct Cost {
    ranks: u32,
    time: Duration,
    kib_per_rank: u32,
}

/// The median of whole jobs that start, pass a message round a ring and end.
fn measure(ranks: u32) -> Cost {
    let program = compile("footprint");
    let mut costs = [(); RUNS].map(|()| {
        let (job, start) = (mpirun(ranks).arg(&program), Instant::now());
        let kib_per_rank = job.succeeds().trim().parse().expect("a number of KiB");
        Cost { ranks, time: start.elapsed(), kib_per_rank }
    });
    costs.sort_by_key(|cost| cost.time);
    costs.into_iter().nth(RUNS / 2).expect("a middle run")
}

fn main() -> ExitCode {
    let costs = [1, 2, 4, 16, 32, 64, 256].map(measure);
    println!("ranks   job (ms)   per rank (ms)   per rank (KiB)");
    for Cost { ranks, time, kib_per_rank } in &costs {
        let ms = time.as_secs_f64() * 1e3;
        println!("{ranks:5} {ms:10.1} {:15.2} {kib_per_rank:16}", ms / f64::from(*ranks));
    }
    let [_, _, four, few, _, _, many] = costs;
    let targets = [
        ("4 ranks in under 50 ms", four.time < Duration::from_millis(50)),
        ("256 ranks in under 3 s", many.time < Duration::from_secs(3)),
        ("under 2 MiB a rank", many.kib_per_rank < 2048),
        (
            "time per rank within twice that at 16",
            many.time / many.ranks <= 2 * few.time / few.ranks,
        ),
        ("memory per rank within twice that at 16", many.kib_per_rank <= 2 * few.kib_per_rank),
    ];
    for (target, is_met) in targets {
        println!("{} {target}", if is_met { "met:   " } else { "MISSED:" });
    }
    ExitCode::from(u8::from(targets.iter().any(|(_, is_met)| !is_met)))
}
