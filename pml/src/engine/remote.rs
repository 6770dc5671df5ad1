//! Starting and ending remote operations, and registering their handlers and regions.

use super::Engine;
use crate::protocol::{Desk, window_cost};
use crate::slots::Id;
use crate::wire::{Note, Stamp};
use crate::{
    Fault, Handler, LONGEST_SHORT, Memory, Outcome, Place, Remote, Request, Signal, Status,
};
use std::sync::Arc;
use weft_btl::{Descriptor, Priority, Rank, Sent};

/// A payload up to this length is put together before the transport gets it. Written piece by piece
/// into a line that the receiver polls, it would have to fetch that line more than once.
const LONGEST_JOINED: usize = 64;

#[inline(always)]
fn join(room: &mut [u8], front: &[u8], data: &[u8]) {
    room[..front.len()].copy_from_slice(front);
    room[front.len()..][..data.len()].copy_from_slice(data);
}

impl Engine {
    /// Starts an operation on the rank `peer` of the job. Unless it `is_confirmed`, a put or an
    /// active message ends when its data may be reused.
    pub fn start_remote(&mut self, peer: Rank, operation: Remote, is_confirmed: bool) -> Request {
        let request = self.protocol.call(peer, operation, is_confirmed);
        self.enlist();
        self.stir();
        self.pump();
        request
    }

    /// How an operation ended, if it has, in which case its request is freed.
    pub fn take_remote(&mut self, request: Request) -> Option<Result<(), Fault>> {
        let Status { outcome, .. } =
            self.take(request).expect("the request is the caller's own")?;
        Some(match outcome {
            Outcome::Done => Ok(()),
            _ => self.protocol.remote.faults.remove(&request.to_bits()).map_or(Ok(()), Err),
        })
    }

    /// Sends a short active message in one go; false if anything stands in the way.
    #[inline(always)]
    pub(crate) fn activate_express(
        &mut self,
        peer: Rank,
        handler: u32,
        header: &[u8],
        data: &[u8],
    ) -> bool {
        let note = Note::Short { handler, header_len: header.len() as u8, call: Id::NONE };
        self.note_express(peer, note, header, data, window_cost(header.len() + data.len()))
    }

    /// Sends a short put in one go; false if anything stands in the way.
    #[inline(always)]
    pub(crate) fn put_express(
        &mut self,
        peer: Rank,
        place: Place,
        data: &[u8],
        signal: Option<Signal>,
    ) -> bool {
        let note = Note::Put(place, signal);
        // With only one form of signal to reckon with, every length here is a constant.
        signal.is_none_or(|signal| Note::is_low(place, signal))
            && self.note_express(peer, note, note.encode().1.bytes(), data, 0)
    }

    /// `front` is the note's extension, or what a note without one carries ahead of its data.
    #[inline(always)]
    fn note_express(
        &mut self,
        rank: Rank,
        note: Note,
        front: &[u8],
        data: &[u8],
        cost: u64,
    ) -> bool {
        let Some(peer) = self.protocol.peers.known(rank) else { return false };
        let (len, dealings) = (front.len() + data.len(), &mut peer.dealings);
        if data.len() > LONGEST_SHORT
            || len >= peer.express_limit
            || dealings.window < cost
            || !dealings.queue.is_empty()
        {
            return false;
        }
        let (mut header, _) = note.encode();
        Stamp { sequence: peer.sequence.sent as u32, ..Stamp::default() }.apply(&mut header);
        let mut descriptor = Descriptor::new(rank, Priority::High);
        let btl = &mut self.transports[usize::from(peer.express_module)].btl;
        let sent = if front.is_empty() || data.is_empty() {
            btl.send_inline(&mut descriptor, &header, if data.is_empty() { front } else { data })
        } else if len <= LONGEST_JOINED {
            let mut joined = [0; LONGEST_JOINED];
            join(&mut joined, front, data);
            btl.send_inline(&mut descriptor, &header, &joined[..len])
        } else {
            let Ok(room) = btl.alloc(&descriptor, len) else { return false };
            join(room, front, data);
            btl.send(&mut descriptor, &header)
        };
        let Ok(sent) = sent else { return false };
        peer.sequence.sent += 1;
        (dealings.window, dealings.is_unflushed) = (dealings.window - cost, true);
        if sent == Sent::Queued {
            (self.unflushed, self.protocol.peers.unsettled) = (true, true);
        }
        self.stir();
        true
    }

    /// The peers that have been sent an operation since they were last flushed.
    pub fn unflushed_peers(&self) -> Vec<Rank> {
        let peers = self.protocol.peers.all_known();
        peers.filter(|peer| peer.dealings.is_unflushed).map(|peer| peer.rank).collect()
    }

    /// The peer whose loss ends waits that name none.
    #[inline]
    pub fn doomed_by(&self) -> Option<Rank> {
        self.protocol.doomed_by()
    }

    /// Has `handler` take the messages for `id`, those that were held first. It is given back, to
    /// be dropped outside the lock, if the id is taken.
    pub fn register(&mut self, id: u32, handler: Box<dyn Handler>) -> Result<(), Box<dyn Handler>> {
        self.protocol.remote.mail.register(id, handler)?;
        self.enlist();
        self.stir();
        Ok(())
    }

    /// Opens `memory` to all peers, and answers the serial for its [name](crate::region_name).
    pub fn expose(&mut self, memory: Arc<Memory>) -> u64 {
        self.enlist();
        self.protocol.expose(memory)
    }

    /// Closes a region. Its memory is kept until no peer can touch it, and the request ends then.
    pub fn revoke(&mut self, region: u64) -> Request {
        let request = self.protocol.revoke(region);
        self.answer();
        self.follow_up();
        request
    }

    #[inline(always)]
    pub(crate) fn take_desk(&mut self) -> Option<Box<Desk>> {
        self.protocol.remote.mail.take_desk()
    }

    #[inline]
    pub(crate) fn return_desk(&mut self, mut desk: Box<Desk>) {
        if !desk.landings.is_empty() {
            self.start_landings(&mut desk);
        }
        self.protocol.return_desk(desk);
        self.stir();
        self.settle();
    }

    fn start_landings(&mut self, desk: &mut Desk) {
        for (pattern, room, mut landed) in desk.landings.drain(..) {
            let request = self.irecv(pattern, room);
            self.then(request, move |engine, request| {
                let outcome = engine.take_complete(request).outcome;
                landed.is_whole = !matches!(outcome, Outcome::PeerLost(_));
                engine.protocol.remote.mail.land(landed);
            });
        }
    }
}
