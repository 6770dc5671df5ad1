//! `weft bench`: starts two ranks on each usable transport, and shows what they measure.

mod measure;
mod plot;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Stdio;

use serde::{Deserialize, Serialize};
use weft_mca::ByteSize;

use crate::{info, run};

const USUAL_SIZES: [usize; 4] = [8, 1 << 10, 64 << 10, 1 << 20];
const LARGEST_SIZE: usize = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  weft bench                           Four sizes on each transport
  weft bench --sweep --svg sweep.svg   Every size, as a table and a plot
  weft bench --btl tcp --csv           One transport, for a spreadsheet")]
pub struct Args {
    /// Measure 0 bytes and every power of two up to 64 MiB
    #[arg(long, conflicts_with = "sizes")]
    sweep: bool,
    /// The sizes to measure, such as 8,100,4k
    #[arg(long, value_delimiter = ',', value_parser = parse_size)]
    sizes: Vec<usize>,
    /// The transports to measure [default: all that are usable]
    #[arg(long, value_delimiter = ',')]
    btl: Vec<String>,
    /// Print comma-separated values in place of a table
    #[arg(long)]
    csv: bool,
    /// Also draw the figures in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Be one of the two ranks
    #[arg(long, hide = true)]
    as_rank: bool,
}

/// What was measured at one size.
#[derive(Serialize, Deserialize)]
struct Figures {
    bytes: usize,
    /// Half of a round trip.
    latency_us: f64,
    /// With many non-blocking messages in flight.
    messages_per_s: f64,
}

impl Figures {
    fn gigabytes_per_s(&self) -> f64 {
        self.messages_per_s * self.bytes as f64 / 1e9
    }
}

struct Series {
    transport: String,
    figures: Vec<Figures>,
}

fn parse_size(text: &str) -> Result<usize, String> {
    let bytes = <ByteSize as weft_mca::Value>::parse(text)?.bytes();
    if bytes <= 16 * LARGEST_SIZE { Ok(bytes) } else { Err("the largest size is 1g".into()) }
}

impl Args {
    fn chosen_sizes(&self) -> Vec<usize> {
        if self.sweep {
            [0].into_iter().chain((0..=LARGEST_SIZE.ilog2()).map(|power| 1 << power)).collect()
        } else if self.sizes.is_empty() {
            USUAL_SIZES.into()
        } else {
            self.sizes.clone()
        }
    }
}

pub fn run(args: Args) -> Result<(), Box<dyn Error>> {
    let sizes = args.chosen_sizes();
    if args.as_rank {
        weft::run(|weft| measure::as_rank(&weft.world(), &sizes));
        return Ok(());
    }
    let mut transports = args.btl;
    if transports.is_empty() {
        transports = info::usable_transports()?;
        transports.retain(|name| name != "self");
    }
    let mut out = io::stdout().lock();
    writeln!(out, "{}", if args.csv { CSV_HEADING } else { TABLE_HEADING })?;
    let mut all = Vec::new();
    for transport in transports {
        let series = Series { figures: measure_on(&transport, &sizes)?, transport };
        series
            .figures
            .iter()
            .try_for_each(|it| print_row(&mut out, args.csv, &series.transport, it))?;
        all.push(series);
    }
    if let Some(path) = args.svg {
        let drawing = plot::draw(&all)?;
        std::fs::write(&path, drawing)
            .map_err(|why| format!("cannot write {}: {why}", path.display()))?;
    }
    Ok(())
}

fn measure_on(transport: &str, sizes: &[usize]) -> Result<Vec<Figures>, Box<dyn Error>> {
    let sizes: Vec<String> = sizes.iter().map(usize::to_string).collect();
    let mut job = run::own_ranks(2, &[("btl", &format!("{transport},self"))])?;
    job.args(["bench", "--as-rank", "--sizes", &sizes.join(",")]);
    let output = job.stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("the ranks could not measure {transport}").into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

const CSV_HEADING: &str = "transport,bytes,latency_us,messages_per_s,gigabytes_per_s";
const TABLE_HEADING: &str = "transport      bytes   latency (us)    messages/s   bandwidth (GB/s)";

fn print_row(
    out: &mut impl Write,
    csv: bool,
    transport: &str,
    figures: &Figures,
) -> io::Result<()> {
    let (Figures { bytes, latency_us, messages_per_s: rate }, bandwidth) =
        (figures, figures.gigabytes_per_s());
    if csv {
        writeln!(out, "{transport},{bytes},{latency_us:.3},{rate:.0},{bandwidth:.4}")
    } else {
        writeln!(
            out,
            "{transport:<9} {bytes:>10} {latency_us:>14.3} {rate:>13.0} {bandwidth:>18.3}"
        )
    }
}
