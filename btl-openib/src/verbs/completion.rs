//! Completion queues, each with a channel to sleep on.

use super::{Blank, Device, Handle, Result, borrow_descriptor, check, set_nonblocking};
use rdma_sys::*;
use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;

/// The end of one work request.
#[repr(transparent)]
pub struct Completion(ibv_wc);

impl Default for Completion {
    fn default() -> Self {
        Self(ibv_wc::blank())
    }
}

impl Clone for Completion {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: an `ibv_wc` is plain integers; rdma-sys merely does not derive `Copy`.
        unsafe { std::ptr::read(self) }
    }
}

impl Completion {
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.wr_id
    }

    #[inline]
    pub fn queue_pair(&self) -> u32 {
        self.0.qp_num
    }

    /// The bytes that a receive took in.
    #[inline]
    pub fn received(&self) -> usize {
        self.0.byte_len as usize
    }

    #[inline]
    pub fn succeeded(&self) -> bool {
        self.0.status == ibv_wc_status::IBV_WC_SUCCESS
    }

    /// Whether the peer's adapter refused the key or the range.
    pub fn access_denied(&self) -> bool {
        self.0.status == ibv_wc_status::IBV_WC_REM_ACCESS_ERR
    }

    /// The status in words, with what it usually means.
    pub fn failure(&self) -> String {
        let meaning = match self.0.status {
            ibv_wc_status::IBV_WC_RETRY_EXC_ERR => ": the peer is dead, or the fabric is broken",
            ibv_wc_status::IBV_WC_RNR_RETRY_EXC_ERR => ": the peer had no receive buffer",
            ibv_wc_status::IBV_WC_WR_FLUSH_ERR => ": the connection has ended",
            _ => "",
        };
        // SAFETY: the library answers every status with a static string.
        let name = unsafe { CStr::from_ptr(ibv_wc_status_str(self.0.status)) }.to_string_lossy();
        format!("{name} (status {}, vendor code {:#x}){meaning}", self.0.status, self.0.vendor_err)
    }
}

/// Which completions make the channel readable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notify {
    Any,
    /// Failures, and receives that their sender marked.
    Solicited,
}

pub struct CompletionQueue {
    pub(super) handle: Handle<ibv_cq>,
    channel: Channel,
}

impl CompletionQueue {
    pub fn new(device: &Arc<Device>, entries: u32) -> Result<Arc<Self>> {
        let channel = Channel::new(device)?;
        // SAFETY: the context is open, and the channel was made from it.
        let queue = unsafe {
            ibv_create_cq(device.context.0, entries as i32, null_mut(), channel.handle.0, 0)
        };
        Ok(Arc::new(Self { handle: Handle::new("ibv_create_cq", queue)?, channel }))
    }

    /// Fills the start of `batch`, and says how much. A queue that has failed is empty, and its
    /// failure comes as an asynchronous event.
    #[inline]
    pub fn poll(&self, batch: &mut [Completion]) -> usize {
        // SAFETY: the queue is alive, and a `Completion` is an `ibv_wc`.
        let count =
            unsafe { ibv_poll_cq(self.handle.0, batch.len() as i32, batch.as_mut_ptr().cast()) };
        count.max(0) as usize
    }

    /// Asks for one event, at the next completion to be added. It says nothing of earlier ones.
    pub fn notify(&self, when: Notify) -> Result<()> {
        let solicited = (when == Notify::Solicited).into();
        // SAFETY: the queue is alive.
        check("ibv_req_notify_cq", unsafe { ibv_req_notify_cq(self.handle.0, solicited) })
    }

    /// Makes the channel unreadable; true if it held an event, which used up a `notify`.
    pub fn take_events(&self) -> bool {
        let (mut queue, mut context, mut count) = (null_mut(), null_mut(), 0);
        // SAFETY: the channel is alive, and both arguments are places to write to.
        while unsafe { ibv_get_cq_event(self.channel.handle.0, &mut queue, &mut context) } == 0 {
            count += 1;
        }
        // SAFETY: the channel serves this queue alone, so the events were its own.
        unsafe { ibv_ack_cq_events(self.handle.0, count) };
        count > 0
    }
}

impl AsFd for CompletionQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        borrow_descriptor(&self.channel.handle.fd)
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        // SAFETY: its queue pairs held an `Arc` of it, and every event taken was acknowledged.
        unsafe { ibv_destroy_cq(self.handle.0) };
    }
}

struct Channel {
    handle: Handle<ibv_comp_channel>,
    _device: Arc<Device>,
}

impl Channel {
    fn new(device: &Arc<Device>) -> Result<Self> {
        // SAFETY: the context is open.
        let made = unsafe { ibv_create_comp_channel(device.context.0) };
        let handle = Handle::new("ibv_create_comp_channel", made)?;
        let channel = Self { handle, _device: device.clone() };
        set_nonblocking(borrow_descriptor(&channel.handle.fd))?;
        Ok(channel)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: the one queue that uses it owns it, and has been destroyed.
        unsafe { ibv_destroy_comp_channel(self.handle.0) };
    }
}
