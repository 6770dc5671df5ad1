//! Holds every setting against every declaration, so that none is silently ignored.

use crate::{Error, FileParams, Parameter, Params, Selection, Setting, Settings, Source, open_mpi};
use serde::Serialize;
use std::collections::HashSet;
use std::fmt;

/// Past this many unknown names, the rest are only counted.
const MAX_UNKNOWN: usize = 100;

/// What is doubtful about a job's settings, short of an error.
#[derive(Debug, Default)]
pub struct Audit {
    pub warnings: Vec<Remark>,
    /// Settings that mean nothing here and deserve no warning, such as those for Open MPI alone.
    pub passed_over: Vec<Remark>,
}

/// Something said about one setting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Remark {
    pub setting: Setting,
    pub text: String,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.setting, self.text)
    }
}

impl Audit {
    /// Checks `settings` against the parameters that they were resolved into.
    ///
    /// `excuse` may say why a name that none of those has is no mistake.
    pub fn new(
        settings: &Settings,
        parameters: &[Parameter],
        excuse: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        if let Some(error) = parameters.iter().find_map(|parameter| parameter.error.clone()) {
            return Err(error);
        }
        let mut audit = Self::default();
        let tell_of_overrides = !FileParams::read(settings)?.suppress_override_warning;
        for parameter in parameters {
            audit.note_deprecations(settings, parameter);
            if tell_of_overrides {
                audit.note_override(settings, parameter);
            }
        }
        audit.note_late_file_lists(settings);
        audit.note_undeclared(settings, parameters, excuse);
        Ok(audit)
    }

    pub fn warn(&mut self, setting: &Setting, text: impl Into<String>) {
        self.warnings.push(Remark { setting: setting.clone(), text: text.into() });
    }

    fn pass_over(&mut self, setting: &Setting, text: impl Into<String>) {
        self.passed_over.push(Remark { setting: setting.clone(), text: text.into() });
    }

    /// Checks the names in `selection`, which `setting` gave for `framework`.
    ///
    /// Including a component that does not exist is an error, and excluding one is a warning.
    pub fn note_selection(
        &mut self,
        framework: &str,
        setting: &Setting,
        selection: &Selection,
        known: &[&str],
    ) -> Result<(), Error> {
        let unknown = selection.names().iter().filter(|name| !known.contains(&name.as_str()));
        let (foreign, wrong): (Vec<_>, Vec<_>) =
            unknown.map(String::as_str).partition(|name| open_mpi::has_component(framework, name));
        if !foreign.is_empty() {
            self.pass_over(setting, format!("only Open MPI has {}", foreign.join(", ")));
        }
        let Some(name) = wrong.first() else { return Ok(()) };
        let text =
            format!("there is no {framework} {name:?}; the choices are {}", known.join(", "));
        if selection.demands(&wrong) {
            return Err(Error::invalid(setting, text));
        }
        self.warn(setting, text);
        Ok(())
    }

    fn note_deprecations(&mut self, settings: &Settings, parameter: &Parameter) {
        let declaration = &parameter.declaration;
        let mut told = HashSet::new();
        for setting in settings.of(declaration).filter(|setting| told.insert(setting.name())) {
            let mut synonyms = declaration.synonyms.iter();
            if declaration.deprecated {
                self.warn(setting, "this parameter is deprecated and has no replacement");
            } else if synonyms.any(|synonym| synonym.deprecated && synonym.name == setting.name()) {
                self.warn(setting, format!("this name is deprecated; use {}", declaration.name));
            }
        }
    }

    fn note_override(&mut self, settings: &Settings, parameter: &Parameter) {
        let is_override = |setting: &&Setting| setting.origin.source == Source::OverrideFile;
        let Some(winner) = parameter.setting.as_ref().filter(is_override) else { return };
        let beaten = settings.of(&parameter.declaration).find(|setting| !is_override(setting));
        if let Some(beaten) = beaten.filter(|beaten| beaten.value != winner.value) {
            self.warn(beaten, format!("ignored, since this site overrides it with {winner}"));
        }
    }

    /// A list of files cannot come from those files, or from weaker ones.
    fn note_late_file_lists(&mut self, settings: &Settings) {
        for Parameter { declaration, setting, .. } in FileParams::describe(settings) {
            let too_late = match declaration.name.as_str() {
                "mca_base_envar_file_prefix" => Source::TuneFile,
                "mca_base_param_files" => Source::UserFile,
                _ => continue,
            };
            if let Some(setting) = setting.filter(|setting| setting.origin.source >= too_late) {
                self.warn(&setting, "ignored in this file; set it by --mca or in the environment");
            }
        }
    }

    fn note_undeclared(
        &mut self,
        settings: &Settings,
        parameters: &[Parameter],
        excuse: impl Fn(&str) -> Option<String>,
    ) {
        let mut told = HashSet::new();
        let mut unknown = Vec::new();
        for setting in
            undeclared(settings, parameters).filter(|setting| told.insert(setting.name()))
        {
            match excuse(setting.name()) {
                Some(reason) => self.pass_over(setting, reason),
                None if is_foreign(setting.name(), parameters) => {
                    self.pass_over(setting, "only Open MPI has this parameter");
                }
                None => unknown.push(setting),
            }
        }
        for setting in unknown.iter().take(MAX_UNKNOWN) {
            let nearest = nearest(setting.name(), parameters);
            self.warn(setting, format!("there is no such parameter; the nearest is {nearest}"));
        }
        if let Some([next, rest @ ..]) = unknown.get(MAX_UNKNOWN..) {
            self.warn(next, format!("this name and {} more are unknown too", rest.len()));
        }
    }
}

/// Whether a setting may be meant for a component that has yet to add to `parameters`.
pub fn has_unclaimed(settings: &Settings, parameters: &[Parameter]) -> bool {
    undeclared(settings, parameters).any(|setting| {
        // Open MPI files `leave_pinned` under `mpi` and `opal`, though it is a transport's concern.
        setting.name().ends_with("_leave_pinned") || !is_foreign(setting.name(), parameters)
    })
}

fn undeclared<'a>(
    settings: &'a Settings,
    parameters: &'a [Parameter],
) -> impl Iterator<Item = &'a Setting> {
    settings.iter().filter(|setting| {
        !parameters.iter().any(|parameter| parameter.declaration.answers_to(setting.name()))
    })
}

fn names(parameters: &[Parameter]) -> impl Iterator<Item = &str> {
    parameters.iter().flat_map(|parameter| parameter.declaration.names())
}

/// Under a family of Open MPI's, a name that is all but one of ours is still a typing error.
fn is_foreign(name: &str, parameters: &[Parameter]) -> bool {
    let family = name.split_inclusive('_').next().unwrap_or_default();
    let is_near = |own: &str| {
        own.starts_with(family)
            && own.len().abs_diff(name.len()) <= 1
            && strsim::osa_distance(own, name) <= 1
    };
    open_mpi::has_parameter(name) || open_mpi::has_family(name) && !names(parameters).any(is_near)
}

fn nearest<'a>(name: &str, parameters: &'a [Parameter]) -> &'a str {
    let name: String = name.to_lowercase().chars().take(100).collect();
    names(parameters).min_by_key(|own| strsim::osa_distance(own, &name)).unwrap_or_default()
}
