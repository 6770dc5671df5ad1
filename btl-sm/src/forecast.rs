//! Guessing that the next payload will be like the last.
//!
//! A waiting consumer keeps asking for the lines in which it would come. They then cross while the
//! producer is still writing, rather than after the slot has said that they are there. Between
//! cores that share a cache, that slows the producer by more than it saves.

/// Idle polls before a guess is given up. After a wait that long, it would save next to nothing.
const POLLS: u32 = 256;

#[derive(Default)]
pub struct Forecast {
    len: u32,
    polls_left: u32,
}

impl Forecast {
    #[inline(always)]
    pub fn after(len: usize) -> Self {
        Self { len: len as u32, polls_left: POLLS }
    }

    /// The length to expect on this poll, if any.
    #[inline(always)]
    pub fn next(&mut self) -> Option<usize> {
        self.polls_left = self.polls_left.checked_sub(1)?;
        Some(self.len as usize)
    }
}
