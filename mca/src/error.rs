//! What can be wrong with settings.

use crate::Setting;
use serde::{Deserialize, Serialize};

/// A mistake that stops the job. It is plain data, so that a plugin can report one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error("invalid parameter {setting}: {reason}")]
    Invalid { setting: Box<Setting>, reason: String },
    #[error("{first} disagrees with {second}; both set {parameter}, so keep one")]
    Conflict { parameter: String, first: Box<Setting>, second: Box<Setting> },
    #[error("cannot read {path}: {reason}")]
    Unreadable { path: String, reason: String },
    #[error("{path}:{line}: {reason}")]
    Syntax { path: String, line: usize, reason: String },
}

impl Error {
    /// Refuses `setting`. The reason says what would be valid.
    pub fn invalid(setting: &Setting, reason: impl Into<String>) -> Self {
        Self::Invalid { setting: Box::new(setting.clone()), reason: reason.into() }
    }
}
