//! A rank's side of PMI-1.

use std::net::TcpStream;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::{env, io};

use super::link::Link;
use super::wire::{MAX_LINE, Message};
use crate::exchange::{Abort, Connection, Exchange, Identity, number};
use crate::{Error, MAX_RANKS, Rank, Result};

/// Bytes in one value. Slurm advertises 1024 characters but drops a whole line longer than that.
const MAX_PIECE: usize = 352;

struct Client {
    link: Link,
    rank: Rank,
    store: String,
    piece_len: usize,
    is_weft: bool,
}

/// `None` if the environment names no PMI-1 server.
pub fn connect() -> Option<Result<Connection>> {
    let by_descriptor = env::var("PMI_FD").map(connect_by_descriptor);
    by_descriptor.or_else(|_| env::var("PMI_PORT").map(connect_by_port)).ok()
}

fn connect_by_descriptor(value: String) -> Result<Connection> {
    let socket = adopt(number("PMI_FD", RawFd::MAX as u32)? as RawFd)
        .map_err(|source| Error::Unreachable { variable: "PMI_FD", value, source })?;
    let launcher_pid = creator_of(&socket);
    let size = number("PMI_SIZE", MAX_RANKS)?.max(1);
    let rank = number("PMI_RANK", size - 1)?;
    greet(Link::new(socket)?, Identity { rank, size, launcher_pid, ..Identity::default() })
}

fn connect_by_port(value: String) -> Result<Connection> {
    let id = number("PMI_ID", u32::MAX)?;
    let socket = TcpStream::connect(&value).map_err(|source| Error::Unreachable {
        variable: "PMI_PORT",
        value,
        source,
    })?;
    socket.set_nodelay(true)?;
    let link = Link::new(socket.into())?;
    call(&link, &format!("cmd=initack pmiid={id}"), "initack")?;
    let settings = [link.next_line()?, link.next_line()?, link.next_line()?].concat();
    match (Message(&settings).parse("rank"), Message(&settings).parse("size")) {
        (Some(rank), Some(size)) if rank < size && size <= MAX_RANKS => {
            greet(link, Identity { rank, size, ..Identity::default() })
        }
        _ => Err(bad_reply("initack", "no rank or size")),
    }
}

/// Copies the inherited socket, and keeps it from the programs that this one starts.
fn adopt(inherited: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: this `fcntl` takes no pointer, and fails harmlessly if `inherited` is not open.
    let copy = unsafe { libc::fcntl(inherited, libc::F_DUPFD_CLOEXEC, 3) };
    if copy < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: `copy` was opened just above and has no other owner.
    let socket = unsafe { OwnedFd::from_raw_fd(copy) };
    rustix::net::getpeername(&socket)?;
    // SAFETY: this `fcntl` takes no pointer.
    unsafe { libc::fcntl(inherited, libc::F_SETFD, libc::FD_CLOEXEC) };
    Ok(socket)
}

/// The process that made the socket pair, unless it is outside our pid namespace.
fn creator_of(socket: &OwnedFd) -> Option<u32> {
    use std::os::fd::AsRawFd;
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (fd, out) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the kernel writes at most `len` bytes to `out`, which points to that many.
    unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, out, &mut len) };
    (peer.pid > 0).then_some(peer.pid as u32)
}

fn greet(link: Link, mut identity: Identity) -> Result<Connection> {
    let query = |request: &str, reply| call(&link, &format!("cmd={request}"), reply);
    let welcome = query("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
    let keep_going = Message(&welcome).parse::<bool>("weft_keep_going");
    identity.keep_going = keep_going == Some(true);
    let max_value = Message(&query("get_maxes", "maxes")?).parse::<usize>("vallen_max");
    identity.appnum = Message(&query("get_appnum", "appnum")?).parse("appnum").unwrap_or(0);
    identity.universe_size = Message(&query("get_universe_size", "universe_size")?).parse("size");
    let store = Message(&query("get_my_kvsname", "my_kvsname")?)
        .parse("kvsname")
        .ok_or_else(|| bad_reply("get_my_kvsname", "no name"))?;
    let piece_len = (max_value.unwrap_or(usize::MAX).saturating_sub(2) / 2).clamp(1, MAX_PIECE);
    let is_weft = keep_going.is_some();
    Ok((identity, Box::new(Client { link, rank: identity.rank, store, piece_len, is_weft })))
}

/// Sends a request that must succeed. Errors leave its values out, since one is the job's secret.
fn call(link: &Link, request: &str, expected: &str) -> Result<String> {
    let reply = link.ask(request)?;
    let message = Message(&reply);
    if message.command() == expected && message.succeeded() {
        return Ok(reply);
    }
    let problem =
        format!("`{}` and status {}", message.command(), message.get("rc").unwrap_or("0"));
    Err(bad_reply(Message(request).command(), &problem))
}

fn bad_reply(command: &str, problem: &str) -> Error {
    Error::BadReply { command: command.to_owned(), problem: problem.to_owned() }
}

impl Client {
    fn place(&self, rank: Rank, key: &str, piece: usize) -> String {
        format!("kvsname={} key=weft-{key}-{rank}-{piece}", self.store)
    }
}

/// A value travels in hex, in pieces. Each ends in `+` but the last, which ends in `.`.
impl Exchange for Client {
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let last = value.len().saturating_sub(1) / self.piece_len;
        let mut pieces = value.chunks(self.piece_len);
        for index in 0..=last {
            let place = self.place(self.rank, key, index);
            let piece = hex::encode(pieces.next().unwrap_or_default());
            let mark = if index == last { '.' } else { '+' };
            call(&self.link, &format!("cmd=put {place} value={piece}{mark}"), "put_result")?;
        }
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        call(&self.link, "cmd=barrier_in", "barrier_out").map(drop)
    }

    fn get(&self, rank: Rank, key: &str) -> Result<Option<Vec<u8>>> {
        let (mut value, mut index) = (Vec::new(), 0);
        loop {
            let reply = self.link.ask(&format!("cmd=get {}", self.place(rank, key, index)))?;
            let reply = Message(&reply);
            let Some(piece) = reply.get("value").filter(|_| reply.succeeded()) else {
                return Ok(None);
            };
            let bytes = piece.strip_suffix(['+', '.']).and_then(|digits| hex::decode(digits).ok());
            value.extend(bytes.ok_or_else(|| bad_reply("get", "a damaged value"))?);
            if piece.ends_with('.') {
                return Ok(Some(value));
            }
            index += 1;
        }
    }

    fn finalize(&self) -> Result<()> {
        call(&self.link, "cmd=finalize", "finalize_ack").map(drop)
    }

    fn abort_with_report(&self, Abort { code, message, lost_peer }: Abort) -> bool {
        let reason = hex::encode(&message[..message.floor_char_boundary(MAX_LINE / 4)]);
        let lost = lost_peer.map(|peer| format!(" weft_lost={peer}")).unwrap_or_default();
        // Waiting for the reply lets the launcher hear of the abort before anyone sees us die.
        let request = format!("cmd=abort exitcode={code} weft_reason={reason}{lost}");
        self.is_weft && self.link.ask(&request).is_ok()
    }

    fn abort(&self, status: u8) {
        let _ = self.link.tell(&format!("cmd=abort exitcode={status} message=abort"));
    }
}
