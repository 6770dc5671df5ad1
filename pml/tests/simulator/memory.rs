//! Message contents, and buffers that show every byte that is written to them or near them.

use fastrand::Rng;
use std::cell::UnsafeCell;
use std::sync::LazyLock;
use weft_btl::Span;
use weft_datatype::{Buffer, Datatype};

const MARGIN: usize = 16;
const BLANK: u8 = 0xb1;
const RETIRED: u8 = 0xde;
const GAP: usize = 3;

/// Random bytes, for a message of up to two megabytes.
pub fn contents(rng: &mut Rng, len: usize) -> &'static [u8] {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut noise = vec![0; 3 << 20];
        Rng::with_seed(0).fill(&mut noise);
        noise
    });
    &NOISE[rng.usize(..1 << 20)..][..len]
}

/// The memory of one send or receive, between margins. It must outlive its request.
pub struct Area {
    bytes: Box<UnsafeCell<[u8]>>,
    room: usize,
    /// The length of each block, if there are gaps between them.
    block: Option<usize>,
}

impl Area {
    pub fn contiguous(room: usize) -> Self {
        Self::blank(room, None, room)
    }

    /// `room` bytes in blocks of whatever small length divides that.
    pub fn strided(room: usize) -> Self {
        let block = (1..=40).rfind(|&block| room.is_multiple_of(block)).expect("one divides all");
        Self::blank(room, Some(block), room / block * (block + GAP))
    }

    fn blank(room: usize, block: Option<usize>, span: usize) -> Self {
        let bytes = Box::into_raw(vec![BLANK; span + 2 * MARGIN].into_boxed_slice());
        // SAFETY: the pointer comes from a box, and a cell has the layout of what it holds.
        Self { bytes: unsafe { Box::from_raw(bytes as *mut UnsafeCell<[u8]>) }, room, block }
    }

    pub fn holding(mut self, payload: &[u8]) -> Self {
        let image = self.image(payload);
        self.bytes.get_mut().copy_from_slice(&image);
        self
    }

    pub fn room(&self) -> usize {
        self.room
    }

    pub fn buffer(&self) -> Buffer {
        let base = self.bytes.get().cast::<u8>().wrapping_add(MARGIN);
        let vector =
            |block| Datatype::BYTE.vector(self.room / block, block, (block + GAP) as isize);
        match self.block.map(vector) {
            // SAFETY: the area has room for the blocks and their gaps, and outlives the request.
            Some(vector) => unsafe { Buffer::typed(base, 1, &vector.unwrap()) },
            // SAFETY: the area has `room` bytes between its margins, and outlives the request.
            None => unsafe { Buffer::contiguous(base, self.room) },
        }
    }

    /// What the whole area would hold after receiving `payload`.
    pub fn image(&self, payload: &[u8]) -> Vec<u8> {
        let mut image = vec![BLANK; self.bytes.get().len()];
        let block = self.block.unwrap_or(self.room.max(1));
        for (from, to) in payload.chunks(block).zip(image[MARGIN..].chunks_mut(block + GAP)) {
            to[..from.len()].copy_from_slice(from);
        }
        image
    }

    pub fn snapshot(&self) -> Vec<u8> {
        // SAFETY: engines write to it only during calls, and all run on this thread.
        unsafe { &*self.bytes.get() }.to_vec()
    }

    pub fn overlaps(&self, span: Span) -> bool {
        let start = self.bytes.get().addr();
        (start..start + self.bytes.get().len()).contains(&span.address)
    }

    /// Uses the memory for something else, as a program may once its request is complete.
    pub fn retire(&mut self) {
        self.bytes.get_mut().fill(RETIRED);
    }

    pub fn is_as_retired(&self) -> bool {
        self.snapshot() == vec![RETIRED; self.bytes.get().len()]
    }

    pub fn has_clean_margins(&self) -> bool {
        let bytes = self.snapshot();
        bytes.starts_with(&[BLANK; MARGIN]) && bytes.ends_with(&[BLANK; MARGIN])
    }
}
