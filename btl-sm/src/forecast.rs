//! Guessing that the next payload will be like the last.
//!
//! A waiting consumer keeps asking for the lines in which it would come. They then cross while the
//! producer is still writing, rather than after the slot has said that they are there.

/// Idle polls before a guess is given up. After a wait that long, it would save next to nothing.
const POLLS: u32 = 256;

#[derive(Default)]
pub struct Forecast {
    len: u32,
    limit: u32,
    polls_left: u32,
}

impl Forecast {
    #[inline(always)]
    pub fn after(len: usize, limit: u32) -> Self {
        Self { len: len as u32, limit, polls_left: if limit == 0 { 0 } else { POLLS } }
    }

    /// The length to expect on this poll, if any, and how much of it to ask for.
    #[inline(always)]
    pub fn next(&mut self) -> Option<(usize, usize)> {
        self.polls_left = self.polls_left.checked_sub(1)?;
        Some((self.len as usize, self.len.min(self.limit) as usize))
    }
}
