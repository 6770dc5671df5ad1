//! Runs a job on many hosts by becoming the launcher that the cluster already has.
//!
//! That launcher starts `weft become-rank` everywhere, which reads the [`Plan`] from its
//! environment and becomes the rank. So no launcher or shell gets to reinterpret an argument.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Error;
use super::options::{JobOptions, Launcher};
use super::placement::Placement;
use super::plan::{Plan, Position, is_executable};

pub const BECOME_RANK: &str = "become-rank";

/// The plan travels in hex, in as many numbered variables as it takes.
const PLAN: &str = "WEFT_PLAN_";
const BYTES_PER_VARIABLE: usize = 16 * 1024;

/// Parameters that are meant for Open MPI's launcher.
const LAUNCHER_PARAMETERS: [&str; 6] = ["plm_", "oob_", "ras_", "routed", "orte_", "prte_"];

impl Launcher {
    fn program_names(self) -> &'static [&'static str] {
        match self {
            Self::Hydra => &["mpiexec.hydra"],
            Self::Prterun => &["prterun", "orterun"],
            Self::Srun => &["srun"],
        }
    }

    fn find(self) -> Option<PathBuf> {
        let path = env::var_os("PATH")?;
        let places = |name| env::split_paths(&path).map(move |directory| directory.join(name));
        self.program_names().iter().flat_map(places).find(|program| is_executable(program))
    }
}

/// Returns only if the job could not be handed over.
pub fn exec(job: &JobOptions, plan: &Plan, placement: &Placement) -> Error {
    let Err(error) = try_exec(job, plan, placement);
    error
}

fn try_exec(job: &JobOptions, plan: &Plan, placement: &Placement) -> Result<!, Error> {
    let (launcher, program) = choose(job, placement)?;
    check_options(job, launcher)?;
    let mut command = Command::new(program);
    for (name, _) in env::vars_os().filter(|(name, _)| weft_rte::is_launcher_variable(name)) {
        command.env_remove(name);
    }
    let encoded = serde_json::to_vec(plan).map_err(std::io::Error::from)?;
    for (index, piece) in encoded.chunks(BYTES_PER_VARIABLE).enumerate() {
        command.env(format!("{PLAN}{index}"), hex::encode(piece));
    }
    command.args(&job.via_arg);
    let own_path = env::current_exe()?;
    match launcher {
        Launcher::Hydra => hydra(&mut command, job, placement, &own_path),
        Launcher::Prterun => prterun(&mut command, job, placement, &own_path),
        Launcher::Srun => srun(&mut command, job, placement, &own_path),
    }
    Err(command.exec().into())
}

fn choose(job: &JobOptions, placement: &Placement) -> Result<(Launcher, PathBuf), Error> {
    use Launcher::{Hydra, Prterun, Srun};
    let candidates = match job.via {
        Some(launcher) => vec![launcher],
        None if placement.runs.is_empty() => vec![Srun],
        None if env::var_os("SLURM_JOB_ID").is_some() => vec![Srun, Hydra, Prterun],
        None => vec![Hydra, Prterun, Srun],
    };
    candidates.iter().find_map(|&launcher| Some((launcher, launcher.find()?))).ok_or_else(|| {
        let names = candidates.iter().flat_map(|launcher| launcher.program_names()).copied();
        Error::NoLauncher { wanted: names.collect::<Vec<_>>().join(" or ") }
    })
}

fn check_options(job: &JobOptions, launcher: Launcher) -> Result<(), Error> {
    let refused = [
        ("--keep-going", job.keep_going),
        ("--stats", job.stats),
        ("--warn-after", job.warn_after.is_some()),
        ("--merge-stderr-to-stdout", job.merge_stderr_to_stdout && launcher != Launcher::Prterun),
        ("--stdin", job.stdin.0.is_some_and(|rank| rank > 0) && launcher == Launcher::Hydra),
    ];
    match refused.into_iter().find(|(_, is_given)| *is_given) {
        Some((option, _)) => {
            Err(Error::NotPassedOn { option, launcher: launcher.program_names()[0] })
        }
        None => Ok(()),
    }
}

fn whole_seconds(job: &JobOptions) -> Option<u64> {
    job.timeout.map(|limit| limit.as_secs_f64().ceil() as u64)
}

fn hydra(command: &mut Command, job: &JobOptions, placement: &Placement, own_path: &Path) {
    if !placement.runs.is_empty() {
        let hosts = placement.runs.iter().map(|(host, count)| format!("{host}:{count}"));
        command.arg("-hosts").arg(hosts.collect::<Vec<_>>().join(","));
    }
    command.args((job.tag_output || job.prepend_rank).then_some("-prepend-rank"));
    command.envs(whole_seconds(job).map(|limit| ("MPIEXEC_TIMEOUT", limit.to_string())));
    command.args(placement.size().into_iter().flat_map(|size| ["-n".into(), size.to_string()]));
    command.arg(own_path).arg(BECOME_RANK);
}

