//! Finds the Rust function behind each MPI function.
//!
//! A top-level `pub fn mpi_type_vector` in any module implements `MPI_Type_vector`, and also
//! `MPI_Type_vector_c` unless there is an `mpi_type_vector_c`. So does a `pub use` under that name.
//! A binding in `coll` also implements the non-blocking twin, and is told the form last.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::table::{Abi, Function};

/// The parameter types that stand for several C arguments in a row.
const COMPOSITES: [(&str, usize); 6] = [
    (": Buffer", 3),
    (": Data", 3),
    (": Requests", 2),
    (": Side", 3),
    (": VariedSide", 4),
    (": Ends", 2),
];

#[derive(Clone)]
pub struct Binding {
    pub path: String,
    /// How many C arguments each parameter takes.
    pub widths: Vec<usize>,
}

impl Binding {
    pub fn is_collective(&self) -> bool {
        self.path.starts_with("crate::coll::")
    }
}

/// By the function's name in lower case, without `mpi_`.
#[derive(Default)]
pub struct Bindings(BTreeMap<String, Binding>);

/// `text` follows the opening parenthesis of a function's parameters.
fn widths(text: &str) -> Vec<usize> {
    let list = text.split(" -> ").next().unwrap_or_default().trim_end_matches(')');
    let width = |parameter: &str| COMPOSITES.iter().find(|(kind, _)| parameter.ends_with(kind));
    let parameters = list.split(',').filter(|parameter| parameter.contains(": "));
    parameters.map(|parameter| width(parameter).map_or(1, |(_, width)| *width)).collect()
}

impl Bindings {
    pub fn find(source: &Path) -> io::Result<Self> {
        let mut bindings = Self::default();
        bindings.scan(&source.join("lib.rs"), source, "crate")?;
        Ok(bindings)
    }

    fn scan(&mut self, file: &Path, children: &Path, module: &str) -> io::Result<()> {
        let text = fs::read_to_string(file)?;
        let public = |start: &'static str| text.split(start).skip(1);
        for rest in public("\npub fn mpi_").chain(public("\npub unsafe fn mpi_")) {
            let (name, rest) = rest.split_once('(').expect("a function has parameters");
            let binding = Binding { path: format!("{module}::mpi_{name}"), widths: widths(rest) };
            assert!(self.0.insert(name.into(), binding).is_none(), "mpi_{name} is written twice");
        }
        for line in public("\npub use self::mpi_").filter_map(|rest| rest.split(';').next()) {
            let (original, name) = line.split_once(" as mpi_").expect("an alias has a name");
            let widths = self.0[original].widths.clone();
            self.0.insert(name.into(), Binding { path: format!("{module}::mpi_{name}"), widths });
        }
        let declared = |line| str::strip_prefix(line, "mod ")?.strip_suffix(';');
        for child in text.lines().map(|line| line.trim_start_matches("pub ")).filter_map(declared) {
            let folder = children.join(child);
            let flat = folder.with_extension("rs");
            let file = if flat.exists() { flat } else { folder.join("mod.rs") };
            self.scan(&file, &folder, &format!("{module}::{child}"))?;
        }
        Ok(())
    }

    /// Refuses a misspelt binding, which would otherwise leave its function unsupported.
    pub fn check_against(&self, abi: &Abi) {
        for (name, Binding { path, .. }) in &self.0 {
            let known = abi.functions().any(|function| function.name.eq_ignore_ascii_case(name));
            assert!(known, "{path} is named after no function in abi/functions.txt");
        }
    }

    pub fn of(&self, function: &Function) -> Option<Binding> {
        let generic = |name| Binding { path: format!("crate::integers::{name}"), widths: vec![1] };
        match function.name.rsplit_once('_') {
            Some((_, "toint")) => Some(generic("to_int")),
            Some((_, "fromint")) => Some(generic("from_int")),
            _ => [&function.name, function.family()]
                .into_iter()
                .find_map(|name| self.0.get(&name.to_lowercase()).cloned())
                .or_else(|| self.blocking_twin(function)),
        }
    }

    fn blocking_twin(&self, function: &Function) -> Option<Binding> {
        let twin = self.0.get(&function.family().strip_prefix('I')?.to_lowercase())?;
        twin.is_collective().then(|| twin.clone())
    }
}
