//! Buffers that change hands with the payloads in them.
//!
//! Reading a line that another core has written moves it here, so writing an answer into that same
//! line costs no traffic between cores. Whoever receives a cell therefore keeps it for its own next
//! payload. None is ever given back: an end that has no cell uses the ring.

use crate::copy;
use crate::ring::Corrupt;
use bytemuck::{Pod, Zeroable};
use std::ptr::NonNull;

/// A payload takes one cell for each this many bytes, side by side.
pub const CELL: usize = 16 << 10;
/// A payload may begin anywhere in the first line.
pub const PITCH: usize = CELL + copy::LINE;
/// In one stock.
pub const MOST_CELLS: u32 = 64;

/// This much of a payload is asked for while its receive is still being found.
const FETCHED_AT_ONCE: usize = 256;

/// The cells that one end began with.
#[derive(Clone, Copy)]
pub struct Stock {
    pub first: NonNull<u8>,
    pub count: u32,
}

/// Names a payload in cells.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Ticket {
    /// As its sender counts: its own stock first, and from [`MOST_CELLS`] on the peer's.
    first: u16,
    indent: u16,
    len: u32,
}

pub struct Cells {
    stocks: [Stock; 2],
    /// A bit for each cell that is ours to write.
    held: u128,
    /// Where the search for room begins. An answer thus lies where its question did, and its
    /// fragments follow one another, so that the peer's processor reads ahead across them.
    next: u32,
    has_sent: bool,
    /// How much we have read from the start of each cell on, and so have in our cache.
    warm: [u32; 2 * MOST_CELLS as usize],
}

// SAFETY: the pointers lead into shared mappings, which any thread may use.
unsafe impl Send for Cells {}

#[inline(always)]
fn cells_for(len: usize) -> u32 {
    len.div_ceil(CELL).min(MOST_CELLS as usize + 1) as u32
}

#[inline(always)]
fn bits(first: u32, count: u32) -> u128 {
    ((1 << count) - 1) << first
}

impl Cells {
    /// # Safety
    /// Each stock must be `count` cells of [`PITCH`] bytes, at most [`MOST_CELLS`], that outlive the
    /// value, and that only it and its counterpart at the peer use.
    pub unsafe fn new(ours: Stock, theirs: Stock) -> Self {
        let held = bits(0, ours.count);
        Self { stocks: [ours, theirs], held, next: 0, has_sent: true, warm: [0; _] }
    }

    #[inline(always)]
    pub fn holds_any(&self) -> bool {
        self.held != 0
    }

    /// The address of `count` cells from `first` on, if they all lie in one stock.
    #[inline(always)]
    fn start(&self, first: u32, count: u32) -> Option<*mut u8> {
        let (stock, index) = (self.stocks.get((first / MOST_CELLS) as usize)?, first % MOST_CELLS);
        (index + count <= stock.count)
            .then(|| stock.first.as_ptr().wrapping_add(index as usize * PITCH))
    }

    /// The first of the held cells that a payload of `len` bytes should take, and their address.
    #[inline(always)]
    fn find(&self, len: usize) -> Option<(u32, *mut u8)> {
        let (count, mut firsts) = (cells_for(len), self.held);
        for _ in 1..count {
            firsts &= firsts >> 1 & !(1 << (MOST_CELLS - 1));
        }
        let first = (self.next + firsts.rotate_right(self.next).trailing_zeros()) % u128::BITS;
        Some((first, self.start(first, count).filter(|_| firsts != 0)?))
    }

    /// Gives up cells with `payload` in them, if there are any. The peer must be sent the ticket.
    #[inline(always)]
    pub fn fill(&mut self, payload: &[u8]) -> Option<Ticket> {
        let ((first, start), indent) = (self.find(payload.len())?, copy::indent_for(payload));
        // SAFETY: the indent and the payload fit those cells, and the peer stays out of held ones.
        let room = unsafe { std::slice::from_raw_parts_mut(start.add(indent), payload.len()) };
        copy::fill(room, payload);
        Some(self.give_up(first, indent, payload.len()))
    }

