//! Setting a module up on its port.

use super::Module;
use super::dwell::Dwell;
use crate::address::PortAddress;
use crate::alarm::Alarm;
use crate::buffers::{Pinner, Pool, footprint};
use crate::config::{Connector, OpenibParams, Queue, Supply};
use crate::connect::{Datagrams, Greeting, Manager, Rdmacm};
use crate::link::{Links, Outbox};
use crate::memlock::Memlock;
use crate::ports::Port;
use crate::registry::Registry;
use crate::shared::{Plan, SharedReceives};
use crate::verbs::{self, CompletionQueue, Error, Fabric, Notify, Path, Reliability};
use crate::wire::buffer_len;
use bytemuck::Zeroable;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use weft_btl::{Attributes, Job};

impl Module {
    /// The memory that a module locks before it has any peer.
    pub fn initial_need(port: &Port) -> usize {
        let queues = &port.tuning.receive_queues.value;
        let sending = Outbox::buffer_lens(queues).map(|len| footprint(Pool::step(len), len));
        let plans = queues.iter().filter_map(plan);
        sending.chain(plans.map(|plan| footprint(plan.initial, buffer_len(plan.size)))).sum()
    }

    pub fn open(
        job: &Job,
        params: &OpenibParams,
        port: Port,
        memlock: Memlock,
        max_send_size: usize,
    ) -> verbs::Result<Self> {
        let (domain, queues) = (&port.domain, &port.tuning.receive_queues.value);
        let (capacity, sends) = completion_room(job, params, &port);
        let completions = CompletionQueue::new(&domain.device, capacity)?;
        completions.notify(Notify::Solicited)?;

        let pinner = Pinner::new(domain, memlock.for_buffers());
        let inline_bytes = port.inline_bytes()? as usize;
        let registry =
            Registry::new(domain, params.leave_pinned == Some(true), memlock.for_cache());
        let coalesce = params.use_message_coalescing;
        let mut outbox = Outbox::new(pinner, registry, queues, inline_bytes, sends, coalesce)?;
        let shared = queues.iter().zip(0..).map(|(queue, lane)| {
            plan(queue)
                .map(|plan| SharedReceives::new(domain, lane, plan, &mut outbox.pinner))
                .transpose()
        });
        let shared = shared.collect::<Result<_, _>>()?;

        let mut address = address(&port)?;
        let managers = listen(params, &port, &mut outbox.pinner, &mut address)?;
        let alarm = Alarm::new()?;
        let sources = managers.iter().flatten().map(|manager| manager.as_fd());
        sources
            .chain([completions.as_fd(), domain.device.as_fd()])
            .try_for_each(|fd| alarm.watch(fd))?;

        outbox.express_limit = outbox.express_limit.min(max_send_size + 1);
        Ok(Self {
            links: Links::new(job.size),
            retired: Vec::new(),
            managers,
            shared,
            completions,
            completion_capacity: capacity as usize,
            batch: Box::default(),
            unreported: 0,
            owes_refill: false,
            dwell: Dwell::default(),
            lent: (0, 0),
            rings: Vec::new(),
            alarm,
            armed: false,
            nap: Duration::ZERO,
            next_probe: Instant::now(),
            port_is_down: false,
            job: *job,
            params: params.clone(),
            memlock,
            attributes: attributes(params, &port, memlock, max_send_size),
            greeting: greeting(job, &port, &outbox),
            addresses: vec![address],
            index: 0,
            outbox,
            port,
        })
    }
}

fn plan(queue: &Queue) -> Option<Plan> {
    let Supply::Shared { batch, initial, growth_mark, .. } = queue.supply else { return None };
    Some(Plan { size: queue.size, most: queue.buffers, batch, initial, growth_mark })
}

