//! Why a job failed, in the words and the exit status that its user gets.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use crate::{Rank, abort_status};

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub rank: Rank,
    pub cause: Cause,
}

/// What a rank did. It displays as the rest of a sentence that starts with the rank.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// It exited with a status other than 0, or a signal killed it.
    Died(ExitStatus),
    Aborted {
        code: i32,
        message: String,
    },
    /// It exited with 0, but did not finalize.
    Deserted {
        needed_by: Rank,
    },
    /// It sent the launcher something that is not PMI-1.
    Garbled {
        problem: String,
    },
}

impl Cause {
    /// The job's exit status, which is never 0.
    pub fn status(&self) -> u8 {
        match self {
            Self::Died(status) => {
                abort_status(status.code().or(status.signal().map(|n| 128 + n)).unwrap_or(1))
            }
            Self::Aborted { code, .. } => abort_status(*code),
            Self::Deserted { .. } | Self::Garbled { .. } => 1,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Died(status) => match status.code() {
                Some(code) => write!(out, "exited with status {code}"),
                None => write!(out, "was killed by {}", status.to_string().replacen(':', "", 1)),
            },
            Self::Aborted { code, message } if message.is_empty() => {
                write!(out, "aborted with code {code}")
            }
            Self::Aborted { code, message } => write!(out, "aborted with code {code}: {message}"),
            Self::Deserted { needed_by } => write!(
                out,
                "exited without calling MPI_Finalize, while rank {needed_by} still needed it"
            ),
            Self::Garbled { problem } => write!(out, "broke the PMI-1 protocol: {problem}"),
        }
    }
}
