//! Sequence numbers, which make one ordered stream of a peer's queues and rails.
//!
//! To a peer with several rails each packet is also kept until a receipt covers it, so that it can
//! go again if its rail fails. The receiver drops what it has seen before.

use super::{ModuleId, Protocol};
use crate::wire::{Packet, Stamp, Violation, as_plain_eager};
use crate::{Envelope, out_of_line};
use std::collections::{BTreeMap, VecDeque};
use weft_btl::hint::usually;
use weft_btl::{Header, Rank};

/// Numbers start just short of their wrap on the wire, so that every job shows it to be harmless.
pub(crate) const FIRST: u64 = (1 << 32) - 20;
/// What a packet counts for beyond its payload, so that empty ones are bounded too.
const PACKET_WEIGHT: usize = 256;
/// A receipt is due after this much has arrived.
const RECEIPT_INTERVAL: usize = 256 << 10;
/// The sender pauses when it keeps this much.
const WINDOW: usize = 8 << 20;

/// A packet as a transport delivers it.
#[derive(Clone, Copy)]
pub(crate) struct Incoming<'a> {
    pub module: ModuleId,
    pub header: &'a Header,
    pub payload: &'a [u8],
}

/// A copy of a packet, with the rail that it came or went on.
pub(crate) struct Copied {
    pub module: ModuleId,
    pub header: Header,
    pub payload: Vec<u8>,
    /// Its rail has failed, and it has not gone again yet.
    pub stranded: bool,
}

pub(crate) struct Sequence {
    /// The wire carries the low 32 bits of these.
    pub sent: u64,
    pub received: u64,
    early: BTreeMap<u64, Copied>,
    kept: VecDeque<Copied>,
    kept_weight: usize,
    stranded: usize,
    unreceipted_weight: usize,
    pub receipt_due: bool,
}

impl Default for Sequence {
    fn default() -> Self {
        Self {
            sent: FIRST,
            received: FIRST,
            early: BTreeMap::new(),
            kept: VecDeque::new(),
            kept_weight: 0,
            stranded: 0,
            unreceipted_weight: 0,
            receipt_due: false,
        }
    }
}

impl Sequence {
    /// How many packets have been sent, and how many taken in.
    pub fn counts(&self) -> (u64, u64) {
        (self.sent - FIRST, self.received - FIRST)
    }

    pub fn has_sent(&self) -> bool {
        self.sent > FIRST
    }

    pub fn has_work(&self) -> bool {
        self.receipt_due || self.stranded > 0
    }

    #[inline]
    pub fn has_early(&self) -> bool {
        !self.early.is_empty()
    }

    /// The envelope of a whole message that is next in turn, with no later packet waiting behind it.
    #[inline(always)]
    pub fn next_eager(&self, header: &Header) -> Option<Envelope> {
        let envelope = as_plain_eager(header, self.received as u32)?;
        usually(!self.has_early()).map(|()| envelope)
    }

    pub fn is_window_full(&self) -> bool {
        self.kept_weight >= WINDOW
    }

    pub fn keep(&mut self, module: ModuleId, header: Header, payload: Vec<u8>) {
        self.kept_weight += payload.len() + PACKET_WEIGHT;
        self.kept.push_back(Copied { module, header, payload, stranded: false });
    }

    pub fn on_receipt(&mut self, upto: u32) {
        let covered =
            |packet: &mut Copied| upto.wrapping_sub(Stamp::of(&packet.header).sequence) as i32 > 0;
        while let Some(packet) = self.kept.pop_front_if(covered) {
            self.kept_weight -= packet.payload.len() + PACKET_WEIGHT;
            self.stranded -= usize::from(packet.stranded);
        }
    }

    /// Marks all that went on a failed rail to go again. Our last receipt may have died with it.
    pub fn strand(&mut self, module: ModuleId) {
        for packet in self.kept.iter_mut().filter(|packet| packet.module == module) {
            self.stranded += usize::from(!std::mem::replace(&mut packet.stranded, true));
        }
        self.receipt_due = true;
    }

    /// Offers each stranded packet to `resend`, which answers the rail that took it.
    pub fn resend<E>(
        &mut self,
        mut resend: impl FnMut(&Copied) -> Result<ModuleId, E>,
    ) -> Result<(), E> {
        let stranded = self.kept.iter_mut().filter(|packet| packet.stranded).take(self.stranded);
        for packet in stranded {
            packet.module = resend(packet)?;
            packet.stranded = false;
            self.stranded -= 1;
        }
        Ok(())
    }

    /// Drops every copy, since the peer is gone.
    pub fn abandon(&mut self) {
        *self = Self { sent: self.sent, received: self.received, ..Self::default() };
    }

    /// Counts a packet towards the next receipt; true if that is now due.
    fn count_for_receipt(&mut self, payload: &[u8]) -> bool {
        self.unreceipted_weight += payload.len() + PACKET_WEIGHT;
        if self.unreceipted_weight >= RECEIPT_INTERVAL {
            (self.unreceipted_weight, self.receipt_due) = (0, true);
        }
        self.receipt_due
    }
}

impl Protocol {
    /// Takes any packet, in any order.
    #[inline(always)]
    pub fn on_packet(&mut self, rank: Rank, incoming: Incoming) {
        let peer = self.peers.get(rank);
        let taken = if peer.is_in_step()
            && Stamp::is_plain(incoming.header, peer.sequence.received as u32)
        {
            peer.sequence.received += 1;
            self.dispatch(rank, incoming)
        } else if peer.lost {
            return;
        } else {
            self.restore_order(rank, incoming)
        };
        if let Err(violation) = taken {
            out_of_line(move || self.lose_peer(rank, violation.to_string()));
        }
    }

    #[inline(never)]
    fn restore_order(&mut self, rank: Rank, incoming: Incoming) -> Result<(), Violation> {
        let stamp = Stamp::of(incoming.header);
        let peer = self.peers.get(rank);
        if let Some(name) = stamp.kept_on
            && let Some(rail) = peer.rail(incoming.module)
        {
            rail.far_name = Some(name);
        }
        if Packet::is_unnumbered(incoming.header) {
            return self.dispatch(rank, incoming);
        }
        let sequence = &mut peer.sequence;
        match stamp.sequence.wrapping_sub(sequence.received as u32) as i32 {
            ..0 => {}
            0 => {
                self.take_in_turn(rank, incoming)?;
                while let sequence = &mut self.peers.get(rank).sequence
                    && let Some(next) = sequence.early.remove(&sequence.received)
                {
                    let Copied { module, header, payload, .. } = &next;
                    self.take_in_turn(rank, Incoming { module: *module, header, payload })?;
                }
            }
            ahead => {
                let Incoming { module, header: &header, payload } = incoming;
                let copy = || Copied { module, header, payload: payload.to_vec(), stranded: false };
                sequence.early.entry(sequence.received + ahead as u64).or_insert_with(copy);
            }
        }
        Ok(())
    }

    fn take_in_turn(&mut self, rank: Rank, incoming: Incoming) -> Result<(), Violation> {
        let sequence = &mut self.peers.get(rank).sequence;
        sequence.received += 1;
        if Stamp::of(incoming.header).kept_on.is_some()
            && sequence.count_for_receipt(incoming.payload)
        {
            self.peers.wake(rank);
        }
        self.dispatch(rank, incoming)
    }
}
