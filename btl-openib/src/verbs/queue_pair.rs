//! Queue pairs, their states, and shared receive queues.

use super::{Blank, CompletionQueue, Domain, Handle, Result, check};
use rdma_sys::ibv_qp_attr_mask as Mask;
use rdma_sys::*;
use std::net::Ipv6Addr;
use std::sync::Arc;

/// How much a queue pair must hold.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub sends: u32,
    /// Zero with a shared receive queue.
    pub receives: u32,
    pub inline_bytes: u32,
}

/// How hard a reliable connection tries, in the codes of the InfiniBand specification.
#[derive(Clone, Copy, Debug)]
pub struct Reliability {
    pub timeout: u8,
    pub retries: u8,
    pub not_ready_timer: u8,
    pub not_ready_retries: u8,
    /// RDMA reads under way, in each direction.
    pub reads: u8,
    /// Bytes.
    pub mtu: u32,
}

/// The way from a local port to a remote one, where rdma_cm does not find it for us.
#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub port: u8,
    pub service_level: u8,
    pub lid: u16,
    /// The index of our GID, and the peer's. RoCE and routed InfiniBand need them.
    pub global: Option<(u8, Ipv6Addr)>,
}

impl Path {
    fn attributes(&self) -> ibv_ah_attr {
        let mut path = ibv_ah_attr::blank();
        (path.port_num, path.sl, path.dlid) = (self.port, self.service_level, self.lid);
        if let Some((index, gid)) = self.global {
            path.is_global = 1;
            (path.grh.sgid_index, path.grh.dgid.raw) = (index, gid.octets());
            path.grh.hop_limit = u8::MAX;
        }
        path
    }
}

pub struct QueuePair {
    pub(super) handle: Handle<ibv_qp>,
    _parts: (Arc<Domain>, Arc<CompletionQueue>, Option<Arc<SharedQueue>>),
}

impl QueuePair {
    /// The queue key of every datagram. It keeps out strays, and is no secret.
    pub(super) const DATAGRAM_KEY: u32 = 0x5765_6674;

    /// A reliable-connected queue pair, in the reset state.
    pub fn reliable(
        domain: &Arc<Domain>,
        completions: &Arc<CompletionQueue>,
        shared: Option<&Arc<SharedQueue>>,
        capacity: Capacity,
    ) -> Result<Self> {
        Self::new(ibv_qp_type::IBV_QPT_RC, domain, completions, shared, capacity)
    }

    /// An unreliable-datagram queue pair, ready to send.
    pub fn datagram(
        domain: &Arc<Domain>,
        completions: &Arc<CompletionQueue>,
        capacity: Capacity,
        port: u8,
    ) -> Result<Self> {
        let made = Self::new(ibv_qp_type::IBV_QPT_UD, domain, completions, None, capacity)?;
        let mut set = ibv_qp_attr::blank();
        (set.port_num, set.qkey) = (port, Self::DATAGRAM_KEY);
        let place = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_QKEY;
        made.enter(ibv_qp_state::IBV_QPS_INIT, &mut set, place)?;
        made.enter(ibv_qp_state::IBV_QPS_RTR, &mut set, Mask(0))?;
        made.enter(ibv_qp_state::IBV_QPS_RTS, &mut set, Mask::IBV_QP_SQ_PSN)?;
        Ok(made)
    }

    fn new(
        kind: ibv_qp_type::Type,
        domain: &Arc<Domain>,
        completions: &Arc<CompletionQueue>,
        shared: Option<&Arc<SharedQueue>>,
        capacity: Capacity,
    ) -> Result<Self> {
        let mut wanted = ibv_qp_init_attr::blank();
        wanted.qp_type = kind;
        (wanted.send_cq, wanted.recv_cq) = (completions.handle.0, completions.handle.0);
        wanted.srq = shared.map_or(std::ptr::null_mut(), |shared| shared.handle.0);
        wanted.cap = ibv_qp_cap {
            max_send_wr: capacity.sends,
            max_recv_wr: capacity.receives,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: capacity.inline_bytes,
        };
        // SAFETY: the domain and the queues are alive, and `_parts` keeps them so.
        let made = unsafe { ibv_create_qp(domain.handle.0, &mut wanted) };
        let handle = Handle::new("ibv_create_qp", made)?;
        Ok(Self { handle, _parts: (domain.clone(), completions.clone(), shared.cloned()) })
    }

    #[inline]
    pub fn number(&self) -> u32 {
        self.handle.qp_num
    }

    /// Enters the state in which receives may be posted. The partition is the port's first, until
    /// rdma_cm names another.
    pub fn initialize(&self, port: u8) -> Result<()> {
        let mut set = ibv_qp_attr::blank();
        set.port_num = port;
        set.qp_access_flags = remote_access();
        let mask = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
        self.enter(ibv_qp_state::IBV_QPS_INIT, &mut set, mask)
    }

