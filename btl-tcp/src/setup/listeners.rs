//! A module's listening sockets.

use super::exchange::say;
use super::handshake::Objection;
use crate::TcpParams;
use crate::address::Ports;
use crate::alarm::Cause;
use crate::poller::Poller;
use crate::socket::{self, cannot_open, unless_blocked, with_descriptor};
use rustix::event::epoll::EventFlags;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::Socket;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use weft_btl::Unusable;

/// One listener for each IP version in use.
pub struct Listeners {
    sockets: Vec<Socket>,
    ports: Ports,
    /// The published addresses. A connection to any other is closed unread.
    allowed: Vec<IpAddr>,
    /// A descriptor held in reserve, with which to tell a caller that there are no more.
    spare: Option<Socket>,
}

impl Listeners {
    pub fn open(allowed: Vec<IpAddr>, params: &TcpParams) -> Result<Self, Unusable> {
        let (mut sockets, mut ports) = (Vec::new(), Ports::default());
        let families: [(IpAddr, _); 2] = [
            (Ipv4Addr::UNSPECIFIED.into(), &mut ports.v4),
            (Ipv6Addr::UNSPECIFIED.into(), &mut ports.v6),
        ];
        for (any, port) in families {
            let Some(&ip) = allowed.iter().find(|ip| ip.is_ipv4() == any.is_ipv4()) else {
                continue;
            };
            let listener = listen_in_range(if ip.is_loopback() { ip } else { any }, params)?;
            let bound = listener.local_addr().map_err(cannot_open)?;
            *port = bound.as_socket().map_or(0, |bound| bound.port());
            sockets.push(listener);
        }
        let mut this = Self { sockets, ports, allowed, spare: None };
        this.spare = Some(this.reserve().map_err(cannot_open)?);
        Ok(this)
    }

    pub fn ports(&self) -> Ports {
        self.ports
    }

    /// Makes each new connection raise the alarm once, so that one which cannot be accepted does
    /// not keep it raised.
    pub fn watch(&self, poller: &Poller) -> io::Result<()> {
        let (token, edges) = (Cause::Listener.token(), EventFlags::IN | EventFlags::ET);
        self.sockets.iter().try_for_each(|it| poller.change(it, token, EventFlags::empty(), edges))
    }

    /// The next connection that waits, if any. It may be to an address that is not `allowed`.
    pub fn accept(&self) -> io::Result<Option<Socket>> {
        let flags = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        for listener in self.sockets.iter().filter(|listener| has_caller(listener)) {
            if let Some((socket, _)) = unless_blocked(with_descriptor(|| listener.accept4(flags)))?
            {
                return Ok(Some(socket));
            }
        }
        Ok(None)
    }

    pub fn allows(&self, socket: &Socket) -> bool {
        let called = socket.local_addr().ok().and_then(|address| address.as_socket());
        called.is_some_and(|called| self.allowed.contains(&called.ip()))
    }

    /// Tells the next caller that we have no descriptor for it, so that it does not wait for ever.
    pub fn turn_away(&mut self) -> io::Result<()> {
        self.spare = None;
        let told = self.accept().map(|caller| {
            caller.inspect(|caller| say(caller, &Objection::NoDescriptors.greeting()));
        });
        self.spare = self.reserve().ok();
        told
    }

    fn reserve(&self) -> io::Result<Socket> {
        with_descriptor(|| self.sockets[0].try_clone())
    }
}

/// `accept` takes a descriptor before it looks, so it would report a shortage with nobody waiting.
fn has_caller(listener: &Socket) -> bool {
    poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
}

fn listen_in_range(ip: IpAddr, params: &TcpParams) -> Result<Socket, Unusable> {
    let range = params.ports(ip);
    for port in range.clone() {
        match listen(SocketAddr::new(ip, port), params) {
            Ok(listener) => return Ok(listener),
            Err(error) if port == 0 && !socket::is_out_of_descriptors(&error) => {
                return Err(Unusable::Absent(format!("cannot listen on {ip}: {error}")));
            }
            Err(error) if is_taken(&error) => {}
            Err(error) => return Err(cannot_open(error)),
        }
    }
    let (first, last, v) = (range.start(), range.end(), if ip.is_ipv4() { "v4" } else { "v6" });
    Err(Unusable::Misconfigured(format!(
        "no port from {first} to {last} is free; this host needs one for each rank, interface and \
         link, so change btl_tcp_port_min_{v} or btl_tcp_port_range_{v}"
    )))
}

fn is_taken(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied)
}

fn listen(address: SocketAddr, params: &TcpParams) -> io::Result<Socket> {
    let socket = socket::new(address, params)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    // A fixed range must be usable while the last job's connections are still timing out.
    socket.set_reuse_address(address.port() != 0)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    Ok(socket)
}
