//! Finding the links that have something to do, at a cost that idle ones do not add to.

use super::{Fault, Links};
use weft_btl::{Rank, Sink, Sweep};

/// A quick poll reads the busy link directly, and asks epoll about the rest once in this many.
const TURNS_PER_SURVEY: u64 = 4;

/// After this many reads in a row from one link, it is worth taking out of the epoll set.
const LONG_STREAK: u32 = 32;

impl Links {
    #[inline]
    pub fn poll(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        self.common.epoch += 1;
        self.turn += 1;
        let busy = self.busy;
        let mut progress = busy.is_some_and(|peer| self.serve(peer, sweep, sink));
        let has_others = self.count > usize::from(busy.is_some());
        if has_others && (sweep == Sweep::Full || self.turn.is_multiple_of(TURNS_PER_SURVEY)) {
            progress |= self.survey(sweep, sink);
        }
        if self.has_news() {
            self.report(sink);
            return true;
        }
        progress
    }

    /// Takes the busy link out of the epoll set if it has earned that. Each packet for a socket in
    /// a set costs its sender a callback: about 4% of a small message's latency on loopback.
    #[inline]
    pub fn detach_busy(&mut self) {
        if self.streak >= LONG_STREAK {
            self.set_detached(true);
        }
    }

    /// Puts every link in the epoll set.
    pub fn attach_all(&mut self) {
        self.streak = 0;
        self.set_detached(false);
    }

    fn set_detached(&mut self, is_detached: bool) {
        let Some(peer) = self.busy else { return };
        let link = self.table[peer as usize].as_mut().expect("a closed link is never the busy one");
        link.is_detached = is_detached;
        if let Err(error) = link.update_interest() {
            self.fail(peer, error.into());
        }
    }

    fn survey(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        self.poller.ready(&mut self.ready, self.count);
        let mut progress = false;
        for index in 0..self.ready.len() {
            progress |= self.serve(self.ready[index] as Rank, sweep, sink);
        }
        progress
    }

    /// Reads a link, and writes what was blocked and what the reading has queued.
    #[inline]
    fn serve(&mut self, peer: Rank, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        let link = self.table[peer as usize].as_mut().filter(|link| link.fault.is_none());
        let Some(link) = link else { return false };
        let held = link.outbox.copied_len();
        let result = link.read(sweep, &mut self.common, sink);
        let must_write = link.is_blocked || link.outbox.copied_len() > held;
        let has_read = result.map_err(|fault| self.fail(peer, fault)) == Ok(true);
        if has_read {
            self.note_busy(peer);
        }
        (must_write && self.write(peer, &[])) || has_read
    }

    #[inline]
    fn note_busy(&mut self, peer: Rank) {
        if self.busy != Some(peer) {
            self.attach_all();
            self.busy = Some(peer);
        }
        self.streak = self.streak.saturating_add(1);
    }

    fn report(&mut self, sink: &mut dyn Sink) {
        self.has_new_room = false;
        self.common.completed.drain(..).for_each(|(_, token)| sink.completed(token, Ok(())));
        while let Some(peer) = self.failed.pop() {
            let link =
                self.table[peer as usize].as_mut().expect("closing a link forgets its fault");
            let fault = link.fault.take().expect("a failed link has a fault");
            if matches!(fault, Fault::Io(_) | Fault::Silent(_)) {
                // The stream is sound as far as it goes, and the peer's last words may be unread.
                let _ = link.read(Sweep::Full, &mut self.common, sink);
            }
            let reason = format!("tcp link to {}: {fault}", link.remote);
            self.close(peer);
            sink.lost(peer, &reason);
        }
    }
}
