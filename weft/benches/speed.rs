//! What the Rust API costs between two ranks over shared memory.
//!
//!     make stage && cargo bench -p weft
//!
//! Every ping-pong carries eight bytes. The cores of a virtual machine may move apart at any time,
//! so each takes turns with its baseline, and the median ratio is reported. C and Rust take turns
//! by the job, and the others by the round within one job. There the baseline runs beside a handler
//! or a region, so a row of its own shows what that costs it.

use rustix::time::{ClockId, clock_gettime};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use weft::{AnyError, Communicator, Message, Weft};

type Result<T = ()> = std::result::Result<T, AnyError>;

const ROUNDS: usize = 40;
const TRIPS: u64 = 1000;
const JOBS: usize = 15;
const TURNS: u64 = 400;
const TASKS: u32 = 10_000;

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The nanoseconds one way in a `round` of `TRIPS` trips.
fn time(world: &Communicator, round: impl FnOnce() -> Result) -> Result<f64> {
    world.barrier()?;
    let start = Instant::now();
    round()?;
    Ok(start.elapsed().as_nanos() as f64 / (2 * TRIPS) as f64)
}

/// Prints the best of the blocking rounds, as the C twin does.
fn best_blocking(world: &Communicator) -> Result {
    let times = (0..ROUNDS).map(|_| time(world, || blocking(world)));
    let best = times.collect::<Result<Vec<_>>>()?.into_iter().fold(f64::MAX, f64::min);
    report(world, "", best.to_string());
    Ok(())
}

/// The median time of the first in each pair, and its median ratio to the second.
fn compare(pairs: impl Iterator<Item = Result<(f64, f64)>>, base: &str) -> Result<String> {
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    let time = median(pairs.iter().map(|(time, _)| *time).collect());
    let ratio = median(pairs.iter().map(|(time, base)| time / base).collect());
    Ok(format!("{time:.0} ns, {ratio:.2} x {base}"))
}

/// Lets `round`, which is told how many came before it, take turns with the blocking one.
fn beside_blocking(
    world: &Communicator,
    name: &str,
    mut round: impl FnMut(u64) -> Result,
) -> Result {
    let pair = |turn| Ok((time(world, || round(turn))?, time(world, || blocking(world))?));
    report(world, &format!("{name} ping-pong"), compare((0..TURNS).map(pair), "blocking")?);
    Ok(())
}

#[inline(never)]
fn blocking(world: &Communicator) -> Result {
    let (rank, mut word) = (world.rank(), [0u64]);
    for _ in 0..TRIPS {
        if rank == 0 {
            world.send(1, 0, &word)?;
        }
        world.receive(1 - rank, 0, &mut word)?;
        if rank == 1 {
            world.send(0, 0, &word)?;
        }
    }
    Ok(())
}

fn report(world: &Communicator, name: &str, figure: String) {
    if world.rank() == 0 {
        println!("{name:<28}{figure}");
    }
}

fn awaited(world: &Communicator, tokio: &Runtime) -> Result {
    let (rank, tasks) = (world.rank(), world.to_async());
    beside_blocking(world, "awaited", |_| {
        tokio.block_on(async {
            let mut word = vec![0u64];
            for _ in 0..TRIPS {
                if rank == 0 {
                    word = tasks.send(1, 0, word).await?;
                }
                (word, _) = tasks.receive_into(1 - rank, 0, word).await?;
                if rank == 1 {
                    word = tasks.send(0, 0, word).await?;
                }
            }
            Ok(())
        })
    })
}

fn clock(id: ClockId) -> f64 {
    let now = clock_gettime(id);
    now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9
}

fn idle_tasks(world: &Communicator, tokio: &Runtime) -> Result {
    const REST: Duration = Duration::from_secs(1);
    tokio.block_on(async {
        let (tasks, other) = (world.to_async(), 1 - world.rank());
        let waiters = JoinSet::from_iter((0..TASKS).map(|tag| {
            let tasks = tasks.clone();
            async move { tasks.receive::<u32>(other, tag).await }
        }));
        tokio::time::sleep(REST / 5).await;
        let before = clock(ClockId::ProcessCPUTime);
        tokio::time::sleep(REST).await;
        let share = (clock(ClockId::ProcessCPUTime) - before) / REST.as_secs_f64();
        report(world, "10,000 waiting tasks", format!("{:.3}% of a core", 100.0 * share));
        tasks.barrier().await?;
        for tag in 0..TASKS {
            tasks.send(other, tag, vec![tag]).await?;
        }
        waiters.join_all().await.into_iter().try_for_each(|received| Ok(received.map(drop)?))
    })
}

