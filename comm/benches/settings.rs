//! What reading every source and checking every parameter adds to a rank's start-up.
//!
//! Start-up happens once, with cold caches and untouched pages, so each sample is a new process.

use std::process::Command;
use std::time::{Duration, Instant};
use weft_mca::Settings;

const SAMPLES: usize = 101;

const SITE_FILE: &str = "# A site's file, written for Open MPI.
btl = ^uct,ofi
pml = ob1
plm_rsh_agent = ssh
hwloc_base_binding_policy = core
btl_tcp_if_exclude = lo,docker0
btl_tcp_eager_limit = 128k
btl_self_eager_limit = 64k
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().any(|argument| argument == "--sample") {
        let start = Instant::now();
        weft_comm::transports::check(&Settings::load()?)?;
        println!("{}", start.elapsed().as_nanos());
        return Ok(());
    }
    let home = tempfile::tempdir()?;
    std::fs::create_dir(home.path().join(".openmpi"))?;
    std::fs::write(home.path().join(".openmpi/mca-params.conf"), SITE_FILE)?;

    let mut sample = Command::new(std::env::current_exe()?);
    sample.arg("--sample").env("HOME", home.path()).env("OMPI_MCA_btl_base_verbose", "0");
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        times.push(Duration::from_nanos(str::from_utf8(&sample.output()?.stdout)?.trim().parse()?));
    }
    times.sort();
    let (median, high) = (times[SAMPLES / 2], times[SAMPLES * 9 / 10]);
    println!(
        "reading and checking all parameters: median {median:.0?}, 90th percentile {high:.0?}"
    );
    Ok(())
}
