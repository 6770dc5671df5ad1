//! The MCA parameters of the transport.

use super::Queues;
use ipnet::IpNet;
use std::net::IpAddr;
use weft_btl::Operations;
use weft_mca::{ByteSize, PathList, Value};

weft_mca::params! {
    /// The parameters of the `openib` transport.
    pub struct OpenibParams in "btl_openib" {
        /// Use only these ports, each written `device` or `device:port`.
        #[mca(level = 1)]
        if_include: Vec<String> = Vec::new(),
        /// Use every port but these, each written `device` or `device:port`.
        #[mca(level = 1)]
        if_exclude: Vec<String> = Vec::new(),
        /// Use only ports with an address in one of these CIDR blocks.
        #[mca(level = 2)]
        ipaddr_include: Vec<Block> = Vec::new(),
        /// Use no address in these CIDR blocks.
        #[mca(level = 2)]
        ipaddr_exclude: Vec<Block> = Vec::new(),
        /// Use InfiniBand ports as well as RoCE and iWARP.
        #[mca(level = 3)]
        allow_ib: bool = true,
        /// The most ports to use.
        #[mca(level = 3, range = 1..=64)]
        max_btls: Option<usize> = None,
        /// The entry of a port's GID table to use. By default it is a routable RoCE v2 entry.
        #[mca(level = 3)]
        gid_index: Option<u8> = None,
        /// The ways to connect. By default it is rdmacm where there is an IP address, else udcm.
        #[mca(level = 6)]
        cpc_include: Vec<Connector> = Vec::new(),
        /// The ways not to connect.
        #[mca(level = 6)]
        cpc_exclude: Vec<Connector> = Vec::new(),
        /// Adapter files to read in place of the installed one. Later files win, key by key.
        #[mca(deprecated_synonym = "btl_openib_hca_param_files")]
        device_param_files: PathList = PathList::default(),

        /// Longest message sent before its receive is posted.
        eager_limit: ByteSize = ByteSize::kib(32),
        /// Longest payload of one fragment. By default it is the largest receive buffer.
        #[mca(range = 128..=8 << 20)]
        max_send_size: Option<ByteSize> = None,
        /// Shorter messages are copied through the receive queues, which saves registering them.
        min_rdma_size: ByteSize = ByteSize::kib(128),
        /// Longest piece of a message that is registered and moved at once.
        #[mca(range = 4096..=1 << 30)]
        rdma_pipeline_frag_size: ByteSize = ByteSize::mib(1),
        /// Of the transports that reach a peer, only those with the highest value serve it.
        #[mca(level = 7)]
        exclusivity: u32 = 1024,
        /// Microseconds. The transport with the lowest value carries envelopes.
        #[mca(level = 5)]
        latency: u32 = 4,
        /// Megabits per second: a port's weight when a message is striped. 0 is the link's rate.
        #[mca(level = 5)]
        bandwidth: u32 = 0,
        /// The operations to use. With `send` alone, no memory of the program's is registered.
        #[mca(level = 5)]
        flags: Operations = Operations { put: true, get: true, prefers_put: false },
        /// A promise that the program never unmaps or frees memory it has sent or received with, so
        /// that every registration may be cached. If it is broken, messages carry stale bytes.
        #[mca(name = "mpi_leave_pinned", deprecated_synonym = "opal_leave_pinned")]
        leave_pinned: Option<bool> = None,

        /// The queue pairs to each peer and their buffers, such as `P,4096,64:S,65536,256`.
        #[mca(level = 5)]
        receive_queues: Option<Queues> = None,
        /// The largest packet. The port and the peer may lower it.
        #[mca(level = 5, deprecated_synonym = "btl_openib_ib_mtu")]
        mtu: Option<Mtu> = None,
        /// The most bytes to copy into a work request. Set to -1, it is found by trial.
        #[mca(level = 5, range = 0..=4096, deprecated_synonym = "btl_openib_ib_max_inline_data")]
        max_inline_data: Option<u32> = None,
        /// Let short messages to one peer share a send when they come in a burst or have to wait.
        #[mca(level = 5)]
        use_message_coalescing: bool = true,
        /// Write short messages into a ring that the receiver polls. This gives wrong bytes on an
        /// adapter that does not place the last byte of a write last.
        #[mca(level = 5)]
        use_eager_rdma: Option<bool> = None,
        /// The short messages from a peer after which it is given a ring.
        #[mca(level = 6)]
        eager_rdma_threshold: u32 = 16,
        /// The slots in a ring.
        #[mca(level = 6, range = 2..=4096)]
        eager_rdma_num: u16 = 64,
        /// The most peers that are given a ring, on each port.
        #[mca(level = 6)]
        max_eager_rdma: usize = 16,
        /// Have the peer write one half of a long RDMA read. It pays on a software adapter, where
        /// the processor that posts a transfer also carries it out.
        #[mca(level = 6)]
        split_reads: Option<bool> = None,
        /// The most sends on one port that await a completion.
        #[mca(level = 6, range = 16..=1 << 20, deprecated_synonym = "btl_openib_ib_cq_size")]
        cq_size: u32 = 4096,

        /// Seconds in which a connection must be made, even to a rank that is busy or stopped.
        #[mca(level = 3, range = 1..=86_400)]
        connect_timeout: u64 = 300,
        /// Seconds after which a peer whose adapter has gone silent is given up. 0 sends no probes.
        #[mca(level = 3, range = 0..=86_400)]
        peer_timeout: u64 = 30,
        /// A packet is sent again after 4.096 microseconds times two to this power.
        #[mca(level = 6, range = 0..=31)]
        ib_timeout: u8 = 18,
        /// How often a packet is sent again before the connection fails.
        #[mca(level = 6, range = 0..=7)]
        ib_retry_count: u8 = 6,
        /// The code for how long a sender waits when it finds no receive buffer. 10 is 0.32 ms.
        #[mca(level = 6, range = 0..=31)]
        ib_min_rnr_timer: u8 = 10,
        /// How often a sender that finds no receive buffer tries again. 7 is for ever.
        #[mca(level = 6, range = 0..=7)]
        ib_rnr_retry: u8 = 7,
        /// The InfiniBand service level of connections made by udcm.
        #[mca(level = 6, range = 0..=15)]
        ib_service_level: u8 = 0,
        /// Protect registered memory from `fork` on kernels that do not. By default it is tried.
        #[mca(level = 6)]
        want_fork_support: Option<bool> = None,
    }
}

