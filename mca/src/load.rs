//! Gathers settings from the command line, the environment and the files.

use crate::file::Export;
use crate::settings::Context;
use crate::{Error, PathList, Setting, Settings, Source, file, installation, preset};
use std::collections::BTreeMap;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// The variable through which a launcher hands its [`Context`] to the ranks.
const HANDOFF: &str = "WEFT_LAUNCH_PARAMS";
const TUNE_FILES: &str = "mca_base_envar_file_prefix";

crate::params! {
    /// The parameters that say where the others are read from, and what the ranks inherit.
    pub struct FileParams in "mca_base" {
        /// Files to read in place of the user's and the installed one; the leftmost wins. `none`
        /// reads neither. The override file is always read.
        #[mca(level = 2, deprecated_synonym = "mca_param_files")]
        param_files: PathList = PathList::default(),
        /// Tune files, as `--tune` names them; the leftmost wins.
        #[mca(level = 3, synonym = "mca_base_param_file_prefix")]
        envar_file_prefix: PathList = PathList::default(),
        /// Variables for `weft run` to give the ranks, as `-x` does: `NAME=VALUE;NAME`.
        #[mca(level = 3)]
        env_list: String = String::new(),
        /// What separates the variables in `mca_base_env_list`.
        #[mca(level = 3)]
        env_list_delimiter: String = ";".to_owned(),
        /// Give no warning when the override file beats another setting.
        #[mca(level = 3)]
        suppress_override_warning: bool = false,
    }
}

type Variables = BTreeMap<String, String>;

impl Settings {
    /// Reads every source, as a rank does.
    pub fn load() -> Result<Self, Error> {
        preset::read().gather_as_rank(&own_variables())
    }

    /// The same, for a rank whose environment is `variables` and that has preset nothing.
    pub fn load_in(variables: Variables) -> Result<Self, Error> {
        Self::default().gather_as_rank(&variables)
    }

    fn gather_as_rank(self, variables: &Variables) -> Result<Self, Error> {
        let handed = variables.get(HANDOFF).map(|text| serde_json::from_str(text)).transpose();
        let context = handed.map_err(|error| Error::Unreadable {
            path: format!("${HANDOFF}"),
            reason: format!("{error}; only `weft run` should set this variable"),
        })?;
        self.gather(context.unwrap_or_default(), variables)
    }

    /// Reads every source, as a launcher does that was given `--mca` pairs and `--tune` files.
    pub fn for_launch(mca: Vec<(String, String)>, tune: Vec<String>) -> Result<Self, Error> {
        Self::for_launch_in(own_variables(), mca, tune)
    }

    /// The same, for a launcher whose environment is `variables`.
    pub fn for_launch_in(
        variables: Variables,
        mut mca: Vec<(String, String)>,
        tune: Vec<String>,
    ) -> Result<Self, Error> {
        if !tune.is_empty() {
            mca.push((TUNE_FILES.to_owned(), tune.join(",")));
        }
        let directory = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
        Self::default()
            .gather(Context { command_line: mca, directory, ..Context::default() }, &variables)
    }

    /// The variables that give ranks these same settings. The ranks take it that the launcher has
    /// given the warnings about them.
    pub fn environment(&self) -> Vec<(String, String)> {
        let checked = self.iter().map(|setting| setting.origin.place()).collect();
        let context = Context { checked, ..self.context.clone() };
        let handoff = serde_json::to_string(&context).expect("strings always serialize");
        self.exports.iter().cloned().chain([(HANDOFF.to_owned(), handoff)]).collect()
    }

    fn gather(mut self, mut context: Context, variables: &Variables) -> Result<Self, Error> {
        let found = || Some(installation::find()?.to_string_lossy().into_owned());
        let chosen = variables.get("WEFT_PREFIX").filter(|prefix| !prefix.is_empty()).cloned();
        context.installation = chosen.or_else(found).or(context.installation);

        let given = context.command_line.iter();
        self.add(given.map(|(name, value)| Setting::new(Source::CommandLine, name, value)));
        self.add(in_environment(variables, Source::WeftEnvironment));
        self.add(in_environment(variables, Source::OmpiEnvironment));
        self.context = context;
        self.read_files(variables)?;
        Ok(self)
    }

    /// Reads the files strongest first, so that each may say which weaker ones to read.
    fn read_files(&mut self, variables: &Variables) -> Result<(), Error> {
        let etc = self.installation().map(|prefix| prefix.join("etc"));
        let home = variables.get("HOME").map(Path::new).filter(|home| home.is_absolute());
        let mut loader = Loader { settings: self, variables };
        loader.usual(etc.as_deref(), "weft-mca-params-override.conf", Source::OverrideFile)?;

        let tune = FileParams::read(loader.settings)?.envar_file_prefix;
        loader.named(&tune, Source::TuneFile)?;
        match FileParams::read(loader.settings)?.param_files {
            PathList(files) if files.is_empty() => {
                loader.usual(home, ".weft/mca-params.conf", Source::UserFile)?;
                loader.usual(home, ".openmpi/mca-params.conf", Source::UserFile)?;
                loader.usual(etc.as_deref(), "weft-mca-params.conf", Source::InstalledFile)?;
            }
            PathList(files) if files == [Path::new("none")] => {}
            files => loader.named(&files, Source::UserFile)?,
        }
        loader.export_env_list()
    }
}

struct Loader<'a> {
    settings: &'a mut Settings,
    variables: &'a Variables,
}

impl Loader<'_> {
    /// Reads a file that need not exist.
    fn usual(&mut self, directory: Option<&Path>, name: &str, source: Source) -> Result<(), Error> {
        let path = directory.map(|directory| directory.join(name)).filter(|path| path.exists());
        path.map_or(Ok(()), |path| self.read(&path, source))
    }

    /// Reads files that the user named, which must exist.
    fn named(&mut self, files: &PathList, source: Source) -> Result<(), Error> {
        files.0.iter().try_for_each(|path| self.read(&self.settings.locate(path), source))
    }

    fn read(&mut self, path: &Path, source: Source) -> Result<(), Error> {
        if path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo()) {
            let reason = "it is a pipe, and each rank reads it again; save it as a file".to_owned();
            return Err(Error::Unreadable { path: path.display().to_string(), reason });
        }
        let contents = file::read(path, source)?;
        self.settings.add(contents.settings);
        // A file is weaker than those before it, so its variables are set first.
        self.settings.exports.splice(..0, with_values(contents.exports, self.variables));
        Ok(())
    }

    fn export_env_list(&mut self) -> Result<(), Error> {
        let FileParams { env_list, env_list_delimiter, .. } = FileParams::read(self.settings)?;
        let items = env_list.split(|c| env_list_delimiter.contains(c)).map(str::trim);
        let exports = items.filter(|item| !item.is_empty()).map(Export::new).collect();
        self.settings.exports.extend(with_values(exports, self.variables));
        Ok(())
    }
}

/// Gives the launcher's own value to each export that has none.
fn with_values(
    exports: Vec<Export>,
    variables: &Variables,
) -> impl Iterator<Item = (String, String)> {
    exports.into_iter().filter_map(|Export { name, value }| {
        let value = value.or_else(|| variables.get(&name).cloned())?;
        Some((name, value))
    })
}

fn own_variables() -> Variables {
    let text = |string: std::ffi::OsString| string.to_string_lossy().into_owned();
    std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
}

fn in_environment(variables: &Variables, source: Source) -> impl Iterator<Item = Setting> {
    variables.iter().filter_map(move |(variable, value)| {
        Some(Setting::new(source, variable.strip_prefix(source.variable_prefix()?)?, value))
    })
}
