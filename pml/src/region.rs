//! Memory that peers may read and write at any time. It is only ever touched as atomic words, so a
//! copy that overlaps a remote write gives a mixture of old and new bytes, and nothing worse.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use weft_btl::Span;

const WORD: usize = size_of::<u64>();

pub struct Memory {
    words: Box<[AtomicU64]>,
    len: usize,
}

impl Memory {
    /// `len` zero bytes, if there is room for them.
    pub fn zeroed(len: usize) -> Option<Self> {
        Some(Self { words: bytemuck::try_zeroed_slice_box(len.div_ceil(WORD)).ok()?, len })
    }

    pub fn size(&self) -> usize {
        self.len
    }

    pub fn span(&self) -> Span {
        Span::new(self.words.as_ptr().cast(), self.len)
    }

    /// The `len` bytes at `offset`, if they all lie inside.
    #[inline]
    pub fn range(&self, offset: usize, len: usize) -> Option<Range<usize>> {
        offset.checked_add(len).filter(|&end| end <= self.len).map(|end| offset..end)
    }

    /// The word at `offset`, if that is aligned and inside.
    #[inline(always)]
    pub fn word(&self, offset: usize) -> Option<&AtomicU64> {
        let is_whole = offset.is_multiple_of(WORD) && offset / WORD < self.len / WORD;
        self.words.get(offset / WORD).filter(|_| is_whole)
    }

    /// Copies `bytes` in, if they fit.
    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Option<()> {
        match bytes.try_into() {
            Ok(word) if offset.is_multiple_of(WORD) => {
                self.word(offset).map(|place| place.store(u64::from_ne_bytes(word), Relaxed))
            }
            _ => self.write_range(offset, bytes),
        }
    }

    #[inline(never)]
    fn write_range(&self, offset: usize, bytes: &[u8]) -> Option<()> {
        self.range(offset, bytes.len())?;
        let (head, rest) = bytes.split_at(head_len(offset, bytes.len()));
        let (whole, tail) = rest.as_chunks::<WORD>();
        for (word, bytes) in self.words[offset.div_ceil(WORD)..].iter().zip(whole) {
            word.store(u64::from_ne_bytes(*bytes), Relaxed);
        }
        if !head.is_empty() || !tail.is_empty() {
            self.write_in_word(offset, head);
            self.write_in_word(offset + bytes.len() - tail.len(), tail);
        }
        Some(())
    }

    /// Leaves the word's other bytes as they are, whoever is writing them.
    fn write_in_word(&self, offset: usize, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.words[offset / WORD].update(Relaxed, Relaxed, |word| {
                let mut word = word.to_ne_bytes();
                word[offset % WORD..][..bytes.len()].copy_from_slice(bytes);
                u64::from_ne_bytes(word)
            });
        }
    }

    /// Fills `room` from `offset`, if that much is there.
    #[inline]
    pub fn read(&self, offset: usize, room: &mut [u8]) -> Option<()> {
        let end = self.range(offset, room.len())?.end;
        let (head, rest) = room.split_at_mut(head_len(offset, room.len()));
        let (whole, tail) = rest.as_chunks_mut::<WORD>();
        for (word, bytes) in self.words[offset.div_ceil(WORD)..].iter().zip(whole) {
            *bytes = word.load(Relaxed).to_ne_bytes();
        }
        for (offset, part) in [(offset, head), (end - tail.len(), tail)] {
            if !part.is_empty() {
                let word = self.words[offset / WORD].load(Relaxed).to_ne_bytes();
                part.copy_from_slice(&word[offset % WORD..][..part.len()]);
            }
        }
        Some(())
    }
}

/// How many of the `len` bytes at `offset` come before the first word boundary.
#[inline]
fn head_len(offset: usize, len: usize) -> usize {
    len.min(offset.wrapping_neg() % WORD)
}

#[cfg(test)]
mod tests {
    use super::Memory;

    #[test]
    fn every_range_is_copied_exactly() {
        const LEN: usize = 29;
        let (memory, mut model) = (Memory::zeroed(LEN).unwrap(), [0; LEN]);
        for (fill, (start, end)) in
            (0..=LEN).flat_map(|start| (start..=LEN).map(move |end| (start, end))).enumerate()
        {
            let bytes: Vec<u8> = (start..end).map(|at| (at + fill) as u8).collect();
            memory.write(start, &bytes).unwrap();
            model[start..end].copy_from_slice(&bytes);
            let (mut all, mut part) = ([0; LEN], vec![0; bytes.len()]);
            memory.read(0, &mut all).and(memory.read(start, &mut part)).unwrap();
            assert_eq!((all, part), (model, bytes));
        }
        assert_eq!(memory.write(LEN, &[1]).or(memory.read(usize::MAX, &mut [0; 2])), None);
        assert!(memory.word(16).is_some() && memory.word(24).or(memory.word(4)).is_none());
    }
}