weft_mca::enumeration! {
    /// A packet size, numbered as verbs number it.
    pub enum Mtu {
        B256 = 1 => "256B" | "256",
        B512 = 2 => "512B" | "512",
        K1 = 3 => "1k" | "1024",
        K2 = 4 => "2k" | "2048",
        K4 = 5 => "4k" | "4096",
    }
}

impl Mtu {
    pub fn bytes(self) -> u32 {
        128 << self as u32
    }
}

weft_mca::enumeration! {
    /// A way to connect queue pairs.
    pub enum Connector {
        /// The RDMA connection manager, which needs an IP address.
        Rdmacm = 0 => "rdmacm",
        /// Our own exchange of queue pair numbers, by datagram.
        Udcm = 1 => "udcm",
    }
}

/// A block of IP addresses. An address alone is a block of one.
#[derive(Clone, Copy, Debug)]
pub struct Block(IpNet);

impl Value for Block {
    fn parse(text: &str) -> Result<Self, String> {
        let block = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        block.map(Self).map_err(|_| "expected a CIDR block such as 10.1.0.0/16".to_owned())
    }

    fn show(&self) -> String {
        self.0.to_string()
    }
}

impl OpenibParams {
    /// Refuses values that contradict each other.
    pub(super) fn check(&self) -> Result<(), String> {
        let both = [
            ("if", !self.if_include.is_empty() && !self.if_exclude.is_empty()),
            ("ipaddr", !self.ipaddr_include.is_empty() && !self.ipaddr_exclude.is_empty()),
            ("cpc", !self.cpc_include.is_empty() && !self.cpc_exclude.is_empty()),
        ];
        if let Some((list, _)) = both.iter().find(|(_, both)| *both) {
            return Err(format!(
                "set btl_openib_{list}_include or btl_openib_{list}_exclude, not both"
            ));
        }
        self.receive_queues.as_ref().map_or(Ok(()), |queues| self.send_size(queues).map(drop))
    }

