//! `mpicc` and `mpicxx`: the system's compiler with Weft's flags, and answers for build systems.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, iter};

use crate::Outcome;

const LIBRARY: &str = "mpi_abi";
const STOP_BEFORE_LINKING: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

#[derive(Clone, Copy)]
pub enum Language {
    C,
    Cxx,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(
        "{} does not exist: `cargo install` gives the weft command alone, so install the C library \
         with `make install PREFIX=DIR` and use DIR/bin/mpicc", .0.display()
    )]
    NotInstalled(PathBuf),
    #[error("cannot run the compiler {}: {source}; name another in {variable}", name.display())]
    NoCompiler { name: OsString, variable: &'static str, source: io::Error },
    #[error("unknown query {0}; try -show, --showme:compile or --showme:link")]
    UnknownQuery(String),
}

impl Language {
    /// The variables that can name the compiler, strongest first.
    fn variables(self) -> [&'static str; 3] {
        match self {
            Self::C => ["WEFT_CC", "OMPI_CC", "MPICH_CC"],
            Self::Cxx => ["WEFT_CXX", "OMPI_CXX", "MPICH_CXX"],
        }
    }

    /// The compiler's command, which may have several words, as `ccache gcc` has.
    fn compiler(self, chosen: Option<&str>) -> Vec<OsString> {
        let usual = match self {
            Self::C => "cc",
            Self::Cxx => "c++",
        };
        let from_variables = self.variables().into_iter().filter_map(|name| env::var(name).ok());
        let mut candidates = chosen.map(str::to_owned).into_iter().chain(from_variables);
        let command = candidates.find(|command| !command.trim().is_empty());
        command.as_deref().unwrap_or(usual).split_whitespace().map(OsString::from).collect()
    }
}

struct Wrapper {
    compiler: Vec<OsString>,
    include: PathBuf,
    lib: PathBuf,
    arguments: Vec<OsString>,
}

pub fn run(language: Language, words: &[OsString]) -> Outcome {
    let (mut query, mut compiler, mut arguments) = (None, None, Vec::new());
    for word in words {
        let text = word.to_str().unwrap_or_default();
        if let Some(name) = text.strip_prefix("-cc=").or(text.strip_prefix("-cxx=")) {
            compiler = Some(name);
        } else if is_query(text) {
            query = Some(text);
        } else {
            arguments.push(word.clone());
        }
    }
    let wrapper = Wrapper::new(language.compiler(compiler), arguments)?;
    if let Some(query) = query {
        writeln!(io::stdout(), "{}", wrapper.answer(query)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let command = wrapper.command(wrapper.links());
    let source = Command::new(&command[0]).args(&command[1..]).exec();
    Err(Error::NoCompiler { name: command[0].clone(), variable: language.variables()[0], source }
        .into())
}

fn is_query(word: &str) -> bool {
    let name = word.trim_start_matches('-').replace('_', "-");
    let known =
        ["show", "showme", "compile-info", "link-info", "show-compile-info", "show-link-info"];
    word.starts_with('-') && (known.contains(&name.as_str()) || name.starts_with("showme:"))
}

impl Wrapper {
    fn new(compiler: Vec<OsString>, arguments: Vec<OsString>) -> Result<Self, Error> {
        let own_path = env::current_exe().unwrap_or_default();
        let prefix = own_path.ancestors().nth(2).unwrap_or(Path::new("/"));
        let header = prefix.join("include/mpi.h");
        let library = prefix.join(format!("lib/lib{LIBRARY}.so"));
        if let Some(missing) = [header, library].into_iter().find(|file| !file.exists()) {
            return Err(Error::NotInstalled(missing));
        }
        Ok(Self { compiler, include: prefix.join("include"), lib: prefix.join("lib"), arguments })
    }

    fn compile_flags(&self) -> Vec<OsString> {
        vec![joined("-I", &self.include)]
    }

    fn link_flags(&self) -> Vec<OsString> {
        // New tags make it a path that `LD_LIBRARY_PATH` can override.
        let run_path = [joined("-Wl,-rpath,", &self.lib), "-Wl,--enable-new-dtags".into()];
        [&[joined("-L", &self.lib)], &run_path[..], &[joined("-l", LIBRARY)]].concat()
    }

    fn stops_early(&self) -> bool {
        self.arguments.iter().any(|word| STOP_BEFORE_LINKING.iter().any(|flag| word == flag))
    }

    /// With no file to work on, as in `mpicc -v`, a library would make the compiler try to link.
    fn links(&self) -> bool {
        let is_file = |word: &OsString| word == "-" || !word.as_encoded_bytes().starts_with(b"-");
        !self.stops_early() && self.arguments.iter().any(is_file)
    }

    fn command(&self, links: bool) -> Vec<OsString> {
        let link_flags = if links { self.link_flags() } else { Vec::new() };
        [&self.compiler[..], &self.compile_flags(), &self.arguments, &link_flags].concat()
    }

    fn answer(&self, query: &str) -> Result<String, Error> {
        let words = match query.trim_start_matches('-').replace('_', "-").as_str() {
            "show" | "showme" | "link-info" => self.command(!self.stops_early()),
            "compile-info" => self.command(false),
            "showme:compile" | "show-compile-info" => self.compile_flags(),
            "showme:link" | "show-link-info" => self.link_flags(),
            "showme:command" => self.compiler.clone(),
            "showme:incdirs" => vec![self.include.clone().into()],
            "showme:libdirs" => vec![self.lib.clone().into()],
            "showme:libs" => vec![LIBRARY.into()],
            // Meson takes the first number, and prefers whichever MPI has the higher one.
            "showme:version" => {
                return Ok(format!("MPI 5.0.0, Weft {}", env!("CARGO_PKG_VERSION")));
            }
            _ => return Err(Error::UnknownQuery(query.to_owned())),
        };
        Ok(words.iter().map(|word| quoted(&word.to_string_lossy())).collect::<Vec<_>>().join(" "))
    }
}

fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    [OsStr::new(flag), value.as_ref()].into_iter().collect()
}

/// Quotes a word in the one way that both shells and CMake read: `-I"/a b"`, `-Wl,"-rpath,/a b"`.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_+=/.,:@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    let flag = ["-I", "-L", "-Wl,"].into_iter().find(|flag| word.starts_with(flag)).unwrap_or("");
    let escape = |c| "\"\\$`".contains(c).then_some('\\').into_iter().chain(iter::once(c));
    format!("{flag}\"{}\"", word[flag.len()..].chars().flat_map(escape).collect::<String>())
}
