//! A handshake on a socket.

use super::handshake::{Greeting, Handshake, Nonce, Objection};
use crate::poller::Watched;
use crate::socket::{explain, unless_blocked};
use bytemuck::Zeroable;
use rustix::net::{RecvFlags, SendFlags};
use rustix::rand::{GetRandomFlags, getrandom};
use socket2::Socket;
use std::io;
use weft_btl::{Job, Rank};

/// Why a connection did not become a link.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{}", explain(.0))]
    Io(#[from] io::Error),
    #[error("it closed the connection during the handshake")]
    HungUp,
    #[error(transparent)]
    Objection(#[from] Objection),
    #[error("no answer in {0} s (btl_tcp_connect_timeout)")]
    TimedOut(u32),
}

pub struct Exchange {
    pub socket: Watched,
    pub handshake: Handshake,
    /// The next greeting, of which `filled` bytes have come.
    partial: Greeting,
    filled: usize,
}

/// Sends a greeting, which always fits in a new socket. If the peer is gone, reading will say so,
/// after any objection that it sent first.
pub fn say(socket: &Socket, greeting: &Greeting) {
    let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
    let _ = rustix::net::send(socket, bytemuck::bytes_of(greeting), flags);
}

fn nonce() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    rustix::io::retry_on_intr(|| getrandom(&mut nonce, GetRandomFlags::empty()))?;
    Ok(nonce)
}

impl Exchange {
    pub fn dial(socket: Watched, job: &Job, peer: Rank) -> io::Result<Self> {
        let (handshake, hello) = Handshake::dial(job, peer, nonce()?);
        say(&socket, &hello);
        Ok(Self { socket, handshake, partial: Greeting::zeroed(), filled: 0 })
    }

    pub fn listen(socket: Watched) -> io::Result<Self> {
        let handshake = Handshake::listen(nonce()?);
        Ok(Self { socket, handshake, partial: Greeting::zeroed(), filled: 0 })
    }

    /// Takes the next greeting if it has come. Gives the peer once this connection is its link.
    /// No greeting is answered for a rank that `is_settled`.
    pub fn advance(
        &mut self,
        job: &Job,
        is_settled: impl Fn(Rank) -> bool,
    ) -> Result<Option<Rank>, Failure> {
        let Some(greeting) = self.read()? else { return Ok(None) };
        let progress = self.handshake.hear(job, &greeting)?;
        if self.handshake.peer().is_some_and(is_settled) {
            return Err(Objection::Settled.into());
        }
        if let Some(reply) = progress.reply {
            say(&self.socket, &reply);
        }
        Ok(self.handshake.peer().filter(|_| progress.is_chosen))
    }

    /// Reads no further than the greeting's end, since frames may follow it.
    fn read(&mut self) -> Result<Option<Greeting>, Failure> {
        let missing = &mut bytemuck::bytes_of_mut(&mut self.partial)[self.filled..];
        let result = rustix::net::recv(&*self.socket, missing, RecvFlags::DONTWAIT);
        match unless_blocked(result.map_err(io::Error::from)) {
            Ok(None) => return Ok(None),
            Ok(Some((0, _))) => return Err(Failure::HungUp),
            Ok(Some((len, _))) => self.filled = (self.filled + len) % size_of::<Greeting>(),
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {
                return Err(Failure::HungUp);
            }
            Err(error) => return Err(error.into()),
        }
        Ok((self.filled == 0).then_some(self.partial))
    }
}
