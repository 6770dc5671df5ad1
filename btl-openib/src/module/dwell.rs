//! How long a poll dwells on the completion queue when a reply is likely.
//!
//! A look at the queue costs far less than a turn of the caller's wait. But other transports wait
//! meanwhile, so dwelling grows short where it does not pay.

/// The quick polls after a send that dwell.
const POLLS: u32 = 4;
const FEWEST_LOOKS: u32 = 16;
const MOST_LOOKS: u32 = 256;

pub struct Dwell {
    polls_left: u32,
    looks: u32,
}

impl Default for Dwell {
    fn default() -> Self {
        Self { polls_left: 0, looks: MOST_LOOKS }
    }
}

impl Dwell {
    #[inline(always)]
    pub fn expect_reply(&mut self) {
        self.polls_left = POLLS;
    }

    /// How often a quick poll that has found nothing looks again.
    #[inline(always)]
    pub fn looks(&self) -> u32 {
        if self.polls_left > 0 { self.looks } else { 0 }
    }

    #[inline(always)]
    pub fn paid(&mut self) {
        self.looks = MOST_LOOKS;
    }

    #[inline]
    pub fn was_in_vain(&mut self) {
        (self.polls_left, self.looks) = (self.polls_left - 1, FEWEST_LOOKS.max(self.looks / 2));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The looks that follow one send to which no reply comes.
    fn unanswered(dwell: &mut Dwell) -> u32 {
        dwell.expect_reply();
        let polls = std::iter::from_fn(|| {
            Some(dwell.looks()).filter(|&looks| looks > 0).inspect(|_| dwell.was_in_vain())
        });
        polls.sum()
    }

    #[test]
    fn dwelling_is_short_until_it_pays_again() {
        let mut dwell = Dwell::default();
        let first = unanswered(&mut dwell);
        assert_eq!(unanswered(&mut dwell), POLLS * FEWEST_LOOKS);
        dwell.paid();
        assert!(first > MOST_LOOKS && unanswered(&mut dwell) == first);
    }
}
