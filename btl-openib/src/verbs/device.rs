//! An open adapter: what it can do, the state of its ports, and its asynchronous events.

use super::{Blank, Error, Handle, Result, borrow_descriptor, check, set_nonblocking};
use rdma_sys::*;
use std::ffi::{CStr, c_int};
use std::io::ErrorKind;
use std::mem::MaybeUninit;
use std::net::Ipv6Addr;
use std::os::fd::{AsFd, BorrowedFd};

unsafe extern "C" {
    // The header wraps it in an inline function, which rdma-sys leaves out.
    fn _ibv_query_gid_table(
        context: *mut ibv_context,
        entries: *mut ibv_gid_entry,
        max_entries: usize,
        flags: u32,
        entry_size: usize,
    ) -> isize;
}

/// The kind of network behind a port.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fabric {
    InfiniBand,
    Roce,
    Iwarp,
}

impl std::fmt::Display for Fabric {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::InfiniBand => "InfiniBand",
            Self::Roce => "RoCE",
            Self::Iwarp => "iWARP",
        })
    }
}

/// What an adapter says of itself.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub vendor_id: u32,
    pub part_id: u32,
    pub ports: u8,
    pub queue_depth: u32,
    /// Zero where there are no shared receive queues.
    pub shared_queue_depth: u32,
    pub completions: u32,
    /// RDMA reads that one queue pair may have under way, in either role.
    pub reads: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct PortState {
    pub active: bool,
    pub fabric: Fabric,
    pub lid: u16,
    /// Bytes.
    pub mtu: u32,
    pub longest_message: usize,
    pub megabits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GidKind {
    InfiniBand,
    RoceV1,
    RoceV2,
}

/// One entry of a port's address table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gid {
    pub index: u8,
    pub kind: GidKind,
    pub value: Ipv6Addr,
}

/// The asynchronous events that call for action.
#[derive(Clone, Copy, Debug)]
pub enum AsyncEvent {
    /// Nothing made on this device works any more.
    Fatal(&'static str),
    QueuePairFailed {
        number: u32,
        why: &'static str,
    },
    Port {
        number: u8,
        active: bool,
    },
    SharedQueueLow {
        label: usize,
    },
    Other,
}

/// A context of our own, so that no other user of the adapter takes its events.
pub struct Device {
    pub(super) context: Handle<ibv_context>,
    name: String,
}

impl Device {
    /// The adapters of this host. A kernel without RDMA has none.
    pub fn names() -> Vec<String> {
        with_devices(|devices| devices.into_iter().map(|(name, _)| name).collect())
    }

