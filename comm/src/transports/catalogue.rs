//! Every parameter in the product, with its value.

use super::{Candidate, CoreParams, Error, candidate};
use weft_btl::Unusable;
use weft_mca::{Audit, FileParams, Parameter, Params, Selection, Setting, Settings};

/// The parameters of all that is not a transport.
const LAYERS: &[fn(&Settings) -> Vec<Parameter>] =
    &[CoreParams::describe, FileParams::describe, weft_pml::PmlParams::describe];

/// The transports, and the parameters that they and the layers above them declare.
pub struct Catalogue<'a> {
    settings: &'a Settings,
    core: CoreParams,
    pub transports: Vec<Candidate>,
    pub parameters: Vec<Parameter>,
}

impl<'a> Catalogue<'a> {
    /// Loads every plugin.
    pub fn whole(settings: &'a Settings) -> Result<Self, Error> {
        let mut catalogue = Self::linked(settings)?;
        catalogue.add_transports(|candidate| !candidate.is_linked());
        Ok(catalogue)
    }

    /// Loads only the plugins that some setting may be meant for.
    pub fn sufficient(settings: &'a Settings) -> Result<Self, Error> {
        let mut catalogue = Self::linked(settings)?;
        let unclaimed = weft_mca::has_unclaimed(settings, &catalogue.parameters);
        catalogue.add_transports(|c| !c.is_linked() && (unclaimed || is_tuned(c, settings)));
        Ok(catalogue)
    }

    fn linked(settings: &'a Settings) -> Result<Self, Error> {
        let core = CoreParams::read(settings)?;
        let transports = candidate::all(&core, settings);
        let parameters = LAYERS.iter().flat_map(|describe| describe(settings)).collect();
        let mut catalogue = Self { settings, core, transports, parameters };
        catalogue.add_transports(Candidate::is_linked);
        Ok(catalogue)
    }

    fn add_transports(&mut self, wanted: impl Fn(&Candidate) -> bool) {
        for candidate in self.transports.iter().filter(|candidate| wanted(candidate)) {
            let declared =
                candidate.provider().and_then(|provider| provider.parameters(self.settings));
            self.parameters.extend(declared.unwrap_or_default());
        }
    }

    /// Whether the `btl` parameter lets a job use this transport.
    pub fn selects(&self, candidate: &Candidate) -> bool {
        candidate.is_allowed(&self.core.btl)
    }

    /// The first mistake in the settings, or else what is doubtful about them.
    pub fn audit(&self) -> Result<Audit, Error> {
        let mut audit = Audit::new(self.settings, &self.parameters, |name| {
            let owner = self.transports.iter().find(|candidate| candidate.owns(name))?;
            Some(format!("{} is not available here: {}", owner.name(), owner.provider().err()?))
        })?;
        self.audit_btl(&mut audit)?;
        self.audit_pml(&mut audit)?;
        self.audit_component_path(&mut audit);
        self.check_transports()?;
        Ok(audit)
    }

    fn audit_btl(&self, audit: &mut Audit) -> Result<(), weft_mca::Error> {
        let (Some(setting), selection) = (self.setting("btl"), &self.core.btl) else {
            return Ok(());
        };
        let known: Vec<_> = self.transports.iter().flat_map(Candidate::names).collect();
        audit.note_selection("btl", setting, selection, &known)?;
        if matches!(selection, Selection::Except(_)) && !selection.allows(&["self"]) {
            audit.warn(setting, "self is used all the same, since a rank must reach itself");
        }
        Ok(())
    }

    fn audit_pml(&self, audit: &mut Audit) -> Result<(), weft_mca::Error> {
        let (Some(setting), selection) = (self.setting("pml"), &self.core.pml) else {
            return Ok(());
        };
        if matches!(selection, Selection::Except(_)) && !selection.allows(&["ob1"]) {
            return Err(weft_mca::Error::invalid(setting, "ob1 is the only pml, so it must stay"));
        }
        audit.note_selection("pml", setting, selection, &["ob1"])
    }

    fn audit_component_path(&self, audit: &mut Audit) {
        let Some(setting) = self.setting("mca_base_component_path") else { return };
        for directory in &self.core.component_path.0 {
            if let Err(error) = self.settings.locate(directory).read_dir() {
                audit.warn(setting, format!("cannot read {}: {error}", directory.display()));
            }
        }
    }

    /// Lets each selected transport refuse a combination of the values that it was given.
    fn check_transports(&self) -> Result<(), Error> {
        let relevant =
            |c: &&Candidate| self.selects(c) && (c.is_linked() || is_tuned(c, self.settings));
        for candidate in self.transports.iter().filter(relevant) {
            let verdict = candidate.provider().and_then(|provider| provider.check(self.settings));
            if let Err(Unusable::Misconfigured(reason)) = verdict {
                return Err(Error::Misconfigured {
                    component: candidate.name().to_owned(),
                    reason,
                });
            }
        }
        Ok(())
    }

    fn setting(&self, name: &str) -> Option<&Setting> {
        self.parameters.iter().find(|p| p.declaration.name == name)?.setting.as_ref()
    }
}

fn is_tuned(candidate: &Candidate, settings: &Settings) -> bool {
    settings.iter().any(|setting| candidate.owns(setting.name()))
}
