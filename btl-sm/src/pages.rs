//! Having memory that keeps carrying long messages put in huge pages.
//!
//! A copy between processes spends two thirds of its time on finding and pinning small pages. The
//! kernel can replace 512 of them with one, as its own daemon does in time where it may. Neither the
//! contents nor the mapping changes.

use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use weft_btl::Span;

const HUGE_PAGE: usize = 2 << 20;
/// By then, the small pages have cost about as much as replacing them does.
const CARRIED_BEFORE_ASKING: usize = 64 * HUGE_PAGE;
/// The memory may have been freed and mapped anew, so it is asked for again, at least this often.
const LONGEST_INTERVAL: usize = 1024 * HUGE_PAGE;
/// A request can take ten times as long on a virtual machine. So each nanosecond spent on them must
/// be earned by carrying this many bytes, which keeps them under half of the transfers' own time.
const BYTES_PER_NANOSECOND: i64 = 64;
/// A request usually takes under a millisecond.
const TOO_SLOW: Duration = Duration::from_millis(100);
/// A transfer this long runs at the speed of memory either way, so it would gain little.
const TOO_LONG: usize = 4 * HUGE_PAGE;
/// Small pages that may be missing, as they are between two allocations.
const MOST_ABSENT: usize = 8;
/// 128 GiB.
const MOST_BLOCKS: usize = 1 << 16;

static IS_ALLOWED: LazyLock<bool> = LazyLock::new(|| {
    let setting =
        |name| std::fs::read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}"));
    // SAFETY: it only reads this thread's policy.
    let policy = unsafe { libc::sched_getscheduler(0) } & !libc::SCHED_RESET_ON_FORK;
    // The request waits for a kernel thread on each core, which real-time ranks would starve.
    let is_real_time = matches!(policy, libc::SCHED_FIFO | libc::SCHED_RR);
    // And it would override an administrator's `never`.
    !is_real_time
        && setting("enabled").is_ok_and(|modes| !modes.contains("[never]"))
        && setting("hpage_pmd_size").is_ok_and(|size| size.trim().parse() == Ok(HUGE_PAGE))
});

/// The history of one huge page's worth of addresses.
struct Block {
    carried: usize,
    ask_at: usize,
    is_huge: bool,
}

pub struct Pages {
    blocks: FxHashMap<usize, Block>,
    may_ask: bool,
    /// Bytes carried, less what requests have cost.
    earned: i64,
    replaced: u32,
}

impl Pages {
    pub fn new(may_ask: bool) -> Self {
        Self { blocks: FxHashMap::default(), may_ask, earned: 0, replaced: 0 }
    }

    /// How many blocks have become huge. It changes whenever earlier timings may be out of date.
    pub fn replaced(&self) -> u32 {
        self.replaced
    }

    /// Counts a transfer to or from `memory`; true if most of that should be in huge pages.
    pub fn note_use(&mut self, memory: Span) -> bool {
        if memory.len >= TOO_LONG {
            return false;
        }
        if self.blocks.len() > MOST_BLOCKS {
            self.blocks.clear();
        }
        let (start, end) = (memory.address, memory.address.saturating_add(memory.len));
        let mut huge = 0;
        self.earned =
            self.earned.saturating_add_unsigned(memory.len as u64).min(LONGEST_INTERVAL as i64);
        for base in (start / HUGE_PAGE * HUGE_PAGE..end).step_by(HUGE_PAGE) {
            let fresh = Block { carried: 0, ask_at: CARRIED_BEFORE_ASKING, is_huge: false };
            let block = self.blocks.entry(base).or_insert(fresh);
            let overlap = (end - base).min(HUGE_PAGE) - start.saturating_sub(base);
            block.carried += overlap;
            if self.may_ask && self.earned >= 0 && block.carried >= block.ask_at {
                block.ask_at = block.carried + block.carried.min(LONGEST_INTERVAL);
                let (start, collapsed) = (Instant::now(), collapse(base));
                let took = start.elapsed();
                self.earned -= BYTES_PER_NANOSECOND * took.as_nanos() as i64;
                self.replaced += u32::from(collapsed.is_ok() && !block.is_huge);
                // With no huge page to spare, each request would have the kernel compact memory.
                self.may_ask = collapsed != Err(Some(libc::ENOMEM)) && took < TOO_SLOW;
                block.is_huge = collapsed.is_ok();
            }
            huge += if block.is_huge { overlap } else { 0 };
        }
        huge > memory.len / 2
    }
}

/// Asks for one huge page at `base`, if nearly all of it is resident, so that the process hardly grows.
/// An error has the kernel's reason, if that was asked.
fn collapse(base: usize) -> Result<(), Option<i32>> {
    let (start, mut pages) = (std::ptr::without_provenance_mut(base), [0; HUGE_PAGE / 4096]);
    // SAFETY: no page is under 4 KiB, so the array has a byte for each. The range is not touched.
    let is_mapped =
        *IS_ALLOWED && unsafe { libc::mincore(start, HUGE_PAGE, pages.as_mut_ptr()) } == 0;
    if !is_mapped || pages.iter().filter(|&page| page & 1 == 0).count() > MOST_ABSENT {
        return Err(None);
    }
    // SAFETY: this advice changes neither the contents of memory nor what may be done to it.
    match unsafe { libc::madvise(start, HUGE_PAGE, libc::MADV_COLLAPSE) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error().raw_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two huge pages' worth of untouched addresses, which `advice` makes a mapping of their own.
    fn blocks(room: &mut Vec<u8>, advice: i32) -> &mut [u8] {
        *room = vec![0; 64 * HUGE_PAGE];
        let skipped = room.as_ptr().align_offset(HUGE_PAGE) + HUGE_PAGE;
        let memory = &mut room[skipped..][..2 * HUGE_PAGE];
        // SAFETY: the callers' advice changes no contents.
        unsafe { libc::madvise(memory.as_mut_ptr().cast(), memory.len(), advice) };
        memory
    }

    fn huge_kib(memory: &[u8]) -> usize {
        let start = format!("{:x}-", memory.as_ptr().addr());
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let mut lines = maps.lines().skip_while(|line| !line.starts_with(&start));
        let line = lines.find(|line| line.starts_with("AnonHugePages:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    #[test]
    fn memory_is_replaced_once_it_is_busy_and_keeps_its_contents() {
        let mut room = Vec::new();
        let memory = blocks(&mut room, libc::MADV_DONTDUMP);
        memory.fill(7);
        let (mut pages, first) = (Pages::new(true), Span::new(memory.as_ptr(), HUGE_PAGE));
        assert!((1..64).all(|_| !pages.note_use(first)));
        // A kernel may refuse, and its daemon may replace more.
        let is_huge = pages.note_use(first);
        assert_eq!(pages.replaced(), u32::from(is_huge));
        assert!(!is_huge || huge_kib(memory) >= 2048);
        assert!(memory.iter().all(|&byte| byte == 7));
    }

    #[test]
    fn the_kernel_is_not_asked_to_fill_in_sparse_memory() {
        let mut room = Vec::new();
        // This advice keeps the kernel's daemon from filling it in.
        let memory = blocks(&mut room, libc::MADV_NOHUGEPAGE);
        memory[..HUGE_PAGE / 2].fill(7);
        assert_eq!(collapse(std::hint::black_box(memory).as_ptr().addr()), Err(None));
    }
}
