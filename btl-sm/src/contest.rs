//! Choosing, by the clock, between the ring and a copy by both ends.
//!
//! In huge pages the copy is the quicker by far, unless the data has just been written on a distant
//! core. Nothing but its speed tells which is the case. Transfers overlap, so what is timed is a
//! heat: all that moves from when one begins until none is left.

use std::time::Duration;
use weft_btl::sync::Instant;

/// Slow heats that end a trial. The first few are slow anyway, while lines move between caches.
const TRIAL: u32 = 6;
/// Heats by the ring after the first lost trial. Each further loss multiplies them by four.
const SHORTEST_REST: u32 = 32;
const LONGEST_REST: u32 = 1 << 12;
/// A copy leaves half of the data in the sender's cache, so it must win by a margin.
const MARGIN: f32 = 1.1;
/// How quickly a lucky time of the ring is forgotten.
const FADING: f32 = 1.05;
/// A heat that has grown this long is dropped untimed.
const LONGEST_HEAT: usize = 1 << 30;

/// The state of the contest for transfers of about one length.
#[derive(Clone, Copy)]
struct Standing {
    /// Bytes per second: the best of late, since any pause at either end spoils a time.
    ring_speed: Option<f32>,
    /// Heats that are to take the ring before the next trial.
    rest: u32,
    next_rest: u32,
    /// How many more slow heats than quick ones the trial will bear.
    allowance: u32,
}

impl Standing {
    const NEW: Self =
        Self { ring_speed: None, rest: 0, next_rest: SHORTEST_REST, allowance: TRIAL };

    fn favours_copy(&self) -> bool {
        self.rest == 0 && self.ring_speed.is_some()
    }

    fn note(&mut self, has_copied: bool, bytes: usize, took: Duration) {
        let (speed, ring_speed) =
            (bytes as f32 / took.as_secs_f32(), self.ring_speed.unwrap_or(0.0));
        if !has_copied {
            self.ring_speed = Some(speed.max(ring_speed / FADING));
            self.rest = self.rest.saturating_sub(1);
        } else if speed > MARGIN * ring_speed {
            self.allowance = (self.allowance + 1).min(2 * TRIAL);
            if self.allowance == 2 * TRIAL {
                self.next_rest = SHORTEST_REST;
            }
        } else if self.allowance > 1 {
            self.allowance -= 1;
        } else {
            (self.rest, self.allowance) = (self.next_rest, TRIAL);
            self.next_rest = LONGEST_REST.min(4 * self.next_rest);
        }
    }
}

struct Heat {
    start: Instant,
    class: usize,
    bytes: usize,
    has_copied: bool,
    /// What has yet to come by each way.
    ring_bytes: usize,
    copies: u32,
}

pub struct Contest {
    /// Lengths are ranked apart, by a factor of eight, since they fit different caches.
    standings: [Standing; 4],
    heat: Option<Heat>,
    /// The count of huge pages that the standings go by.
    pages: u32,
}

impl Default for Contest {
    fn default() -> Self {
        Self { standings: [Standing::NEW; 4], heat: None, pages: 0 }
    }
}

fn class_of(len: usize) -> usize {
    ((len >> 19).max(1).ilog2() as usize / 3).min(3)
}

impl Contest {
    /// Whether a transfer of `len` bytes in huge pages, of which there are now `pages`, should be copied.
    pub fn favours_copy(&mut self, len: usize, pages: u32) -> bool {
        if std::mem::replace(&mut self.pages, pages) != pages {
            let standing = &mut self.standings[class_of(len)];
            (standing.rest, standing.next_rest) = (standing.rest.min(TRIAL), SHORTEST_REST);
        }
        self.standings[class_of(len)].favours_copy()
    }

    fn enter(&mut self, len: usize) -> &mut Heat {
        // It may be waiting for bytes that will never come.
        self.heat.take_if(|heat| heat.bytes > LONGEST_HEAT);
        let heat = self.heat.get_or_insert_with(|| Heat {
            start: Instant::now(),
            class: class_of(len),
            bytes: 0,
            has_copied: false,
            ring_bytes: 0,
            copies: 0,
        });
        heat.bytes += len;
        heat
    }

    pub fn begin_by_ring(&mut self, len: usize) {
        self.enter(len).ring_bytes += len;
    }

    pub fn begin_copy(&mut self, len: usize) {
        let heat = self.enter(len);
        (heat.copies, heat.has_copied) = (heat.copies + 1, true);
    }

    /// A payload of `len` bytes has been taken from the ring.
    #[inline(always)]
    pub fn note_payload(&mut self, len: usize) {
        if let Some(heat) = &mut self.heat {
            heat.ring_bytes = heat.ring_bytes.saturating_sub(len);
            self.end_if_over();
        }
    }

    pub fn end_copy(&mut self) {
        if let Some(heat) = &mut self.heat {
            heat.copies = heat.copies.saturating_sub(1);
            self.end_if_over();
        }
    }

    fn end_if_over(&mut self) {
        if let Some(heat) = self.heat.take_if(|heat| heat.ring_bytes == 0 && heat.copies == 0) {
            self.standings[heat.class].note(heat.has_copied, heat.bytes, heat.start.elapsed());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `heats` are copied, if each way takes so many microseconds.
    fn copied(standing: &mut Standing, heats: u32, ring: u64, copy: u64) -> u32 {
        let mut heat = || {
            let copies = standing.favours_copy();
            standing.note(copies, 1 << 20, Duration::from_micros(if copies { copy } else { ring }));
            u32::from(copies)
        };
        (0..heats).map(|_| heat()).sum()
    }

    #[test]
    fn the_quicker_way_carries_nearly_all_even_when_that_changes() {
        let standing = &mut { Standing::NEW };
        assert_eq!(copied(standing, 10_000, 30, 10), 9_999);
        assert!(copied(standing, 10_000, 30, 50) <= 100);
        assert!(copied(standing, 100_000, 30, 10) >= 100_000 - LONGEST_REST);
    }

    #[test]
    fn a_heat_lasts_until_both_ways_are_done() {
        let mut contest = Contest::default();
        contest.begin_by_ring(1000);
        contest.begin_copy(1000);
        contest.note_payload(1000);
        assert!(contest.heat.is_some());
        contest.end_copy();
        assert!(contest.heat.is_none());
    }
}
