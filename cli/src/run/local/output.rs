//! Writes what the ranks print to the launcher's own outputs, with no two lines run together.

use std::io::{self, IsTerminal};
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use tokio::sync::mpsc::{self, Receiver, Sender, WeakSender};
use weft_rte::Rank;

use super::events::{Event, Events};
use super::lines::Lines;
use crate::run::options::JobOptions;

/// Ranks block once this many chunks wait for a slow reader.
const QUEUE: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Rank(Rank, Stream),
    Launcher,
}

pub struct Chunk {
    pub source: Source,
    pub bytes: Vec<u8>,
}

impl Stream {
    fn file(self) -> BorrowedFd<'static> {
        match self {
            Self::Stdout => rustix::stdio::stdout(),
            Self::Stderr => rustix::stdio::stderr(),
        }
    }
}

/// Takes the ranks' streams. Output is done when they have all ended and this has been dropped.
pub struct Output {
    chunks: Sender<Chunk>,
    /// Whether each of our outputs has one writer only, whose lines nothing can then break into.
    is_exclusive: bool,
}

/// Lets the launcher speak between the ranks' lines.
pub struct Notes(WeakSender<Chunk>);

impl Output {
    pub fn new(job: &JobOptions, size: u32, events: Events) -> Self {
        let (chunks, queue) = mpsc::channel(QUEUE);
        let writer = Writer::new(job);
        let is_exclusive = size == 1 && !writer.is_one_file && !writer.merges;
        tokio::spawn(writer.serve(queue, events));
        Self { chunks, is_exclusive }
    }

    pub fn forward(&self, rank: Rank, stream: Stream, file: OwnedFd) -> io::Result<()> {
        let shows_prompts = self.is_exclusive || stream.file().is_terminal();
        let lines = Lines::new(file, Source::Rank(rank, stream), shows_prompts)?;
        tokio::spawn(lines.forward(self.chunks.clone()));
        Ok(())
    }

    pub fn notes(&self) -> Notes {
        Notes(self.chunks.downgrade())
    }
}

impl Notes {
    pub fn print(&self, text: &str) {
        let chunk = Chunk { source: Source::Launcher, bytes: format!("weft: {text}\n").into() };
        match self.0.upgrade() {
            Some(chunks) => drop(tokio::spawn(async move { chunks.send(chunk).await })),
            None => drop(write_all(Stream::Stderr, &chunk.bytes)),
        }
    }
}

struct Writer {
    tag: fn(Rank, Stream) -> String,
    merges: bool,
    is_one_file: bool,
    /// For each output, who has left a line unfinished there.
    mid_line: [Option<Source>; 2],
}

impl Writer {
    fn new(job: &JobOptions) -> Self {
        let identity =
            |stream: Stream| rustix::fs::fstat(stream.file()).map(|s| (s.st_dev, s.st_ino));
        Self {
            tag: match (job.tag_output, job.prepend_rank) {
                (true, _) => |rank, stream| match stream {
                    Stream::Stdout => format!("[1,{rank}]<stdout>:"),
                    Stream::Stderr => format!("[1,{rank}]<stderr>:"),
                },
                (_, true) => |rank, _| format!("[{rank}] "),
                _ => |_, _| String::new(),
            },
            merges: job.merge_stderr_to_stdout,
            is_one_file: identity(Stream::Stdout) == identity(Stream::Stderr),
            mid_line: [None; 2],
        }
    }

    /// Writing may block for as long as the reader likes, so it gets a thread, once there is output.
    async fn serve(mut self, mut queue: Receiver<Chunk>, events: Events) {
        let Some(first) = queue.recv().await else {
            return events.send(Event::OutputDone { stderr_is_mid_line: false }).await;
        };
        tokio::task::spawn_blocking(move || {
            let mut has_failed = false;
            for chunk in [first].into_iter().chain(std::iter::from_fn(|| queue.blocking_recv())) {
                if let (Err(error), false) = (self.write(chunk), has_failed) {
                    has_failed = true;
                    events.send_from_thread(Event::OutputFailed(error));
                }
            }
            let stderr_is_mid_line = self.open_line(Stream::Stderr).is_some();
            events.send_from_thread(Event::OutputDone { stderr_is_mid_line });
        });
    }

    fn open_line(&mut self, stream: Stream) -> &mut Option<Source> {
        &mut self.mid_line[if self.is_one_file { 0 } else { stream as usize }]
    }

    fn write(&mut self, Chunk { source, bytes }: Chunk) -> io::Result<()> {
        let (stream, tag) = match source {
            Source::Rank(rank, stream) if self.merges => (Stream::Stdout, (self.tag)(rank, stream)),
            Source::Rank(rank, stream) => (stream, (self.tag)(rank, stream)),
            Source::Launcher => (Stream::Stderr, String::new()),
        };
        let unfinished = (!bytes.ends_with(b"\n")).then_some(source);
        let before = std::mem::replace(self.open_line(stream), unfinished);
        if before.is_some_and(|other| other != source) {
            write_all(stream, b"\n")?;
        }
        if tag.is_empty() {
            return write_all(stream, &bytes);
        }
        let mut tagged = Vec::new();
        for (index, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
            if index > 0 || before != Some(source) {
                tagged.extend_from_slice(tag.as_bytes());
            }
            tagged.extend_from_slice(line);
        }
        write_all(stream, &tagged)
    }
}

/// Waits where another program has made our output non-blocking.
pub fn write_all(stream: Stream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(stream.file(), bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = poll(&mut [PollFd::new(&stream.file(), PollFlags::OUT)], None);
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
