//! Parameters that a program sets for itself, before it starts Weft.

use crate::{Error, Setting, Settings, Source};
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Default)]
struct Presets {
    settings: Settings,
    are_read: bool,
}

static PRESETS: Mutex<Option<Presets>> = Mutex::new(None);

fn lock() -> MutexGuard<'static, Option<Presets>> {
    PRESETS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sets a parameter for this process, above every source but the override file.
///
/// The name and the value are checked when Weft starts. After that it is too late, and an error.
pub fn preset(name: &str, value: &str) -> Result<(), Error> {
    match lock().get_or_insert_default() {
        Presets { are_read: true, .. } => {
            let setting = Setting::new(Source::Api, name, value);
            Err(Error::invalid(&setting, "parameters can be set only before Weft starts"))
        }
        Presets { settings, .. } => {
            settings.set(name, value);
            Ok(())
        }
    }
}

/// What has been preset. Nothing can be added afterwards.
pub fn read() -> Settings {
    let mut presets = lock();
    let presets = presets.get_or_insert_default();
    presets.are_read = true;
    presets.settings.clone()
}
