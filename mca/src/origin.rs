//! Where a value came from.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The kinds of place in which a parameter can be set, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    OverrideFile,
    Api,
    CommandLine,
    WeftEnvironment,
    OmpiEnvironment,
    TuneFile,
    /// The user's own file, or one that `mca_base_param_files` names.
    UserFile,
    InstalledFile,
}

impl Source {
    /// What the names of this source's environment variables begin with.
    pub fn variable_prefix(self) -> Option<&'static str> {
        match self {
            Self::WeftEnvironment => Some("WEFT_MCA_"),
            Self::OmpiEnvironment => Some("OMPI_MCA_"),
            _ => None,
        }
    }
}

/// The exact place in which a value was set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub source: Source,
    /// The name that was written there, which may be a synonym.
    pub name: String,
    /// The path and line number, where the source is a file.
    pub file: Option<(String, usize)>,
}

impl Origin {
    /// Whether both lie in one file, one family of variables or one command line.
    pub(crate) fn shares_place_with(&self, other: &Self) -> bool {
        self.source == other.source && self.path() == other.path()
    }

    /// The file, the variable or the kind of source.
    pub(crate) fn place(&self) -> String {
        self.path().map_or_else(|| self.to_string(), str::to_owned)
    }

    fn path(&self) -> Option<&str> {
        self.file.as_ref().map(|(path, _)| path.as_str())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.source.variable_prefix()) {
            (Some((path, line)), _) => write!(f, "file ({path}:{line})"),
            (_, Some(prefix)) => write!(f, "environment ({prefix}{})", self.name),
            _ if self.source == Source::Api => f.write_str("API"),
            _ => f.write_str("command line"),
        }
    }
}

/// One value as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub value: String,
    pub origin: Origin,
}

impl Setting {
    pub(crate) fn new(source: Source, name: &str, value: &str) -> Self {
        let origin = Origin { source, name: name.to_owned(), file: None };
        Self { value: value.trim().to_owned(), origin }
    }

    /// The name that it was written under.
    pub fn name(&self) -> &str {
        &self.origin.name
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, value) = (abridged(self.name()), abridged(&self.value));
        write!(f, "{} = {value:?} from {}", name.escape_debug(), self.origin)
    }
}

/// As much of `text` as belongs in a message.
pub(crate) fn abridged(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