    /// The longest payload of a fragment on these queues.
    pub fn send_size(&self, queues: &Queues) -> Result<usize, String> {
        match self.max_send_size.map(ByteSize::bytes) {
            Some(size) if size > queues.largest() => Err(format!(
                "btl_openib_max_send_size is {size}, but the largest buffer of the receive queues \
                 {queues} holds {}; lower it, or set btl_openib_receive_queues",
                queues.largest()
            )),
            size => Ok(size.unwrap_or(queues.largest())),
        }
    }

    /// Whether any port of `device` may be used.
    pub fn allows_device(&self, device: &str) -> bool {
        let mut included = self.if_include.iter().map(|item| item.split(':').next());
        (self.if_include.is_empty() || included.any(|name| name == Some(device)))
            && !self.if_exclude.iter().any(|item| item == device)
    }

    pub fn allows_port(&self, device: &str, port: u8) -> bool {
        let whole_name = format!("{device}:{port}");
        passes(&self.if_include, &self.if_exclude, |item| item == device || *item == whole_name)
    }

    /// `None` stands for a port without an address.
    pub fn allows_address(&self, address: Option<IpAddr>) -> bool {
        let holds = |block: &Block| address.is_some_and(|address| block.0.contains(&address));
        passes(&self.ipaddr_include, &self.ipaddr_exclude, holds)
    }

    pub fn allows_connector(&self, connector: Connector) -> bool {
        passes(&self.cpc_include, &self.cpc_exclude, |item| *item == connector)
    }
}

fn passes<T>(include: &[T], exclude: &[T], matches: impl Fn(&T) -> bool) -> bool {
    (include.is_empty() || include.iter().any(&matches)) && !exclude.iter().any(&matches)
}

#[cfg(test)]
mod tests {
    use super::*;
    use weft_mca::Settings;

    fn read(pairs: &[(&str, &str)]) -> OpenibParams {
        let named = pairs.iter().map(|(name, value)| (format!("btl_openib_{name}"), value));
        OpenibParams::read(&Settings::from_pairs(named)).unwrap()
    }

    #[test]
    fn ports_are_chosen_by_device_or_by_port() {
        let only = read(&[("if_include", "mlx5_0, mlx5_1:2")]);
        assert!(only.allows_port("mlx5_0", 2) && only.allows_port("mlx5_1", 2));
        assert!(only.allows_device("mlx5_1") && !only.allows_port("mlx5_1", 1));
        assert!(!only.allows_device("mlx5_10"));
        let but = read(&[("if_exclude", "mlx5_0,mlx5_1:2")]);
        assert!(!but.allows_device("mlx5_0") && but.allows_device("mlx5_1"));
        assert!(but.allows_port("mlx5_1", 1) && !but.allows_port("mlx5_1", 2));
    }

    #[test]
    fn an_address_filter_leaves_out_ports_with_no_address() {
        let only = read(&[("ipaddr_include", "10.1.0.0/16")]);
        assert!(only.allows_address(Some([10, 1, 2, 3].into())));
        assert!(!only.allows_address(Some([10, 2, 2, 3].into())) && !only.allows_address(None));
        assert!(read(&[("ipaddr_exclude", "10.1.2.3")]).allows_address(None));
    }

    #[test]
    fn contradictions_name_both_parameters() {
        let both = read(&[("if_include", "a"), ("if_exclude", "b")]).check().unwrap_err();
        assert!(both.contains("btl_openib_if_include") && both.contains("btl_openib_if_exclude"));
        let small = read(&[("receive_queues", "P,4096,8"), ("max_send_size", "8k")]);
        assert!(small.check().unwrap_err().contains("holds 4096"));
    }
}