/// The entries of the completion queue, and how many of them signalled sends may take. As many
/// again are left for unsignalled sends, which complete when a connection fails.
fn completion_room(job: &Job, params: &OpenibParams, port: &Port) -> (u32, u32) {
    let receives = port.tuning.receive_queues.value.iter().map(|queue| match queue.supply {
        Supply::PerPeer { reserve, .. } => (queue.buffers + reserve).saturating_mul(job.size - 1),
        Supply::Shared { .. } => queue.buffers,
    });
    let sends = params.cq_size.min(port.limits.completions / 4);
    (receives.fold(2 * sends, u32::saturating_add).min(port.limits.completions), sends)
}

fn attributes(
    params: &OpenibParams,
    port: &Port,
    memlock: Memlock,
    max_send_size: usize,
) -> Attributes {
    let piece = params.rdma_pipeline_frag_size.bytes();
    Attributes {
        exclusivity: params.exclusivity,
        latency: params.latency,
        bandwidth: if params.bandwidth == 0 { port.state.megabits } else { params.bandwidth },
        operations: params.flags,
        eager_limit: params.eager_limit.bytes(),
        max_send_size,
        pipelining_from: usize::MAX,
        min_rdma_size: params.min_rdma_size.bytes(),
        max_rdma_size: piece.min(port.state.longest_message).min(memlock.for_piece()),
    }
}

fn greeting(job: &Job, port: &Port, outbox: &Outbox) -> Greeting {
    let beacon = outbox.beacon.remote();
    Greeting {
        beacon_address: beacon.address,
        beacon_key: beacon.key,
        from: job.rank,
        queues: port.tuning.receive_queues.value.signature(),
        mtu: (port.tuning.mtu.value / 256) as u8,
        reads: port.limits.reads,
        ..Zeroable::zeroed()
    }
}

/// The port's address, before anything listens on it.
fn address(port: &Port) -> verbs::Result<PortAddress> {
    let mut address = PortAddress {
        gid: port.gid.map_or([0; 16], |gid| gid.value.octets()),
        lid: port.state.lid,
        fabric: port.state.fabric as u16,
        ..Zeroable::zeroed()
    };
    port.ip.into_iter().for_each(|ip| address.set_ip(ip));
    rustix::rand::getrandom(&mut address.nonce, rustix::rand::GetRandomFlags::empty())
        .map_err(|cause| Error::new("getrandom", cause))?;
    Ok(address)
}

/// Starts each way to connect that suits the port, and enters it in `address`.
fn listen(
    params: &OpenibParams,
    port: &Port,
    pinner: &mut Pinner,
    address: &mut PortAddress,
) -> verbs::Result<[Option<Box<dyn Manager>>; 2]> {
    let reliability = Reliability {
        timeout: params.ib_timeout,
        retries: params.ib_retry_count,
        not_ready_timer: params.ib_min_rnr_timer,
        not_ready_retries: params.ib_rnr_retry,
        reads: port.limits.reads,
        mtu: port.tuning.mtu.value,
    };
    let mut managers: [Option<Box<dyn Manager>>; 2] = [None, None];
    if let Some(ip) = port.ip.filter(|_| params.allows_connector(Connector::Rdmacm)) {
        let manager;
        (manager, address.listener) = Rdmacm::listen(ip.addr(), reliability)?;
        managers[Connector::Rdmacm as usize] = Some(Box::new(manager));
    }
    // On InfiniBand a peer may lack the IP address that we have.
    let needed = address.listener == 0 || port.state.fabric == Fabric::InfiniBand;
    if let Some(gid) = port.gid.filter(|_| needed && params.allows_connector(Connector::Udcm)) {
        let (service_level, global) = (params.ib_service_level, Some((gid.index, gid.value)));
        let origin = Path { port: port.number, service_level, lid: port.state.lid, global };
        let manager = Datagrams::listen(&port.domain, pinner, address, origin, reliability)?;
        managers[Connector::Udcm as usize] = Some(Box::new(manager));
    }
    if managers.iter().all(Option::is_none) {
        let why = "it needs an IP address, or btl_openib_cpc_include rules out what it can use";
        return Err(Error::new("no way to connect", std::io::Error::other(why)));
    }
    Ok(managers)
}
