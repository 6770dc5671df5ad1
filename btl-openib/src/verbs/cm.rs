//! The RDMA connection manager, used with queue pairs that we make and move ourselves.

use super::{Blank, Handle, QueuePair, Reliability, Result};
use super::{borrow_descriptor, check, set_nonblocking};
use rdma_sys::rdma_cm_event_type as raw;
use rdma_sys::*;
use socket2::SockAddr;
use std::ffi::CStr;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

/// Where the events of some identifiers arrive.
pub struct CmChannel(Handle<rdma_event_channel>);

pub struct CmEvent {
    /// The `serial` of the identifier that it concerns.
    pub serial: usize,
    pub kind: CmEventKind,
    /// What the peer sent along, perhaps padded with zeroes.
    pub data: Vec<u8>,
}

pub enum CmEventKind {
    AddressResolved,
    /// The time given has passed, and the peer's hardware address is still unknown.
    AddressUnknown,
    RouteResolved,
    /// Someone calls a listener. The new identifier stands for the call.
    Request(CmId),
    /// The peer has accepted, and our queue pair is yet to be connected. Not on iWARP.
    Response,
    Established,
    Disconnected,
    /// The peer's program has not answered in the time that the kernel allows.
    Unanswered,
    /// A step failed or was rejected, as described.
    Failed(String),
    Other,
}

impl CmChannel {
    pub fn new() -> Result<Arc<Self>> {
        // SAFETY: it has no preconditions.
        let made = unsafe { rdma_create_event_channel() };
        let channel = Self(Handle::new("rdma_create_event_channel", made)?);
        set_nonblocking(channel.as_fd())?;
        Ok(Arc::new(channel))
    }

    /// Takes the next event, if there is one.
    pub fn next_event(self: &Arc<Self>) -> Option<CmEvent> {
        let mut event = null_mut();
        // SAFETY: the channel is alive, and `event` is a place to write to.
        if unsafe { rdma_get_cm_event(self.0.0, &mut event) } != 0 {
            return None;
        }
        // SAFETY: the event is valid until it is acknowledged, which comes after the reading.
        unsafe {
            let read = self.read(&*event);
            rdma_ack_cm_event(event);
            Some(read)
        }
    }

    fn read(self: &Arc<Self>, event: &rdma_cm_event) -> CmEvent {
        let kind = match event.event {
            raw::RDMA_CM_EVENT_ADDR_RESOLVED => CmEventKind::AddressResolved,
            raw::RDMA_CM_EVENT_ADDR_ERROR if event.status == -libc::ETIMEDOUT => {
                CmEventKind::AddressUnknown
            }
            raw::RDMA_CM_EVENT_ROUTE_RESOLVED => CmEventKind::RouteResolved,
            raw::RDMA_CM_EVENT_CONNECT_REQUEST => {
                CmEventKind::Request(CmId { handle: Handle(event.id), _channel: self.clone() })
            }
            raw::RDMA_CM_EVENT_CONNECT_RESPONSE => CmEventKind::Response,
            raw::RDMA_CM_EVENT_ESTABLISHED => CmEventKind::Established,
            raw::RDMA_CM_EVENT_DISCONNECTED => CmEventKind::Disconnected,
            raw::RDMA_CM_EVENT_TIMEWAIT_EXIT | raw::RDMA_CM_EVENT_ADDR_CHANGE => CmEventKind::Other,
            raw::RDMA_CM_EVENT_UNREACHABLE if event.status == -libc::ETIMEDOUT => {
                CmEventKind::Unanswered
            }
            _ => CmEventKind::Failed(describe(event)),
        };
        // SAFETY: our identifiers are all for connections, whose events set this member, and the
        // library zeroes it otherwise. The data lasts as long as the event.
        let data = unsafe {
            let (start, len) = (event.param.conn.private_data, event.param.conn.private_data_len);
            match start.is_null() {
                true => Vec::new(),
                false => std::slice::from_raw_parts(start.cast::<u8>(), len.into()).to_vec(),
            }
        };
        CmEvent { serial: event.id.addr(), kind, data }
    }
}

fn describe(event: &rdma_cm_event) -> String {
    // SAFETY: the library answers every type with a static string.
    let name = unsafe { CStr::from_ptr(rdma_event_str(event.event)) }.to_string_lossy();
    match event.status {
        ..0 => format!("{name}, {}", std::io::Error::from_raw_os_error(-event.status)),
        status => format!("{name}, status {status}"),
    }
}

impl AsFd for CmChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        borrow_descriptor(&self.0.fd)
    }
}

impl Drop for CmChannel {
    fn drop(&mut self) {
        // SAFETY: its identifiers held an `Arc` of it, and so are gone.
        unsafe { rdma_destroy_event_channel(self.0.0) };
    }
}

/// One end of a connection, or a listener. Dropping it ends the connection.
pub struct CmId {
    handle: Handle<rdma_cm_id>,
    _channel: Arc<CmChannel>,
}

impl CmId {
    pub fn new(channel: &Arc<CmChannel>) -> Result<Self> {
        let (mut made, space) = (null_mut(), rdma_port_space::RDMA_PS_TCP);
        // SAFETY: the channel is alive, and `_channel` keeps it so.
        check("rdma_create_id", unsafe {
            rdma_create_id(channel.0.0, &mut made, null_mut(), space)
        })?;
        Ok(Self { handle: Handle(made), _channel: channel.clone() })
    }

