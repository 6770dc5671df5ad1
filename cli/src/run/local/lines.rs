//! Reads one stream of one rank, and passes it on in whole lines.

use std::io;
use std::mem;
use std::os::fd::OwnedFd;
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, timeout_at};

use super::output::{Chunk, Source};

/// A line longer than this is passed on in parts, so that memory stays bounded.
const MAX_LINE: usize = 4 << 20;
/// How long a prompt waits for the rest of its line.
const PATIENCE: Duration = Duration::from_millis(50);

pub struct Lines {
    stream: Receiver,
    source: Source,
    /// Whether an unfinished line is shown after a moment, as a prompt must be.
    shows_prompts: bool,
    held: Vec<u8>,
}

impl Lines {
    pub fn new(stream: OwnedFd, source: Source, shows_prompts: bool) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&stream, true)?;
        // A terminal is read just as a pipe is.
        let stream = Receiver::from_owned_fd_unchecked(stream)?;
        Ok(Self { stream, source, shows_prompts, held: Vec::new() })
    }

    pub async fn forward(mut self, chunks: Sender<Chunk>) {
        let mut deadline = None;
        loop {
            let ready = match deadline {
                Some(deadline) => {
                    timeout_at(deadline, self.read()).await.unwrap_or(Some(self.held.len()))
                }
                None => self.read().await,
            };
            let len = ready.unwrap_or(self.held.len());
            if len > 0 {
                deadline = None;
                let rest = self.held.split_off(len);
                let bytes = mem::replace(&mut self.held, rest);
                let _ = chunks.send(Chunk { source: self.source, bytes }).await;
            }
            // Reading never yields by itself, and a flood must not starve the rest of the launcher.
            tokio::task::coop::consume_budget().await;
            if ready.is_none() {
                return;
            }
            if self.shows_prompts && !self.held.is_empty() {
                deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
            }
        }
    }

    /// Reads once. Gives how many of the held bytes may go, or `None` at the end of the stream.
    async fn read(&mut self) -> Option<usize> {
        let old = self.held.len();
        loop {
            self.stream.readable().await.ok()?;
            match self.stream.try_io(|| read_onto(&self.stream, &mut self.held)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // A terminal reports its end as an error.
                Ok(0) | Err(_) => return None,
                Ok(_) => break,
            }
        }
        Some(match self.held[old..].iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => old + newline + 1,
            None if self.held.len() > MAX_LINE => self.held.len(),
            None => 0,
        })
    }
}

fn read_onto(stream: &Receiver, held: &mut Vec<u8>) -> io::Result<usize> {
    let mut buffer = [mem::MaybeUninit::uninit(); 64 * 1024];
    let (bytes, _) = rustix::io::read(stream, &mut buffer)?;
    held.extend_from_slice(bytes);
    Ok(bytes.len())
}
