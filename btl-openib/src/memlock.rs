//! The limit on locked memory: living within it, and saying so when that cannot be done.

use crate::verbs;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use weft_mca::ByteSize;

/// One port's share of what the process may lock.
#[derive(Clone, Copy)]
pub struct Memlock {
    limit: Option<usize>,
    share: usize,
}

impl Memlock {
    /// Raises the soft limit to the hard one, and divides it among `ports`.
    pub fn claim(ports: usize) -> Self {
        let maximum = getrlimit(Resource::Memlock).maximum;
        // If this is refused, the limit that is read back is the one to live with.
        let _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
        let limit = getrlimit(Resource::Memlock).current.map(|limit| limit as usize);
        let exempt =
            capabilities(None).is_ok_and(|held| held.effective.contains(CapabilitySet::IPC_LOCK));
        Self { limit, share: limit.filter(|_| !exempt).unwrap_or(usize::MAX) / ports.max(1) }
    }

    /// The most that buffers may grow to of their own accord.
    pub fn for_buffers(self) -> usize {
        self.share / 2
    }

    /// The most that may stay registered while nothing uses it.
    pub fn for_cache(self) -> usize {
        self.share / 4
    }

    /// The longest piece of a message, such that four each way fit in the last quarter.
    pub fn for_piece(self) -> usize {
        (self.share / 32).max(64 << 10) & !0xfff
    }

    /// Whether `error` is how the kernel says that the limit is reached.
    pub fn is_cause_of(self, error: &verbs::Error) -> bool {
        let number = Errno::from_io_error(&error.cause);
        self.limit.is_some() && matches!(number, Some(Errno::NOMEM | Errno::PERM))
    }

    /// Describes a failure to set up something that locks `need` bytes.
    pub fn explain(self, error: &verbs::Error, need: usize) -> String {
        let Some(limit) = self.limit.filter(|_| self.is_cause_of(error)) else {
            return error.to_string();
        };
        format!(
            "cannot lock {} more, since a process on {} may lock only {} ({error}); raise \
             `ulimit -l` there, or leave RDMA out with `--mca btl ^openib`",
            ByteSize(need),
            rustix::system::uname().nodename().to_string_lossy(),
            ByteSize(limit),
        )
    }
}
