//! Connections that others have made to us and that are not yet proved.

use super::exchange::{Exchange, Failure, say};
use super::listeners::Listeners;
use super::{Context, Proved};
use crate::alarm::Cause;
use crate::poller::Watched;
use crate::socket;
use rustix::event::epoll::EventFlags;
use slab::Slab;
use socket2::Socket;
use std::io;
use std::time::{Duration, Instant};
use weft_btl::Rank;

/// How many callers may wait without naming a rank, and how many may name the same one. Past that
/// the oldest is dropped: a real peer calls again.
const MOST_WAITING: usize = 64;

/// How many connections are accepted before traffic has its turn.
const BATCH: usize = 256;

/// How soon to try again after `accept` has failed.
const RETRY: Duration = Duration::from_millis(20);

struct Call {
    exchange: Exchange,
    deadline: Instant,
}

pub struct Calls {
    listeners: Listeners,
    pending: Slab<Call>,
    /// When to accept, if connections are known to be waiting.
    accept_at: Option<Instant>,
}

impl Calls {
    pub fn new(listeners: Listeners) -> Self {
        Self { listeners, pending: Slab::new(), accept_at: None }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.pending.iter().map(|(_, call)| call.deadline).chain(self.accept_at).min()
    }

    /// What has to be looked at because its time has come.
    pub fn overdue(&self, now: Instant) -> impl Iterator<Item = Cause> {
        let late = self.pending.iter().filter(move |(_, call)| call.deadline <= now);
        let listener = self.accept_at.filter(|&at| at <= now).map(|_| Cause::Listener);
        late.map(|(index, _)| Cause::Call(index)).chain(listener)
    }

    pub fn is_from(&self, peer: Rank) -> bool {
        self.naming(Some(peer)).next().is_some()
    }

    pub fn drop_all_from(&mut self, peer: Rank) {
        self.pending.retain(|_, call| call.exchange.handshake.peer() != Some(peer));
    }

    /// Takes in the connections that wait.
    pub fn accept(&mut self, context: &Context) {
        self.accept_at = Some(Instant::now());
        for _ in 0..BATCH {
            let accepted = match self.listeners.accept() {
                Ok(None) => return self.accept_at = None,
                Ok(Some(socket)) => self.admit(socket, context),
                Err(error) if socket::is_out_of_descriptors(&error) => self.make_room(),
                Err(error) => Err(error),
            };
            if let Err(error) = accepted {
                tracing::debug!("tcp: cannot accept a connection: {error}");
                return self.accept_at = Some(Instant::now() + RETRY);
            }
        }
    }

    /// Does whatever can be done now for one call.
    pub fn advance(&mut self, index: usize, context: &Context) -> Option<Proved> {
        let call = self.pending.get_mut(index)?;
        match call.advance(context) {
            Ok(Some(peer)) => {
                return Some(Proved { peer, socket: self.pending.remove(index).exchange.socket });
            }
            Ok(None) => {
                let named = call.exchange.handshake.peer();
                if self.naming(named).count() > MOST_WAITING {
                    self.drop_oldest(named);
                }
            }
            Err(failure) => {
                if let Failure::Objection(objection) = failure {
                    say(&call.exchange.socket, &objection.greeting());
                }
                tracing::debug!("tcp: dropped a caller: {failure}");
                self.pending.remove(index);
            }
        }
        None
    }

    /// Drops the caller that has waited longest without naming a rank; false if there is none.
    pub fn drop_a_stranger(&mut self) -> bool {
        self.drop_oldest(None)
    }

    fn admit(&mut self, socket: Socket, context: &Context) -> io::Result<()> {
        if self.listeners.allows(&socket) {
            let token = Cause::Call(self.pending.vacant_key()).token();
            let socket = Watched::new(socket, &context.poller, token, EventFlags::IN)?;
            let deadline = Instant::now() + context.params.connect_limit();
            let index = self.pending.insert(Call { exchange: Exchange::listen(socket)?, deadline });
            // A peer's `Hello` is usually here already. No single greeting can make a link.
            self.advance(index, context);
        }
        Ok(())
    }

    fn make_room(&mut self) -> io::Result<()> {
        if self.drop_a_stranger() { Ok(()) } else { self.listeners.turn_away() }
    }

    fn naming(&self, peer: Option<Rank>) -> impl Iterator<Item = (usize, &Call)> {
        self.pending.iter().filter(move |(_, call)| call.exchange.handshake.peer() == peer)
    }

    fn drop_oldest(&mut self, peer: Option<Rank>) -> bool {
        let oldest =
            self.naming(peer).min_by_key(|(_, call)| call.deadline).map(|(index, _)| index);
        oldest.map(|index| self.pending.remove(index)).is_some()
    }
}

impl Call {
    fn advance(&mut self, context: &Context) -> Result<Option<Rank>, Failure> {
        let chosen = self.exchange.advance(&context.job, |peer| context.settled.contains(&peer))?;
        let (now, limit) = (Instant::now(), context.params.connect_limit());
        if chosen.is_none() && now >= self.deadline {
            // One that has named a rank may be a peer that is busy, and only its host's death ends it.
            if self.exchange.handshake.is_unanswered()
                || socket::is_silent(&self.exchange.socket, limit)
            {
                return Err(Failure::TimedOut(context.params.connect_timeout));
            }
            self.deadline = now + limit;
        }
        Ok(chosen)
    }
}
