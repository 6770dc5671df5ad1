//! What each rank runs, with which variables, where, and on which CPUs.

use std::env;
use std::ffi::{OsStr, OsString};
use std::iter::repeat_n;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};
use weft_rte::Rank;

use super::Error;
use super::binding::{Binding, Seating};
use super::options::{JobOptions, ProgramOptions, pairs};
use super::placement::Placement;
use weft_rte::CpuList;

type Variables = Vec<(OsString, OsString)>;

/// All that a rank's host must know to start it.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    programs: Vec<Program>,
    pub binding: Binding,
    reader: Option<Rank>,
    report_bindings: bool,
    /// As [`Placement::runs`].
    runs: Vec<(String, u32)>,
}

#[derive(Serialize, Deserialize)]
struct Program {
    /// `None` is all the ranks that there are.
    ranks: Option<u32>,
    words: Vec<OsString>,
    path: PathBuf,
    directory: Option<PathBuf>,
    variables: Variables,
}

/// A rank's place in its job and on its host.
#[derive(Clone, Copy)]
pub struct Position {
    pub rank: Rank,
    pub size: u32,
    pub local_rank: u32,
    pub local_size: u32,
}

impl Plan {
    /// `settings` are the variables that carry the job's parameters.
    pub fn new(
        job: &JobOptions,
        options: Vec<ProgramOptions>,
        placement: &Placement,
        settings: Vec<(String, String)>,
    ) -> Result<Self, Error> {
        if let (Some(rank), Some(size)) = (job.stdin.0, placement.size())
            && rank >= size
        {
            return Err(Error::NoSuchReader { rank, size });
        }
        let settings = settings.into_iter().map(|(name, value)| (name.into(), value.into()));
        let common: Variables =
            settings.chain(pairs(&job.genv)).chain(exports(&options[0])).collect();
        let programs = options.into_iter().zip(&placement.counts).map(|(options, &ranks)| {
            let variables =
                common.iter().cloned().chain(exports(&options)).chain(pairs(&options.env));
            let variables = variables.collect();
            Program::new(options, ranks, variables, placement.is_local())
        });
        Ok(Self {
            programs: programs.collect::<Result<_, _>>()?,
            binding: Binding::new(job),
            reader: job.stdin.0,
            report_bindings: job.report_bindings,
            runs: placement.runs.clone(),
        })
    }

    /// `None` if Slurm is to decide.
    pub fn size(&self) -> Option<u32> {
        self.programs.iter().map(|program| program.ranks).sum()
    }

    /// The number of the program that `rank` runs.
    pub fn appnum(&self, rank: Rank) -> usize {
        let mut end = 0u32;
        let before = self.programs.iter().take_while(|program| {
            end = end.saturating_add(program.ranks.unwrap_or(u32::MAX));
            end <= rank
        });
        before.count().min(self.programs.len() - 1)
    }

    /// The number of `rank` among those on its host and how many they are, if we placed them.
    pub fn local_position(&self, rank: Rank) -> Option<(u32, u32)> {
        let hosts = || self.runs.iter().flat_map(|(host, count)| repeat_n(host, *count as usize));
        let own = hosts().nth(rank as usize)?;
        let among_first = |ranks| hosts().take(ranks).filter(|&host| host == own).count() as u32;
        Some((among_first(rank as usize), among_first(usize::MAX)))
    }

    /// The command that starts a rank. It reports the binding, if that was asked for.
    pub fn command(&self, position: Position, seating: Option<&Seating>) -> Command {
        let program = &self.programs[self.appnum(position.rank)];
        let mut command = Command::new(&program.path);
        command.arg0(&program.words[0]).args(&program.words[1..]);
        command.envs(program.variables.iter().cloned());
        if let Some(directory) = &program.directory {
            command.current_dir(directory).env("PWD", directory);
        }
        if self.reader != Some(position.rank) {
            command.stdin(Stdio::null());
        }
        for (name, value) in position.variables() {
            command.env(name, value.to_string());
        }
        let cpus = seating.map(|seating| seating.cpus_of(position.local_rank));
        if self.report_bindings {
            report_binding(position.rank, cpus.as_ref());
        }
        if let Some(set) = cpus.as_ref().map(CpuList::to_set) {
            // SAFETY: the closure makes one system call, and neither allocates nor locks.
            unsafe { command.pre_exec(move || Ok(rustix::thread::sched_setaffinity(None, &set)?)) };
        }
        command
    }

