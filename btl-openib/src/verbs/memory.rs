//! Protection domains and registered memory.

use super::{Device, Error, Handle, Remote, Result};
use rdma_sys::*;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use std::sync::Arc;
use weft_btl::Span;

/// A protection domain: the queue pairs and the memory that may be used together.
pub struct Domain {
    pub(super) handle: Handle<ibv_pd>,
    pub device: Arc<Device>,
}

impl Domain {
    pub fn new(device: &Arc<Device>) -> Result<Arc<Self>> {
        // SAFETY: the context is open.
        let handle = Handle::new("ibv_alloc_pd", unsafe { ibv_alloc_pd(device.context.0) })?;
        Ok(Arc::new(Self { handle, device: device.clone() }))
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        // SAFETY: all that was made in the domain held an `Arc` of it, and so is gone.
        unsafe { ibv_dealloc_pd(self.handle.0) };
    }
}

/// What the adapter may do to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rights {
    /// Send from it and receive into it. Peers have no access.
    Local,
    /// Read it, for either end.
    Read,
    /// Read and write it, for either end. On iWARP, even our own reads land by a remote write.
    ReadWrite,
}

/// Bytes inside a region, as a work request names them.
#[repr(C)] // The layout of `ibv_sge`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slice {
    pub address: u64,
    pub len: u32,
    key: u32,
}

const _: () = assert!(size_of::<Slice>() == size_of::<ibv_sge>());

impl Slice {
    /// The first `len` bytes.
    #[inline]
    pub fn first(self, len: usize) -> Self {
        Self { len: self.len.min(len as u32), ..self }
    }

    #[inline]
    pub fn start(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address as usize)
    }
}

/// Pages that are pinned and known to the adapter.
pub struct Region {
    handle: Handle<ibv_mr>,
    span: Span,
    _domain: Arc<Domain>,
}

impl Region {
    /// Registering touches nothing: posting work and handing out the remote key are what do.
    pub fn new(domain: &Arc<Domain>, span: Span, rights: Rights) -> Result<Self> {
        let (local, read, write) = (
            ibv_access_flags::IBV_ACCESS_LOCAL_WRITE,
            ibv_access_flags::IBV_ACCESS_REMOTE_READ,
            ibv_access_flags::IBV_ACCESS_REMOTE_WRITE,
        );
        let flags = match rights {
            Rights::Local => local,
            Rights::Read => read,
            Rights::ReadWrite => local | read | write,
        };
        // SAFETY: the domain is alive, and the kernel checks the range.
        let region =
            unsafe { ibv_reg_mr(domain.handle.0, span.start().cast(), span.len, flags.0 as i32) };
        Ok(Self { handle: Handle::new("ibv_reg_mr", region)?, span, _domain: domain.clone() })
    }

    pub fn span(&self) -> Span {
        self.span
    }

    /// The adapter refuses a slice that reaches outside the region.
    pub fn slice(&self, address: usize, len: usize) -> Slice {
        Slice { address: address as u64, len: len as u32, key: self.handle.lkey }
    }

    /// How a peer names the first byte.
    pub fn remote(&self) -> Remote {
        Remote { address: self.span.address as u64, key: self.handle.rkey }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the region is ours, and work that still names it fails without touching it.
        unsafe { ibv_dereg_mr(self.handle.0) };
    }
}

/// Registered memory of our own, zeroed at first. A forked child does not get a copy.
pub struct Pinned {
    // Declared first, so that it is deregistered before it is unmapped.
    region: Region,
    _mapping: Mapping,
}

impl Pinned {
    pub fn new(domain: &Arc<Domain>, len: usize, rights: Rights) -> Result<Self> {
        let mapping = Mapping::new(len).map_err(|cause| Error::new("mmap", cause))?;
        Ok(Self { region: Region::new(domain, mapping.0, rights)?, _mapping: mapping })
    }

    /// The `len` bytes at `offset`, which must lie inside.
    #[inline]
    pub fn slice(&self, offset: usize, len: usize) -> Slice {
        let part = self.region.span.part(offset, len).expect("offsets in our buffers are our own");
        self.region.slice(part.address, len)
    }

    pub fn remote(&self) -> Remote {
        self.region.remote()
    }
}

struct Mapping(Span);

impl Mapping {
    fn new(len: usize) -> rustix::io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an unused address.
        let start =
            unsafe { mm::mmap_anonymous(std::ptr::null_mut(), len, access, MapFlags::PRIVATE) }?;
        let mapping = Self(Span::new(start.cast(), len));
        // SAFETY: the range is the mapping just made, and a forked child never uses a transport.
        unsafe { mm::madvise(start, len, Advice::LinuxDontFork) }?;
        Ok(mapping)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is our mapping, and what was borrowed from it was borrowed from us.
        let _ = unsafe { mm::munmap(self.0.start().cast(), self.0.len) };
    }
}
