//! Reading a link, and cutting what is read into frames.

use super::Fault;
use super::buffers::Buffers;
use super::frame::{Extent, Frame, PREFIX};
use crate::socket::{read_spans, unless_blocked};
use rustix::net::RecvFlags;
use socket2::Socket;
use std::collections::VecDeque;
use weft_btl::{Access, ByteQueue, Header, Refusal, Regions, Span};

/// How much one read asks for.
const READ_AHEAD: usize = 128 << 10;

/// How much is read ahead where transfers are likely: enough to find the start of the next, and so
/// little that its bytes go straight to their place.
const PEEK_AHEAD: usize = 256;

/// A fragment this long is worth a read of its own, straight into its place.
const WORTH_PLACING: usize = 64 << 10;

/// Something that has come in.
#[derive(Debug, PartialEq, Eq)]
pub enum Arrival<'a> {
    Fragment(Header, &'a [u8]),
    /// The beginning of a fragment of this length. The answer is where it is to go, if anywhere.
    Beginning(Header, usize),
    /// The rest of a fragment that had somewhere to go.
    Placed,
    /// The peer asks for these bytes.
    Request(Extent),
    /// Our `get` with this token has ended.
    Answer(u64, Result<(), Refusal>),
}

/// The outcome of one read.
#[derive(Clone, Copy)]
pub struct Intake {
    pub len: usize,
    /// It filled all the room that it had, so the socket may hold more.
    pub is_cut_short: bool,
}

/// Where the next bytes belong.
enum Landing {
    /// With the token, if they answer a `get`.
    Transfer(Extent, Option<u64>),
    /// The sink's memory, which it keeps valid until it hears that this is full.
    Fragment(Span),
}

impl Landing {
    fn place(&self, regions: &Regions) -> Result<Span, Fault> {
        match self {
            Self::Transfer(extent, _) => extent.span(regions, Access::ReadWrite),
            Self::Fragment(place) => Ok(*place),
        }
    }

    /// Counts up to `len` bytes as landed, and says how many.
    fn advance(&mut self, len: usize) -> usize {
        match self {
            Self::Transfer(extent, _) => extent.advance(len),
            Self::Fragment(place) => {
                let taken = len.min(place.len);
                *place = Span { address: place.address + taken, len: place.len - taken };
                taken
            }
        }
    }
}

#[derive(Default)]
pub struct Inbox {
    bytes: Option<ByteQueue>,
    /// How much of the fragment at the front has yet to come.
    missing: usize,
    landing: Option<Landing>,
    /// There has been a transfer or a long fragment, and no flood of short ones since.
    expects_transfers: bool,
    /// Our unanswered `get`s.
    pub awaited: VecDeque<(Extent, u64)>,
}

impl Inbox {
    /// Reads once, and hands over all that is now whole.
    #[inline]
    pub fn read(
        &mut self,
        socket: &Socket,
        buffers: &mut Buffers,
        regions: &Regions,
        mut deliver: impl FnMut(Arrival) -> Option<Span>,
    ) -> Result<Intake, Fault> {
        // Its receive may have been posted since the last read.
        if self.missing >= WORTH_PLACING / 2 && self.next_frame(&mut deliver)? {
            self.land(regions, &mut deliver)?;
        }
        let intake = self.fill(socket, buffers, regions)?;
        self.expects_transfers =
            self.landing.is_some() || self.expects_transfers && !intake.is_cut_short;
        if intake.len > 0 {
            while self.land(regions, &mut deliver)? && self.next_frame(&mut deliver)? {}
        }
        buffers.reclaim(&mut self.bytes);
        Ok(intake)
    }

