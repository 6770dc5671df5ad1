//! Epoll sets, and sockets that leave theirs when they are closed.

use crate::socket::with_descriptor;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use socket2::Socket;
use std::io;
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

/// A handle to one epoll set.
#[derive(Clone)]
pub struct Poller(Arc<OwnedFd>);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(with_descriptor(|| Ok(epoll::create(CreateFlags::CLOEXEC)?))?)))
    }

    /// Changes the events watched on `source`. With none, it is out of the set altogether.
    pub fn change(
        &self,
        source: impl AsFd,
        token: u64,
        from: EventFlags,
        to: EventFlags,
    ) -> io::Result<()> {
        let data = EventData::new_u64(token);
        match (from.is_empty(), to.is_empty()) {
            _ if from == to => {}
            (true, _) => epoll::add(self, source, data, to)?,
            (_, true) => epoll::delete(self, source)?,
            _ => epoll::modify(self, source, data, to)?,
        }
        Ok(())
    }

    /// Replaces `tokens` with those that are ready now: all of them, if no more than `most` are.
    pub fn ready(&self, tokens: &mut Vec<u64>, most: usize) {
        const BATCH: usize = 64;
        tokens.clear();
        // Successive calls go round all that is ready, so no token is starved by the others.
        for _ in 0..most.div_ceil(BATCH) {
            let mut room = [MaybeUninit::<Event>::uninit(); BATCH];
            // With no time to wait it is never interrupted.
            let (events, _) = epoll::wait(self, &mut room, Some(&Timespec::default()))
                .expect("the epoll descriptor is ours");
            tokens.extend(events.iter().map(|event| event.data.u64()));
            if events.len() < BATCH {
                break;
            }
        }
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A socket and its place in an epoll set.
pub struct Watched {
    socket: Socket,
    poller: Poller,
    token: u64,
    interest: EventFlags,
}

impl Watched {
    pub fn new(
        socket: Socket,
        poller: &Poller,
        token: u64,
        wanted: EventFlags,
    ) -> io::Result<Self> {
        let mut this =
            Self { socket, poller: poller.clone(), token, interest: EventFlags::empty() };
        this.want(wanted)?;
        Ok(this)
    }

    /// Sets the events to watch. It makes no system call if they are the same as before.
    pub fn want(&mut self, interest: EventFlags) -> io::Result<()> {
        self.poller.change(&self.socket, self.token, self.interest, interest)?;
        self.interest = interest;
        Ok(())
    }

    /// Moves it to another set, to be watched for input.
    pub fn hand_over(&mut self, poller: &Poller, token: u64) -> io::Result<()> {
        self.want(EventFlags::empty())?;
        (self.poller, self.token) = (poller.clone(), token);
        self.want(EventFlags::IN)
    }
}

impl Deref for Watched {
    type Target = Socket;

    fn deref(&self) -> &Socket {
        &self.socket
    }
}

impl Drop for Watched {
    /// Closing is not enough: a forked child's copy would keep it open, and in the set.
    fn drop(&mut self) {
        let _ = self.want(EventFlags::empty());
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
