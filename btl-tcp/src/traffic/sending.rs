//! Giving fragments and transfers to links, and deciding when they are written.

use super::frame::{Extent, Frame, PREFIX};
use super::{Common, Link, Links};
use weft_btl::{Access, Descriptor, Header, LINE, Rank, Refusal, Sent};

/// A payload shorter than this is cheaper to copy than to gather.
const WORTH_GATHERING: usize = 1 << 10;

/// A payload this long keeps its place within a cache line, since the kernel copies it quicker so.
const WORTH_ALIGNING: usize = 16 << 10;

impl Links {
    #[inline]
    pub fn send_inline(
        &mut self,
        to: &Descriptor,
        header: &Header,
        payload: &[u8],
    ) -> Result<Sent, Refusal> {
        let (link, common) = self.admit(to.peer, |link| !link.is_full())?;
        let (bytes, len) = (link.outbox.bytes(&mut common.output), payload.len());
        let gap = match len {
            ..WORTH_ALIGNING => 0,
            _ => payload.as_ptr().addr().wrapping_sub(bytes.len() + PREFIX) % LINE,
        };
        bytes.push(&Frame::Fragment { header: *header, len, gap }.encode());
        if gap > 0 {
            bytes.push(&[0; LINE][..gap]);
        }
        self.dispatch(to, PREFIX + gap, payload)
    }

    #[inline]
    pub fn alloc(&mut self, peer: Rank, len: usize) -> Result<&mut [u8], Refusal> {
        self.lent = len;
        let (link, common) = self.admit(peer, |link| !link.is_full())?;
        Ok(&mut link.outbox.bytes(&mut common.output).room(PREFIX + len)[PREFIX..])
    }

    #[inline]
    pub fn send(&mut self, to: &Descriptor, header: &Header) -> Result<Sent, Refusal> {
        let len = self.lent;
        let (link, common) = self.admit(to.peer, |_| true)?;
        let bytes = link.outbox.bytes(&mut common.output);
        bytes.push(&Frame::Fragment { header: *header, len, gap: 0 }.encode());
        bytes.commit(len);
        self.dispatch(to, PREFIX + len, &[])
    }

    pub fn put(&mut self, peer: Rank, from: Extent, to: Extent, token: u64) -> Result<(), Refusal> {
        let (link, common) = self.admit(peer, Link::has_room_for_transfer)?;
        from.span(&common.regions, Access::Read).map_err(|_| Refusal::BadKey)?;
        link.outbox.bytes(&mut common.output).push(&Frame::Put(to).encode());
        link.outbox.attach(from, Some(token));
        self.write(peer, &[]);
        Ok(())
    }

    pub fn get(&mut self, peer: Rank, from: Extent, to: Extent, token: u64) -> Result<(), Refusal> {
        let (link, common) = self.admit(peer, Link::has_room_for_transfer)?;
        to.span(&common.regions, Access::ReadWrite).map_err(|_| Refusal::BadKey)?;
        link.outbox.bytes(&mut common.output).push(&Frame::Get(from).encode());
        link.inbox.awaited.push_back((to, token));
        self.write(peer, &[]);
        Ok(())
    }

    /// Writes every link's output, as far as it fits; true when none is left.
    #[inline]
    pub fn flush(&mut self) -> bool {
        self.common.epoch += 1;
        for index in (0..self.listed.len()).rev() {
            let peer = self.listed[index];
            self.write(peer, &[]);
            let link = self.table[peer as usize].as_mut().expect("closing a link unlists it");
            if link.outbox.is_empty() || link.fault.is_some() {
                link.is_listed = false;
                self.listed.swap_remove(index);
            }
        }
        self.listed.is_empty()
    }

    /// Whether there is output that only a `flush` will write.
    pub fn is_holding(&self) -> bool {
        let mut listed = self.listed.iter().filter_map(|&peer| self.table[peer as usize].as_ref());
        listed.any(|link| !link.is_blocked && !link.outbox.is_empty())
    }

    /// The link to `peer`, if it can take more.
    #[inline]
    fn admit(
        &mut self,
        peer: Rank,
        has_room: impl FnOnce(&Link) -> bool,
    ) -> Result<(&mut Link, &mut Common), Refusal> {
        let link = self.table.get_mut(peer as usize).and_then(Option::as_deref_mut);
        let link = link.filter(|link| link.fault.is_none()).ok_or(Refusal::NotConnected)?;
        if !has_room(link) {
            self.has_refused = true;
            return Err(Refusal::Busy);
        }
        Ok((link, &mut self.common))
    }

    /// Holds or writes a fragment. Its first `queued` bytes are in the outbox, and `tail` is the rest.
    #[inline]
    fn dispatch(
        &mut self,
        to: &Descriptor,
        queued: usize,
        mut tail: &[u8],
    ) -> Result<Sent, Refusal> {
        let batch_size = self.batch_size;
        let (link, common) = self.admit(to.peer, |_| true)?;
        let waits = link.is_blocked
            || to.may_hold
                && link.outbox.copied_len() + tail.len() < batch_size
                && link.is_in_burst(common.epoch, queued);
        if waits || tail.len() < WORTH_GATHERING {
            link.outbox.bytes(&mut common.output).push(std::mem::take(&mut tail));
        }
        if waits {
            self.list(to.peer);
            return Ok(Sent::Queued);
        }
        self.write(to.peer, tail);
        let (link, common) = self.admit(to.peer, |_| true)?;
        if to.may_hold {
            link.begin_burst(common.epoch);
        }
        Ok(if link.is_blocked { Sent::Queued } else { Sent::Gone })
    }

    /// Writes a link's outbox and then `tail`; true if any byte left.
    pub(super) fn write(&mut self, peer: Rank, tail: &[u8]) -> bool {
        let Ok((link, common)) = self.admit(peer, |_| true) else { return false };
        let result = link.write(common, tail);
        if link.is_blocked {
            self.list(peer);
        }
        let has_written = result.map_err(|fault| self.fail(peer, fault)) == Ok(true);
        self.has_new_room |= has_written && std::mem::take(&mut self.has_refused);
        has_written
    }

    #[inline]
    fn list(&mut self, peer: Rank) {
        if let Some(link) = self.table[peer as usize].as_mut().filter(|link| !link.is_listed) {
            link.is_listed = true;
            self.listed.push(peer);
        }
    }
}
