//! The transports that a job could use: those linked in, and the plugins on the component path.

use super::CoreParams;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use weft_btl::plugin::Plugin;
use weft_btl::{Linked, Provider, Unusable};
use weft_mca::{Selection, Settings};

pub const OPENIB: &str = "openib";

const LINKED: &[&dyn Provider] = &[
    &Linked::<weft_btl_self::Loopback>::PROVIDER,
    &Linked::<weft_btl_sm::SharedMemory>::PROVIDER,
    &Linked::<weft_btl_tcp::Tcp>::PROVIDER,
    #[cfg(feature = "openib")]
    &Linked::<weft_btl_openib::Openib>::PROVIDER,
];

/// A transport that is known by name. A plugin is loaded only when more is asked of it.
pub struct Candidate(Kind);

enum Kind {
    Linked(&'static dyn Provider),
    File {
        name: String,
        path: PathBuf,
        plugin: OnceCell<Result<Plugin, Unusable>>,
    },
    /// A plugin that is part of Weft, but not of this installation.
    Missing(&'static str),
}

/// Every candidate, in the same order on each rank that has the same plugins.
pub(super) fn all(core: &CoreParams, settings: &Settings) -> Vec<Candidate> {
    let mut all: Vec<_> =
        LINKED.iter().map(|&provider| Candidate(Kind::Linked(provider))).collect();
    let directories = directories(core, settings);
    let plugins = directories.iter().flat_map(|directory| plugins_in(directory));
    for candidate in plugins.chain([Candidate(Kind::Missing(OPENIB))]) {
        if !all.iter().any(|earlier| earlier.names().contains(&candidate.name())) {
            all.push(candidate);
        }
    }
    all
}

fn directories(core: &CoreParams, settings: &Settings) -> Vec<PathBuf> {
    match core.component_path.0.as_slice() {
        [] => settings.installation().map(|prefix| prefix.join("lib/weft")).into_iter().collect(),
        named => named.iter().map(|directory| settings.locate(directory)).collect(),
    }
}

fn plugins_in(directory: &Path) -> impl Iterator<Item = Candidate> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths.into_iter().filter_map(|path| {
        let name = path.file_name()?.to_str()?.strip_prefix("mca_btl_")?.strip_suffix(".so")?;
        Some(Candidate(Kind::File { name: name.to_owned(), path, plugin: OnceCell::new() }))
    })
}

impl Candidate {
    pub fn name(&self) -> &str {
        match &self.0 {
            Kind::Linked(provider) => provider.name(),
            Kind::File { name, .. } => name,
            Kind::Missing(name) => name,
        }
    }

    /// Its name, then the others that select it.
    pub fn names(&self) -> Vec<&str> {
        let aliases = if let Kind::Linked(provider) = self.0 { provider.aliases() } else { &[] };
        [&[self.name()], aliases].concat()
    }

    /// A plugin's file.
    pub fn path(&self) -> Option<&Path> {
        if let Kind::File { path, .. } = &self.0 { Some(path) } else { None }
    }

    pub fn provider(&self) -> Result<&dyn Provider, Unusable> {
        match &self.0 {
            Kind::Linked(provider) => Ok(*provider),
            Kind::File { name, path, plugin } => match plugin.get_or_init(|| load(name, path)) {
                Ok(plugin) => Ok(plugin),
                Err(unusable) => Err(unusable.clone()),
            },
            Kind::Missing(name) => Err(Unusable::Absent(format!(
                "mca_btl_{name}.so is not on mca_base_component_path (by default, the installation's lib/weft)"
            ))),
        }
    }

    pub(super) fn is_linked(&self) -> bool {
        matches!(self.0, Kind::Linked(_))
    }

    pub(super) fn is_allowed(&self, selection: &Selection) -> bool {
        self.name() == "self" || selection.allows(&self.names())
    }

    /// Whether `parameter` begins with `btl_`, this transport's name and `_`.
    pub fn owns(&self, parameter: &str) -> bool {
        let rest = parameter.strip_prefix("btl_").and_then(|rest| rest.strip_prefix(self.name()));
        rest.is_some_and(|rest| rest.starts_with('_'))
    }
}

fn load(name: &str, path: &Path) -> Result<Plugin, Unusable> {
    let absent = |reason| Unusable::Absent(format!("cannot load {}: {reason}", path.display()));
    // SAFETY: the directory is the installation's own or one that the user named for plugins.
    let plugin = unsafe { Plugin::load(path) }.map_err(|error| absent(error.to_string()))?;
    match plugin.name() {
        own if own == name => Ok(plugin),
        own => Err(absent(format!("it holds {own}, so it must be called mca_btl_{own}.so"))),
    }
}
