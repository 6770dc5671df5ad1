//! Ordered sets of processes.

use std::sync::{Arc, OnceLock};

use weft_btl::Rank;

use crate::{Error, Result};

/// An ordered set of processes. Cloning shares the members, and an evenly spaced set, such as the
/// whole job or a row of a grid, takes no memory for them at all.
#[derive(Clone, Debug)]
pub struct Group {
    size: usize,
    members: Members,
}

#[derive(Clone, Debug)]
enum Members {
    Spaced { first: Rank, stride: i32 },
    Listed(Arc<List>),
}

#[derive(Debug)]
struct List {
    world_ranks: Box<[Rank]>,
    /// Positions in `world_ranks`, ordered by what they hold. Made by the first reverse look-up.
    sorted: OnceLock<Box<[u32]>>,
}

/// How alike two groups or communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Identical,
    /// Two communicators with identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    Unequal,
}

/// The ranks `first`, `first + stride` and so on, as far as `last`.
#[derive(Clone, Copy, Debug)]
pub struct RankRange {
    pub first: i32,
    pub last: i32,
    pub stride: i32,
}

impl Group {
    pub const EMPTY: Self = Self::consecutive(0, 0);

    /// The `size` processes of the job from `first` on.
    pub const fn consecutive(first: Rank, size: usize) -> Self {
        Self { size, members: Members::Spaced { first, stride: 1 } }
    }

