//! The error that a binding returns. It is one pointer wide, and made only off the hot path.

use std::ffi::c_int;
use std::fmt;

use weft_comm::{Class, Rank};

use crate::abi::*;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `error!(MPI_ERR_ARG, "cause and cure, as for {format}")` makes an [`Error`].
macro_rules! error {
    ($code:expr, $($reason:tt)+) => {
        // The closure copies what it prints, so that the caller's values can stay in registers.
        $crate::error::Error::new($code, move || format!($($reason)+))
    };
}

/// `ensure!(condition, MPI_ERR_ARG, "...")` returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err(error!($($error)+));
        }
    };
}

#[derive(Clone, Debug)]
pub struct Error(Box<Facts>);

#[derive(Clone, Debug)]
struct Facts {
    code: c_int,
    reason: String,
    argument: Option<&'static str>,
    owner: Option<Owner>,
    lost_peer: Option<Rank>,
}

/// The communicator whose handler gets an error.
#[derive(Clone, Copy, Debug)]
pub enum Owner {
    Comm(MPI_Comm),
    /// A plain request knows its communicator only by the context of its messages.
    Context(u64),
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(code: c_int, reason: impl FnOnce() -> String) -> Self {
        Self(Box::new(Facts {
            code,
            reason: reason(),
            argument: None,
            owner: None,
            lost_peer: None,
        }))
    }

    /// What the user's callback meant by returning `code`.
    pub fn of_callback(code: c_int, callback: &'static str) -> Result<()> {
        ensure!(
            code == MPI_SUCCESS,
            code,
            "the {callback} callback returned the error code {code}"
        );
        Ok(())
    }

    /// Blames the argument with this name, unless another has been blamed.
    #[cold]
    pub fn about(mut self, argument: &'static str) -> Self {
        self.0.argument.get_or_insert(argument);
        self
    }

    /// Sends the error to the handler of `comm`, whatever the call's arguments.
    #[cold]
    pub fn on(mut self, comm: MPI_Comm) -> Self {
        self.0.owner = Some(Owner::Comm(comm));
        self
    }

    /// Sends the error to the handler of the communicator with this context.
    #[cold]
    pub fn in_context(mut self, context: u64) -> Self {
        self.0.owner = Some(Owner::Context(context));
        self
    }

    /// Puts the error down to the loss of this rank of the job.
    #[cold]
    pub fn losing(mut self, peer: Rank) -> Self {
        self.0.lost_peer = Some(peer);
        self
    }

    /// The error of a call on many requests, of which this one was the first to fail.
    #[cold]
    pub fn in_status(mut self, position: usize) -> Self {
        let class = crate::error_codes::class_name(self.0.code);
        self.0.reason = format!("status {position} has {class}: {}", self.0.reason);
        self.0.code = MPI_ERR_IN_STATUS;
        self
    }

    pub fn code(&self) -> c_int {
        self.0.code
    }

    pub fn lost_peer(&self) -> Option<Rank> {
        self.0.lost_peer
    }

    pub fn owner(&self) -> Option<Owner> {
        self.0.owner
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some(argument) = self.0.argument {
            write!(formatter, "argument `{argument}`: ")?;
        }
        formatter.write_str(&self.0.reason)
    }
}

impl From<weft_comm::Error> for Error {
    #[cold]
    fn from(error: weft_comm::Error) -> Self {
        let class = match error.class() {
            Class::Arg => MPI_ERR_ARG,
            Class::Buffer => MPI_ERR_BUFFER,
            Class::Comm => MPI_ERR_COMM,
            Class::Count => MPI_ERR_COUNT,
            Class::Dims => MPI_ERR_DIMS,
            Class::Group => MPI_ERR_GROUP,
            Class::Op => MPI_ERR_OP,
            Class::Other => MPI_ERR_OTHER,
            Class::ProcAborted => MPI_ERR_PROC_ABORTED,
            Class::Rank => MPI_ERR_RANK,
            Class::Request => MPI_ERR_REQUEST,
            Class::Root => MPI_ERR_ROOT,
            Class::Tag => MPI_ERR_TAG,
            Class::Topology => MPI_ERR_TOPOLOGY,
            Class::Truncate => MPI_ERR_TRUNCATE,
            Class::Type => MPI_ERR_TYPE,
        };
        match error {
            weft_comm::Error::PeerLost(peer) => error!(class, "{error}").losing(peer),
            _ => error!(class, "{error}"),
        }
    }
}
