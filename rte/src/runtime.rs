//! A process's membership of its job.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;
use std::time::{Duration, Instant};

use crate::exchange::{self, Abort, Exchange, Identity};
use crate::host::{self, HostId};
use crate::layout::Layout;
use crate::pmi::{Flow, Orders, Stall};
use crate::{APPNUM_VARIABLE, Error, Rank, Result, abort_status};

/// How long an aborting rank gives another launcher to act.
const REACTION_TIME: Duration = Duration::from_secs(1);

const HOST: &str = "host";
const JOB: &str = "job";
const ADDRESS: &str = "address";

/// This process's place in its job, and its line to the launcher.
pub struct Runtime {
    exchange: Box<dyn Exchange>,
    identity: Identity,
    host: HostId,
    layout: Layout,
    secret: [u8; 32],
    /// Where local rank 0 starts. It differs among jobs, so that they do not all crowd CPU 0.
    first_cpu: u8,
}

impl Runtime {
    /// Joins the job that the environment describes, or makes a job of one. All ranks must call it.
    pub fn join() -> Result<Self> {
        let (mut identity, exchange) = exchange::connect()?;
        identity.appnum = exchange::number(APPNUM_VARIABLE, u32::MAX).unwrap_or(identity.appnum);
        if let Some(launcher) = identity.launcher_pid {
            host::admit_descendants_of(launcher);
        }
        let host = host::id()?;
        exchange.put(HOST, &host)?;
        exchange.fence()?;
        if identity.rank == 0 {
            exchange.put(JOB, &describe_job(&*exchange, identity.size)?)?;
        }
        exchange.fence()?;
        let (secret, first_cpu, layout) = exchange
            .get(0, JOB)?
            .and_then(|job| read_job(&job, identity.size))
            .ok_or(Error::NotPublished { rank: 0, what: "description of the job" })?;
        Ok(Self { exchange, identity, host, layout, secret, first_cpu })
    }

    pub fn rank(&self) -> Rank {
        self.identity.rank
    }

    pub fn size(&self) -> u32 {
        self.identity.size
    }

    /// This rank's number among those on its host.
    pub fn local_rank(&self) -> u32 {
        self.layout.count_below(self.host_of(self.rank()), self.rank())
    }

    /// How many ranks share this host.
    pub fn local_size(&self) -> u32 {
        self.layout.count_below(self.host_of(self.rank()), self.size())
    }

    /// Equal for two ranks exactly when they share a kernel and a network namespace.
    pub fn host(&self) -> [u8; 16] {
        self.host
    }

    /// The host of `rank`, which must be in the job. Hosts count from 0 in order of their first rank.
    pub fn host_of(&self, rank: Rank) -> u32 {
        self.layout.host_of(rank)
    }

    /// Known to the job's ranks and their launcher alone. Keep it out of logs and command lines.
    pub fn secret(&self) -> [u8; 32] {
        self.secret
    }

    /// Which of the programs on the launcher's command line this is.
    pub fn appnum(&self) -> u32 {
        self.identity.appnum
    }

    /// How many ranks the launcher has room for; never less than the job's size.
    pub fn universe_size(&self) -> u32 {
        self.identity.universe_size.unwrap_or(0).max(self.size())
    }

    /// The launcher's process on this host, where known. Every local rank descends from it.
    pub fn launcher_pid(&self) -> Option<u32> {
        self.identity.launcher_pid
    }

    /// Whether the launcher lets the job go on when a rank dies.
    pub fn keep_going(&self) -> bool {
        self.identity.keep_going
    }

    /// Whether the launcher looks out for deadlock, and so wants to hear of long waits.
    pub fn is_watched(&self) -> bool {
        self.exchange.weft().is_some()
    }

    /// Whether the launcher wants to hear what each rank has sent.
    pub fn wants_traffic(&self) -> bool {
        self.identity.wants_traffic
    }

    /// Tells a launcher that watches of a long wait. It stands until the next report.
    pub fn report_stall(&self, stall: &Stall) -> Option<Orders> {
        self.exchange.weft()?.report_stall(stall)
    }

    pub fn report_awake(&self) {
        self.exchange.weft().inspect(|launcher| launcher.report_awake());
    }

