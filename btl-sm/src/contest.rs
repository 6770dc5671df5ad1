//! Choosing, by the clock, between the ring and a copy by both ends.
//!
//! In huge pages the copy is the quicker by far, unless the data has just been written on a distant
//! core. Nothing but its speed tells which is the case.

use std::time::Duration;
use weft_btl::sync::Instant;

/// Transfers in a trial. The first of each buffer is slow, since it moves the lines between caches.
const TRIAL: u32 = 20;
/// Transfers by the ring after the first lost trial. Each further loss multiplies them by four.
const SHORTEST_REST: u32 = 256;
const LONGEST_REST: u32 = 1 << 14;
/// A copy leaves half of the data in the sender's cache, so it must win by a margin.
const MARGIN: f32 = 1.25;
/// How quickly a lucky time of the ring is forgotten.
const FADING: f32 = 1.05;
/// No more of a transfer than this is timed, so that the count of bytes cannot wrap.
const LONGEST_TIMED: usize = 64 << 20;

/// The state of the contest for transfers of about one length.
#[derive(Clone, Copy)]
struct Standing {
    /// Bytes per second.
    ring_speed: Option<f32>,
    /// Transfers that are to take the ring before the next trial.
    rest: u32,
    next_rest: u32,
    /// How many more slow copies than quick ones the trial will bear.
    allowance: u32,
}

/// A transfer through the ring that is being timed.
struct Lap {
    start: Instant,
    position: u32,
    len: usize,
}

pub struct Contest {
    standings: [Standing; 4],
    lap: Option<Lap>,
}

impl Default for Contest {
    fn default() -> Self {
        let standing =
            Standing { ring_speed: None, rest: 0, next_rest: SHORTEST_REST, allowance: TRIAL };
        Self { standings: [standing; 4], lap: None }
    }
}

impl Contest {
    /// Lengths are ranked apart, by a factor of eight, since they fit different caches.
    fn standing(&mut self, len: usize) -> &mut Standing {
        let class = (len >> 17).max(1).ilog2() as usize / 3;
        &mut self.standings[class.min(3)]
    }

    /// Whether the next transfer of `len` bytes should be copied.
    pub fn favours_copy(&mut self, len: usize) -> bool {
        let standing = self.standing(len);
        standing.rest = standing.rest.saturating_sub(1);
        standing.rest == 0 && standing.ring_speed.is_some()
    }

    /// A transfer is about to come through the ring, which has carried `position` bytes so far.
    pub fn time_ring(&mut self, len: usize, position: u32) {
        let len = len.min(LONGEST_TIMED);
        self.lap.get_or_insert_with(|| Lap { start: Instant::now(), position, len });
    }

    #[inline(always)]
    pub fn note_ring_at(&mut self, position: u32) {
        let is_over = |lap: &mut Lap| position.wrapping_sub(lap.position) as usize >= lap.len;
        if let Some(Lap { start, len, .. }) = self.lap.take_if(is_over) {
            self.note_ring(len, start.elapsed());
        }
    }

    /// Keeps the best of the recent speeds, since any pause at either end spoils a time.
    fn note_ring(&mut self, len: usize, took: Duration) {
        let best = &mut self.standing(len).ring_speed;
        *best = Some(speed(len, took).max(best.unwrap_or(0.0) / FADING));
    }

    pub fn note_copy(&mut self, len: usize, took: Duration) {
        // The ring has had only a share of the cores.
        self.lap = None;
        let standing = self.standing(len);
        let Some(ring_speed) = standing.ring_speed.filter(|_| standing.rest == 0) else { return };
        if speed(len, took) > MARGIN * ring_speed {
            standing.allowance = (standing.allowance + 1).min(2 * TRIAL);
            if standing.allowance == 2 * TRIAL {
                standing.next_rest = SHORTEST_REST;
            }
        } else if standing.allowance > 1 {
            standing.allowance -= 1;
        } else {
            (standing.rest, standing.allowance) = (standing.next_rest, TRIAL);
            standing.next_rest = LONGEST_REST.min(4 * standing.next_rest);
        }
    }
}

fn speed(bytes: usize, took: Duration) -> f32 {
    bytes as f32 / took.as_secs_f32()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEN: usize = 1 << 20;

    /// How many of `transfers` are copied, if each way takes so many microseconds.
    fn copied(contest: &mut Contest, transfers: u32, ring: u64, copy: u64) -> u32 {
        let mut transfer = || {
            let copies = contest.favours_copy(LEN);
            match copies {
                true => contest.note_copy(LEN, Duration::from_micros(copy)),
                false => contest.note_ring(LEN, Duration::from_micros(ring)),
            }
            u32::from(copies)
        };
        (0..transfers).map(|_| transfer()).sum()
    }

    #[test]
    fn the_quicker_way_carries_nearly_all_even_when_that_changes() {
        let contest = &mut Contest::default();
        assert_eq!(copied(contest, 10_000, 30, 10), 9_999);
        assert!(copied(contest, 10_000, 30, 50) <= 100);
        assert!(copied(contest, 100_000, 30, 10) >= 100_000 - LONGEST_REST);
    }
}
