//! Making sockets, and the system calls on them that the libraries do not wrap.

use crate::TcpParams;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, TcpKeepalive, Type};
use std::ffi::c_int;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;
use weft_btl::{Span, Unusable};

/// From `<linux/tcp.h>`, since Linux 6.15.
const TCP_RTO_MAX_MS: c_int = 44;

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// Runs `open`. If the process has no descriptor left, raises its soft limit and tries again.
pub fn with_descriptor<T>(mut open: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    open().or_else(|error| {
        let mut limit = getrlimit(Resource::Nofile);
        if Errno::from_io_error(&error) != Some(Errno::MFILE) || limit.current == limit.maximum {
            return Err(error);
        }
        let doubled = limit.current.map(|current| current.saturating_mul(2).max(64));
        limit.current = doubled.into_iter().chain(limit.maximum).min();
        setrlimit(Resource::Nofile, limit).map_err(|_| error)?;
        open()
    })
}

/// The error's text, with the cure if there is one.
pub fn explain(error: &io::Error) -> String {
    let cure = if is_out_of_descriptors(error) { "; raise `ulimit -n`" } else { "" };
    format!("{error}{cure}")
}

pub fn cannot_open(error: io::Error) -> Unusable {
    Unusable::Misconfigured(format!("cannot open the tcp transport: {}", explain(&error)))
}

/// A socket to listen on or connect to `address`. Accepted sockets inherit its options.
pub fn new(address: SocketAddr, params: &TcpParams) -> io::Result<Socket> {
    let (domain, kind) = (Domain::for_address(address), Type::STREAM.nonblocking());
    let socket = with_descriptor(|| Socket::new(domain, kind, None))?;
    socket.set_tcp_nodelay(true)?;
    if params.sndbuf.bytes() > 0 {
        socket.set_send_buffer_size(params.sndbuf.bytes())?;
    }
    if params.rcvbuf.bytes() > 0 {
        socket.set_recv_buffer_size(params.rcvbuf.bytes())?;
    }
    let interval = (params.silence_limit() / 4).max(Duration::from_secs(1));
    let probes = TcpKeepalive::new().with_time(interval).with_interval(interval).with_retries(5);
    socket.set_tcp_keepalive(&probes)?;
    // The next two only make things quicker, so a kernel may refuse them.
    let longest_pause = interval.as_millis().min(120_000) as c_int;
    let _ = set_option(&socket, libc::IPPROTO_TCP, TCP_RTO_MAX_MS, longest_pause);
    if address.ip().is_loopback() {
        let _ = socket.set_tcp_congestion(b"reno"); // There is no network to model or to pace for.
    }
    Ok(socket)
}

/// Fixes the source address, and leaves the port to `connect`, which can share one among peers.
pub fn bind_source(socket: &Socket, source: SocketAddr) -> io::Result<()> {
    let _ = set_option(socket, libc::IPPROTO_IP, libc::IP_BIND_ADDRESS_NO_PORT, 1);
    socket.bind(&source.into())
}

/// Whether the peer's kernel has ignored us for `limit`, though asked at least twice.
///
/// Keepalives alone cover only a connection with nothing in flight, and `TCP_USER_TIMEOUT` would
/// also end one whose peer is alive and merely not reading.
pub fn is_silent(socket: &Socket, limit: Duration) -> bool {
    // SAFETY: `tcp_info` holds only integers, for which zero is valid.
    let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
    let mut len = size_of_val(&info) as libc::socklen_t;
    let (fd, out) = (socket.as_raw_fd(), (&raw mut info).cast());
    // SAFETY: the kernel writes at most `len` bytes to `info`. On failure it stays zero.
    unsafe { libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, out, &raw mut len) };
    let quiet = Duration::from_millis(info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv).into());
    quiet >= limit && info.tcpi_probes.max(info.tcpi_retransmits) >= 2
}

fn set_option(socket: &Socket, level: c_int, name: c_int, value: c_int) -> io::Result<usize> {
    let (fd, len) = (socket.as_raw_fd(), size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the kernel reads `len` bytes from `value`, which is that long.
    count(unsafe { libc::setsockopt(fd, level, name, (&raw const value).cast(), len) } as isize)
}

fn count(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

const _: () = assert!(
    size_of::<Span>() == size_of::<libc::iovec>()
        && std::mem::offset_of!(Span, len) == std::mem::offset_of!(libc::iovec, iov_len)
);

fn message_of(parts: &[Span]) -> libc::msghdr {
    // SAFETY: `msghdr` holds only integers and pointers, for which zero is valid.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (parts.as_ptr().cast_mut().cast(), parts.len() as _);
    message
}

/// Writes as much of `parts` as fits, in one call and with no `SIGPIPE`.
pub fn write_spans(socket: &Socket, parts: &[Span]) -> io::Result<usize> {
    let fd = socket.as_raw_fd();
    if let [only] = parts {
        // SAFETY: only the kernel reads the span, and it answers `EFAULT` for a bad one.
        return count(unsafe { libc::send(fd, only.start().cast(), only.len, libc::MSG_NOSIGNAL) });
    }
    // SAFETY: a `Span` is laid out as an `iovec`, as asserted above, and only the kernel reads them.
    count(unsafe { libc::sendmsg(fd, &message_of(parts), libc::MSG_NOSIGNAL) })
}

/// Reads into `parts`, in one call.
///
/// # Safety
/// Every span must be valid for writes.
pub unsafe fn read_spans(socket: &Socket, parts: &[Span]) -> io::Result<usize> {
    // SAFETY: a `Span` is laid out as an `iovec`, and the caller vouches for the memory.
    count(unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message_of(parts), 0) })
}

/// The result of a non-blocking call, or `None` if it has to be tried again later.
#[inline]
pub fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EINTR)) => Ok(None),
        other => other.map(Some),
    }
}
