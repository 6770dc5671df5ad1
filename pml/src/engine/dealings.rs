//! Working through a peer's queued remote operations, and our replies to its own.

use super::Engine;
use super::pump::outlet;
use super::rdma::register;
use super::transmit::Stalled;
use crate::protocol::{OperationKind, Queued, Registration, Reply, window_cost};
use crate::slots::Id;
use crate::wire::{Extension, Note};
use crate::{Envelope, LONGEST_SHORT, PAYLOADS, Place, Remote, SendMode, Signal};
use weft_btl::{Access, Key, Rank};
use weft_datatype::Bytes;

impl Engine {
    pub(super) fn serve_dealings(&mut self, rank: Rank) {
        while let Some(mut reply) = self.protocol.peers.get(rank).dealings.replies.pop_front() {
            if self.send_reply(rank, &mut reply).is_err() {
                self.protocol.peers.get(rank).dealings.replies.push_front(reply);
                break;
            }
            self.stir();
        }
        while self.advance_dealings(rank).is_ok() {
            self.stir();
        }
    }

    /// The most data that a note to `rank` can carry.
    fn room_in_note(&mut self, rank: Rank) -> Result<usize, Stalled> {
        let peer = self.protocol.peers.get(rank);
        peer.quickest_rail()?;
        Ok(peer.limit(|rail| rail.max_send_size) - Extension::MOST)
    }

    fn send_note(&mut self, rank: Rank, note: Note, data: &[u8]) -> Result<(), Stalled> {
        outlet!(self, rank).note(note, data, None)
    }

    /// Sends a reply. One that stalls is left holding what remains of it.
    fn send_reply(&mut self, rank: Rank, reply: &mut Reply) -> Result<(), Stalled> {
        match *reply {
            Reply::Note(note) => self.send_note(rank, note, &[]),
            Reply::Lease { region } => {
                let key = self.lease(rank, region);
                self.send_note(rank, Note::Leased { region, key }, &[])
            }
            Reply::Data { call, ref memory, ref mut range } => {
                let mut part = vec![0; range.len().min(self.room_in_note(rank)?)];
                loop {
                    part.truncate(range.len());
                    memory.read(range.start, &mut part).expect("the range was checked");
                    self.send_note(rank, Note::Got { call, offset: range.start }, &part)?;
                    range.start += part.len();
                    if range.start == range.end {
                        return Ok(());
                    }
                    self.stir();
                }
            }
        }
    }

    /// A key with which `rank` may reach a region, until it gives the lease back.
    fn lease(&mut self, rank: Rank, name: u64) -> Option<Key> {
        let [rail] = self.protocol.peers.get(rank).rails.as_slice() else { return None };
        let (module, region) = (rail.module, self.protocol.remote.exposed.get_mut(&name)?);
        if !region.keys.iter().any(|key| key.module == module) {
            let btl = &mut self.transports[usize::from(module)].btl;
            // SAFETY: the protocol holds the memory until the chores that deregister it are done.
            let key = unsafe { btl.register(region.memory.span(), Access::ReadWrite) }.ok()?;
            region.keys.push(Registration { module, key });
        }
        if !region.lessees.contains(&rank) {
            region.lessees.push(rank);
        }
        region.keys.iter().find(|key| key.module == module).map(|found| found.key)
    }

    /// Takes one step with the first in the queue.
    fn advance_dealings(&mut self, rank: Rank) -> Result<(), Stalled> {
        match *self.protocol.peers.get(rank).dealings.queue.front().ok_or(Stalled)? {
            Queued::Release(region) => {
                self.send_note(rank, Note::Release { region }, &[])?;
                self.protocol.peers.get(rank).dealings.queue.pop_front();
                Ok(())
            }
            Queued::Call(call) if self.protocol.remote.calls[call].is_waiting => Err(Stalled),
            Queued::Call(call) => self.advance_call(rank, call),
        }
    }

    fn advance_call(&mut self, rank: Rank, call: Id) -> Result<(), Stalled> {
        let room = self.room_in_note(rank)?;
        let state = &self.protocol.remote.calls[call];
        let (moved, is_direct) = (state.moved, state.is_direct);
        let question = match state.operation {
            Remote::Put { place, .. } if state.has_left => {
                Note::Confirm { region: Some(place.region), call }
            }
            Remote::Put { place, data: bytes, .. } | Remote::Get { place, room: bytes }
                if is_direct && bytes.len() > LONGEST_SHORT && moved < bytes.len() =>
            {
                return self.move_directly(rank, call, place, bytes);
            }
            Remote::Put { place, data, signal } => {
                return self.put_fragment(rank, call, (place, data, signal), room);
            }
            Remote::Get { room, .. } if moved > 0 && moved == room.len() => {
                self.protocol.on_call_sent(call, 0);
                return Ok(());
            }
            Remote::Get { place, room } => {
                let place = Place { offset: place.offset + moved, ..place };
                Note::Get { place, len: room.len() - moved, call }
            }
            Remote::Atomic { place, operation, .. } => Note::Atomic { place, operation, call },
            Remote::Active { handler, ref header, data } => {
                return self.send_active(rank, call, (handler, header.clone(), data), room);
            }
            Remote::Flush => Note::Confirm { region: None, call },
        };
        self.send_note(rank, question, &[])?;
        self.protocol.on_call_sent(call, 1);
        Ok(())
    }

