//! Posting work requests.

use super::{AddressHandle, Blank, QueuePair, Result, SharedQueue, Slice, check};
use rdma_sys::*;
use std::ptr::null_mut;

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remote {
    pub address: u64,
    pub key: u32,
}

impl Remote {
    /// The peer's adapter refuses a place outside the region.
    #[inline]
    pub fn offset(self, by: usize) -> Self {
        Self { address: self.address.wrapping_add(by as u64), ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Send,
    Write(Remote),
    Read(Remote),
    Datagram { to: &'a AddressHandle, queue_pair: u32 },
}

/// One entry for a send queue.
pub struct Work<'a> {
    /// Comes back in the completion.
    pub id: u64,
    pub operation: Operation<'a>,
    pub bytes: Slice,
    /// Success makes a completion too, and not only failure.
    pub signalled: bool,
    /// The bytes are copied into the entry, so they may be reused at once.
    pub inline: bool,
    /// Wakes a receiver that asked only for solicited completions.
    pub solicited: bool,
}

impl QueuePair {
    /// # Safety
    /// Inline bytes must be readable. Others belong to the adapter until the work completes.
    #[inline(always)]
    pub unsafe fn post(&self, mut work: Work<'_>) -> Result<()> {
        let flag = |on: bool, flag: ibv_send_flags| if on { flag.0 } else { 0 };
        let mut request = ibv_send_wr::blank();
        request.wr_id = work.id;
        request.sg_list = (&raw mut work.bytes).cast();
        request.num_sge = 1;
        request.send_flags = flag(work.signalled, ibv_send_flags::IBV_SEND_SIGNALED)
            | flag(work.inline, ibv_send_flags::IBV_SEND_INLINE)
            | flag(work.solicited, ibv_send_flags::IBV_SEND_SOLICITED);
        let target = |remote: Remote| rdma_t { remote_addr: remote.address, rkey: remote.key };
        request.opcode = match work.operation {
            Operation::Send => ibv_wr_opcode::IBV_WR_SEND,
            Operation::Write(remote) => {
                request.wr.rdma = target(remote);
                ibv_wr_opcode::IBV_WR_RDMA_WRITE
            }
            Operation::Read(remote) => {
                request.wr.rdma = target(remote);
                ibv_wr_opcode::IBV_WR_RDMA_READ
            }
            Operation::Datagram { to, queue_pair } => {
                let remote_qkey = Self::DATAGRAM_KEY;
                request.wr.ud = ud_t { ah: to.handle.0, remote_qpn: queue_pair, remote_qkey };
                ibv_wr_opcode::IBV_WR_SEND
            }
        };
        // SAFETY: the queue pair is alive, the request points at one `ibv_sge` that outlives the
        // call, and the caller answers for the bytes.
        let status = unsafe { ibv_post_send(self.handle.0, &mut request, &mut null_mut()) };
        check("ibv_post_send", status)
    }

    /// # Safety
    /// The bytes belong to the adapter until the receive completes or the queue pair is gone.
    #[inline]
    pub unsafe fn post_receive(&self, id: u64, mut bytes: Slice) -> Result<()> {
        let mut request = receive(id, &mut bytes);
        // SAFETY: as in `post`.
        let status = unsafe { ibv_post_recv(self.handle.0, &mut request, &mut null_mut()) };
        check("ibv_post_recv", status)
    }
}

impl SharedQueue {
    /// # Safety
    /// The bytes belong to the adapter until the receive completes or the queue is gone.
    #[inline]
    pub unsafe fn post_receive(&self, id: u64, mut bytes: Slice) -> Result<()> {
        let mut request = receive(id, &mut bytes);
        // SAFETY: as in `QueuePair::post`.
        let status = unsafe { ibv_post_srq_recv(self.handle.0, &mut request, &mut null_mut()) };
        check("ibv_post_srq_recv", status)
    }
}

#[inline]
fn receive(id: u64, bytes: &mut Slice) -> ibv_recv_wr {
    ibv_recv_wr { wr_id: id, next: null_mut(), sg_list: (&raw mut *bytes).cast(), num_sge: 1 }
}
