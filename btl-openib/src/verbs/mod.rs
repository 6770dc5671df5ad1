//! Owning types for the objects of libibverbs and librdmacm. No other module names `rdma_sys`.
//!
//! Each object holds an `Arc` of those it was made from, so they are destroyed in a legal order.
//! Both libraries are thread-safe, which is why the handles may move between threads.

mod cm;
mod completion;
mod device;
mod memory;
mod queue_pair;
mod work;

pub use cm::{CmChannel, CmEvent, CmEventKind, CmId};
pub use completion::{Completion, CompletionQueue, Notify};
pub use device::{AsyncEvent, Device, Fabric, Gid, GidKind, Limits, PortState, protect_fork};
pub use memory::{Domain, Pinned, Region, Rights, Slice};
pub use queue_pair::{AddressHandle, Capacity, Path, QueuePair, Reliability, SharedQueue};
pub use work::{Operation, Remote, Work};

use std::ffi::c_int;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};

/// A call into the RDMA libraries that failed.
#[derive(Debug, thiserror::Error)]
#[error("{call}: {cause}")]
pub struct Error {
    pub call: &'static str,
    pub cause: io::Error,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(call: &'static str, cause: impl Into<io::Error>) -> Self {
        Self { call, cause: cause.into() }
    }

    fn last(call: &'static str) -> Self {
        Self::new(call, io::Error::last_os_error())
    }
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}

/// Verbs return an error number, while rdma_cm returns -1 and sets `errno`.
#[inline]
fn check(call: &'static str, status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        ..0 => Err(Error::last(call)),
        number => Err(Error::new(call, io::Error::from_raw_os_error(number))),
    }
}

/// A non-null pointer to an object of the libraries. The type that holds it destroys it.
struct Handle<T>(*mut T);

// SAFETY: the libraries lock their own objects, and tie none to the thread that made it.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    fn new(call: &'static str, pointer: *mut T) -> Result<Self> {
        if pointer.is_null() { Err(Error::last(call)) } else { Ok(Self(pointer)) }
    }
}

impl<T> std::ops::Deref for Handle<T> {
    type Target = T;

    /// For the fields that are fixed when the object is made.
    fn deref(&self) -> &T {
        // SAFETY: the pointer is not null, and its owner destroys the object only when dropped.
        unsafe { &*self.0 }
    }
}

/// The descriptor that an object owns, for as long as the object is borrowed.
fn borrow_descriptor(descriptor: &RawFd) -> BorrowedFd<'_> {
    // SAFETY: callers pass a field of the object that closes the descriptor when it is destroyed.
    unsafe { BorrowedFd::borrow_raw(*descriptor) }
}

fn set_nonblocking(descriptor: BorrowedFd<'_>) -> Result<()> {
    rustix::io::ioctl_fionbio(descriptor, true).map_err(|cause| Error::new("ioctl", cause))
}

/// C structures of which all zeroes is a value, and the one that means "nothing set".
///
/// # Safety
/// The type must hold only integers, raw pointers, and arrays and unions of them.
unsafe trait Blank: Sized {
    #[inline]
    fn blank() -> Self {
        // SAFETY: the implementation promises that zeroes are valid.
        unsafe { std::mem::zeroed() }
    }
}

macro_rules! blank {
    ($($name:ident)*) => {$(
        // SAFETY: rdma-sys declares these with integers and raw pointers alone.
        unsafe impl Blank for rdma_sys::$name {}
    )*};
}

blank!(
    ibv_ah_attr ibv_device_attr ibv_gid_entry ibv_port_attr ibv_qp_attr ibv_qp_init_attr
    ibv_send_wr ibv_srq_init_attr ibv_wc rdma_conn_param
);
