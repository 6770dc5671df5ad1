//! The parts of a message that have not arrived.

use std::ops::Range;

/// A set of byte ranges. Bytes that arrive in order keep it to one, which needs no allocation.
pub(crate) struct Missing {
    /// Everything from the furthest byte that has arrived to the end.
    tail: Range<usize>,
    gaps: Vec<Range<usize>>,
}

impl Missing {
    pub fn all(len: usize) -> Self {
        Self { tail: 0..len, gaps: Vec::new() }
    }

    /// The length of the whole.
    pub fn end(&self) -> usize {
        self.tail.end
    }

    pub fn is_empty(&self) -> bool {
        self.tail.is_empty() && self.gaps.is_empty()
    }

    /// Notes the arrival of a part of the whole. A part may come twice, or overlap another.
    pub fn fill(&mut self, part: Range<usize>) {
        if part.start > self.tail.start {
            self.gaps.push(self.tail.start..part.start);
        } else if !self.gaps.is_empty() {
            let remains = |gap: Range<usize>| {
                [gap.start..gap.end.min(part.start), gap.start.max(part.end)..gap.end]
            };
            self.gaps =
                self.gaps.drain(..).flat_map(remains).filter(|gap| !gap.is_empty()).collect();
        }
        self.tail.start = self.tail.start.max(part.end);
    }
}

#[cfg(test)]
mod tests {
    use super::Missing;

    #[test]
    fn a_part_that_comes_twice_does_not_stand_for_another() {
        let mut missing = Missing::all(30);
        for part in [20..30, 0..10, 20..30, 5..15] {
            missing.fill(part);
            assert!(!missing.is_empty());
        }
        missing.fill(15..20);
        assert!(missing.is_empty());
    }
}
