//! Runs one benchmark program on Weft and on other MPI libraries, in turn, and shows the lead.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use clap::Parser;
use weft_tests::{Job, bin, cached, scratch, workspace};

/// Races the staged installation against Open MPI 5 (ob1 and UCX), MPICH 5 and Intel MPI
///
/// The peers are installed on first use, with micromamba and pip. Every job runs in a network
/// namespace that has only loopback. The lead is over the best peer of each line, paired run by run.
#[derive(Parser)]
#[command(after_help = "\
Examples:
  race patterns latency,stream 8,65536
  race --btl tcp patterns latency 8
  race collectives Allreduce Bcast")]
struct Args {
    #[arg(long, default_value = "sm", value_parser = ["sm", "tcp"])]
    btl: String,
    #[arg(short = 'n', long, default_value_t = 2)]
    ranks: usize,
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Forbid every library to copy straight between processes
    #[arg(long)]
    no_single_copy: bool,
    /// A program in tests/bench that ends each line with a time
    program: String,
    arguments: Vec<String>,
}

/// How one library is launched, as its makers advise.
struct Library {
    name: &'static str,
    home: PathBuf,
    /// The installation whose header fits it.
    headers: PathBuf,
    options: String,
    variables: Vec<(&'static str, String)>,
}

fn from_conda(name: &str, packages: &[&str]) -> PathBuf {
    let create = ["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"];
    let install = |home: &Path| {
        Job::new("micromamba")
            .args(create)
            .arg(home.join("env"))
            .args(packages)
            .limit(1200)
            .succeeds();
    };
    cached(name, install).join("env")
}

fn peers(args: &Args) -> [Library; 4] {
    let (ompi, intel) =
        (from_conda("openmpi-5", &["openmpi=5", "ucx"]), from_conda("intel-mpi", &["impi_rt"]));
    let mpich = weft_tests::suites::reference();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (tcp, crowded, copies) = (args.btl == "tcp", args.ranks > cores, !args.no_single_copy);
    let flag = |on: bool| u8::from(on).to_string();
    let binding = if crowded { "none" } else { "core" };
    let open_mpi = |name, pml: &str, variables| Library {
        name,
        home: ompi.clone(),
        headers: ompi.clone(),
        options: format!("--allow-run-as-root --oversubscribe --bind-to {binding} --mca pml {pml}"),
        variables,
    };
    let ob1 = format!("ob1 --mca btl {},self --mca btl_tcp_if_include lo", args.btl);
    let ucx_transports = if tcp {
        "tcp,self"
    } else if copies {
        "sm,self"
    } else {
        "posix,self"
    };
    let over_ofi = [("FI_PROVIDER", "tcp".into()), ("FI_TCP_IFACE", "lo".into())];
    let mpich_variables =
        [("MPIR_CVAR_CH4_NETMOD", "ofi".into()), ("MPIR_CVAR_NOLOCAL", flag(tcp))];
    let intel_variables = [
        ("I_MPI_ROOT", intel.display().to_string()),
        ("FI_PROVIDER_PATH", intel.join("lib").display().to_string()),
        ("I_MPI_FABRICS", if tcp { "ofi" } else { "shm" }.into()),
        ("I_MPI_WAIT_MODE", flag(crowded)),
    ];
    [
        open_mpi(
            "ompi-ob1",
            &ob1,
            if copies { vec![] } else { vec![("OMPI_MCA_smsc", "^cma".into())] },
        ),
        open_mpi(
            "ompi-ucx",
            "ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
            vec![("UCX_TLS", ucx_transports.into()), ("UCX_NET_DEVICES", "lo".into())],
        ),
        Library {
            name: "mpich",
            home: mpich.clone(),
            headers: mpich.clone(),
            options: format!("-bind-to {binding}"),
            variables: [&over_ofi[..], &mpich_variables].concat(),
        },
        Library {
            name: "intel",
            home: intel,
            headers: mpich,
            options: "-bootstrap fork -hosts localhost".into(),
            variables: [&over_ofi[..], &intel_variables].concat(),
        },
    ]
}

fn weft(args: &Args) -> Library {
    let copies = if args.no_single_copy { "--mca btl_sm_single_copy_mechanism none" } else { "" };
    let (home, options) = (weft_tests::prefix(), format!("--mca btl {},self {copies}", args.btl));
    Library { name: "weft", headers: home.clone(), home, options, variables: Vec::new() }
}

impl Library {
    fn build(&self, source: &Path, directory: &Path) -> PathBuf {
        let (program, lib) = (directory.join(self.name), self.home.join("lib"));
        let compiler = if self.name == "weft" {
            Job::new(bin("mpicc")).arg(source)
        } else {
            let compiler = Job::new("cc").arg(source).arg("-I").arg(self.headers.join("include"));
            compiler.arg("-L").arg(&lib).args(["-lmpi", "-Xlinker", "-rpath", "-Xlinker"]).arg(lib)
        };
        compiler.args(["-O2", "-o"]).arg(&program).succeeds();
        program
    }

    /// Each line's label and time.
    fn run(&self, program: &Path, args: &Args) -> Vec<(String, f64)> {
        let path =
            format!("{}/bin:{}", self.home.display(), std::env::var("PATH").unwrap_or_default());
        let launcher = Job::new(self.home.join("bin/mpiexec")).env("PATH", path);
        let launcher =
            self.variables.iter().fold(launcher, |job, (name, value)| job.env(name, value));
        let job =
            launcher.args(self.options.split_whitespace()).args(["-n", &args.ranks.to_string()]);
        let printed = job.arg(program).args(&args.arguments).isolated().limit(900).succeeds();
        let parse = |line: &str| {
            let (label, time) = line.rsplit_once(' ')?;
            Some((label.trim_end().to_owned(), time.parse().ok()?))
        };
        printed.lines().filter_map(parse).collect()
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn main() {
    let args = Args::parse();
    let libraries: Vec<Library> = peers(&args).into_iter().chain([weft(&args)]).collect();
    let (source, directory) =
        (workspace().join(format!("tests/bench/{}.c", args.program)), scratch());
    let programs: Vec<PathBuf> =
        libraries.iter().map(|it| it.build(&source, directory.path())).collect();

    let mut labels = Vec::new();
    let mut times: HashMap<String, Vec<Vec<f64>>> = HashMap::new();
    for _ in 0..args.runs {
        for (column, (library, program)) in libraries.iter().zip(&programs).enumerate() {
            for (label, time) in library.run(program, &args) {
                if !times.contains_key(&label) {
                    labels.push(label.clone());
                }
                times.entry(label).or_insert_with(|| vec![Vec::new(); libraries.len()])[column]
                    .push(time);
            }
        }
    }

    let names: String = libraries.iter().map(|library| format!("{:>11}", library.name)).collect();
    println!("{:<30}{names}{:>7}", "microseconds", "lead");
    for label in labels {
        let (ours, peers) = times[&label].split_last().expect("Weft's column is the last");
        let lead_over =
            |peer: &Vec<f64>| median(peer.iter().zip(ours).map(|(theirs, ours)| theirs / ours));
        let lead = peers.iter().map(lead_over).fold(f64::INFINITY, f64::min);
        let cells: String = times[&label]
            .iter()
            .map(|runs| format!("{:>11.3}", median(runs.iter().copied())))
            .collect();
        println!("{label:<30}{cells}{lead:>7.2}");
    }
}
