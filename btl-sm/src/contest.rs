//! Choosing, by the clock, between the ring and a copy by both ends.
//!
//! In huge pages the copy is the quicker by far, unless the data has just been written on a distant
//! core. Nothing but its speed tells which is the case. What is timed is a heat: the transfers that
//! overlap, and then all that happens until the next begins, since each way leaves the data in
//! other caches and so changes the speed of the program itself.

use std::time::Duration;
use weft_btl::sync::Instant;

/// Heats in a trial. The first few are slow anyway, while lines move between caches.
const TRIAL: u32 = 5;
/// Heats between the first two trials. Each trial that changes nothing multiplies them by four.
const SHORTEST_REIGN: u32 = 16;
const LONGEST_REIGN: u32 = 1 << 12;
/// The copy uses more of the kernel's time and locks, so it must win by a margin.
const MARGIN: f32 = 1.05;
/// How quickly a lucky time is forgotten.
const FADING: f32 = 1.02;
/// A heat that has grown this long is dropped untimed.
const LONGEST_HEAT: usize = 1 << 30;

/// The state of the contest for transfers of about one length.
#[derive(Clone, Copy)]
struct Standing {
    /// Bytes per second by the ring and by the copy: the best of late, since a pause spoils a time.
    speeds: [f32; 2],
    copy_reigns: bool,
    /// Heats until the next trial ends. The last [`TRIAL`] of them go to the other way.
    left: u32,
    next_reign: u32,
}

impl Standing {
    const NEW: Self =
        Self { speeds: [0.0; 2], copy_reigns: false, left: 2 * TRIAL, next_reign: SHORTEST_REIGN };

    fn favours_copy(&self) -> bool {
        self.copy_reigns != (self.left <= TRIAL)
    }

    fn note(&mut self, has_copied: bool, bytes: usize, took: Duration) {
        let speed = &mut self.speeds[usize::from(has_copied)];
        *speed = (bytes as f32 / took.as_secs_f32()).max(*speed / FADING);
        if has_copied != self.favours_copy() {
            return;
        }
        self.left -= 1;
        let [ring, copy] = self.speeds;
        let is_upset = (copy > MARGIN * ring) != self.copy_reigns;
        if self.left == TRIAL {
            self.speeds[usize::from(!self.copy_reigns)] = 0.0;
        } else if self.left < TRIAL && is_upset {
            self.copy_reigns = !self.copy_reigns;
            (self.left, self.next_reign) = (SHORTEST_REIGN + TRIAL, 4 * SHORTEST_REIGN);
        } else if is_upset {
            // The program has changed its ways, so the other way's time is out of date too.
            self.hasten();
        } else if self.left == 0 {
            self.left = self.next_reign + TRIAL;
            self.next_reign = LONGEST_REIGN.min(4 * self.next_reign);
        }
    }

    /// Has the next trial come soon.
    fn hasten(&mut self) {
        self.left = self.left.min(SHORTEST_REIGN + TRIAL);
        self.next_reign = 4 * SHORTEST_REIGN;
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
        self.end_if_over();
        if std::mem::replace(&mut self.pages, pages) != pages {
            self.standings[class_of(len)].hasten();
        }
        self.standings[class_of(len)].favours_copy()
    }

    fn enter(&mut self, len: usize) -> &mut Heat {
        self.end_if_over();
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
        }
    }

    pub fn end_copy(&mut self) {
        if let Some(heat) = &mut self.heat {
            heat.copies = heat.copies.saturating_sub(1);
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
        assert!(copied(standing, 10_000, 30, 10) >= 9_900);
        assert!(copied(standing, 100_000, 30, 50) <= LONGEST_REIGN + 200);
        assert!(copied(standing, 100_000, 30, 10) >= 100_000 - LONGEST_REIGN - 200);
    }

    #[test]
    fn a_way_that_slows_down_is_soon_tried_against_the_other() {
        let standing = &mut { Standing::NEW };
        assert!(copied(standing, 2_000, 30, 10) >= 1_900);
        assert!(copied(standing, 1_000, 40, 90) <= 120);
    }

    #[test]
    fn a_bad_start_does_not_count_against_the_ring_for_ever() {
        let standing = &mut { Standing::NEW };
        assert!(copied(standing, 20, 100, 30) >= 10);
        assert!(copied(standing, 10_000, 10, 30) <= 100);
    }

    #[test]
    fn a_heat_lasts_until_both_ways_are_done() {
        let mut contest = Contest::default();
        contest.begin_by_ring(1000);
        contest.begin_copy(1000);
        contest.note_payload(1000);
        contest.begin_by_ring(500);
        assert_eq!(contest.heat.as_ref().unwrap().bytes, 2500);
        contest.note_payload(500);
        contest.end_copy();
        contest.begin_copy(700);
        assert_eq!(contest.heat.as_ref().unwrap().bytes, 700);
    }
}