fn prterun(command: &mut Command, job: &JobOptions, placement: &Placement, own_path: &Path) {
    command.args([
        "--allow-run-as-root",
        "--map-by",
        "slot:oversubscribe",
        "--bind-to",
        "none",
        "--stdin",
    ]);
    command.arg(job.stdin.0.map_or("none".to_owned(), |rank| rank.to_string()));
    let is_version_4 = Path::new(command.get_program()).ends_with("orterun");
    for (is_wanted, old, new) in [
        (job.tag_output || job.prepend_rank, "--tag-output", "--output=tag"),
        (job.merge_stderr_to_stdout, "--merge-stderr-to-stdout", "--output=merge"),
    ] {
        command.args(is_wanted.then_some(if is_version_4 { old } else { new }));
    }
    command.args(whole_seconds(job).into_iter().flat_map(|s| ["--timeout".into(), s.to_string()]));
    for (name, value) in job.parameters() {
        if LAUNCHER_PARAMETERS.iter().any(|prefix| name.starts_with(prefix)) {
            command.args([if is_version_4 { "--mca" } else { "--prtemca" }, &name, &value]);
        }
    }
    // It forwards only the variables that it is told to, and is told for each group of ranks.
    let plan =
        command.get_envs().filter(|(_, value)| value.is_some()).map(|(name, _)| name.to_owned());
    let inherited = env::vars_os().map(|(name, _)| name).filter(is_forwarded);
    let exports: Vec<_> = inherited.chain(plan).flat_map(|name| ["-x".into(), name]).collect();
    let hosts = placement.runs.iter().map(|(host, count)| (Some(host), Some(*count)));
    let anywhere = placement.runs.is_empty().then_some((None, placement.size()));
    for (index, (host, count)) in hosts.chain(anywhere).enumerate() {
        command.args((index > 0).then_some(":")).args(&exports);
        command.args(count.into_iter().flat_map(|count| ["-n".into(), count.to_string()]));
        if let Some((host, count)) = host.zip(count) {
            command.arg("--host").arg(format!("{host}:{count}"));
        }
        command.arg(own_path).arg(BECOME_RANK);
    }
}

/// False for what describes this host or this login, and would mislead elsewhere.
fn is_forwarded(name: &OsString) -> bool {
    let text = name.to_string_lossy();
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !["DISPLAY", "HOSTNAME"].contains(&&*text)
        && !text.starts_with("SSH_")
        && !weft_rte::is_launcher_variable(name)
}

fn srun(command: &mut Command, job: &JobOptions, placement: &Placement, own_path: &Path) {
    command.args(["--export=ALL", "--kill-on-bad-exit=1"]);
    if env::var_os("SLURM_MPI_TYPE").is_none_or(|kind| kind == "none") {
        command.env("SLURM_MPI_TYPE", "pmi2");
    }
    command.arg(job.stdin.0.map_or("--input=none".to_owned(), |rank| format!("--input={rank}")));
    command.args((job.tag_output || job.prepend_rank).then_some("--label"));
    command.args(job.oversubscribe.then_some("--overcommit"));
    command.args(whole_seconds(job).map(|limit| format!("--time={}", limit.div_ceil(60))));
    command.args(placement.size().map(|size| format!("--ntasks={size}")));
    if placement.runs.is_empty() {
        command.args(placement.ranks_per_host.map(|ranks| format!("--ntasks-per-node={ranks}")));
        command.args(placement.round_robin.then_some("--distribution=cyclic"));
    } else if placement.is_local() {
        command.arg("--nodes=1");
    } else {
        let runs = placement.runs.iter();
        let hosts =
            runs.flat_map(|(host, count)| std::iter::repeat_n(host.as_str(), *count as usize));
        command.arg("--distribution=arbitrary");
        command.arg(format!("--nodelist={}", hosts.collect::<Vec<_>>().join(",")));
    }
    command.arg(own_path).arg(BECOME_RANK);
}

/// Replaces this process with the rank that it was started as. Returns only if that fails.
pub fn become_rank() -> Error {
    let Err(error) = try_become_rank();
    error
}

fn try_become_rank() -> Result<!, Error> {
    let names = (0..).map(|index| format!("{PLAN}{index}"));
    let (names, pieces): (Vec<_>, String) =
        names.map_while(|name| env::var(&name).ok().map(|piece| (name, piece))).unzip();
    let plan: Plan =
        serde_json::from_slice(&hex::decode(pieces).unwrap_or_default()).map_err(|_| {
            Error::NotHandedOver(format!("{PLAN}0 is missing, or is from another version of Weft"))
        })?;
    let position = own_position(&plan)
        .ok_or_else(|| Error::NotHandedOver("the launcher has not told it its rank".to_owned()))?;
    let mut command = plan.command(position, plan.binding.here()?.as_ref());
    for name in names {
        command.env_remove(name);
    }
    command.env(weft_rte::APPNUM_VARIABLE, plan.appnum(position.rank).to_string());
    Err(plan.spawn_error(position.rank, command.exec()))
}

/// Slurm's variables come last, because the other launchers may themselves run under Slurm.
fn own_position(plan: &Plan) -> Option<Position> {
    let first_of = |names: &[&str]| names.iter().find_map(|name| env::var(name).ok()?.parse().ok());
    let rank = first_of(&["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"])?;
    let size = plan
        .size()
        .or_else(|| first_of(&["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]))?;
    // Hydra takes a host that is listed twice for two, so a launcher's word is the last resort.
    let (local_rank, local_size) = plan.local_position(rank).or_else(|| {
        let slurm_size = || Some(env::var("SLURM_GTIDS").ok()?.split(',').count() as u32);
        first_of(&["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"])
            .zip(first_of(&["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"]).or_else(slurm_size))
    })?;
    Some(Position { rank, size, local_rank, local_size })
}
