//! Settings, from real files and variables to typed values.

mod audit;
mod files;
mod properties;
mod sources;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;
use weft_mca::{ByteSize, Error, Settings};

weft_mca::enumeration! {
    pub enum Mtu {
        Small = 1 => "256B" | "256",
        Large = 5 => "4k",
    }
}

weft_mca::params! {
    #[derive(PartialEq)]
    pub struct Pipe in "btl_pipe" | "btl_tube" {
        /// A size.
        #[mca(level = 2, range = 128..=1 << 30, deprecated_synonym = "btl_pipe_short_limit")]
        eager_limit: ByteSize = ByteSize::kib(4),
        /// A number.
        links: u32 = 1,
        /// A list.
        if_include: Vec<String> = Vec::new(),
        /// A boolean.
        #[mca(deprecated)]
        use_nagle: bool = false,
        /// An enumeration that may be left open.
        mtu: Option<Mtu> = None,
        /// A string.
        label: String = String::new(),
    }
}

/// A home directory, an installation and an environment, all empty at first.
struct Site {
    root: tempfile::TempDir,
    variables: BTreeMap<String, String>,
}

impl Site {
    fn new() -> Self {
        let mut site = Self { root: tempfile::tempdir().unwrap(), variables: BTreeMap::new() };
        site.export("HOME", &site.path("home"));
        site.export("WEFT_PREFIX", &site.path("prefix"));
        site
    }

    fn path(&self, name: &str) -> String {
        self.root.path().join(name).to_str().unwrap().to_owned()
    }

    fn export(&mut self, name: &str, value: &str) {
        self.variables.insert(name.to_owned(), value.to_owned());
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = PathBuf::from(self.path(name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self.path(name)
    }

    /// The settings of a launcher that is given these flags.
    fn launch(&self, mca: &[(&str, &str)], tune: &[&str]) -> Result<Settings, Error> {
        let mca = mca.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let tune = tune.iter().map(|name| self.path(name)).collect();
        Settings::for_launch_in(self.variables.clone(), mca, tune)
    }

    /// The settings of a rank that this launcher starts.
    fn rank_of(&self, launcher: &Settings) -> Result<Settings, Error> {
        Settings::load_in(
            self.variables.clone().into_iter().chain(launcher.environment()).collect(),
        )
    }

    fn load(&self) -> Result<Settings, Error> {
        Settings::load_in(self.variables.clone())
    }
}

/// The settings that one file gives.
fn read_file(name: &str, contents: impl AsRef<[u8]>) -> Result<Settings, Error> {
    let site = Site::new();
    site.write(name, contents);
    site.launch(&[], &[name])
}
