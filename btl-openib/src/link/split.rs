//! Split reads: we read the front of a range while the peer writes us the back.
//!
//! A software adapter moves the bytes on the processor that posts the work. Splitting gives the
//! peer's processor half of that, where it would only have waited.
//!
//! ```text
//! Half ->   (read)
//!        <- (write)   <- HalfDone, behind it on the same lane
//! ```

use super::{Link, Outbox};
use crate::buffers::Purpose;
use crate::registry;
use crate::verbs::{Operation, Remote, Slice};
use crate::wire::{Half, HalfDone, Kind, Violation};
use bytemuck::bytes_of;
use slab::Slab;
use std::collections::VecDeque;
use weft_btl::{Access, Key, Refusal, Sink, Transfer};

/// A shorter read gains less than its two extra frames cost.
const SHORTEST_SPLIT: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Splits {
    reads: Slab<Read>,
    /// What we have yet to do for the peer's reads, each with its lane.
    favours: VecDeque<(usize, Favour)>,
}

struct Read {
    token: u64,
    awaits_ours: bool,
    /// What became of the peer's half, once it has said.
    theirs: Option<Result<(), Refusal>>,
}

#[derive(Clone, Copy)]
enum Favour {
    Write(Half),
    Report(HalfDone),
}

impl Link {
    /// Asks the peer for the back of a read that is about to be posted, if that is worthwhile and
    /// the lane has room. Returns what is left of `bytes`, and the purpose to post it with.
    pub fn split_read(
        &mut self,
        outbox: &mut Outbox,
        index: usize,
        transfer: &Transfer,
        bytes: Slice,
    ) -> Option<(Slice, Purpose)> {
        let has_two_slots = self.lanes[index].free_slots.min(outbox.completions_left) >= 2;
        // Writable memory is not a message that its sender waits on, and its owner may be busy.
        let is_message = !registry::is_writable(transfer.remote);
        if transfer.len < SHORTEST_SPLIT || !is_message || !has_two_slots {
            return None;
        }
        let (front, read) = (transfer.len / 2, self.splits.reads.vacant_key());
        let len = transfer.len - front;
        let Remote { address, key } =
            registry::remote(transfer.local, transfer.local_offset + front, len, Access::ReadWrite)
                .ok()?;
        let (source, offset) = (transfer.remote.0, (transfer.remote_offset + front) as u64);
        let half = Half { read: read as u64, source, offset, len: len as u32, key, address };
        self.say(outbox, index, Kind::Half, bytes_of(&half)).then(|| {
            self.splits.reads.insert(Read {
                token: transfer.token,
                awaits_ours: true,
                theirs: None,
            });
            (bytes.first(front), Purpose::Half { read: read as u32 })
        })
    }

    /// Our own half of a read has landed.
    pub fn on_half_read(&mut self, read: u32, sink: &mut dyn Sink) {
        self.splits.reads[read as usize].awaits_ours = false;
        self.end_if_whole(read as usize, sink);
    }

    pub(super) fn on_half_done(
        &mut self,
        HalfDone { read, refused }: HalfDone,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let awaited = self.splits.reads.get_mut(read as usize).filter(|it| it.theirs.is_none());
        awaited.ok_or(Violation("the end of a half that nobody asked for"))?.theirs =
            Some(if refused == 0 { Ok(()) } else { Err(Refusal::BadKey) });
        self.end_if_whole(read as usize, sink);
        Ok(())
    }

    fn end_if_whole(&mut self, read: usize, sink: &mut dyn Sink) {
        if let Read { token, awaits_ours: false, theirs: Some(result) } = self.splits.reads[read] {
            self.splits.reads.remove(read);
            sink.completed(token, result);
        }
    }

    pub(super) fn on_half(&mut self, outbox: &mut Outbox, index: usize, half: Half) {
        self.splits.favours.push_back((index, Favour::Write(half)));
        self.enlist(outbox);
    }

    /// Does the favours for which there is room, and answers whether none is left.
    pub(super) fn push_favours(&mut self, outbox: &mut Outbox) -> bool {
        while let Some(&(index, favour)) = self.splits.favours.front() {
            if self.failure.is_some() || !self.lanes[index].has_slot(outbox) {
                return false;
            }
            match favour {
                Favour::Write(half) => {
                    let refused = self.write_half(outbox, index, half).is_err().into();
                    self.splits.favours[0].1 =
                        Favour::Report(HalfDone { read: half.read, refused });
                }
                Favour::Report(done)
                    if self.say(outbox, index, Kind::HalfDone, bytes_of(&done)) =>
                {
                    self.splits.favours.pop_front();
                }
                Favour::Report(_) => return false,
            }
        }
        true
    }

    fn write_half(&mut self, outbox: &mut Outbox, index: usize, half: Half) -> Result<(), Refusal> {
        let (offset, len) = (half.offset as usize, half.len as usize);
        let bytes = outbox.registry.local(Key(half.source), offset, len, Access::Read)?;
        let write = Operation::Write(Remote { address: half.address, key: half.key });
        // SAFETY: the bytes are only read, and lie in a live registration. If that is revoked
        // meanwhile the adapter refuses the write, as it would the peer's own read.
        unsafe { self.transfer(outbox, index, (write, bytes), Purpose::Slots) }
    }
}
