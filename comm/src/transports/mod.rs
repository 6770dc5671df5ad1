//! Applies a job's settings: checks them, then selects and opens the transports.

mod binding;
mod candidate;
mod catalogue;
mod params;
mod report;

pub use binding::bind;
pub use candidate::Candidate;
pub use catalogue::Catalogue;
pub use report::{check, configure};

use params::CoreParams;
use weft_btl::{Job, Unusable};
use weft_mca::Settings;
use weft_pml::Module;

/// Why a job cannot start with its settings.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Parameter(#[from] weft_mca::Error),
    #[error("the {component} transport was asked for by name but cannot be used: {reason}")]
    Absent { component: String, reason: String },
    #[error("the {component} transport cannot start: {reason}")]
    Misconfigured { component: String, reason: String },
    #[error("cannot {action}: {cause}")]
    System { action: String, cause: std::io::Error },
}

/// Opens the selected transports. One that is absent is left out, unless it was asked for by name.
pub fn open(job: &Job, settings: &Settings) -> Result<Vec<Module>, Error> {
    let core = CoreParams::read(settings)?;
    let mut modules = Vec::new();
    for candidate in candidate::all(&core, settings).iter().filter(|c| c.is_allowed(&core.btl)) {
        let (name, demanded) = (candidate.name(), core.btl.demands(&candidate.names()));
        // It would decline such a job, but only after the verbs libraries had been loaded for it.
        if name == candidate::OPENIB && !demanded && job.local_size == job.size {
            tracing::info!(target: "btl", "{name} is not opened: the whole job is on this host");
            continue;
        }
        let component = name.to_owned();
        match candidate.provider().and_then(|provider| provider.open(job, settings)) {
            Ok(opened) => {
                tracing::info!(target: "btl", "{name} has opened {} module(s)", opened.len());
                let module = |btl| Module { component: component.clone(), btl };
                modules.extend(opened.into_iter().map(module));
            }
            Err(Unusable::Absent(reason)) if !demanded => {
                tracing::info!(target: "btl", "{name} is not used: {reason}");
            }
            Err(Unusable::Absent(reason)) => return Err(Error::Absent { component, reason }),
            Err(Unusable::Misconfigured(reason)) => {
                return Err(Error::Misconfigured { component, reason });
            }
        }
    }
    Ok(modules)
}