    #[inline]
    fn fill(
        &mut self,
        socket: &Socket,
        buffers: &mut Buffers,
        regions: &Regions,
    ) -> Result<Intake, Fault> {
        let bytes = buffers.lend(&mut self.bytes);
        let (asked, result) = if let Some(landing) = &self.landing {
            let place = landing.place(regions)?;
            let beyond = Span::new(bytes.room(PEEK_AHEAD).as_mut_ptr(), PEEK_AHEAD);
            // SAFETY: a landing's place is live and writable, and `beyond` is our own room.
            (place.len + PEEK_AHEAD, unsafe { read_spans(socket, &[place, beyond]) })
        } else {
            let ahead = if self.expects_transfers { PEEK_AHEAD } else { READ_AHEAD };
            let room = bytes.room(ahead.max(self.missing));
            let asked = room.len();
            let result = rustix::net::recv(socket, room, RecvFlags::empty());
            (asked, result.map(|(len, _)| len).map_err(Into::into))
        };
        let len = match unless_blocked(result)? {
            Some(0) => return Err(Fault::Closed),
            len => len.unwrap_or(0),
        };
        let landed = self.landing.as_mut().map_or(0, |landing| landing.advance(len));
        bytes.commit(len - landed);
        Ok(Intake { len, is_cut_short: len == asked })
    }

    /// Moves bytes that were read ahead to the transfer that they belong to; true once it is over.
    #[inline]
    fn land(
        &mut self,
        regions: &Regions,
        deliver: &mut impl FnMut(Arrival) -> Option<Span>,
    ) -> Result<bool, Fault> {
        let (Some(landing), Some(bytes)) = (&mut self.landing, &mut self.bytes) else {
            return Ok(true);
        };
        let place = landing.place(regions)?;
        let len = landing.advance(bytes.len());
        // SAFETY: `len` is within both the buffer and `place`, which is live and writable.
        // The buffer is private, so the two do not overlap.
        unsafe { place.start().copy_from_nonoverlapping(bytes.contents().as_ptr(), len) };
        bytes.consume(len);
        if len < place.len {
            return Ok(false);
        }
        match self.landing.take() {
            Some(Landing::Transfer(_, Some(token))) => deliver(Arrival::Answer(token, Ok(()))),
            Some(Landing::Fragment(_)) => deliver(Arrival::Placed),
            _ => None,
        };
        Ok(true)
    }

    /// Acts on the frame at the front; false if too little of it is here.
    #[inline]
    fn next_frame(
        &mut self,
        deliver: &mut impl FnMut(Arrival) -> Option<Span>,
    ) -> Result<bool, Fault> {
        let Some(bytes) = &mut self.bytes else { return Ok(false) };
        let Some((prefix, rest)) = bytes.contents().split_first_chunk() else { return Ok(false) };
        let mut used = PREFIX;
        match Frame::decode(prefix)? {
            Frame::Fragment { header, len, gap } => {
                let Some(rest) = rest.get(gap..) else { return Ok(false) };
                used += gap;
                self.expects_transfers |= len >= WORTH_PLACING;
                self.missing = 0;
                if let Some(payload) = rest.get(..len) {
                    deliver(Arrival::Fragment(header, payload));
                    used += len;
                } else if len >= WORTH_PLACING
                    && let Some(place) = deliver(Arrival::Beginning(header, len))
                {
                    self.landing =
                        Some(Landing::Fragment(place.part(0, len).ok_or(Fault::BadKey)?));
                } else {
                    self.missing = len - rest.len();
                    return Ok(false);
                }
            }
            Frame::Put(extent) => self.landing = Some(Landing::Transfer(extent, None)),
            Frame::Get(extent) => _ = deliver(Arrival::Request(extent)),
            Frame::Data => {
                let (extent, token) = self.awaited.pop_front().ok_or(Fault::Malformed)?;
                self.landing = Some(Landing::Transfer(extent, Some(token)));
            }
            Frame::Denied => {
                let (_, token) = self.awaited.pop_front().ok_or(Fault::Malformed)?;
                deliver(Arrival::Answer(token, Err(Refusal::BadKey)));
            }
        }
        bytes.consume(used);
        Ok(true)
    }
}

#[cfg(test)]
mod tests;
