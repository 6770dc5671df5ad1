//! Making links and noticing their end: all that happens on sockets, none of it on the hot path.

use crate::handshake::{self, Address, Greeting, Heard, SOCKET_FLAGS};
use crate::link::Link;
use crate::lobby::Lobby;
use crate::remote;
use crate::ring::{Consumer, Producer, Shape};
use rustix::event::{Timespec, epoll};
use rustix::io::Errno;
use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use weft_btl::{Job, Rank};

/// In the epoll set, any socket that is not a link yet. A link's socket goes by its rank.
const HANDSHAKE: u64 = u64::MAX;
/// Callers that may stay silent at once, beyond one for each rank of the host.
const SILENT_CALLERS: usize = 64;

/// Our half of a link, which the peer has been sent or is about to be.
struct Half {
    socket: OwnedFd,
    ring: Producer,
}

pub enum Event {
    Linked(Box<Link>),
    Failed(Rank, String),
    /// Something has happened on a link's socket.
    Stirred(Rank),
}

pub struct Switchboard {
    job: Job,
    /// It is boxed so that peers can find its name in our memory, as their trial read.
    address: Box<Address>,
    shape: Shape,
    has_heavy_fence: bool,
    lobby_file: OwnedFd,
    listener: OwnedFd,
    /// Closed for a moment to turn a caller away when descriptors have run out.
    spare: Option<OwnedFd>,
    pub epoll: OwnedFd,
    callers: VecDeque<OwnedFd>,
    dialled: HashMap<Rank, Half>,
    /// Peers that have or had a link, and so get no other.
    settled: HashSet<Rank>,
    /// Who has each seat of our lobby.
    pub seated: Vec<Rank>,
    events: Vec<Event>,
}

impl Switchboard {
    pub fn new(
        job: &Job,
        shape: Shape,
        has_heavy_fence: bool,
        lobby_file: OwnedFd,
    ) -> io::Result<Self> {
        let mut address = Box::new(Address { host: job.host, name: [0; 16] });
        rustix::rand::getrandom(&mut address.name, rustix::rand::GetRandomFlags::empty())?;
        let board = Self {
            job: *job,
            listener: address.listen()?,
            address,
            shape,
            has_heavy_fence,
            spare: Some(lobby_file.try_clone()?),
            lobby_file,
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            callers: VecDeque::new(),
            dialled: HashMap::new(),
            settled: HashSet::new(),
            seated: Vec::new(),
            events: Vec::new(),
        };
        board.watch(&board.listener)?;
        Ok(board)
    }

    pub fn address(&self) -> &[u8] {
        bytemuck::bytes_of(&*self.address)
    }