    pub fn spawn_error(&self, rank: Rank, source: std::io::Error) -> Error {
        Error::Spawn { name: self.programs[self.appnum(rank)].words[0].clone(), rank, source }
    }
}

impl Position {
    /// What wrapper scripts read before the program has called `MPI_Init`.
    fn variables(self) -> [(&'static str, u32); 7] {
        [
            ("OMPI_COMM_WORLD_RANK", self.rank),
            ("OMPI_COMM_WORLD_SIZE", self.size),
            ("OMPI_COMM_WORLD_LOCAL_RANK", self.local_rank),
            ("OMPI_COMM_WORLD_LOCAL_SIZE", self.local_size),
            ("OMPI_COMM_WORLD_NODE_RANK", self.local_rank),
            ("MPI_LOCALRANKID", self.local_rank),
            ("MPI_LOCALNRANKS", self.local_size),
        ]
    }
}

fn report_binding(rank: Rank, cpus: Option<&CpuList>) {
    use std::io::Write;
    let binding = match cpus {
        Some(cpus) => format!("is bound to CPUs {cpus}"),
        None => format!("is not bound, and may use CPUs {}", CpuList::allowed()),
    };
    let line = format!("weft: rank {rank} on {} {binding}\n", weft_rte::host_name());
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// `-x NAME` alone asks for nothing more, since ranks get the launcher's whole environment.
fn exports(options: &ProgramOptions) -> impl Iterator<Item = (OsString, OsString)> {
    options.export.iter().filter_map(|export| {
        let mut parts = export.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        Some((parts.next()?.to_owned(), parts.next()?.to_owned()))
    })
}

impl Program {
    fn new(
        options: ProgramOptions,
        ranks: Option<u32>,
        variables: Variables,
        is_local: bool,
    ) -> Result<Self, Error> {
        let directory = match options.wdir {
            Some(path) => Some(checked_directory(path, is_local)?),
            None if is_local => None,
            None => Some(env::current_dir()?),
        };
        let set_path =
            variables.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let search_path = set_path.or_else(|| env::var_os("PATH")).unwrap_or_default();
        let name = &options.command[0];
        let path = match find(name, &search_path, directory.as_deref()) {
            // What a full path names may exist on the other hosts alone.
            Err(Error::NoProgram(_)) if !is_local && Path::new(name).is_absolute() => name.into(),
            found => found?,
        };
        Ok(Self { ranks, words: options.command, path, directory, variables })
    }
}

fn checked_directory(path: PathBuf, must_exist: bool) -> Result<PathBuf, Error> {
    let entered = if must_exist { access(path.join("."), Access::EXEC_OK) } else { Ok(()) };
    let absolute = entered.map_err(Into::into).and_then(|()| std::path::absolute(&path));
    absolute.map_err(|source| Error::Directory { path, source })
}

/// Looks where a shell would, then in the ranks' directory and ours, as other launchers do.
fn find(name: &OsStr, search_path: &OsStr, directory: Option<&Path>) -> Result<PathBuf, Error> {
    let is_bare = !name.as_bytes().contains(&b'/');
    let on_path = env::split_paths(search_path).filter(|_| is_bare);
    let places = on_path.chain(directory.map(Path::to_owned)).chain([".".into()]);
    let existing: Vec<_> =
        places.map(|place| place.join(name)).filter(|path| path.exists()).collect();
    match existing.iter().find(|path| is_executable(path)) {
        Some(path) => Ok(std::path::absolute(path)?),
        None if existing.is_empty() || name.is_empty() => Err(Error::NoProgram(name.to_owned())),
        None => Err(Error::NotExecutable(name.into())),
    }
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}
