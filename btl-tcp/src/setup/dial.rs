//! One attempt to reach a peer at one address.

use super::exchange::{Exchange, Failure};
use super::{Context, Proved};
use crate::address::Route;
use crate::alarm::Cause;
use crate::poller::Watched;
use crate::socket;
use rustix::event::epoll::EventFlags;
use std::io::Write;
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use weft_btl::Rank;

/// A listener that is crowded, or that we kept waiting, hangs up unheard. We then call again, after
/// a pause that doubles each time.
const REDIALS: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(5);

enum Stage {
    /// Nothing happens until the deadline.
    Paused,
    Connecting(Watched),
    Greeting(Exchange),
}

pub struct Dial {
    pub peer: Rank,
    pub route: Route,
    pub deadline: Instant,
    stage: Stage,
    redials: u32,
    has_warned: bool,
}

impl Dial {
    /// An attempt that begins at `start`.
    pub fn new(peer: Rank, route: Route, start: Instant) -> Self {
        Self { peer, route, deadline: start, stage: Stage::Paused, redials: 0, has_warned: false }
    }

    /// Does whatever can be done now. `index` is its place among the dials.
    pub fn advance(&mut self, index: usize, context: &Context) -> Result<Option<Proved>, Failure> {
        let now = Instant::now();
        let mut stage = std::mem::replace(&mut self.stage, Stage::Paused);
        if matches!(stage, Stage::Paused) && now >= self.deadline {
            self.deadline = now + context.params.connect_limit();
            stage = Stage::Connecting(self.connect(index, context)?);
        }
        match stage {
            Stage::Paused => Ok(None),
            Stage::Connecting(socket) => self.greet(socket, context, now).map(|()| None),
            Stage::Greeting(exchange) => self.converse(exchange, context, now),
        }
    }

    fn connect(&self, index: usize, context: &Context) -> Result<Watched, Failure> {
        let socket = socket::new(self.route.to, &context.params)?;
        if let Some(from) = self.route.from {
            socket::bind_source(&socket, SocketAddr::new(from, 0))?;
        }
        match socket.connect(&self.route.to.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error.into()),
            _ => Ok(Watched::new(
                socket,
                &context.poller,
                Cause::Dial(index).token(),
                EventFlags::OUT,
            )?),
        }
    }

    fn greet(
        &mut self,
        mut socket: Watched,
        context: &Context,
        now: Instant,
    ) -> Result<(), Failure> {
        if socket.peer_addr().is_ok() {
            socket.want(EventFlags::IN)?;
            self.deadline = now + context.params.connect_limit();
            self.stage = Stage::Greeting(Exchange::dial(socket, &context.job, self.peer)?);
            return Ok(());
        }
        match socket.take_error()? {
            Some(error) if matches!(error.raw_os_error(), Some(libc::ECONNRESET | libc::EPIPE)) => {
                self.redial(now)
            }
            Some(error) => Err(error.into()),
            None if now >= self.deadline => Err(Failure::TimedOut(context.params.connect_timeout)),
            None => {
                self.stage = Stage::Connecting(socket);
                Ok(())
            }
        }
    }

    fn converse(
        &mut self,
        mut exchange: Exchange,
        context: &Context,
        now: Instant,
    ) -> Result<Option<Proved>, Failure> {
        match exchange.advance(&context.job, |peer| context.settled.contains(&peer)) {
            Ok(Some(peer)) => return Ok(Some(Proved { peer, socket: exchange.socket })),
            Ok(None) => {
                if now >= self.deadline {
                    self.keep_waiting(&exchange, context, now)?;
                }
                self.stage = Stage::Greeting(exchange);
            }
            Err(Failure::HungUp) if exchange.handshake.is_unanswered() => self.redial(now)?,
            Err(failure) => return Err(failure),
        }
        Ok(None)
    }

    fn redial(&mut self, now: Instant) -> Result<(), Failure> {
        if self.redials == REDIALS {
            return Err(Failure::HungUp);
        }
        self.deadline = now + FIRST_PAUSE * (1 << self.redials);
        self.redials += 1;
        Ok(())
    }

    /// A rank that is stopped, or computing with no helper thread, cannot answer, yet it is alive.
    /// So a connection that was accepted is given up only if its host falls silent.
    fn keep_waiting(
        &mut self,
        exchange: &Exchange,
        context: &Context,
        now: Instant,
    ) -> Result<(), Failure> {
        let (limit, seconds) = (context.params.connect_limit(), context.params.connect_timeout);
        if socket::is_silent(&exchange.socket, limit) {
            return Err(Failure::TimedOut(seconds));
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            let warning = format!(
                "weft: warning: {} accepted a connection for rank {} but has not answered in {seconds} s. \
                 Still waiting: the rank may be stopped or busy. If another program has that \
                 address, leave it out with btl_tcp_if_exclude\n",
                self.route.to, self.peer,
            );
            let _ = std::io::stderr().write_all(warning.as_bytes());
        }
        self.deadline = now + limit;
        Ok(())
    }
}
