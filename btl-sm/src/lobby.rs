//! The memory that a rank shows to all of its peers: its doorbell, and its registrations.

use crate::ring::Apart;
use crate::segment::{Segment, Shareable};
use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use weft_btl::sync::{AtomicU32, AtomicU64};
use weft_btl::{Access, Key, Refusal, Regions, Span};

/// Registrations beyond this many at once move through the ring instead.
const REGISTRATIONS: usize = 16_384;

#[repr(C)]
struct Door {
    /// Some bit of the notices may be set.
    knocked: Apart<AtomicU32>,
    /// The owner is asleep, or about to be, and its bell must be rung.
    asleep: Apart<AtomicU32>,
    service: Apart<Service>,
}

/// Whether the owner has a core to spare for filling a ring.
#[repr(C)]
struct Service {
    /// The serial of its latest registration when it last began to wait.
    waited_after: AtomicU32,
    /// The seat, plus one, of the peer that it serves. It is freed with the last registration.
    customer: AtomicU32,
}

/// A copy of a live key, or zeroes, and whether the memory may be written.
#[repr(C)]
struct Registration {
    key: [AtomicU64; 3],
    writable: AtomicU64,
}

// SAFETY: it holds only atomics.
unsafe impl Shareable for Door {}
// SAFETY: it holds only atomics.
unsafe impl Shareable for Registration {}
// SAFETY: it is an atomic.
unsafe impl Shareable for AtomicU64 {}

/// Each registration has the next number.
fn serial(key: Key) -> u32 {
    (key.0[0] >> 32) as u32
}

pub struct Lobby {
    door: NonNull<Door>,
    segment: Segment,
    /// Each peer has a seat, which is one bit of the notices.
    seats: u32,
    bell: OwnedFd,
}

// SAFETY: `door` leads into the segment, which moves with it.
unsafe impl Send for Lobby {}

impl Lobby {
    fn registrations_offset(seats: u32) -> usize {
        size_of::<Door>() + (seats as usize).div_ceil(1024) * 128
    }

    fn len(seats: u32) -> usize {
        Self::registrations_offset(seats) + REGISTRATIONS * size_of::<Registration>()
    }

    /// This process's lobby, and the descriptor by which to share it.
    pub fn create(seats: u32) -> io::Result<(Self, OwnedFd)> {
        let (segment, file) = Segment::create(Self::len(seats))?;
        let flags = rustix::event::EventfdFlags::CLOEXEC | rustix::event::EventfdFlags::NONBLOCK;
        let bell = rustix::event::eventfd(0, flags)?;
        Ok((Self { door: segment.place(0, 1), segment, seats, bell }, file))
    }

    /// A peer's lobby.
    pub fn map(file: OwnedFd, bell: OwnedFd, seats: u32) -> io::Result<Self> {
        let segment = Segment::map(file, Self::len(seats))?;
        Ok(Self { door: segment.place(0, 1), segment, seats, bell })
    }

    pub fn seats(&self) -> u32 {
        self.seats
    }

    pub fn bell(&self) -> &OwnedFd {
        &self.bell
    }

    #[inline(always)]
    fn door(&self) -> &Door {
        // SAFETY: `place` checked it, and the segment lives as long as `self`.
        unsafe { self.door.as_ref() }
    }

    fn notices(&self) -> &[AtomicU64] {
        self.segment.slice(size_of::<Door>(), (self.seats as usize).div_ceil(64))
    }

    /// Tells the owner to look at the link in `seat`, and wakes it if it sleeps.
    #[cold]
    pub fn knock(&self, seat: u32) {
        self.notices()[seat as usize / 64].fetch_or(1 << (seat % 64), SeqCst);
        self.door().knocked.0.store(1, SeqCst);
        // The owner sets `asleep` and then reads `knocked`, so one of us sees the other's store.
        self.rouse();
    }

    /// Rings the bell if the owner sleeps.
    pub fn rouse(&self) {
        if self.door().asleep.0.load(SeqCst) != 0 && self.door().asleep.0.swap(0, SeqCst) != 0 {
            let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        }
    }

    #[inline(always)]
    pub fn is_knocked(&self) -> bool {
        self.door().knocked.0.load(Relaxed) != 0
    }

    /// Answers the knocks, and names the seat of each.
    pub fn answer(&self, mut knocked: impl FnMut(u32)) {
        self.door().knocked.0.swap(0, SeqCst);
        for (word, notices) in (0..).zip(self.notices()) {
            let mut bits = if notices.load(SeqCst) == 0 { 0 } else { notices.swap(0, SeqCst) };
            while bits != 0 {
                knocked(word * 64 + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
    }

    /// Has the next knock ring the bell. The caller must fence, and then look for earlier ones.
    pub fn fall_asleep(&self) {
        self.door().asleep.0.store(1, SeqCst);
    }

    pub fn wake_up(&self) {
        self.door().asleep.0.store(0, Relaxed);
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
    }

    /// The owner is waiting, and has been since it made the registration `key`.
    pub fn offer_service(&self, key: Key) {
        self.door().service.0.waited_after.store(serial(key), Relaxed);
    }

    /// The owner has no registration left, and so nobody to serve.
    pub fn end_service(&self) {
        self.door().service.0.customer.store(0, Relaxed);
    }

    /// Whether the owner will feed the memory of `key` into the ring for `seat`, or `None` if it
    /// has not begun to wait since it registered that. It is a hint: either way is correct.
    pub fn will_serve(&self, key: Key, seat: u32) -> Option<bool> {
        let Service { waited_after, customer } = &self.door().service.0;
        (waited_after.load(Relaxed).wrapping_sub(serial(key)) as i32 >= 0).then(|| {
            customer.load(Relaxed) == seat + 1
                || customer.compare_exchange(0, seat + 1, Relaxed, Relaxed).is_ok()
        })
    }

    fn registration(&self, key: Key) -> Option<&Registration> {
        let all = self.segment.slice(Self::registrations_offset(self.seats), REGISTRATIONS);
        all.get(key.0[0] as u32 as usize)
    }

    /// Shows a key to the peers; false if there is no room for it.
    pub fn publish(&self, key: Key, access: Access) -> bool {
        let Some(entry) = self.registration(key) else { return false };
        entry.writable.store((access == Access::ReadWrite).into(), Relaxed);
        entry.key[1].store(key.0[1], Relaxed);
        entry.key[2].store(key.0[2], Relaxed);
        entry.key[0].store(key.0[0], SeqCst);
        true
    }

    pub fn revoke(&self, key: Key) {
        if let Some(entry) = self.registration(key) {
            let _ = entry.key[0].compare_exchange(key.0[0], 0, SeqCst, Relaxed);
        }
    }

    /// The owner's addresses of the `len` bytes at `offset` in `key`, if that allows `needed`.
    pub fn find(
        &self,
        key: Key,
        offset: usize,
        len: usize,
        needed: Access,
    ) -> Result<Span, Refusal> {
        let is_live = |entry: &&Registration| {
            key.0[0] != 0 && entry.key.iter().map(|word| word.load(SeqCst)).eq(key.0)
        };
        let granted = self.registration(key).filter(is_live).map(|entry| {
            if entry.writable.load(Relaxed) == 0 { Access::Read } else { Access::ReadWrite }
        });
        Regions::resolve(key, granted, (offset, len), needed)
    }
}
