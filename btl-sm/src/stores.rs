//! Choosing, by the clock, how long payloads are stored in the ring.
//!
//! Some processors take three times as long to claim a line from a distant core as to write it to
//! memory. Nothing but the clock tells which, and a virtual machine's cores move. So now and then a
//! trial times one cache miss and, if the peer is distant, a few payloads in each way.

use crate::copy;
use std::time::Duration;
use weft_btl::sync::Instant;

/// A shorter payload does not repay the wait for its stores to reach memory.
pub const STREAMED_FROM: usize = 2048;
/// A line comes sooner from a core that shares a cache. Such a peer would read streamed lines at
/// half the speed, which no time taken at this end shows.
const DISTANT_FROM: Duration = Duration::from_nanos(80);
/// Bytes that a trial stores in each way.
const SAMPLE: usize = 128 << 10;
/// Bytes between trials. Each trial that changes nothing doubles them.
const SHORTEST_REIGN: usize = 2 << 20;
const LONGEST_REIGN: usize = 32 << 20;
/// Streaming uses up memory bandwidth that other ranks may need, so it must win by a margin.
const MARGIN: f32 = 1.5;
/// An interrupt can spoil a trial, but seldom so many in a row.
const UPSETS_TO_CHANGE: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Cached,
    Streamed,
    /// Cached, with no need for a trial.
    Near,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    bytes: usize,
    took: Duration,
}

pub struct Stores {
    reigning: Way,
    reign: usize,
    bytes_until_trial: usize,
    /// By [`Way`].
    trial: Option<[Tally; 2]>,
    upsets: u8,
}

impl Default for Stores {
    fn default() -> Self {
        Self::reign_of(Way::Cached, SHORTEST_REIGN)
    }
}

impl Stores {
    fn reign_of(way: Way, reign: usize) -> Self {
        Self { reigning: way, reign, bytes_until_trial: reign, trial: None, upsets: 0 }
    }

    /// Follows each payload. `time_a_miss` has no answer until the peer has written a line.
    #[inline(always)]
    pub fn count(&mut self, len: usize, time_a_miss: impl FnOnce() -> Option<Duration>) {
        self.bytes_until_trial = self.bytes_until_trial.saturating_sub(len);
        if self.bytes_until_trial == 0 && self.trial.is_none() {
            match time_a_miss() {
                Some(miss) if miss < DISTANT_FROM => self.end_trial(Way::Near),
                Some(_) => self.trial = Some(Default::default()),
                None => self.bytes_until_trial = SAMPLE,
            }
        }
    }

    /// How much of a payload its waiting reader gains by asking for before it is announced.
    pub fn worth_forecasting(&self) -> u32 {
        match self.reigning {
            Way::Cached => u32::MAX,
            // The processor itself reads ahead in memory, once it has begun.
            Way::Streamed => 16 << 10,
            // It would slow the writer by more than it saves.
            Way::Near => 0,
        }
    }

    /// Whether a long payload should go in the ring even if there are cells for it.
    pub fn prefers_ring(&self) -> bool {
        self.reigning == Way::Streamed || self.trial.is_some()
    }

    /// Puts a payload `indent` bytes into `room`, which is whole lines.
    #[inline(always)]
    pub fn fill(&mut self, room: &mut [u8], indent: usize, payload: &[u8]) {
        let (way, start) = (self.way(), self.trial.map(|_| Instant::now()));
        match way {
            Way::Cached | Way::Near => copy::fill(&mut room[indent..], payload),
            Way::Streamed => copy::stream(room, indent, payload),
        }
        if let Some(start) = start {
            self.note(way, payload.len(), start.elapsed());
        }
    }

    fn way(&self) -> Way {
        match self.trial {
            None => self.reigning,
            Some([cached, _]) if cached.bytes < SAMPLE => Way::Cached,
            Some(_) => Way::Streamed,
        }
    }

    #[cold]
    fn note(&mut self, way: Way, len: usize, took: Duration) {
        let Some(tallies) = &mut self.trial else { return };
        let tally = &mut tallies[way as usize];
        *tally = Tally { bytes: tally.bytes + len, took: tally.took + took };
        if tallies.iter().all(|tally| tally.bytes >= SAMPLE) {
            let [cached, streamed] = tallies.map(|it| it.bytes as f32 / it.took.as_secs_f32());
            self.end_trial(if streamed > MARGIN * cached { Way::Streamed } else { Way::Cached });
        }
    }

    #[cold]
    fn end_trial(&mut self, winner: Way) {
        (self.trial, self.upsets) = (None, self.upsets + 1);
        if winner == self.reigning {
            *self = Self::reign_of(winner, LONGEST_REIGN.min(2 * self.reign));
        } else if self.upsets == UPSETS_TO_CHANGE {
            *self = Self::reign_of(winner, SHORTEST_REIGN);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEAR: Option<Duration> = Some(Duration::from_nanos(30));
    const FAR: Option<Duration> = Some(Duration::from_nanos(130));
    const LEN: usize = 64 << 10;

    /// How many of 10,000 payloads are streamed, if each way takes so many microseconds.
    fn streamed(stores: &mut Stores, miss: Option<Duration>, micros: [u64; 2]) -> usize {
        let is_streamed = |_: &_| {
            stores.count(LEN, || miss);
            let way = stores.way();
            stores.note(way, LEN, Duration::from_micros(micros[usize::from(way == Way::Streamed)]));
            way == Way::Streamed
        };
        (0..10_000).filter(is_streamed).count()
    }

    #[test]
    fn streaming_serves_only_a_distant_peer_and_only_if_it_is_much_quicker() {
        let (stores, one_reign) = (&mut Stores::default(), LONGEST_REIGN / LEN);
        assert_eq!(streamed(stores, NEAR, [9, 3]), 0);
        assert_eq!(stores.worth_forecasting(), 0);
        assert!(streamed(stores, FAR, [4, 3]) < 100 && stores.worth_forecasting() > 0);
        assert!(streamed(stores, FAR, [9, 3]) > 9_900 - one_reign);
        assert!(streamed(stores, NEAR, [9, 3]) <= one_reign + 1);
    }

    #[test]
    fn nothing_changes_while_no_miss_can_be_timed() {
        let stores = &mut Stores::default();
        streamed(stores, FAR, [9, 3]);
        assert!(streamed(stores, None, [9, 3]) >= 9_998);
    }

    #[test]
    fn both_ways_store_the_same_bytes() {
        let payload: Vec<u8> = (0..STREAMED_FROM + 77).map(|index| (index % 251) as u8).collect();
        for (way, indent) in (0..copy::LINE).flat_map(|it| [(Way::Cached, it), (Way::Streamed, it)])
        {
            let mut memory = vec![0; 2 * payload.len()];
            let (start, end) = (memory.as_ptr().align_offset(copy::LINE), indent + payload.len());
            let room = &mut memory[start..][..end.next_multiple_of(copy::LINE)];
            Stores::reign_of(way, SHORTEST_REIGN).fill(room, indent, &payload);
            assert_eq!(room[indent..end], payload);
        }
    }
}