    /// The group of these processes, which must be distinct.
    pub(crate) fn of(world_ranks: impl IntoIterator<Item = Rank>) -> Self {
        let world_ranks: Box<[Rank]> = world_ranks.into_iter().collect();
        let size = world_ranks.len();
        let mut gaps = world_ranks.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) as i32);
        let stride = gaps.next().unwrap_or(1);
        let members = if gaps.all(|gap| gap == stride) {
            Members::Spaced { first: world_ranks.first().copied().unwrap_or(0), stride }
        } else {
            Members::Listed(Arc::new(List { world_ranks, sorted: OnceLock::new() }))
        };
        Self { size, members }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The number in the job of the member `rank`.
    #[inline]
    pub fn world_rank(&self, rank: usize) -> Option<Rank> {
        match &self.members {
            Members::Spaced { first, stride } => (rank < self.size)
                .then(|| first.wrapping_add_signed(stride.wrapping_mul(rank as i32))),
            Members::Listed(list) => list.world_ranks.get(rank).copied(),
        }
    }

    /// The rank in this group of the process numbered `world_rank` in the job.
    pub fn rank_of(&self, world_rank: Rank) -> Option<usize> {
        match &self.members {
            Members::Spaced { first, stride } => {
                let distance = i64::from(world_rank) - i64::from(*first);
                let stride = i64::from(*stride);
                let rank = usize::try_from(distance / stride).ok()?;
                (distance % stride == 0 && rank < self.size).then_some(rank)
            }
            Members::Listed(list) => list.position(world_rank),
        }
    }

    pub fn contains(&self, world_rank: Rank) -> bool {
        self.rank_of(world_rank).is_some()
    }

    /// The members' numbers in the job, in rank order.
    pub fn members(&self) -> impl Iterator<Item = Rank> {
        (0..self.size).filter_map(|rank| self.world_rank(rank))
    }

    /// Checks that a number given by the user is one of this group's ranks.
    #[inline]
    pub fn check_rank(&self, rank: impl Into<i64>) -> Result<usize> {
        let (rank, size) = (rank.into(), self.size);
        match usize::try_from(rank) {
            Ok(rank) if rank < size => Ok(rank),
            _ => Err(Error::NoSuchRank { rank, size }),
        }
    }

    /// The number in the job of the member that a user's `rank` names.
    pub fn member(&self, rank: i32) -> Result<Rank> {
        let member = usize::try_from(rank).ok().and_then(|rank| self.world_rank(rank));
        member.ok_or(Error::NoSuchRank { rank: rank.into(), size: self.size })
    }

    /// The rank in `other` of this group's member `rank`, if it is in both.
    pub fn translate(&self, rank: i32, other: &Self) -> Result<Option<usize>> {
        Ok(other.rank_of(self.member(rank)?))
    }

    pub fn compare(&self, other: &Self) -> Comparison {
        if self.size != other.size {
            Comparison::Unequal
        } else if self.members().eq(other.members()) {
            Comparison::Identical
        } else if self.members().all(|member| other.contains(member)) {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    /// This group's members, then those of `other` that it lacks.
    pub fn union(&self, other: &Self) -> Self {
        Self::of(self.members().chain(other.members().filter(|&member| !self.contains(member))))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self::of(self.members().filter(|&member| other.contains(member)))
    }

    pub fn difference(&self, other: &Self) -> Self {
        Self::of(self.members().filter(|&member| !other.contains(member)))
    }

    /// The members with these ranks, in the order given.
    pub fn include(&self, ranks: impl IntoIterator<Item = i32>) -> Result<Self> {
        let mut seen = vec![false; self.size];
        let mut chosen = Vec::new();
        for rank in ranks {
            let rank = self.check_rank(rank)?;
            if std::mem::replace(&mut seen[rank], true) {
                return Err(Error::RepeatedRank { rank });
            }
            chosen.extend(self.world_rank(rank));
        }
        Ok(Self::of(chosen))
    }

    /// The members in these ranges, in the order given.
    pub fn include_ranges(&self, ranges: &[RankRange]) -> Result<Self> {
        let ranges = ranges.iter().map(RankRange::ranks).collect::<Result<Vec<_>>>()?;
        self.include(ranges.into_iter().flatten())
    }
}

impl List {
    fn position(&self, world_rank: Rank) -> Option<usize> {
        let member_at = |position: &u32| self.world_ranks[*position as usize];
        let sorted = self.sorted.get_or_init(|| {
            let mut positions: Box<[u32]> = (0..self.world_ranks.len() as u32).collect();
            positions.sort_unstable_by_key(member_at);
            positions
        });
        sorted.binary_search_by_key(&world_rank, member_at).ok().map(|at| sorted[at] as usize)
    }
}

impl RankRange {
    fn ranks(&self) -> Result<impl Iterator<Item = i32>> {
        let [first, last, stride] = [self.first, self.last, self.stride].map(i64::from);
        if stride == 0 || (last - first) * stride.signum() < 0 {
            return Err(Error::EndlessRange { first, last, stride });
        }
        Ok((0..=(last - first) / stride).map(move |step| (first + step * stride) as i32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn look_ups_agree_with_the_list_of_members() {
        let lists: [&[Rank]; 6] = [&[], &[4], &[2, 3, 4], &[9, 6, 3, 0], &[1, 5], &[7, 0, 8, 2]];
        for list in lists {
            let group = Group::of(list.iter().copied());
            assert!(group.members().eq(list.iter().copied()));
            assert_eq!(group.world_rank(list.len()), None);
            for member in 0..12 {
                assert_eq!(group.rank_of(member), list.iter().position(|&other| other == member));
            }
        }
    }

    #[test]
    fn evenly_spaced_members_take_no_memory() {
        let column = [RankRange { first: 999_999, last: 0, stride: -1000 }];
        let column = Group::consecutive(0, 1_000_000).include_ranges(&column).unwrap();
        std::assert_matches!(column.members, Members::Spaced { first: 999_999, stride: -1000 });
        assert_eq!(column.size(), 1000);
    }

    #[test]
    fn bad_ranks_and_ranges_are_refused() {
        let group = Group::consecutive(0, 4);
        assert_eq!(group.include([1, 1]).unwrap_err(), Error::RepeatedRank { rank: 1 });
        assert_eq!(group.include([-1]).unwrap_err(), Error::NoSuchRank { rank: -1, size: 4 });
        let refusal = |first, last, stride| {
            group.include_ranges(&[RankRange { first, last, stride }]).unwrap_err().class()
        };
        assert_eq!(refusal(0, 3, 0), crate::Class::Arg);
        assert_eq!(refusal(3, 0, 1), crate::Class::Arg);
        assert_eq!(refusal(0, i32::MAX, 1), crate::Class::Rank);
    }
}