fn signals(weft: &Weft) -> Result {
    let (world, endpoint) = (weft.world(), weft.endpoint());
    let (rank, region) = (world.rank(), endpoint.region(16)?);
    let other = world.all_gather(&[region.key()])?[1 - rank];
    beside_blocking(&world, "put_signal", |turn| {
        for trip in turn * TRIPS + 1..(turn + 1) * TRIPS + 1 {
            if rank == 0 {
                endpoint.put_signal(&other, 8, &[trip], 0, trip)?;
            }
            region.wait_for(0, trip, None)?;
            if rank == 1 {
                endpoint.put_signal(&other, 8, &[trip], 0, trip)?;
            }
        }
        Ok(())
    })
}

fn active_messages(weft: &Weft) -> Result {
    let (world, endpoint) = (weft.world(), weft.endpoint());
    let rounds = endpoint.counter();
    let (ended, other) = (rounds.clone(), 1 - world.rank());
    endpoint.register(1, move |message: Message| {
        let left: u64 = weft::from_bytes(message.data).unwrap();
        if left > 0 {
            endpoint.send(other, 1, &[], weft::as_bytes(&[left - 1])).unwrap();
        }
        if left < 2 {
            ended.add(1);
        }
    })?;
    beside_blocking(&world, "active message", |turn| {
        if world.rank() == 0 {
            endpoint.send(1, 1, &[], weft::as_bytes(&[2 * TRIPS - 1]))?;
        }
        Ok(rounds.wait(turn + 1, None).map(drop)?)
    })
}

/// From just before the send until the wait, which has long been asleep, returns.
fn wake_ups(weft: &Weft) -> Result {
    let (world, endpoint) = (weft.world(), weft.endpoint());
    let (counter, mut delays) = (endpoint.counter(), Vec::new());
    let counted = counter.clone();
    endpoint.register(2, move |_: Message| counted.add(1))?;
    for count in 1..=ROUNDS as u64 {
        if world.rank() == 1 {
            std::thread::sleep(Duration::from_millis(10));
            let sent = clock(ClockId::Monotonic);
            endpoint.send(0, 2, &[], &[])?;
            world.send(0, 0, &[sent])?;
        } else {
            counter.wait(count, Duration::from_secs(60))?;
            let woken = clock(ClockId::Monotonic);
            delays.push(1e6 * (woken - world.receive_one::<f64>(1, 0)?.0));
        }
    }
    if world.rank() == 0 {
        report(&world, "waking a counter's waiter", format!("{:.0} µs", median(delays)));
    }
    Ok(())
}

fn rank(weft: &Weft, part: &str) -> Result {
    let (world, tokio) = (weft.world(), Builder::new_current_thread().enable_all().build()?);
    match part {
        "blocking" => best_blocking(&world),
        "beside a handler" => {
            weft.endpoint().register(1, |_: Message| {})?;
            best_blocking(&world)
        }
        "awaited" => awaited(&world, &tokio),
        "active message" => active_messages(weft),
        "put_signal" => signals(weft),
        _ => idle_tasks(&world, &tokio).and_then(|()| wake_ups(weft)),
    }
}

fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    match output.map_err(|error| format!("cannot run {name}: {error}; run `make stage` first"))? {
        output if output.status.success() => Ok(String::from_utf8(output.stdout)?),
        output => Err(format!("{name} failed: {}", output.status).into()),
    }
}

fn main() -> Result {
    if let [_, flag, part] = &Vec::from_iter(std::env::args())[..]
        && flag == "--rank"
    {
        weft::run(|weft| rank(weft, part));
        return Ok(());
    }
    let (ours, scratch) = (std::env::current_exe()?, Path::new(env!("CARGO_TARGET_TMPDIR")));
    let prefix = std::env::var_os("WEFT_PREFIX").map_or(scratch.join("../stage"), PathBuf::from);
    let job = |program: &Path, part| {
        let mut mpirun = Command::new(prefix.join("bin/mpirun"));
        output(
            mpirun.args(["-n", "2", "--mca", "btl", "sm,self"]).arg(program).args(["--rank", part]),
        )
    };
    let (source, twin) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/benches/ping_pong.c"), scratch.join("ping_pong"));
    output(Command::new(prefix.join("bin/mpicc")).args(["-O2", source, "-o"]).arg(&twin))?;

    let best = |program, part| -> Result<f64> { Ok(job(program, part)?.trim().parse()?) };
    for (part, name, base, base_name) in [
        ("blocking", "blocking ping-pong", &twin, "the C ABI"),
        ("beside a handler", "the same, beside a handler", &ours, "blocking"),
    ] {
        let pairs = (0..JOBS).map(|_| Ok((best(&ours, part)?, best(base, "blocking")?)));
        println!("{name:<28}{}", compare(pairs, base_name)?);
    }
    for part in ["awaited", "active message", "put_signal", "waiting"] {
        print!("{}", job(&ours, part)?);
    }
    Ok(())
}
