//! What `weft info` has found, before it is given a format. As JSON it is printed as it stands.

use serde::Serialize;
use std::error::Error;
use weft_btl::{Device, Job, Unusable};
use weft_comm::transports::{Candidate, Catalogue};
use weft_mca::{Declaration, Origin, Parameter, Remark, Setting, Settings};

/// What was asked for.
pub struct Scope {
    pub summary: bool,
    /// Frameworks and components, either of which may be `all`. Empty means all.
    pub components: Vec<(String, String)>,
    /// 0 shows no parameter.
    pub level: u8,
    pub changed: bool,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Option<Summary>,
    pub transports: Vec<Transport>,
    pub parameters: Vec<Entry>,
    /// How many more parameters a higher level would show.
    #[serde(skip)]
    pub above_level: usize,
    pub passed_over: Vec<Remark>,
}

#[derive(Serialize)]
pub struct Summary {
    pub version: &'static str,
    pub plugin_interface: u32,
    pub prefix: Option<String>,
}

#[derive(Serialize)]
pub struct Transport {
    pub name: String,
    /// The file, if it is not linked in.
    pub plugin: Option<String>,
    /// Whether the `btl` parameter lets a job use it.
    pub selected: bool,
    pub usable: bool,
    /// Why it is not usable.
    pub reason: Option<String>,
    pub devices: Vec<Device>,
}

#[derive(Serialize)]
pub struct Entry {
    pub framework: String,
    pub component: String,
    #[serde(flatten)]
    pub declaration: Declaration,
    #[serde(rename = "type")]
    pub type_name: String,
    pub choices: Vec<(i64, String)>,
    pub default: String,
    pub value: String,
    /// `origin` in words.
    pub source: String,
    pub origin: Option<Origin>,
    /// The weaker settings that lost.
    pub beats: Vec<Setting>,
}

impl Report {
    pub fn new(
        catalogue: &Catalogue,
        settings: &Settings,
        scope: &Scope,
    ) -> Result<Self, Box<dyn Error>> {
        let entry = |parameter| Entry::new(parameter, catalogue, settings);
        let mut entries: Vec<_> = catalogue.parameters.iter().map(entry).collect();
        entries.sort_by(|a, b| a.owner().cmp(&b.owner()));
        scope.check(catalogue, &entries)?;

        let transports = catalogue.transports.iter().filter(|c| scope.has("btl", &c.names()));
        let chosen: Vec<_> = transports.collect();
        entries.retain(|entry| {
            let (framework, component) = entry.owner();
            let is_chosen = framework == "btl" && chosen.iter().any(|c| c.name() == component);
            (is_chosen || scope.has(framework, &[component]))
                && (!scope.changed || entry.value != entry.default)
        });
        let (parameters, above): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.declaration.level <= scope.level);

        let job = trial_job()?;
        let tried = chosen.iter().filter(|_| !scope.changed);
        Ok(Self {
            summary: scope.summary.then(|| Summary::new(settings)),
            transports: tried.map(|c| Transport::try_out(c, catalogue, &job, settings)).collect(),
            parameters,
            above_level: above.len(),
            passed_over: catalogue.audit()?.passed_over,
        })
    }
}

impl Scope {
    fn has(&self, framework: &str, names: &[&str]) -> bool {
        self.components.is_empty()
            || self.components.iter().any(|asked| matches(asked, framework, names))
    }

    /// Refuses a framework and component that would show nothing.
    fn check(&self, catalogue: &Catalogue, entries: &[Entry]) -> Result<(), String> {
        let transports =
            catalogue.transports.iter().flat_map(Candidate::names).map(|name| ("btl", name));
        let known: std::collections::BTreeSet<_> =
            entries.iter().map(Entry::owner).chain(transports).collect();
        let is_known =
            |asked: &&_| known.iter().any(|&(framework, name)| matches(asked, framework, &[name]));
        let Some((framework, component)) = self.components.iter().find(|asked| !is_known(asked))
        else {
            return Ok(());
        };
        let choices: Vec<_> =
            known.iter().map(|(framework, name)| format!("{framework} {name}")).collect();
        Err(format!(
            "there is no component `{framework} {component}`; the choices are {}",
            choices.join(", ")
        ))
    }
}

fn matches(asked: &(String, String), framework: &str, names: &[&str]) -> bool {
    (asked.0 == "all" || asked.0 == framework)
        && (asked.1 == "all" || names.contains(&asked.1.as_str()))
}

impl Summary {
    fn new(settings: &Settings) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION"),
            plugin_interface: weft_btl::plugin::INTERFACE_VERSION,
            prefix: settings.installation().map(|prefix| prefix.display().to_string()),
        }
    }
}

/// Rank 0 of two on this host, so that trying `tcp` opens no outside address.
fn trial_job() -> std::io::Result<Job> {
    let mut secret = [0; 32];
    rustix::rand::getrandom(&mut secret, rustix::rand::GetRandomFlags::empty())?;
    Ok(Job { rank: 0, size: 2, local_size: 2, host: [0; 16], secret })
}

impl Transport {
    /// A transport is usable if it really opens when it is asked for by name.
    fn try_out(
        candidate: &Candidate,
        catalogue: &Catalogue,
        job: &Job,
        settings: &Settings,
    ) -> Self {
        let (provider, mut asking) = (candidate.provider(), settings.clone());
        asking.set("btl", candidate.name());
        let reason = match provider.clone().and_then(|provider| provider.open(job, &asking)) {
            Ok(modules) if modules.is_empty() => Some("it finds nothing to open".to_owned()),
            Ok(_) => None,
            Err(Unusable::Absent(reason) | Unusable::Misconfigured(reason)) => Some(reason),
        };
        Self {
            name: candidate.name().to_owned(),
            plugin: candidate.path().map(|path| path.display().to_string()),
            selected: catalogue.selects(candidate),
            usable: reason.is_none(),
            reason,
            devices: provider.and_then(|provider| provider.devices(settings)).unwrap_or_default(),
        }
    }
}

impl Entry {
    fn new(parameter: &Parameter, catalogue: &Catalogue, settings: &Settings) -> Self {
        let Parameter { declaration, type_name, choices, default, value, setting, .. } =
            parameter.clone();
        let name = declaration.name.as_str();
        let component = match catalogue.transports.iter().find(|candidate| candidate.owns(name)) {
            Some(transport) => transport.name(),
            None if name.starts_with("pml_ob1_") => "ob1",
            None => "base",
        };
        let beats = settings.of(&declaration).skip(1).cloned().collect();
        Self {
            framework: name.split('_').next().unwrap_or(name).to_owned(),
            component: component.to_owned(),
            source: parameter.source(),
            origin: setting.map(|setting| setting.origin),
            declaration,
            type_name,
            choices,
            default,
            value,
            beats,
        }
    }

    /// Its framework and component.
    pub fn owner(&self) -> (&str, &str) {
        (&self.framework, &self.component)
    }

    /// The names or the range that it may take, if its type does not say it all.
    pub fn valid_values(&self) -> Option<String> {
        let names: Vec<_> = self.choices.iter().map(|(_, name)| name.as_str()).collect();
        let listed = !names.is_empty() && self.type_name != "bool";
        self.declaration.limits().or_else(|| listed.then(|| names.join(", ")))
    }

    /// Its other names.
    pub fn synonyms(&self) -> Option<String> {
        let synonyms = self.declaration.synonyms.iter().map(|synonym| {
            format!("{}{}", synonym.name, if synonym.deprecated { " (deprecated)" } else { "" })
        });
        synonyms.reduce(|list, next| format!("{list}, {next}"))
    }
}
