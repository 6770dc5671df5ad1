//! Other people's test suites, as lists of runs. Each is built once, into the cache.

mod expected;
mod mpich;
mod others;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use expected::{Verdict, judge};

use crate::{Job, Outcome, bin, cached, prefix, scratch, workspace};

/// The suites that `make conformance` runs unless others are named.
pub const ALL: [&str; 16] = [
    "mpich/pt2pt",
    "mpich/threads/pt2pt",
    "mpich/part",
    "mpich/datatype",
    "mpich/coll",
    "mpich/comm",
    "mpich/group",
    "mpich/topo",
    "mpich/attr",
    "mpich/info",
    "mpi4py/p2p",
    "mpi4py/objects",
    "mpi4py/collectives",
    "netpipe",
    "hpcc",
    "mpi-crate",
];

/// The runs of one suite, which is downloaded and built if it is not in the cache.
pub fn runs(suite: &str) -> Vec<Run> {
    match suite.split_once('/').unwrap_or((suite, "")) {
        ("mpich", list) => mpich::runs(list),
        ("mpi4py", part) => others::mpi4py(part),
        ("netpipe", "") => others::netpipe(),
        ("hpcc", "") => others::hpcc(),
        ("mpi-crate", "") => others::mpi_crate(),
        _ => panic!("there is no suite `{suite}`; there are {}", ALL.join(", ")),
    }
}

/// The folder in which `tests/suites/build` has built this package.
fn built(package: &str, version: &str) -> PathBuf {
    cached(&format!("{package}-{version}"), |folder| {
        let script = Job::new(workspace().join("tests/suites/build")).args([package, version]);
        script.env("MPICC", bin("mpicc")).in_directory(folder).limit(3600).succeeds();
    })
}

/// An installation of MPICH with `include/mpi_abi.h`, `lib/libmpi_abi.so.1` and `bin/mpiexec`.
pub fn reference() -> PathBuf {
    built("mpich", "5.0.2")
}

/// What a program runs on.
#[derive(Clone, Copy)]
pub enum Library<'a> {
    /// The installation under test, with this transport and `self`.
    Weft(&'a str),
    /// MPICH's library for the standard ABI.
    Reference,
}

/// One job of a suite.
pub struct Run {
    /// The suite, then what tells this run from the suite's others.
    pub name: String,
    pub ranks: u32,
    words: Vec<OsString>,
    /// Files that the job expects in its working directory.
    inputs: Vec<PathBuf>,
    /// Whether a job that exited with 0 did its work, given its output and working directory.
    succeeded: fn(&str, &Path) -> bool,
}

impl Run {
    fn new(name: String, ranks: u32, words: impl IntoIterator<Item: Into<OsString>>) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self { name, ranks, words, inputs: Vec::new(), succeeded: |_, _| true }
    }

    /// Runs it, for `seconds` at most, and tells whether it passed.
    pub fn perform(&self, library: Library, seconds: u64) -> (bool, Outcome) {
        let folder = scratch();
        for input in &self.inputs {
            std::fs::copy(input, folder.path().join(input.file_name().unwrap())).unwrap();
        }
        let (root, options) = match library {
            Library::Weft(btl) => {
                (prefix(), vec!["--mca".into(), "btl".into(), format!("{btl},self")])
            }
            Library::Reference => (reference(), vec![]),
        };
        let mut job = Job::new("timeout").args(["--kill-after=5", &seconds.to_string()]);
        job = job.arg(root.join("bin/mpiexec")).args(["-n", &self.ranks.to_string()]).args(options);
        job = job.args(&self.words).env("LD_LIBRARY_PATH", root.join("lib"));
        // Other MPIs choose network interfaces by themselves.
        job = if let Library::Reference = library { job.isolated() } else { job };
        let parameters = std::env::vars().filter(|(name, _)| name.contains("_MCA_"));
        job = parameters.fold(job, |job, (name, value)| job.env(name, value));
        let outcome = job.in_directory(&folder).limit(seconds + 30).run();
        let output = format!("{}{}", outcome.stdout, outcome.stderr);
        (outcome.status == 0 && (self.succeeded)(&output, folder.path()), outcome)
    }
}
