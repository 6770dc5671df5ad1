//! Credits, which bound what a receiver holds of messages that nobody has asked for.
//!
//! Each sender has a grant out of the receiver's budget. Every part of it is at all times either
//! with the sender, in flight, held for an unexpected message, or owed back.

/// Covers a message's entry in the matcher and the rounding of its buffer.
const OVERHEAD: u64 = 192;
/// A grant that keeps any transport busy while credit is on its way back.
const AMPLE_GRANT: u64 = 1 << 20;

/// Returning credit can cost as much as a message, so a grant grows to hold this many of them.
const MESSAGES_PER_GRANT: u64 = 128;

/// The credit that a message of `len` bytes needs.
#[inline]
pub(crate) fn cost_of(len: usize) -> u64 {
    len as u64 + OVERHEAD
}

/// The part of a receiver's budget that is not granted to anyone.
pub(crate) struct Budget {
    spare: u64,
    /// The part of that which is kept for senders in need.
    reserve: u64,
    first_grant: u64,
}

impl Budget {
    pub fn new(bytes: usize, ranks: u32) -> Self {
        let first_grant = (bytes as u64 / 2 / u64::from(ranks)).min(AMPLE_GRANT);
        let spare = bytes as u64 - first_grant * u64::from(ranks);
        Self { spare, reserve: spare / 2, first_grant }
    }

    /// What every sender has without being told.
    pub fn first_grant(&self) -> u64 {
        self.first_grant
    }

    pub fn raise(&mut self, bytes: usize) {
        self.spare += bytes as u64;
    }
}

/// A receiver's account of one sender. Each method that may owe a packet answers its amount.
pub(crate) struct Grant {
    total: u64,
    held: u64,
    owed: u64,
}

impl Grant {
    pub fn new(total: u64) -> Self {
        Self { total, held: 0, owed: 0 }
    }

    /// A message that cost this much needs no room here, or no longer does.
    #[inline]
    pub fn refund(&mut self, cost: u64, budget: &mut Budget) -> Option<u64> {
        let is_due = self.would_settle(cost);
        self.refund_later(cost);
        if is_due { self.settle_after(cost, budget) } else { None }
    }

    #[cold]
    fn settle_after(&mut self, cost: u64, budget: &mut Budget) -> Option<u64> {
        let most = self.total + budget.spare.saturating_sub(budget.reserve) / 4;
        self.grow_to((MESSAGES_PER_GRANT * cost).min(most), budget);
        self.settle()
    }

    #[inline(always)]
    pub fn would_settle(&self, cost: u64) -> bool {
        self.owed + cost > self.total / 4
    }

    #[inline(always)]
    pub fn refund_later(&mut self, cost: u64) {
        self.owed += cost;
    }

    /// A message is being kept. A sender that fills half of its grant gets a larger one.
    #[inline]
    pub fn hold(&mut self, cost: u64, budget: &mut Budget) -> Option<u64> {
        self.held += cost;
        if self.held <= self.total / 2 || budget.spare == 0 {
            return None;
        }
        self.grow_to(4 * self.held, budget);
        self.settle()
    }

    /// A message that was kept has been taken.
    #[inline]
    pub fn release(&mut self, cost: u64, budget: &mut Budget) -> Option<u64> {
        self.held -= cost;
        self.refund(cost, budget)
    }

    /// The sender could not pay for a message.
    pub fn relieve(&mut self, cost: u64, budget: &mut Budget) -> Option<u64> {
        self.grow_to((2 * (self.held + cost)).max(AMPLE_GRANT.min(2 * self.total)), budget);
        self.settle()
    }

    fn grow_to(&mut self, wanted: u64, budget: &mut Budget) {
        let more = wanted.saturating_sub(self.total).min(budget.spare);
        budget.spare -= more;
        self.total += more;
        self.owed += more;
    }

    fn settle(&mut self) -> Option<u64> {
        Some(std::mem::take(&mut self.owed)).filter(|&owed| owed > 0)
    }
}
