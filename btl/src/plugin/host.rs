//! Weft's side of the boundary.

use super::crossing::Crossing;
use super::table::{Callback, Entry, ForeignModule, INTERFACE_VERSION, LEVELS, Question, index_of};
use crate::{Btl, Device, Job, Provider, Span, Unusable};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use serde::de::DeserializeOwned;
use std::path::Path;
use tracing::Level;
use tracing::level_filters::LevelFilter;
use weft_mca::{Parameter, Settings};

/// Why a file cannot be used as a plugin.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The loader's own message, which names a system library that is missing.
    #[error("{}", std::error::Error::source(.0).unwrap_or(.0))]
    Loader(#[from] libloading::Error),
    #[error(
        "it was built for version {found} of the plugin interface; rebuild it for version {INTERFACE_VERSION}"
    )]
    Version { found: u32 },
}

/// A component behind the boundary.
#[derive(Clone, Copy)]
pub struct Plugin(&'static Entry);

impl Plugin {
    /// Loads a plugin for good, and passes its log lines on to this side's `tracing` subscriber.
    ///
    /// # Safety
    /// The file's code runs in this process, so it must be as trusted as the program. If it has the
    /// entry symbol, that must be the work of [`export_plugin!`](crate::export_plugin).
    pub unsafe fn load(path: &Path) -> Result<Self, LoadError> {
        // SAFETY: the caller trusts the file. It is never unloaded, so the entry lives for ever.
        // Every version's entry begins with its number, and ours is then an `Entry`.
        let entry = unsafe {
            let library = Box::leak(Box::new(Library::open(Some(path), RTLD_NOW | RTLD_LOCAL)?));
            let entry = *library.get::<*const Entry>(b"WEFT_BTL_PLUGIN\0")?;
            match *entry.cast::<u32>() {
                INTERFACE_VERSION => &*entry,
                found => return Err(LoadError::Version { found }),
            }
        };
        if let Some(level) = LevelFilter::current().into_level() {
            (entry.log)(index_of(level), write_line);
        }
        Ok(Self(entry))
    }

    /// Reaches a linked component through its table, as if it had been loaded.
    pub fn linked(entry: &'static Entry) -> Self {
        Self(entry)
    }

    fn ask<T: DeserializeOwned>(question: Question, settings: &Settings) -> Result<T, Unusable> {
        // SAFETY: `exchange` lends the settings as a question wants them.
        exchange(settings, |settings, reply| unsafe { question(settings, reply) })
    }
}

impl Provider for Plugin {
    fn name(&self) -> &str {
        // SAFETY: the name is a `&'static str` in code that is never unloaded.
        unsafe { <&str>::raise(&mut (self.0.name)()) }
    }

    fn parameters(&self, settings: &Settings) -> Result<Vec<Parameter>, Unusable> {
        Self::ask(self.0.describe, settings)
    }

    fn check(&self, settings: &Settings) -> Result<(), Unusable> {
        Self::ask(self.0.check, settings)
    }

    fn devices(&self, settings: &Settings) -> Result<Vec<Device>, Unusable> {
        Self::ask(self.0.devices, settings)
    }

    fn open(&self, job: &Job, settings: &Settings) -> Result<Vec<Box<dyn Btl>>, Unusable> {
        let mut modules: Vec<Box<dyn Btl>> = Vec::new();
        // SAFETY: only the plugin's `open` calls this, as it hands a module over.
        let mut adopt = |opened| modules.push(Box::new(unsafe { ForeignModule::adopt(opened) }));
        // SAFETY: `exchange` lends the settings as `open` wants them.
        exchange::<()>(settings, |settings, reply| unsafe {
            (self.0.open)(job, settings, Callback::new(&mut adopt), reply)
        })?;
        Ok(modules)
    }
}

/// Lends the settings to `call` as JSON, and decodes what it replies.
fn exchange<T: DeserializeOwned>(
    settings: &Settings,
    call: impl FnOnce(Span, Callback<Span>),
) -> Result<T, Unusable> {
    let question = serde_json::to_vec(settings).expect("plain data always serializes");
    let mut answer = Vec::new();
    // SAFETY: a plugin replies with a lowered slice that outlives the callback.
    let mut reply = |mut json| answer = unsafe { <&[u8]>::raise(&mut json) }.to_vec();
    call(question.as_slice().lower(), Callback::new(&mut reply));
    serde_json::from_slice(&answer)
        .map_err(|error| Unusable::Absent(format!("the plugin's reply makes no sense: {error}")))?
}

unsafe extern "C" fn write_line(level: usize, mut line: Span) {
    // SAFETY: a plugin passes a lowered `str` that outlives the call.
    let line = unsafe { <&str>::raise(&mut line) };
    match LEVELS[level] {
        Level::ERROR => tracing::error!(target: "btl", "{line}"),
        Level::WARN => tracing::warn!(target: "btl", "{line}"),
        Level::INFO => tracing::info!(target: "btl", "{line}"),
        Level::DEBUG => tracing::debug!(target: "btl", "{line}"),
        Level::TRACE => tracing::trace!(target: "btl", "{line}"),
    }
}
