//! Blocking calls on scattered data. If it is short, they treat a packed copy as contiguous data.
//!
//! The buffer comes by reference: moving one that has just been built would stall behind any store
//! that missed the cache.

use super::Pml;
use crate::{Envelope, Pattern, SendMode, Status};
use std::mem::MaybeUninit;
use weft_btl::Rank;
use weft_datatype::{Buffer, Bytes};

/// Scattered data up to this length is copied twice, which is quicker than making a request.
const LONGEST_GATHERED: usize = 2048;

/// Begins at a cache line, so that no wide move of a short message is split.
#[repr(align(64))]
struct Room([MaybeUninit<u8>; LONGEST_GATHERED]);

impl Pml {
    #[inline(never)]
    pub(super) fn send_scattered(
        &self,
        peer: Rank,
        envelope: Envelope,
        buffer: &Buffer,
        mode: SendMode,
    ) -> Status {
        if buffer.len() > LONGEST_GATHERED {
            return self.send_in_full(peer, envelope, buffer.clone(), mode);
        }
        let mut room = Room([MaybeUninit::uninit(); _]);
        let packed = buffer.pack_uninit(0, &mut room.0[..buffer.len()]);
        // SAFETY: nothing else uses the room until the send has ended.
        let bytes = unsafe { Bytes::new(packed.as_mut_ptr(), packed.len()) };
        self.send_contiguous(peer, envelope, bytes, mode)
    }

    #[inline(never)]
    pub(super) fn recv_scattered(&self, pattern: Pattern, buffer: &Buffer) -> Status {
        if buffer.len() > LONGEST_GATHERED {
            return self.recv_by_request(self.lock(), pattern, buffer.clone());
        }
        let mut packed = Room([MaybeUninit::uninit(); _]);
        // SAFETY: the room is at least that long, and nothing else uses it until the receive ends.
        let room = unsafe { Bytes::new(packed.0.as_mut_ptr().cast(), buffer.len()) };
        let status = self.recv_contiguous(pattern, room);
        // SAFETY: a status's length is how many bytes the receive has written.
        buffer.unpack(0, unsafe { packed.0[..status.len].assume_init_ref() });
        status
    }
}
