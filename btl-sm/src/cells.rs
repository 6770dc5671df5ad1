//! Buffers that change hands with the payloads in them.
//!
//! Reading a line that another core has written moves it here, so writing an answer into that same
//! line costs no traffic between cores. Whoever receives a cell therefore keeps it for its own next
//! payload. None is ever given back: an end that has no cell uses the ring.

use crate::copy;
use crate::ring::Corrupt;
use bytemuck::{Pod, Zeroable};
use std::ptr::NonNull;

/// The longest payload in a cell.
pub const CELL: usize = 32 << 10;
/// A payload may begin anywhere in the first line.
pub const PITCH: usize = CELL + copy::LINE;
pub const MOST_CELLS: u32 = 8;

/// The cells that one end began with.
#[derive(Clone, Copy)]
pub struct Stock {
    pub first: NonNull<u8>,
    pub count: u32,
}

/// Names a payload in a cell, as its sender sees that.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Ticket {
    cell: Cell,
    indent: u16,
    len: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Cell {
    /// Zero for this end's stock, one for the peer's.
    stock: u8,
    index: u8,
}

struct Held {
    cell: Cell,
    /// How much of it we have read, and so have in our cache.
    warm: usize,
}

pub struct Cells {
    stocks: [Stock; 2],
    /// Those that are ours to write. The last is the likeliest to be in the cache.
    held: Vec<Held>,
    /// How many of those have come since one was last given up.
    fresh: usize,
}

// SAFETY: the pointers lead into shared mappings, which any thread may use.
unsafe impl Send for Cells {}

impl Cells {
    /// # Safety
    /// Each stock must be `count` cells of [`PITCH`] bytes that outlive the value, and that only it
    /// and its counterpart at the peer use.
    pub unsafe fn new(ours: Stock, theirs: Stock) -> Self {
        let mut held = Vec::with_capacity((ours.count + theirs.count) as usize);
        // In rising order, so that a copy from one cell reads ahead into the next.
        held.extend(
            (0..ours.count as u8).rev().map(|index| Held { cell: Cell { stock: 0, index }, warm: 0 }),
        );
        Self { stocks: [ours, theirs], held, fresh: 0 }
    }

    fn start(&self, Cell { stock, index }: Cell) -> Option<*mut u8> {
        let stock = self.stocks.get(usize::from(stock)).filter(|it| u32::from(index) < it.count)?;
        Some(stock.first.as_ptr().wrapping_add(usize::from(index) * PITCH))
    }

    /// The cell to use next, if a payload of `len` bytes fits one.
    #[inline(always)]
    fn next(&mut self, len: usize) -> Option<(&Held, *mut u8)> {
        // An answer is usually cut like its question, so each part then gets a cell of its own length.
        if let fresh @ 2.. = std::mem::take(&mut self.fresh) {
            let settled = self.held.len() - fresh;
            self.held[settled..].reverse();
        }
        let next = self.held.last().filter(|_| len <= CELL)?;
        Some((next, self.start(next.cell)?))
    }

    /// Gives up a cell with `payload` in it, if there is one. The peer must be sent the ticket.
    #[inline(always)]
    pub fn fill(&mut self, payload: &[u8]) -> Option<Ticket> {
        let (_, start) = self.next(payload.len())?;
        let indent = copy::indent_for(payload);
        // SAFETY: the indent and the payload fit the pitch, and the peer stays out of a held cell.
        let room = unsafe { std::slice::from_raw_parts_mut(start.add(indent), payload.len()) };
        copy::fill(room, payload);
        self.give_up(indent, payload.len())
    }

    /// Room to pack into, if nearly all of it is in our cache, where small stores cost nothing extra.
    #[inline(always)]
    pub fn lend(&mut self, len: usize) -> Option<&mut [u8]> {
        let (_, start) = self.next(len).filter(|(held, _)| held.warm + held.warm / 8 >= len)?;
        // SAFETY: `len` fits the cell, and the peer stays out of a held one.
        Some(unsafe { std::slice::from_raw_parts_mut(start, len) })
    }

    /// Gives up the cell that has just been filled or lent.
    #[inline(always)]
    pub fn give_up(&mut self, indent: usize, len: usize) -> Option<Ticket> {
        let Held { cell, .. } = self.held.pop()?;
        Some(Ticket { cell, indent: indent as u16, len: len as u32 })
    }

    /// Takes over the cell that the peer's ticket names, and answers the payload.
    pub fn receive(&mut self, ticket: &[u8]) -> Result<&[u8], Corrupt> {
        let Ticket { cell, indent, len } =
            bytemuck::try_pod_read_unaligned(ticket).map_err(|_| Corrupt)?;
        let (cell, indent, len) =
            (Cell { stock: cell.stock ^ 1, ..cell }, indent.into(), len as usize);
        let is_possible = indent + len <= PITCH && self.held.len() < self.held.capacity();
        let start = self.start(cell).filter(|_| is_possible).ok_or(Corrupt)?;
        self.held.push(Held { cell, warm: indent + len });
        self.fresh += 1;
        // SAFETY: the range lies in the cell, by the checks above. The peer wrote it before it sent
        // the ticket, and stays out until it is sent one in turn, which this borrow rules out.
        Ok(unsafe { std::slice::from_raw_parts(start.add(indent), len) })
    }
}
