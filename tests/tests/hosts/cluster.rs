//! Jobs on hosts that are network namespaces.

use std::path::Path;
use weft_tests::{Job, Outcome, bin, workspace};

/// A job to run on a cluster that lasts as long as it does.
pub struct Cluster {
    job: Job,
    hosts: u32,
}

impl Cluster {
    /// `wiring` is a script of the functions in `cluster.sh`.
    pub fn new(hosts: u32, ranks_per_host: u32, wiring: &str) -> Self {
        let script = format!(r#"source "$0"; hosts {hosts}; {wiring}; "$@"; received 1"#);
        let job = Job::new("unshare")
            .args(["--mount", "bash", "-euo", "pipefail", "-c", &script])
            .arg(workspace().join("tests/tests/hosts/cluster.sh"))
            .arg(bin("mpirun"))
            .args(["-n", &(hosts * ranks_per_host).to_string()])
            .isolated();
        Self { job, hosts }
    }

    pub fn mca(self, name: &str, value: &str) -> Self {
        Self { job: self.job.mca(name, value), ..self }
    }

    pub fn limit(self, seconds: u64) -> Self {
        Self { job: self.job.limit(seconds), ..self }
    }

    /// Deals the ranks out to the hosts in turn, so that neighbours are apart.
    pub fn run(self, program: &Path, arguments: &[&str]) -> Outcome {
        let host = format!("$((PMI_RANK % {} + 1))", self.hosts);
        let enter = format!(r#"exec nsenter --net=/run/netns/{host} "$@""#);
        self.job.args(["sh", "-c", &enter, "sh"]).arg(program).args(arguments).run()
    }
}

/// How many bytes the first host received on `interface` during a job that succeeded.
pub fn received(outcome: &Outcome, interface: &str) -> u64 {
    let start = format!("received {interface} ");
    let count = outcome.stdout.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok());
    count.unwrap_or_else(|| panic!("no count for {interface} in {outcome}"))
}
