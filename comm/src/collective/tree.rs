//! The one tree that the logarithmic algorithms share: the ranks, halved again and again.
//!
//! Every node is a run of consecutive ranks, so operands combine in rank order and gathered blocks
//! lie side by side. Its shape depends on the size alone, which fixes how sums are rounded.

use std::ops::Range;

/// A node of the tree as one of its ranks sees it: two halves, of which the lower may be the
/// larger by one.
#[derive(Clone, Copy)]
pub(super) struct Merge {
    start: usize,
    middle: usize,
    end: usize,
    rank: usize,
}

/// Where a run of ranks is cut in two.
#[inline]
pub(super) fn middle(ranks: &Range<usize>) -> usize {
    (ranks.start + ranks.end).div_ceil(2)
}

/// The rank that speaks for `ranks` in an operation with this root.
#[inline]
pub(super) fn leader(ranks: Range<usize>, root: usize) -> usize {
    if ranks.contains(&root) { root } else { ranks.start }
}

/// The merges that `rank` takes part in, from the smallest up to that of all `size` ranks.
#[inline(always)]
pub(super) fn merges(rank: usize, size: usize) -> impl DoubleEndedIterator<Item = Merge> + Clone {
    let top = Merge::of(0..size, rank);
    let (mut ranks, mut height) = (0..size, 0u32);
    while ranks.end - ranks.start > 1 {
        (ranks, height) = (Merge::of(ranks, rank).ours(), height + 1);
    }
    (0..height).rev().map(
        #[inline(always)]
        move |depth| (0..depth).fold(top, |merge, _| Merge::of(merge.ours(), rank)),
    )
}

/// The most ranks that `rank` speaks for, and the rank above it in the tree, if any.
pub(super) fn subtree(rank: usize, size: usize, root: usize) -> (Range<usize>, Option<usize>) {
    merges(rank, size)
        .map(|merge| (merge.ours(), Some(leader(merge.whole(), root))))
        .find(|(_, above)| *above != Some(rank))
        .unwrap_or((0..size, None))
}

/// The runs of ranks whose leaders are right below `rank` in the tree, from the smallest up.
#[inline]
pub(super) fn branches(
    rank: usize,
    size: usize,
    root: usize,
) -> impl DoubleEndedIterator<Item = Range<usize>> {
    merges(rank, size)
        .filter(move |merge| leader(merge.whole(), root) == rank)
        .map(|merge| merge.theirs())
}

impl Merge {
    #[inline]
    fn of(ranks: Range<usize>, rank: usize) -> Self {
        Self { start: ranks.start, middle: middle(&ranks), end: ranks.end, rank }
    }

    #[inline]
    pub fn whole(&self) -> Range<usize> {
        self.start..self.end
    }

    #[inline]
    pub fn is_in_lower_half(&self) -> bool {
        self.rank < self.middle
    }

    #[inline]
    pub fn ours(&self) -> Range<usize> {
        if self.is_in_lower_half() { self.start..self.middle } else { self.middle..self.end }
    }

    #[inline]
    pub fn theirs(&self) -> Range<usize> {
        if self.is_in_lower_half() { self.middle..self.end } else { self.start..self.middle }
    }

    /// The rank at our place in the other half, or that half's last if it has no such place.
    #[inline]
    pub fn partner(&self) -> usize {
        let theirs = self.theirs();
        (theirs.start + self.rank - self.ours().start).min(theirs.end - 1)
    }

    /// The last rank of a larger lower half, whose partner is already paired.
    #[inline]
    fn odd_one_out(&self) -> Option<usize> {
        ((self.end - self.start) % 2 == 1).then(|| self.middle - 1)
    }

    #[inline]
    pub fn is_odd_one_out(&self) -> bool {
        self.odd_one_out() == Some(self.rank)
    }

    #[inline]
    pub fn odd_one_to_serve(&self) -> Option<usize> {
        self.odd_one_out().filter(|_| self.rank == self.end - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_grow_from_one_rank_to_all() {
        for size in 1..70usize {
            for rank in 0..size {
                let mut known = rank..rank + 1;
                for merge in merges(rank, size) {
                    assert_eq!(merge.ours(), known);
                    let partner = Merge::of(merge.whole(), merge.partner());
                    assert!(partner.partner() == rank || partner.odd_one_to_serve() == Some(rank));
                    known = merge.whole();
                }
                assert_eq!(known, 0..size);
                assert!(merges(rank, size).count() <= size.next_power_of_two().ilog2() as usize);
            }
        }
    }

    #[test]
    fn each_rank_but_the_root_is_a_branch_of_the_rank_above_it() {
        for size in 1..30 {
            for (root, rank) in (0..size).flat_map(|root| (0..size).map(move |rank| (root, rank))) {
                match subtree(rank, size, root) {
                    (ours, Some(above)) => assert!(branches(above, size, root).any(|b| b == ours)),
                    (ours, None) => assert_eq!((rank, ours), (root, 0..size)),
                }
            }
        }
    }
}