    /// Differs from that of every other identifier that is alive.
    pub fn serial(&self) -> usize {
        self.handle.0.addr()
    }

    pub fn bind(&self, address: SocketAddr) -> Result<()> {
        let address = SockAddr::from(address);
        // SAFETY: the identifier is alive, and the address is only read.
        check("rdma_bind_addr", unsafe { rdma_bind_addr(self.handle.0, raw_address(&address)) })
    }

    /// The device and port that a bound identifier has landed on.
    pub fn place(&self) -> Option<(String, u8)> {
        // SAFETY: the library keeps the context and its device for as long as the identifier.
        let name = unsafe { CStr::from_ptr((*self.handle.verbs.as_ref()?.device).name.as_ptr()) };
        Some((name.to_string_lossy().into_owned(), self.handle.port_num))
    }

    /// Starts to take calls, and says on which port.
    pub fn listen(&self, backlog: u32) -> Result<u16> {
        // SAFETY: the identifier is alive.
        check("rdma_listen", unsafe { rdma_listen(self.handle.0, backlog as i32) })?;
        // SAFETY: the identifier is alive.
        Ok(u16::from_be(unsafe { rdma_get_src_port(self.handle.0) }))
    }

    pub fn resolve_address(&self, from: SocketAddr, to: SocketAddr, limit: Duration) -> Result<()> {
        let (from, to) = (SockAddr::from(from), SockAddr::from(to));
        let (from, to, limit) = (raw_address(&from), raw_address(&to), limit.as_millis() as i32);
        // SAFETY: the identifier is alive, and the addresses are only read.
        check("rdma_resolve_addr", unsafe { rdma_resolve_addr(self.handle.0, from, to, limit) })
    }

    pub fn resolve_route(&self, limit: Duration) -> Result<()> {
        let limit = limit.as_millis() as i32;
        // SAFETY: the identifier is alive.
        check("rdma_resolve_route", unsafe { rdma_resolve_route(self.handle.0, limit) })
    }

    pub fn connect(&self, ours: &QueuePair, reliability: &Reliability, data: &[u8]) -> Result<()> {
        self.advance(ours, ibv_qp_state::IBV_QPS_INIT, reliability)?;
        let mut terms = terms(ours, reliability, data);
        // SAFETY: the identifier is alive, and `data` outlives the call, which copies it.
        check("rdma_connect", unsafe { rdma_connect(self.handle.0, &mut terms) })
    }

    pub fn accept(&self, ours: &QueuePair, reliability: &Reliability, data: &[u8]) -> Result<()> {
        self.make_ready(ours, reliability)?;
        let mut terms = terms(ours, reliability, data);
        // SAFETY: as in `connect`.
        check("rdma_accept", unsafe { rdma_accept(self.handle.0, &mut terms) })
    }

    /// The caller's last step, after a `Response`.
    pub fn establish(&self, ours: &QueuePair, reliability: &Reliability) -> Result<()> {
        self.make_ready(ours, reliability)?;
        // SAFETY: the identifier is alive.
        check("rdma_establish", unsafe { rdma_establish(self.handle.0) })
    }

    pub fn reject(self, data: &[u8]) -> Result<()> {
        let (start, len) = (data.as_ptr().cast(), data.len() as u8);
        // SAFETY: as in `connect`.
        check("rdma_reject", unsafe { rdma_reject(self.handle.0, start, len) })
    }

    fn make_ready(&self, ours: &QueuePair, reliability: &Reliability) -> Result<()> {
        [ibv_qp_state::IBV_QPS_INIT, ibv_qp_state::IBV_QPS_RTR, ibv_qp_state::IBV_QPS_RTS]
            .into_iter()
            .try_for_each(|state| self.advance(ours, state, reliability))
    }

    /// Moves `ours` to `state`, along the path that the manager found.
    fn advance(&self, ours: &QueuePair, state: u32, reliability: &Reliability) -> Result<()> {
        let (mut set, mut mask) = (ibv_qp_attr::blank(), 0);
        set.qp_state = state;
        // SAFETY: the identifier is alive, and both arguments are places to write to.
        check("rdma_init_qp_attr", unsafe {
            rdma_init_qp_attr(self.handle.0, &mut set, &mut mask)
        })?;
        reliability.apply(&mut set);
        ours.modify(&mut set, mask)
    }
}

impl Drop for CmId {
    fn drop(&mut self) {
        // SAFETY: the identifier is ours, and every event taken for it was acknowledged.
        unsafe { rdma_destroy_id(self.handle.0) };
    }
}

fn raw_address(address: &SockAddr) -> *mut libc::sockaddr {
    address.as_ptr().cast_mut().cast()
}

fn terms(ours: &QueuePair, reliability: &Reliability, data: &[u8]) -> rdma_conn_param {
    rdma_conn_param {
        private_data: data.as_ptr().cast(),
        private_data_len: data.len() as u8,
        responder_resources: reliability.reads,
        initiator_depth: reliability.reads,
        retry_count: reliability.retries,
        rnr_retry_count: reliability.not_ready_retries,
        srq: (!ours.handle.srq.is_null()).into(),
        qp_num: ours.number(),
        ..Blank::blank()
    }
}
