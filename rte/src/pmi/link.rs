//! The socket to the launcher, shared by a thread that waits in a barrier and threads that do not.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Condvar, Mutex, PoisonError};

use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, send};

use super::wire::{Message, read_line};
use crate::exchange::lock;

/// Each lane has one request outstanding at most, so a reply's command tells whose it is.
#[derive(Clone, Copy)]
enum Lane {
    Barrier,
    Prompt,
}

pub struct Link {
    socket: OwnedFd,
    turns: [Mutex<()>; 2],
    sending: Mutex<()>,
    inbox: Mutex<Inbox>,
    delivered: Condvar,
}

struct Inbox {
    /// Taken by whichever waiting thread reads for all.
    reader: Option<BufReader<File>>,
    replies: [Option<String>; 2],
}

impl Link {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        let reader = Some(BufReader::with_capacity(2048, socket.try_clone()?.into()));
        Ok(Self {
            socket,
            turns: Default::default(),
            sending: Mutex::default(),
            inbox: Mutex::new(Inbox { reader, replies: Default::default() }),
            delivered: Condvar::new(),
        })
    }

    /// Sends a request and waits for its reply.
    pub fn ask(&self, request: &str) -> io::Result<String> {
        let lane = Lane::of(request);
        let _turn = lock(&self.turns[lane as usize]);
        self.tell(request)?;
        self.receive(lane)
    }

    /// Sends a request that has no reply.
    pub fn tell(&self, request: &str) -> io::Result<()> {
        let _sending = lock(&self.sending);
        // Slurm takes all that one read gives it for one request, so two must never queue up.
        while self.launcher_has_unread_bytes() {
            std::thread::yield_now();
        }
        let line = format!("{request}\n");
        let mut unsent = line.as_bytes();
        while !unsent.is_empty() {
            unsent = &unsent[retry_on_intr(|| send(&self.socket, unsent, SendFlags::NOSIGNAL))?..];
        }
        Ok(())
    }

    /// Waits for a line that follows a reply.
    pub fn next_line(&self) -> io::Result<String> {
        self.receive(Lane::Prompt)
    }

    fn receive(&self, lane: Lane) -> io::Result<String> {
        let mut inbox = lock(&self.inbox);
        loop {
            if let Some(reply) = inbox.replies[lane as usize].take() {
                return Ok(reply);
            }
            let Some(mut reader) = inbox.reader.take() else {
                inbox = self.delivered.wait(inbox).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(inbox);
            let line = read_line(&mut reader);
            inbox = lock(&self.inbox);
            inbox.reader = Some(reader);
            self.delivered.notify_all();
            let line = line?;
            let owner = Lane::of(&line);
            inbox.replies[owner as usize] = Some(line);
        }
    }

    fn launcher_has_unread_bytes(&self) -> bool {
        let mut unread: libc::c_int = 0;
        // SAFETY: `TIOCOUTQ` writes one `int`, and `unread` is one that outlives the call.
        let status = unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::TIOCOUTQ, &mut unread) };
        // On a TCP socket that was reset the count stays, so stop when the launcher is gone.
        status == 0 && unread > 0 && matches!(rustix::net::getpeername(&self.socket), Ok(Some(_)))
    }
}

impl Lane {
    fn of(line: &str) -> Self {
        match Message(line).command() {
            "barrier_in" | "barrier_out" => Self::Barrier,
            _ => Self::Prompt,
        }
    }
}