    pub fn report_flow(&self, flow: &Flow) {
        self.exchange.weft().inspect(|launcher| launcher.report_flow(flow));
    }

    /// Offers this rank's addresses, and waits until all ranks have offered theirs.
    ///
    /// This is the last wait of start-up, so it also moves each local rank to a CPU of its own.
    pub fn publish(&self, addresses: &[u8]) -> Result<()> {
        self.exchange.put(ADDRESS, addresses)?;
        self.exchange.fence()?;
        if self.local_size() > 1 {
            host::move_to_cpu(usize::from(self.first_cpu) + self.local_rank() as usize);
        }
        Ok(())
    }

    /// What `rank` published. It may be asked while another thread is in [`barrier`](Self::barrier).
    pub fn lookup(&self, rank: Rank) -> Result<Vec<u8>> {
        self.exchange.get(rank, ADDRESS)?.ok_or(Error::NotPublished { rank, what: "address" })
    }

    /// Sleeps until every living rank has called it.
    pub fn barrier(&self) -> Result<()> {
        self.exchange.fence()
    }

    /// Tells the launcher that this rank has finished in good order. It waits for no other rank.
    pub fn finalize(&self) -> Result<()> {
        self.exchange.finalize()
    }

    /// Ends the whole job with [`abort_status`] of `code`. The message is shown with rank and host.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        self.end_job(Abort { code, message, lost_peer: None })
    }

    /// Ends the job because `peer` is gone. If it has died, `weft run` reports that instead.
    pub fn abort_for_lost_peer(&self, peer: Rank, message: &str) -> ! {
        self.end_job(Abort { code: 1, message, lost_peer: Some(peer) })
    }

    /// Other launchers take the first abort or death that they see for the cause, and drop output
    /// that they have not read by then.
    fn abort_under_other_launcher(&self, abort: Abort, status: u8) {
        let (rank, host) = (self.rank(), host::host_name());
        let report = format!("weft: rank {rank} on {host} aborted: {}\n", abort.message);
        let _ = io::stderr().write_all(report.as_bytes());
        if self.size() == 1 {
            return;
        }
        let is_unread =
            |file: BorrowedFd| rustix::io::ioctl_fionread(file).is_ok_and(|bytes| bytes > 0);
        let start = Instant::now();
        while start.elapsed() < REACTION_TIME
            && (abort.lost_peer.is_some()
                || is_unread(io::stdout().as_fd())
                || is_unread(io::stderr().as_fd()))
        {
            thread::sleep(Duration::from_millis(1));
        }
        self.exchange.abort(status);
        thread::sleep(REACTION_TIME);
    }

    fn end_job(&self, abort: Abort) -> ! {
        let status = abort_status(abort.code);
        flush_c_stdout();
        if !self.exchange.weft().is_some_and(|launcher| launcher.abort_with_report(abort)) {
            self.abort_under_other_launcher(abort, status);
        }
        // SAFETY: `_exit` has no preconditions. Unlike `exit`, it runs no handler that could call
        // back into a library whose locks are held.
        unsafe { libc::_exit(status.into()) }
    }
}

fn describe_job(exchange: &dyn Exchange, size: u32) -> Result<Vec<u8>> {
    let host_of = |rank| -> Result<HostId> {
        // A rank that died before it said where it is gets a host that no living rank is on.
        Ok(exchange.get(rank, HOST)?.and_then(|id| id.try_into().ok()).unwrap_or_default())
    };
    let layout = Layout::of(&(0..size).map(host_of).collect::<Result<Vec<_>>>()?);
    let first_cpu = rustix::thread::sched_getcpu() as u8;
    Ok([&host::new_secret()?[..], &[first_cpu], &layout.encode()].concat())
}

fn read_job(job: &[u8], size: u32) -> Option<([u8; 32], u8, Layout)> {
    let (secret, rest) = job.split_first_chunk()?;
    let (first_cpu, layout) = rest.split_first()?;
    Some((*secret, *first_cpu, Layout::decode(layout, size)?))
}

/// Keeps what a C program printed just before it aborted.
fn flush_c_stdout() {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: the C library keeps `stdout` valid for the life of the process, and `fflush` locks it.
    unsafe { libc::fflush(stdout) };
}
