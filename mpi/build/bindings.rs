//! Finds the Rust function behind each MPI function.
//!
//! A top-level `pub fn mpi_type_vector` in any module implements `MPI_Type_vector`, and also
//! `MPI_Type_vector_c` unless there is an `mpi_type_vector_c`.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::table::{Abi, Function};

/// Maps a function's name in lower case, without `mpi_`, to its path in the crate.
#[derive(Default)]
pub struct Bindings(BTreeMap<String, String>);

impl Bindings {
    pub fn find(source: &Path) -> io::Result<Self> {
        let mut bindings = Self::default();
        bindings.scan(&source.join("lib.rs"), source, "crate")?;
        Ok(bindings)
    }

    fn scan(&mut self, file: &Path, children: &Path, module: &str) -> io::Result<()> {
        for line in fs::read_to_string(file)?.lines() {
            let item = line.trim_start_matches("pub(crate) ").trim_start_matches("pub ");
            if let Some(child) = item.strip_prefix("mod ").and_then(|rest| rest.strip_suffix(';')) {
                let folder = children.join(child);
                let flat = folder.with_extension("rs");
                let file = if flat.exists() { flat } else { folder.join("mod.rs") };
                self.scan(&file, &folder, &format!("{module}::{child}"))?;
            } else if let Some(rest) = item.trim_start_matches("unsafe ").strip_prefix("fn mpi_") {
                let name = rest.split(['(', '<']).next().unwrap_or(rest);
                let earlier = self.0.insert(name.to_owned(), format!("{module}::mpi_{name}"));
                assert_eq!(earlier, None, "{module}::mpi_{name} is written twice");
            }
        }
        Ok(())
    }

    /// Refuses a misspelt binding, which would otherwise leave its function unsupported.
    pub fn check_against(&self, abi: &Abi) {
        for (name, path) in &self.0 {
            let known = abi.functions().any(|function| function.name.eq_ignore_ascii_case(name));
            assert!(known, "{path} is named after no function in abi/functions.txt");
        }
    }

    pub fn path(&self, function: &Function) -> Option<&str> {
        match function.name.rsplit_once('_') {
            Some((_, "toint")) => Some("crate::integers::to_int"),
            Some((_, "fromint")) => Some("crate::integers::from_int"),
            _ => [&function.name, function.family()]
                .into_iter()
                .find_map(|name| self.0.get(&name.to_lowercase()))
                .map(String::as_str),
        }
    }
}
