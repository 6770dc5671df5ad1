//! Putting one packet on a rail: choosing the rail, numbering the packet, keeping a copy.

use super::Transport;
use crate::protocol::{ModuleId, Pace, Peer, RailState, Via};
use crate::wire::{Note, Packet, Stamp};
use std::ops::Range;
use weft_btl::{Btl, Descriptor, Header, Order, Priority, Refusal, Sent};
use weft_datatype::Buffer;

/// The transport has no room, or the link is not up. The work stays queued.
pub(super) struct Stalled;

/// The transports, as the way out to one peer.
pub(super) struct Outlet<'a> {
    pub transports: &'a mut [Transport],
    pub peer: &'a mut Peer,
    pub may_hold: bool,
    pub unflushed: &'a mut bool,
}

/// A packet's extension, and then a range of a message.
struct Payload<'a> {
    extension: &'a [u8],
    message: &'a Buffer,
    range: Range<usize>,
}

impl Payload<'_> {
    fn len(&self) -> usize {
        self.extension.len() + self.range.len()
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        if self.range.is_empty() {
            return Some(self.extension);
        }
        let message = self.message.as_bytes().filter(|_| self.extension.is_empty())?;
        Some(&message[self.range.clone()])
    }

    #[inline(always)]
    fn send(
        &self,
        btl: &mut dyn Btl,
        mut to: Descriptor,
        header: &Header,
    ) -> Result<Sent, Refusal> {
        if let Some(bytes) = self.as_bytes() {
            return btl.send_inline(&mut to, header, bytes);
        }
        self.pack(btl.alloc(&to, self.len())?);
        btl.send(&mut to, header)
    }

    #[inline(always)]
    fn pack(&self, out: &mut [u8]) {
        let (extension, data) = out.split_at_mut(self.extension.len());
        extension.copy_from_slice(self.extension);
        self.message.pack(self.range.start, data);
    }
}

impl Peer {
    /// The rail for envelopes and control: the first of those with the lowest latency.
    pub(super) fn quickest_rail(&self) -> Result<ModuleId, Stalled> {
        let rail = self.rails_up().min_by_key(|rail| rail.attributes.latency);
        rail.map(|rail| rail.module).ok_or(Stalled)
    }

    /// The rail that has had least for its bandwidth, among all or those that can put.
    pub(super) fn idlest_rail(&self, must_put: bool) -> Option<ModuleId> {
        let able = self.rails_up().filter(|rail| rail.attributes.operations.put || !must_put);
        able.min_by_key(|rail| rail.load).map(|rail| rail.module)
    }

    pub(super) fn load_rail(&mut self, module: ModuleId, bytes: usize) {
        if self.is_redundant()
            && let Some(rail) = self.rail(module)
        {
            rail.load += ((bytes as u64) << 16) / u64::from(rail.attributes.bandwidth.max(1));
        }
    }
}

impl Outlet<'_> {
    /// Sends a packet that carries no data.
    pub fn control(&mut self, packet: &Packet, via: Option<Via>) -> Result<(), Stalled> {
        let via = match via.and_then(|via| Some((via, self.peer.rail(via.module)?.state))) {
            Some((_, RailState::Down)) => return Ok(()),
            Some((via, _)) => via,
            None => Via { module: self.peer.quickest_rail()?, order: Order::NO_ORDER },
        };
        self.numbered(packet, &Buffer::EMPTY, 0..0, via, Priority::High)
    }

    /// Sends a packet that begins a message, with a range of that.
    pub fn envelope(
        &mut self,
        packet: &Packet,
        message: &Buffer,
        range: Range<usize>,
    ) -> Result<(), Stalled> {
        let via = Via { module: self.peer.quickest_rail()?, order: Order::NO_ORDER };
        self.numbered(packet, message, range, via, Priority::High)
    }

    /// Sends a note and the data that it carries.
    pub fn note(&mut self, note: Note, data: &[u8], via: Option<Via>) -> Result<(), Stalled> {
        let quickest = Via { module: self.peer.quickest_rail()?, order: Order::NO_ORDER };
        // SAFETY: the buffer is only read, and only within this borrow.
        let data = unsafe { Buffer::contiguous(data.as_ptr().cast_mut(), data.len()) };
        let via = via.unwrap_or(quickest);
        self.numbered(&Packet::Note(note), &data, 0..data.len(), via, Priority::High)
    }

    /// Sends as much of `range` as fits one fragment, and answers where that ends.
    pub fn data(
        &mut self,
        packet: &Packet,
        message: &Buffer,
        range: Range<usize>,
        pace: Pace,
    ) -> Result<usize, Stalled> {
        let end = range.end.min(range.start + self.peer.fragment_len(message, pace));
        let module = self.peer.idlest_rail(false).ok_or(Stalled)?;
        let via = Via { module, order: Order::NO_ORDER };
        self.numbered(packet, message, range.start..end, via, Priority::Bulk)?;
        self.peer.load_rail(module, end - range.start);
        Ok(end)
    }

    /// Sends a packet, with a range of a message, as the next in the sequence.
    pub fn numbered(
        &mut self,
        packet: &Packet,
        message: &Buffer,
        range: Range<usize>,
        via: Via,
        priority: Priority,
    ) -> Result<(), Stalled> {
        let keeps = self.peer.is_redundant();
        if keeps && self.peer.sequence.is_window_full() {
            return Err(Stalled);
        }
        let (mut header, extension) = packet.encode();
        let sequence = self.peer.sequence.sent as u32;
        Stamp { sequence, kept_on: keeps.then_some(via.module), resent: false }.apply(&mut header);
        let payload = Payload { extension: extension.bytes(), message, range };
        let mut descriptor = Descriptor::new(self.peer.rank, priority).ordered(via.order);
        descriptor.may_hold = self.may_hold;
        let btl = &mut self.transports[usize::from(via.module)].btl;
        let sent = payload.send(&mut **btl, descriptor, &header);
        accept(sent, self.unflushed)?;
        self.peer.sequence.sent += 1;
        if keeps {
            let mut copy = vec![0; payload.len()];
            payload.pack(&mut copy);
            self.peer.sequence.keep(via.module, header, copy);
        }
        Ok(())
    }

    /// Sends the receipt that is due, and again what a failed rail has stranded.
    pub fn upkeep(&mut self) -> Result<(), Stalled> {
        let module = self.peer.quickest_rail()?;
        let Self { transports, peer, unflushed, .. } = self;
        let mut send = |mut header: Header, payload: &[u8], resent| {
            Stamp { kept_on: Some(module), resent, ..Stamp::of(&header) }.apply(&mut header);
            let mut descriptor = Descriptor::new(peer.rank, Priority::High);
            let btl = &mut transports[usize::from(module)].btl;
            accept(btl.send_inline(&mut descriptor, &header, payload), unflushed).map(|()| module)
        };
        if peer.sequence.receipt_due {
            let (header, _) = Packet::Receipt { sequence: peer.sequence.received as u32 }.encode();
            send(header, &[], false)?;
            peer.sequence.receipt_due = false;
        }
        peer.sequence.resend(|packet| send(packet.header, &packet.payload, true))
    }
}

fn accept(sent: Result<Sent, Refusal>, unflushed: &mut bool) -> Result<(), Stalled> {
    match sent {
        Ok(sent) => *unflushed |= sent == Sent::Queued,
        Err(Refusal::Busy | Refusal::NotConnected) => return Err(Stalled),
        Err(refusal) => panic!("a transport refused a fragment within its own limits: {refusal}"),
    }
    Ok(())
}
