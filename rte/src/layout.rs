//! Which host each rank is on. Rank 0 works it out and all read it, so it costs O(ranks) in all.

use std::collections::HashMap;

use crate::Rank;
use crate::host::HostId;

/// Consecutive ranks on one host, up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Run {
    host: u32,
    end: Rank,
}

#[derive(Debug, PartialEq)]
pub struct Layout(Vec<Run>);

impl Layout {
    /// Numbers hosts in order of their first rank.
    pub fn of(hosts_by_rank: &[HostId]) -> Self {
        let mut numbers = HashMap::new();
        let mut end = 0;
        let runs = hosts_by_rank.chunk_by(PartialEq::eq).map(|ranks| {
            let next = numbers.len() as u32;
            end += ranks.len() as u32;
            Run { host: *numbers.entry(ranks[0]).or_insert(next), end }
        });
        Self(runs.collect())
    }

    pub fn encode(&self) -> Vec<u8> {
        self.0.iter().flat_map(|run| [run.host, run.end]).flat_map(u32::to_le_bytes).collect()
    }

    /// `None` unless the bytes place each of `size` ranks exactly once.
    pub fn decode(bytes: &[u8], size: u32) -> Option<Self> {
        let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let runs: Vec<_> =
            words.as_chunks().0.iter().map(|&[host, end]| Run { host, end }).collect();
        (runs.is_sorted_by(|a, b| a.end < b.end) && runs.last()?.end == size).then_some(Self(runs))
    }

    pub fn host_of(&self, rank: Rank) -> u32 {
        self.0[self.0.partition_point(|run| run.end <= rank)].host
    }

    /// How many ranks below `limit` are on `host`.
    pub fn count_below(&self, host: u32, limit: Rank) -> u32 {
        let (mut start, mut count) = (0, 0);
        for run in &self.0 {
            let end = run.end.min(limit);
            if run.host == host {
                count += end - start;
            }
            start = end;
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), ..Config::default() })]

        #[test]
        fn it_agrees_with_the_list_it_was_made_from(hosts in prop::collection::vec(0..3u8, 1..20)) {
            let size = hosts.len() as u32;
            let bytes = Layout::of(&hosts.iter().map(|&host| [host; 16]).collect::<Vec<_>>()).encode();
            prop_assert_eq!(Layout::decode(&bytes, size + 1), None);
            let layout = Layout::decode(&bytes, size).unwrap();
            for (rank, host) in (0..).zip(&hosts) {
                let earlier = hosts[..rank as usize].iter().filter(|&other| other == host).count();
                prop_assert_eq!(layout.count_below(layout.host_of(rank), rank) as usize, earlier);
            }
        }
    }
}