    /// Sends the next fragment of a put. After the transport's own puts the last one is empty, and
    /// it takes their queue, so that neither its signal nor any later packet can pass the data.
    fn put_fragment(
        &mut self,
        rank: Rank,
        call: Id,
        (place, data, signal): (Place, Bytes, Option<Signal>),
        room: usize,
    ) -> Result<(), Stalled> {
        let state = &mut self.protocol.remote.calls[call];
        let range = state.moved..data.len().min(state.moved + room);
        let is_last = range.end == data.len();
        let place = Place { offset: place.offset + range.start, ..place };
        let note = Note::Put(place, signal.filter(|_| is_last));
        outlet!(self, rank).note(note, &data.as_slice()[range.clone()], state.via)?;
        (state.moved, state.has_left) = (range.end, is_last);
        if is_last && !state.is_confirmed {
            self.protocol.on_call_sent(call, 0);
        }
        Ok(())
    }

    /// Asks for a lease, or has the transport move the next piece, or finds that it cannot.
    fn move_directly(
        &mut self,
        rank: Rank,
        call: Id,
        place: Place,
        bytes: Bytes,
    ) -> Result<(), Stalled> {
        let state = &mut self.protocol.remote.calls[call];
        let (moved, is_put) = (state.moved, matches!(state.operation, Remote::Put { .. }));
        // With several rails a transfer would have to survive the loss of one, as fragments do.
        let (module, most) = match self.protocol.peers.get(rank).rails.as_slice() {
            [rail]
                if if is_put {
                    rail.attributes.operations.put
                } else {
                    rail.attributes.operations.get
                } =>
            {
                (rail.module, rail.attributes.max_rdma_size)
            }
            _ => {
                state.is_direct = false;
                return Ok(());
            }
        };
        let Some(&key) = self.protocol.remote.leases.get(&(rank, place.region)) else {
            outlet!(self, rank).note(Note::Lease { region: place.region }, &[], None)?;
            state.is_waiting = true;
            return Ok(());
        };
        let (len, start) = (most.min(bytes.len() - moved), place.offset + moved);
        let (access, kind) = if is_put {
            (Access::Read, OperationKind::RemotePut(call))
        } else {
            (Access::ReadWrite, OperationKind::RemoteGet(call))
        };
        let local =
            register(&mut self.transports, module, &bytes.into(), moved..moved + len, access);
        let remote = Registration { module, key };
        let piece = match local {
            Some(local) if self.start(rank, local, remote, start..start + len, kind)? => {
                Some((local, len))
            }
            _ => None,
        };
        let state = &mut self.protocol.remote.calls[call];
        (state.piece, state.is_waiting, state.is_direct) =
            (piece, piece.is_some(), piece.is_some());
        Ok(())
    }

    fn send_active(
        &mut self,
        rank: Rank,
        call: Id,
        (handler, mut carried, data): (u32, Vec<u8>, Bytes),
        room: usize,
    ) -> Result<(), Stalled> {
        let is_short = data.len() <= LONGEST_SHORT && carried.len() + data.len() <= room;
        let cost = window_cost(carried.len() + if is_short { data.len() } else { 0 });
        let window =
            self.protocol.peers.get(rank).dealings.window.checked_sub(cost).ok_or(Stalled)?;
        let is_confirmed = self.protocol.remote.calls[call].is_confirmed;
        let (answer_to, header_len) =
            (if is_confirmed { call } else { Id::NONE }, carried.len() as u8);
        if is_short {
            carried.extend_from_slice(data.as_slice());
            self.send_note(rank, Note::Short { handler, header_len, call: answer_to }, &carried)?;
        } else {
            let (len, tag) = (data.len(), self.protocol.next_payload_tag(rank));
            self.send_note(rank, Note::Long { handler, call: answer_to, len, tag }, &carried)?;
            self.send_payload(rank, call, tag, data);
        }
        self.protocol.peers.get(rank).dealings.window = window;
        self.protocol.on_call_sent(call, u8::from(is_confirmed) + u8::from(!is_short));
        Ok(())
    }

    fn send_payload(&mut self, rank: Rank, call: Id, tag: i32, data: Bytes) {
        let envelope = Envelope { context: PAYLOADS, source: self.rank as i32, tag };
        let request = self.protocol.send(rank, envelope, data.into(), SendMode::Standard);
        // It can fail only with its peer, which fails the call too.
        self.then(request, move |engine, request| {
            engine.take_complete(request);
            engine.protocol.tie_loose_end(call, None);
        });
    }
}