    pub fn open(name: &str) -> Result<Self> {
        let context = with_devices(|devices| {
            let found = devices.into_iter().find(|(listed, _)| listed == name);
            let (_, device) = found.ok_or(Error::new("ibv_open_device", ErrorKind::NotFound))?;
            // SAFETY: `device` is valid during this closure, and once open outlives the list.
            Handle::new("ibv_open_device", unsafe { ibv_open_device(device) })
        })?;
        let device = Self { context, name: name.to_owned() };
        set_nonblocking(device.as_fd())?;
        Ok(device)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn limits(&self) -> Result<Limits> {
        let mut found = ibv_device_attr::blank();
        // SAFETY: the context is open, and `found` is a place to write to.
        check("ibv_query_device", unsafe { ibv_query_device(self.context.0, &mut found) })?;
        Ok(Limits {
            vendor_id: found.vendor_id,
            part_id: found.vendor_part_id,
            ports: found.phys_port_cnt,
            queue_depth: found.max_qp_wr as u32,
            shared_queue_depth: if found.max_srq > 0 { found.max_srq_wr as u32 } else { 0 },
            completions: found.max_cqe as u32,
            reads: found.max_qp_rd_atom.min(found.max_qp_init_rd_atom).clamp(0, 16) as u8,
        })
    }

    fn query_port(&self, number: u8) -> Result<ibv_port_attr> {
        let mut found = ibv_port_attr::blank();
        // SAFETY: the context is open, and `found` is a place to write to.
        check("ibv_query_port", unsafe { ___ibv_query_port(self.context.0, number, &mut found) })?;
        Ok(found)
    }

    pub fn port(&self, number: u8) -> Result<PortState> {
        const LINK_LAYER_ETHERNET: u8 = 2;
        let found = self.query_port(number)?;
        // SAFETY: an open context keeps its device.
        let transport = unsafe { (*self.context.device).transport_type };
        let fabric = match (transport, found.link_layer) {
            (ibv_transport_type::IBV_TRANSPORT_IWARP, _) => Fabric::Iwarp,
            (_, LINK_LAYER_ETHERNET) => Fabric::Roce,
            _ => Fabric::InfiniBand,
        };
        Ok(PortState {
            active: found.state == ibv_port_state::IBV_PORT_ACTIVE,
            fabric,
            lid: found.lid,
            mtu: 128 << found.active_mtu.clamp(1, 5),
            longest_message: found.max_msg_sz as usize,
            megabits: megabits(found.active_width, found.active_speed),
        })
    }

    /// The entries in use in the address table of one port.
    pub fn gids(&self, port: u8) -> Result<Vec<Gid>> {
        let tables = (1..=self.limits()?.ports).map(|port| Ok(self.query_port(port)?.gid_tbl_len));
        let room = tables.sum::<Result<i32>>()? as usize;
        let mut entries: Vec<_> = (0..room).map(|_| ibv_gid_entry::blank()).collect();
        let size = size_of::<ibv_gid_entry>();
        // SAFETY: the context is open, and `entries` has `room` entries of that size.
        let count =
            unsafe { _ibv_query_gid_table(self.context.0, entries.as_mut_ptr(), room, 0, size) };
        check("ibv_query_gid_table", -count.min(0) as c_int)?;
        let ours =
            entries[..count as usize].iter().filter(|entry| entry.port_num == u32::from(port));
        Ok(ours.filter_map(gid).collect())
    }

    /// Takes the next event, if there is one.
    pub fn next_event(&self) -> Option<AsyncEvent> {
        let mut event = MaybeUninit::<ibv_async_event>::zeroed();
        // SAFETY: the context is open, and `event` is a place to write to.
        if unsafe { ibv_get_async_event(self.context.0, event.as_mut_ptr()) } != 0 {
            return None;
        }
        // SAFETY: the call above filled it in, and the acknowledgement comes after the reading.
        unsafe {
            let read = read_event(event.as_ptr());
            ibv_ack_async_event(event.as_mut_ptr());
            Some(read)
        }
    }
}

/// Lends each adapter, with its name.
fn with_devices<T>(inspect: impl FnOnce(Vec<(String, *mut ibv_device)>) -> T) -> T {
    let mut count = 0;
    // SAFETY: `count` is a place to write to.
    let list = unsafe { ibv_get_device_list(&mut count) };
    if list.is_null() {
        return inspect(Vec::new());
    }
    // SAFETY: the list holds `count` devices, whose names end in a zero.
    let named = (0..count as usize).map(|index| unsafe {
        let device = list.add(index).read();
        (CStr::from_ptr((*device).name.as_ptr()).to_string_lossy().into_owned(), device)
    });
    let result = inspect(named.collect());
    // SAFETY: the list is ours, and the loan has ended.
    unsafe { ibv_free_device_list(list) };
    result
}

/// # Safety
/// `event` must be filled in and not yet acknowledged, so that the object it names is alive.
unsafe fn read_event(event: *const ibv_async_event) -> AsyncEvent {
    use ibv_event_type::*;
    // SAFETY: the type is read as an integer, since a newer library may know more than the enum
    // does. It then says which member of the union is set.
    unsafe {
        let (kind, element) = ((&raw const (*event).event_type).cast::<u32>(), &(*event).element);
        let is = |known: ibv_event_type| kind.read() == known as u32;
        let failed = |why| AsyncEvent::QueuePairFailed { number: (*element.qp).qp_num, why };
        if is(IBV_EVENT_DEVICE_FATAL) {
            AsyncEvent::Fatal("the adapter reported a fatal error")
        } else if is(IBV_EVENT_CQ_ERR) {
            AsyncEvent::Fatal("the completion queue overflowed or failed")
        } else if is(IBV_EVENT_SRQ_ERR) {
            AsyncEvent::Fatal("a shared receive queue failed")
        } else if is(IBV_EVENT_QP_FATAL) {
            failed("the queue pair failed")
        } else if is(IBV_EVENT_QP_REQ_ERR) {
            failed("the peer made an invalid request")
        } else if is(IBV_EVENT_QP_ACCESS_ERR) {
            failed("the peer used a key that is not valid")
        } else if is(IBV_EVENT_PORT_ACTIVE) || is(IBV_EVENT_PORT_ERR) {
            AsyncEvent::Port { number: element.port_num as u8, active: is(IBV_EVENT_PORT_ACTIVE) }
        } else if is(IBV_EVENT_SRQ_LIMIT_REACHED) {
            AsyncEvent::SharedQueueLow { label: (*element.srq).srq_context.addr() }
        } else {
            AsyncEvent::Other
        }
    }
}

fn gid(entry: &ibv_gid_entry) -> Option<Gid> {
    let kind = match entry.gid_type {
        IBV_GID_TYPE_ROCE_V1 => GidKind::RoceV1,
        IBV_GID_TYPE_ROCE_V2 => GidKind::RoceV2,
        _ => GidKind::InfiniBand,
    };
    // SAFETY: both members of the union are sixteen plain bytes.
    let value = unsafe { entry.gid.raw }.into();
    Some(Gid { index: entry.gid_index.try_into().ok()?, kind, value })
}

/// The data rate of a link, from the codes for its width and for the speed of one lane.
fn megabits(width: u8, speed: u8) -> u32 {
    let lanes = match width {
        2 => 4,
        4 => 8,
        8 => 12,
        16 => 2,
        _ => 1,
    };
    let each = match speed {
        2 => 4_000,
        4 => 8_000,
        8 => 10_000,
        16 => 14_000,
        32 => 25_000,
        64 => 50_000,
        128 => 100_000,
        _ => 2_000,
    };
    lanes * each
}

/// Makes `fork` safe for the parent's registered memory, unless the kernel already does.
pub fn protect_fork() -> Result<()> {
    // SAFETY: it has no preconditions.
    if unsafe { ibv_is_fork_initialized() } != IBV_FORK_DISABLED {
        return Ok(());
    }
    // SAFETY: it has no preconditions; it fails if memory is registered already.
    check("ibv_fork_init", unsafe { ibv_fork_init() })
}

impl AsFd for Device {
    /// Readable while there are asynchronous events.
    fn as_fd(&self) -> BorrowedFd<'_> {
        borrow_descriptor(&self.context.async_fd)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: all that was made from the context held an `Arc` of it, and so is gone.
        unsafe { ibv_close_device(self.context.0) };
    }
}
