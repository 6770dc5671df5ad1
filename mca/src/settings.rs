//! Everything that the sources say, as text and in order of strength.

use crate::{Declaration, Setting, Source};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What every source says. The default says nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// Strongest first. Those from one place are next to each other.
    all: Vec<Setting>,
    /// The variables that `-x` lines in files ask the launcher to set.
    pub(crate) exports: Vec<(String, String)>,
    pub(crate) context: Context,
}

/// What a launcher hands to its ranks, so that they arrive at the same settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Context {
    pub command_line: Vec<(String, String)>,
    /// What relative file names start from. Empty means the working directory.
    pub directory: String,
    pub installation: Option<String>,
    /// The files and variables that the launcher has given its warnings about.
    pub checked: BTreeSet<String>,
}

impl Settings {
    /// These settings alone, as if made through the API. No file or variable is read.
    pub fn from_pairs<N: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let mut settings = Self::default();
        for (name, value) in pairs {
            settings.set(name.as_ref(), value.as_ref());
        }
        settings
    }

    /// Sets a parameter through the API, which only the override file beats.
    pub fn set(&mut self, name: &str, value: &str) {
        self.all.retain(|old| old.origin.source != Source::Api || old.name() != name);
        self.add([Setting::new(Source::Api, name, value)]);
    }

    /// Every setting, strongest first, whether or not it is beaten or even known.
    pub fn iter(&self) -> impl Iterator<Item = &Setting> {
        self.all.iter()
    }

    /// The settings of one parameter, under any of its names, strongest first.
    pub fn of(&self, declaration: &Declaration) -> impl Iterator<Item = &Setting> {
        self.iter().filter(|setting| declaration.answers_to(setting.name()))
    }

    /// The directory that holds the installation's `bin`, `etc` and `lib`, if there is one.
    pub fn installation(&self) -> Option<&Path> {
        self.context.installation.as_deref().map(Path::new)
    }

    /// Where a file that a setting names is: a relative path starts where the job was launched.
    pub fn locate(&self, path: &Path) -> PathBuf {
        Path::new(&self.context.directory).join(path)
    }

    /// Whether the launcher saw this setting, and so has given any warning that it deserves.
    pub fn launcher_saw(&self, setting: &Setting) -> bool {
        self.context.checked.contains(&setting.origin.place())
    }

    /// Adds settings below those already here from the same kind of source.
    pub(crate) fn add(&mut self, settings: impl IntoIterator<Item = Setting>) {
        self.all.extend(settings);
        self.all.sort_by_key(|setting| setting.origin.source);
    }
}