    /// Connects to the queue pair numbered `peer` at the end of `path`.
    pub fn connect(&self, path: &Path, peer: u32, reliability: &Reliability) -> Result<()> {
        let mut set = ibv_qp_attr::blank();
        (set.ah_attr, set.dest_qp_num) = (path.attributes(), peer);
        // Each end numbers its packets from its own number, which the other knows.
        (set.rq_psn, set.sq_psn) = (peer, self.number());
        set.path_mtu = ibv_mtu::IBV_MTU_4096;
        reliability.apply(&mut set);
        let receiving = Mask::IBV_QP_AV
            | Mask::IBV_QP_PATH_MTU
            | Mask::IBV_QP_DEST_QPN
            | Mask::IBV_QP_RQ_PSN
            | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
            | Mask::IBV_QP_MIN_RNR_TIMER;
        let sending = Mask::IBV_QP_SQ_PSN
            | Mask::IBV_QP_TIMEOUT
            | Mask::IBV_QP_RETRY_CNT
            | Mask::IBV_QP_RNR_RETRY
            | Mask::IBV_QP_MAX_QP_RD_ATOMIC;
        self.enter(ibv_qp_state::IBV_QPS_RTR, &mut set, receiving)?;
        self.enter(ibv_qp_state::IBV_QPS_RTS, &mut set, sending)
    }

    /// Stops all access to memory. Work that is still posted completes as flushed.
    pub fn halt(&self) -> Result<()> {
        self.enter(ibv_qp_state::IBV_QPS_ERR, &mut ibv_qp_attr::blank(), Mask(0))
    }

    /// Whether the adapter promises to place the last byte of a peer's write last.
    pub fn places_writes_in_order(&self) -> bool {
        let write = ibv_wr_opcode::IBV_WR_RDMA_WRITE;
        // SAFETY: the queue pair is alive.
        unsafe { ibv_query_qp_data_in_order(self.handle.0, write, 0) == 1 }
    }

    fn enter(&self, state: ibv_qp_state::Type, set: &mut ibv_qp_attr, mask: Mask) -> Result<()> {
        set.qp_state = state;
        self.modify(set, (mask | Mask::IBV_QP_STATE).0 as i32)
    }

    pub(super) fn modify(&self, set: &mut ibv_qp_attr, mask: i32) -> Result<()> {
        // SAFETY: the queue pair is alive, and the attributes hold no pointers.
        check("ibv_modify_qp", unsafe { ibv_modify_qp(self.handle.0, set, mask) })
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: the queue pair is ours, and every event taken for it was acknowledged.
        unsafe { ibv_destroy_qp(self.handle.0) };
    }
}

fn remote_access() -> u32 {
    (ibv_access_flags::IBV_ACCESS_REMOTE_READ | ibv_access_flags::IBV_ACCESS_REMOTE_WRITE).0
}

impl Reliability {
    /// Puts our values in place of those proposed. The MTU is only ever lowered.
    pub(super) fn apply(&self, set: &mut ibv_qp_attr) {
        set.path_mtu = set.path_mtu.min((self.mtu.max(256) / 128).ilog2());
        (set.max_rd_atomic, set.max_dest_rd_atomic) = (self.reads, self.reads);
        (set.timeout, set.retry_cnt) = (self.timeout, self.retries);
        (set.min_rnr_timer, set.rnr_retry) = (self.not_ready_timer, self.not_ready_retries);
    }
}

/// Receive buffers that serve many queue pairs.
pub struct SharedQueue {
    pub(super) handle: Handle<ibv_srq>,
    _domain: Arc<Domain>,
}

impl SharedQueue {
    /// `label` comes back in the queue's asynchronous events.
    pub fn new(domain: &Arc<Domain>, depth: u32, label: usize) -> Result<Arc<Self>> {
        let mut wanted = ibv_srq_init_attr::blank();
        wanted.srq_context = std::ptr::without_provenance_mut(label);
        (wanted.attr.max_wr, wanted.attr.max_sge) = (depth, 1);
        // SAFETY: the domain is alive, and `_domain` keeps it so.
        let made = unsafe { ibv_create_srq(domain.handle.0, &mut wanted) };
        Ok(Arc::new(Self { handle: Handle::new("ibv_create_srq", made)?, _domain: domain.clone() }))
    }

    /// Asks for one event when fewer than `level` buffers remain.
    pub fn warn_below(&self, level: u32) -> Result<()> {
        let mut set = ibv_srq_attr { max_wr: 0, max_sge: 0, srq_limit: level };
        let mask = ibv_srq_attr_mask::IBV_SRQ_LIMIT.0 as i32;
        // SAFETY: the queue is alive.
        check("ibv_modify_srq", unsafe { ibv_modify_srq(self.handle.0, &mut set, mask) })
    }
}

impl Drop for SharedQueue {
    fn drop(&mut self) {
        // SAFETY: its queue pairs held an `Arc` of it, and every event taken was acknowledged.
        unsafe { ibv_destroy_srq(self.handle.0) };
    }
}

/// A path in the form that datagrams need.
pub struct AddressHandle {
    pub(super) handle: Handle<ibv_ah>,
    _domain: Arc<Domain>,
}

impl AddressHandle {
    pub fn new(domain: &Arc<Domain>, path: &Path) -> Result<Self> {
        // SAFETY: the domain is alive, and `_domain` keeps it so.
        let made = unsafe { ibv_create_ah(domain.handle.0, &mut path.attributes()) };
        Ok(Self { handle: Handle::new("ibv_create_ah", made)?, _domain: domain.clone() })
    }
}

impl Drop for AddressHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { ibv_destroy_ah(self.handle.0) };
    }
}
