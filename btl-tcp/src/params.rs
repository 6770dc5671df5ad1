//! The `btl_tcp_*` parameters.

use ipnet::IpNet;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;
use weft_btl::{Operations, Unusable};
use weft_mca::{ByteSize, Settings, Value};

/// The longest payload that any rank may put in a fragment, whatever its parameters.
pub const LONGEST_FRAGMENT: usize = 64 << 20;

weft_mca::params! {
    /// The parameters of the `tcp` transport.
    pub struct TcpParams in "btl_tcp" {
        /// The only interfaces to use between hosts, as names or CIDR blocks: eth0,10.1.0.0/16.
        #[mca(level = 1)]
        if_include: Vec<Selector> = Vec::new(),
        /// Interfaces not to use between hosts, as names or CIDR blocks. Loopback need not be listed.
        #[mca(level = 1)]
        if_exclude: Vec<Selector> = Vec::new(),
        /// An IP version not to use: 4 or 6, or 0 for neither.
        #[mca(level = 2)]
        disable_family: Family = Family::Neither,
        /// Lowest IPv4 port to listen on. With 0, the kernel chooses.
        #[mca(level = 2)]
        port_min_v4: u16 = 0,
        /// How many IPv4 ports to try. A host needs one for each rank, interface and link.
        #[mca(level = 2, range = 1..)]
        port_range_v4: u16 = 64511,
        /// Lowest IPv6 port to listen on. With 0, the kernel chooses.
        #[mca(level = 2)]
        port_min_v6: u16 = 0,
        /// How many IPv6 ports to try. A host needs one for each rank, interface and link.
        #[mca(level = 2, range = 1..)]
        port_range_v6: u16 = 64511,
        /// Seconds after which an address that does not answer is given up.
        #[mca(level = 3, range = 1..=86_400)]
        connect_timeout: u32 = 20,
        /// Seconds of silence from a peer's host after which a link counts as lost. A rank that is
        /// only busy or stopped is never silent, since its kernel answers for it.
        #[mca(level = 3, range = 2..=900)]
        peer_timeout: u32 = 30,
        /// Connections to each peer on each interface. Long messages are striped over them.
        #[mca(range = 1..=16)]
        links: u8 = 1,
        /// Longest message sent before its receive is posted. Raising it saves a round trip but
        /// makes receivers buffer more unexpected data.
        eager_limit: ByteSize = ByteSize::mib(1),
        /// Longest payload of one fragment.
        #[mca(range = 128..=LONGEST_FRAGMENT as i128)]
        max_send_size: ByteSize = ByteSize::mib(1),
        /// A burst of non-blocking sends is written once this much of it waits. With 0, every
        /// message has a system call of its own.
        #[mca(level = 5, range = 0..=1 << 19)]
        batch_size: ByteSize = ByteSize::kib(60),
        /// The kernel's send buffer for each connection. With 0, the kernel tunes it.
        #[mca(range = 0..=1 << 30)]
        sndbuf: ByteSize = ByteSize(0),
        /// The kernel's receive buffer for each connection. With 0, the kernel tunes it.
        #[mca(range = 0..=1 << 30)]
        rcvbuf: ByteSize = ByteSize(0),
        /// Of the transports that reach a peer, only those with the highest value serve it.
        #[mca(level = 7)]
        exclusivity: u32 = 100,
        /// Microseconds. The transport with the lowest value carries envelopes.
        #[mca(level = 5)]
        latency: u32 = 100,
        /// Megabits per second: each interface's weight when a message is striped. With 0, it is
        /// the speed that the interface reports.
        #[mca(level = 5)]
        bandwidth: u32 = 0,
        /// The operations to use. With `send` alone, long messages are copied once more.
        #[mca(level = 5)]
        flags: Operations = Operations { put: true, get: true, prefers_put: true },
    }
}

impl TcpParams {
    /// Reads the parameters, and refuses those that contradict each other.
    pub(crate) fn checked(settings: &Settings) -> Result<Self, Unusable> {
        let params = Self::read(settings)?;
        if !params.if_include.is_empty() && !params.if_exclude.is_empty() {
            let conflict = "btl_tcp_if_include and btl_tcp_if_exclude are both set; keep only one";
            return Err(Unusable::Misconfigured(conflict.to_owned()));
        }
        Ok(params)
    }

    /// The ports to try for a listener on `ip`.
    pub(crate) fn ports(&self, ip: IpAddr) -> RangeInclusive<u16> {
        let (first, count) = match ip {
            IpAddr::V4(_) => (self.port_min_v4, self.port_range_v4),
            IpAddr::V6(_) => (self.port_min_v6, self.port_range_v6),
        };
        if first == 0 { 0..=0 } else { first..=first.saturating_add(count - 1) }
    }

    pub(crate) fn connect_limit(&self) -> Duration {
        Duration::from_secs(self.connect_timeout.into())
    }

    pub(crate) fn silence_limit(&self) -> Duration {
        Duration::from_secs(self.peer_timeout.into())
    }
}

weft_mca::enumeration! {
    /// An IP version.
    pub enum Family {
        Neither = 0 => "none",
        V4 = 4 => "ipv4",
        V6 = 6 => "ipv6",
    }
}

impl Family {
    pub(crate) fn of(ip: IpAddr) -> Self {
        if ip.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

/// One item of `btl_tcp_if_include` or `btl_tcp_if_exclude`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Name(String),
    Block(IpNet),
}

impl Selector {
    /// Whether it picks the address `ip` of the interface `name`.
    pub(crate) fn matches(&self, name: &str, ip: IpAddr) -> bool {
        match self {
            Self::Name(wanted) => wanted == name,
            Self::Block(block) => block.contains(&ip),
        }
    }
}

impl Value for Selector {
    fn parse(text: &str) -> Result<Self, String> {
        let is_name = !text.contains(|c: char| c == '/' || c.is_whitespace())
            && !text.chars().all(|c| c == '.' || c.is_ascii_digit());
        let block = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        match block {
            Ok(block) => Ok(Self::Block(block)),
            Err(_) if is_name => Ok(Self::Name(text.to_owned())),
            Err(_) => {
                Err("expected an interface such as eth0, or a block such as 10.1.0.0/16".into())
            }
        }
    }

    fn show(&self) -> String {
        match self {
            Self::Name(name) => name.clone(),
            Self::Block(block) => block.to_string(),
        }
    }
}
