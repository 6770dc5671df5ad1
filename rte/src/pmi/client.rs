//! A rank's side of PMI-1.

use std::net::TcpStream;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::{env, io};

use super::link::Link;
use super::report::{Flow, Orders, Stall};
use super::wire::{MAX_LINE, Message};
use crate::exchange::{Abort, Connection, Exchange, Identity, number};
use crate::{Error, MAX_RANKS, Rank, Result};

/// Bytes in one value. Slurm advertises 1024 characters but drops a whole line longer than that.
const MAX_PIECE: usize = 352;

pub struct Client {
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
    identity.wants_traffic = Message(&welcome).parse("weft_traffic") == Some(true);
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
    /// Has the launcher end the job and show the message. False if it is gone.
    pub fn abort_with_report(&self, Abort { code, message, lost_peer }: Abort) -> bool {
        let reason = hex::encode(&message[..message.floor_char_boundary(MAX_LINE / 4)]);
        let lost = lost_peer.map_or_default(|peer| format!(" weft_lost={peer}"));
        // Waiting for the reply lets the launcher hear of the abort before anyone sees us die.
        let request = format!("cmd=abort exitcode={code} weft_reason={reason}{lost}");
        self.link.ask(&request).is_ok()
    }

    pub fn report_stall(&self, stall: &Stall) -> Option<Orders> {
        Orders::decode(Message(&self.link.ask(&stall.encode()).ok()?))
    }

    pub fn report_awake(&self) {
        let _ = self.link.tell("cmd=weft_awake");
    }

    pub fn report_flow(&self, flow: &Flow) {
        let _ = self.link.ask(&flow.encode());
    }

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

    fn weft(&self) -> Option<&Self> {
        self.is_weft.then_some(self)
    }

    fn abort(&self, status: u8) {
        let _ = self.link.tell(&format!("cmd=abort exitcode={status} message=abort"));
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, Write};
    use std::net::Shutdown;
    use std::os::unix::net::UnixStream;
    use std::sync::{Arc, Mutex};
    use std::thread;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::pmi::{Action, Server, read_line};

    fn join(socket: UnixStream, rank: Rank) -> Result<Box<dyn Exchange>> {
        Ok(greet(Link::new(socket.into())?, Identity { rank, size: 2, ..Identity::default() })?.1)
    }

    fn two_ranks() -> [Box<dyn Exchange>; 2] {
        let [(first, to_first), (second, to_second)] =
            [(); 2].map(|()| UnixStream::pair().unwrap());
        let shared = Arc::new((Mutex::new(Server::new([0, 0], 2, false)), [to_first, to_second]));
        for rank in 0..2 {
            let shared = Arc::clone(&shared);
            thread::spawn(move || {
                let (server, sockets) = &*shared;
                let mut requests = BufReader::new(&sockets[rank as usize]);
                while let Ok(line) = read_line(&mut requests) {
                    let mut server = server.lock().unwrap();
                    server.on_line(rank, &line);
                    while let Some(Action::Reply(rank, line)) = server.next_action() {
                        (&sockets[rank as usize]).write_all(line.as_bytes()).unwrap();
                    }
                }
            });
        }
        [join(first, 0).unwrap(), join(second, 1).unwrap()]
    }

    #[test]
    fn values_of_any_length_can_be_read_while_another_thread_waits_in_a_fence() {
        let [first, second] = two_ranks();
        for len in [0, 1, MAX_PIECE, MAX_PIECE + 1, 5000].repeat(20) {
            let value: Vec<u8> = (0..len).map(|index| index as u8).collect();
            second.put("k", &value).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| first.fence().unwrap());
                assert_eq!(first.get(1, "k").unwrap(), Some(value));
                assert_eq!(first.get(0, "k").unwrap(), None);
                second.fence().unwrap();
            });
        }
    }

    const GREETING: &str = "cmd=response_to_init\ncmd=maxes vallen_max=9\ncmd=appnum appnum=-1\n\
                            cmd=universe_size size=-1\ncmd=my_kvsname kvsname=k\n";

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), ..Config::with_cases(100) })]

        #[test]
        fn whatever_a_launcher_says_a_fence_passes_only_on_its_word(
            cut in 0..=GREETING.len() * 2,
            replies in r"(cmd=(get_result|barrier_out|\PC{0,2})( (rc=[01]|value=[0-9a-g]{0,4}[+.]?|\PC{0,3})){0,2}\n){0,4}",
        ) {
            let (ours, mut theirs) = UnixStream::pair().unwrap();
            write!(theirs, "{}{replies}", &GREETING[..cut.min(GREETING.len())]).unwrap();
            theirs.shutdown(Shutdown::Write).unwrap();
            thread::spawn(move || io::copy(&mut theirs, &mut io::sink()));
            let Ok(client) = join(ours, 0) else { return Ok(()) };
            prop_assert!(!matches!(client.get(1, "k"), Ok(Some(_))) || replies.contains('.'));
            prop_assert!(client.fence().is_err() || replies.contains("barrier_out"));
        }
    }
}
