//! The greeting that each end of a link sends over a Unix socket, with its shared memory.

use crate::ring::Shape;
use bytemuck::{Pod, Zeroable};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::Pid;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use weft_btl::{Job, Rank};

pub const SOCKET_FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// What a rank publishes: its host, and the random name of its socket.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Address {
    pub host: [u8; 16],
    pub name: [u8; 16],
}

impl Address {
    /// An abstract name, which no file stands for.
    fn socket(&self) -> io::Result<SocketAddrUnix> {
        let name = format!("weft-{:032x}", u128::from_ne_bytes(self.name));
        Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
    }

    pub fn listen(&self) -> io::Result<OwnedFd> {
        let socket = new_socket()?;
        rustix::net::bind(&socket, &self.socket()?)?;
        rustix::net::listen(&socket, i32::MAX)?;
        Ok(socket)
    }

    pub fn dial(&self) -> io::Result<OwnedFd> {
        let socket = new_socket()?;
        rustix::net::connect(&socket, &self.socket()?)?;
        process_behind(&socket)?;
        Ok(socket)
    }
}

fn new_socket() -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SOCKET_FLAGS, None)?)
}

/// The process at the other end, if its id means anything here. It must be of our own user.
pub fn process_behind(socket: &OwnedFd) -> io::Result<Option<Pid>> {
    use std::os::fd::AsRawFd;
    // From another namespace of process ids the id is zero, which rustix's type cannot hold.
    let mut peer = libc::ucred { pid: 0, uid: libc::uid_t::MAX, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` is a `ucred`, as this option demands, and `len` is its size.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    if peer.uid != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("its socket belongs to another user"));
    }
    Ok(Pid::from_raw(peer.pid))
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Greeting {
    pub proof: [u8; 32],
    pub from: Rank,
    /// Whether the sender can issue heavy fences, and is reached by them.
    pub has_heavy_fence: u32,
    /// The size of the sender's lobby, and the receiver's seat in it.
    pub seats: u32,
    pub seat: u32,
    pub shape: Shape,
    /// Bytes that the sender keeps at `token_address`, for a trial read.
    pub token: [u8; 16],
    pub token_address: u64,
}

/// The descriptors that come with a greeting: the sender's ring, its lobby and its bell.
pub type Files<T> = [T; 3];

pub enum Heard {
    Nothing,
    Greeting(Greeting, Files<OwnedFd>),
    /// The socket has closed, or said something else.
    Failure(io::Error),
}

impl Greeting {
    fn statement(from: Rank, to: Rank) -> [u8; 8] {
        bytemuck::cast([from, to])
    }

    pub fn proof(job: &Job, to: Rank) -> [u8; 32] {
        job.prove(&[b"sm", &Self::statement(job.rank, to)])
    }

    pub fn send(&self, socket: &OwnedFd, files: Files<BorrowedFd>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        rustix::net::sendmsg(
            socket,
            &[IoSlice::new(bytemuck::bytes_of(self))],
            &mut control,
            SendFlags::NOSIGNAL,
        )?;
        Ok(())
    }

    /// The greeting that waits on `socket`, if it proves that it comes from a rank of `job`.
    pub fn receive(socket: &OwnedFd, job: &Job) -> Heard {
        let mut greeting = Self::zeroed();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let room = &mut [IoSliceMut::new(bytemuck::bytes_of_mut(&mut greeting))];
        let len = match rustix::net::recvmsg(socket, room, &mut control, RecvFlags::CMSG_CLOEXEC) {
            Ok(received) => received.bytes,
            Err(Errno::AGAIN | Errno::INTR) => return Heard::Nothing,
            Err(errno) => return Heard::Failure(errno.into()),
        };
        let files: Vec<OwnedFd> = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(files)) => files.collect(),
            _ => Vec::new(),
        };
        let proved = len == size_of::<Self>()
            && greeting.from < job.size
            && greeting.from != job.rank
            && greeting.seat < greeting.seats
            && job.verify(&[b"sm", &Self::statement(greeting.from, job.rank)], &greeting.proof);
        match files.try_into() {
            Ok(files) if proved => Heard::Greeting(greeting, files),
            // The kernel drops the descriptors for which we have no room.
            Err(_) if proved => Heard::Failure(Errno::MFILE.into()),
            _ if len == 0 => Heard::Failure(Errno::CONNRESET.into()),
            _ => Heard::Failure(io::Error::other("it is not of this job")),
        }
    }
}

/// An error in words, with its cure if it has a known one.
pub fn explain(error: &io::Error) -> String {
    match Errno::from_io_error(error) {
        Some(Errno::MFILE | Errno::TOOMANYREFS) => format!("{error}; raise `ulimit -n`"),
        Some(Errno::CONNREFUSED | Errno::CONNRESET | Errno::PIPE) => {
            "it has ended, or has run out of descriptors and needs a higher `ulimit -n`".into()
        }
        _ => error.to_string(),
    }
}