    /// Room to pack into, if nearly all of it is in our cache, where small stores cost nothing extra.
    #[inline(always)]
    pub fn lend(&mut self, len: usize) -> Option<&mut [u8]> {
        let (first, start) = self.find(len)?;
        let warm = self.warm[first as usize] as usize;
        // SAFETY: `len` fits those cells, and the peer stays out of held ones.
        (warm + warm / 8 >= len).then(|| unsafe { std::slice::from_raw_parts_mut(start, len) })
    }

    /// Gives up the cells that have just been lent.
    #[inline(always)]
    pub fn give_up_lent(&mut self, len: usize) -> Option<Ticket> {
        Some(self.give_up(self.find(len)?.0, 0, len))
    }

    #[inline(always)]
    fn give_up(&mut self, first: u32, indent: usize, len: usize) -> Ticket {
        self.held &= !bits(first, cells_for(len));
        (self.next, self.has_sent, self.warm[first as usize]) = (first, true, 0);
        Ticket { first: first as u16, indent: indent as u16, len: len as u32 }
    }

    /// Takes over the cells that the peer's ticket names, and answers the payload.
    pub fn receive(&mut self, ticket: &[u8]) -> Result<&[u8], Corrupt> {
        let Ticket { first, indent, len } =
            bytemuck::try_pod_read_unaligned(ticket).map_err(|_| Corrupt)?;
        let (first, indent, count) =
            (u32::from(first) ^ MOST_CELLS, usize::from(indent), cells_for(len as usize));
        let start = self.start(first, count).ok_or(Corrupt)?;
        if count == 0 || indent >= copy::LINE || self.held & bits(first, count) != 0 {
            return Err(Corrupt);
        }
        copy::lines(start, FETCHED_AT_ONCE.min(len as usize)).for_each(copy::prefetch);
        self.held |= bits(first, count);
        self.warm[first as usize] = len;
        if std::mem::take(&mut self.has_sent) {
            self.next = first;
        }
        // SAFETY: the range lies in those cells, by the checks above. The peer wrote it before it
        // sent the ticket, and stays out until it is sent one in turn, which this borrow rules out.
        Ok(unsafe { std::slice::from_raw_parts(start.add(indent), len as usize) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_both_ends(count: u32, test: impl FnOnce(&mut [Cells; 2])) {
        let mut memory = [(); 2].map(|()| vec![0u8; count as usize * PITCH + 1]);
        let [a, b] =
            memory.each_mut().map(|it| Stock { first: NonNull::from(&mut it[..]).cast(), count });
        // SAFETY: the memory is long enough, and outlives both ends.
        test(&mut unsafe { [Cells::new(a, b), Cells::new(b, a)] });
    }

    #[test]
    fn payloads_in_flight_never_share_a_cell() {
        for count in [0, 1, 7, MOST_CELLS] {
            with_both_ends(count, |ends| {
                let (mut in_flight, mut carried) = ([Vec::new(), Vec::new()], 0);
                for step in 1..3000_usize {
                    let (end, len) = (step * step / 7 % 2, 33 + step * 7919 % (1 << (step % 17)));
                    let payload = vec![step as u8; len + 1];
                    let ticket = ends[end].fill(&payload[1..]);
                    in_flight[end].extend(ticket.map(|ticket| (ticket, payload)));
                    for (ticket, payload) in in_flight[end].extract_if(.., |_| step % 5 == 0) {
                        let received = ends[1 - end].receive(bytemuck::bytes_of(&ticket));
                        assert!(received.is_ok_and(|bytes| *bytes == payload[1..]));
                        carried += 1;
                    }
                }
                assert!(if count == 0 { carried == 0 } else { carried > 100 });
            });
        }
    }

    #[test]
    fn a_ticket_for_what_the_peer_cannot_have_had_is_refused() {
        with_both_ends(MOST_CELLS, |[end, _]| {
            let mut is_taken = |first, indent, len: usize| {
                end.receive(bytemuck::bytes_of(&Ticket { first, indent, len: len as u32 })).is_ok()
            };
            assert!(is_taken(0, 63, CELL));
            let (twice, ours, past_the_stock) = ((0, 0, 1), (64, 0, 1), (63, 0, CELL + 1));
            let others = [(128, 0, 1), (1, 64, 1), (1, 0, 0), (1, 0, u32::MAX as usize)];
            for (first, indent, len) in [twice, ours, past_the_stock].into_iter().chain(others) {
                assert!(!is_taken(first, indent, len), "{first} {indent} {len}");
            }
        });
    }
}
