//! Turns all that can happen to a job into one queue of events.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::net::SendFlags;
use rustix::process::Signal;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedWriteHalf, pipe};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use weft_rte::Rank;
use weft_rte::pmi::MAX_LINE;

use super::front::Lifeline;

pub enum Event {
    Request(Rank, String),
    Signal(Signal),
    FrontDied,
    Timer(Timer),
    OutputFailed(io::Error),
    /// Every stream of every rank has ended, and all that they carried is written.
    OutputDone {
        stderr_is_mid_line: bool,
    },
}

pub enum Timer {
    /// The PMI server's own.
    Server,
    TimeLimit,
    /// What has not ended when asked is now killed.
    Kill,
    /// Output that nobody reads is no longer waited for.
    Abandon,
}

#[derive(Clone)]
pub struct Events(mpsc::Sender<Event>);

/// The launcher's end of a rank's PMI socket.
pub struct Replies(OwnedWriteHalf);

impl Events {
    pub fn new() -> (Self, mpsc::Receiver<Event>) {
        let (sender, receiver) = mpsc::channel(256);
        (Self(sender), receiver)
    }

    pub async fn send(&self, event: Event) {
        // Nobody listens once the job is over.
        let _ = self.0.send(event).await;
    }

    pub fn send_from_thread(&self, event: Event) {
        let _ = self.0.blocking_send(event);
    }

    pub fn after(&self, delay: Duration, timer: Timer) {
        let events = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            events.send(Event::Timer(timer)).await;
        });
    }

    pub fn watch_front(&self, Lifeline { pipe, signals }: Lifeline) -> io::Result<()> {
        for &number in &signals.0 {
            let (events, mut arrivals) =
                (self.clone(), signal(SignalKind::from_raw(number.as_raw()))?);
            tokio::spawn(async move {
                while arrivals.recv().await.is_some() {
                    events.send(Event::Signal(number)).await;
                }
            });
        }
        signals.unblock();
        let (events, mut pipe) = (self.clone(), pipe::Receiver::from_owned_fd(pipe.into())?);
        tokio::spawn(async move {
            let _ = pipe.read_u8().await;
            events.send(Event::FrontDied).await;
        });
        Ok(())
    }

    pub fn watch_rank(
        &self,
        rank: Rank,
        socket: std::os::unix::net::UnixStream,
    ) -> io::Result<Replies> {
        socket.set_nonblocking(true)?;
        let (requests, replies) = UnixStream::from_std(socket)?.into_split();
        let (events, mut requests) = (self.clone(), BufReader::with_capacity(1024, requests));
        tokio::spawn(async move {
            loop {
                let mut line = Vec::new();
                let _ = (&mut requests).take(MAX_LINE as u64).read_until(b'\n', &mut line).await;
                // A rank that dies in mid-line is judged by its death.
                if !line.ends_with(b"\n") && line.len() < MAX_LINE {
                    return;
                }
                events.send(Event::Request(rank, String::from_utf8_lossy_owned(line))).await;
            }
        });
        Ok(Replies(replies))
    }
}

impl Replies {
    /// A rank waits for each reply, so the socket has room unless the rank is gone or broken.
    pub fn send(&self, line: &str) {
        let socket: &UnixStream = self.0.as_ref();
        let _ = rustix::net::send(socket.as_fd(), line.as_bytes(), SendFlags::NOSIGNAL);
    }
}