    /// Whether a link that we began has yet to be reported.
    #[inline(always)]
    pub fn is_dialling(&self) -> bool {
        !(self.dialled.is_empty() && self.events.is_empty())
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    fn watch(&self, socket: &OwnedFd) -> io::Result<()> {
        Ok(epoll::add(
            &self.epoll,
            socket,
            epoll::EventData::new_u64(HANDSHAKE),
            epoll::EventFlags::IN,
        )?)
    }

    /// Takes a socket out of the set. Closing it is not enough while a forked child holds a copy.
    pub fn unwatch(&self, socket: &OwnedFd) {
        let _ = epoll::delete(&self.epoll, socket);
    }

    /// Starts a link; false if the peer is not on this host.
    pub fn dial(&mut self, peer: Rank, address: &[u8], lobby: &Lobby) -> bool {
        let address = bytemuck::try_pod_read_unaligned::<Address>(address).ok();
        let Some(address) = address.filter(|it| it.host == self.job.host && peer != self.job.rank)
        else {
            return false;
        };
        if !self.settled.contains(&peer) && !self.dialled.contains_key(&peer) {
            let half = address.dial().and_then(|socket| {
                self.watch(&socket)?;
                self.greet(peer, socket, lobby)
            });
            match half {
                Ok(half) => drop(self.dialled.insert(peer, half)),
                Err(error) => self.fail(peer, &error),
            }
        }
        true
    }

    /// Makes sure that `peer` gets no link, if it has none yet.
    pub fn refuse(&mut self, peer: Rank) {
        self.settled.insert(peer);
        self.events.retain(|event| !matches!(event, Event::Failed(rank, _) if *rank == peer));
        if let Some(half) = self.dialled.remove(&peer) {
            self.unwatch(&half.socket);
        }
    }

    fn fail(&mut self, peer: Rank, error: &io::Error) {
        self.refuse(peer);
        self.events
            .push(Event::Failed(peer, format!("sm cannot connect: {}", handshake::explain(error))));
    }

    fn greet(&mut self, peer: Rank, socket: OwnedFd, lobby: &Lobby) -> io::Result<Half> {
        let seat = self.seated.iter().position(|&rank| rank == peer).unwrap_or_else(|| {
            self.seated.push(peer);
            self.seated.len() - 1
        });
        let (ring, ring_file) = Producer::create(self.shape)?;
        let greeting = Greeting {
            proof: Greeting::proof(&self.job, peer),
            from: self.job.rank,
            has_heavy_fence: self.has_heavy_fence.into(),
            seats: lobby.seats(),
            seat: seat as u32,
            shape: self.shape,
            token: self.address.name,
            token_address: self.address.name.as_ptr().expose_provenance() as u64,
        };
        greeting
            .send(&socket, [ring_file.as_fd(), self.lobby_file.as_fd(), lobby.bell().as_fd()])?;
        Ok(Half { socket, ring })
    }

    fn complete(
        &mut self,
        half: Half,
        greeting: &Greeting,
        [ring, lobby, bell]: handshake::Files<OwnedFd>,
    ) -> io::Result<()> {
        let peer = greeting.from;
        let rings = (half.ring, Consumer::map(ring, greeting.shape)?);
        let lobby = (Lobby::map(lobby, bell, greeting.seats)?, greeting.seat);
        let process = handshake::process_behind(&half.socket)?.ok_or(Errno::SRCH);
        let process = process
            .and_then(|pid| remote::holds(pid, greeting.token_address, &greeting.token).map(|()| pid))
            .inspect_err(|errno| tracing::info!(target: "btl", "sm cannot copy straight from rank {peer} ({errno}), so long messages take the ring"));
        let fenced = !self.has_heavy_fence || greeting.has_heavy_fence == 0;
        epoll::modify(
            &self.epoll,
            &half.socket,
            epoll::EventData::new_u64(peer.into()),
            epoll::EventFlags::IN,
        )?;
        self.settled.insert(peer);
        self.events.push(Event::Linked(Box::new(Link::new(
            peer,
            rings,
            lobby,
            half.socket,
            process.ok(),
            fenced,
        ))));
        Ok(())
    }

    /// Moves the handshakes on, and answers all that has happened.
    pub fn serve(&mut self, lobby: &Lobby) -> Vec<Event> {
        let mut room = [MaybeUninit::uninit(); 64];
        let ready = epoll::wait(&self.epoll, &mut room, Some(&Timespec::default()))
            .map_or(&[][..], |(ready, _)| ready);
        let sockets = ready.iter().map(|event| event.data.u64());
        self.events.extend(
            sockets.clone().filter(|&id| id != HANDSHAKE).map(|id| Event::Stirred(id as Rank)),
        );
        if sockets.clone().any(|id| id == HANDSHAKE) {
            // A peer hangs up on our call if its own has priority, and that one is here by then.
            let failures = self.hear_answers();
            self.accept_callers();
            self.hear_callers(lobby);
            for (peer, error) in
                failures.iter().filter(|(peer, _)| !self.settled.contains(peer)).collect::<Vec<_>>()
            {
                self.fail(*peer, error);
            }
        }
        std::mem::take(&mut self.events)
    }

    fn hear_answers(&mut self) -> Vec<(Rank, io::Error)> {
        let mut failures = Vec::new();
        for (peer, half) in std::mem::take(&mut self.dialled) {
            match Greeting::receive(&half.socket, &self.job) {
                Heard::Nothing => drop(self.dialled.insert(peer, half)),
                Heard::Greeting(greeting, files) if greeting.from == peer => {
                    failures.extend(
                        self.complete(half, &greeting, files).err().map(|error| (peer, error)),
                    );
                }
                Heard::Greeting(..) => {
                    failures.push((peer, io::Error::other("another rank answered")))
                }
                Heard::Failure(error) => {
                    self.unwatch(&half.socket);
                    failures.push((peer, error));
                }
            }
        }
        failures
    }

    fn accept_callers(&mut self) {
        loop {
            match rustix::net::accept_with(&self.listener, SOCKET_FLAGS) {
                Ok(socket)
                    if handshake::process_behind(&socket).is_ok()
                        && self.watch(&socket).is_ok() =>
                {
                    self.callers.push_back(socket);
                }
                Ok(_stranger) => {}
                Err(Errno::MFILE | Errno::NFILE) if self.spare.take().is_some() => {
                    let turned_away =
                        rustix::net::accept_with(&self.listener, SOCKET_FLAGS).is_ok();
                    self.spare = self.lobby_file.try_clone().ok();
                    if !turned_away {
                        return;
                    }
                }
                Err(_) => return,
            }
        }
    }

    fn hear_callers(&mut self, lobby: &Lobby) {
        for socket in std::mem::take(&mut self.callers) {
            match Greeting::receive(&socket, &self.job) {
                Heard::Nothing => self.callers.push_back(socket),
                Heard::Greeting(greeting, files) if self.is_welcome(greeting.from) => {
                    let was_dialled = self
                        .dialled
                        .remove(&greeting.from)
                        .inspect(|half| self.unwatch(&half.socket))
                        .is_some();
                    let linked = self
                        .greet(greeting.from, socket, lobby)
                        .and_then(|half| self.complete(half, &greeting, files));
                    if let Some(error) = linked.err().filter(|_| was_dialled) {
                        self.fail(greeting.from, &error);
                    }
                }
                _ => self.unwatch(&socket),
            }
        }
        while self.callers.len() > self.job.local_size as usize + SILENT_CALLERS
            && let Some(oldest) = self.callers.pop_front()
        {
            self.unwatch(&oldest);
        }
    }

    /// Of two calls that cross, the lower rank's goes through.
    fn is_welcome(&self, caller: Rank) -> bool {
        !self.settled.contains(&caller)
            && (caller < self.job.rank || !self.dialled.contains_key(&caller))
    }
}
