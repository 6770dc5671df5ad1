//! Which links are polled, and the work that goes on beside their rings.

use super::{Module, link, watch};
use crate::link::Link;
use crate::switchboard::Event;
use rustix::io::Errno;
use std::sync::atomic::Ordering::Relaxed;
use weft_btl::{Btl, Flow, Rank, Sink, Sweep};

/// Polls between two looks for links that have gone quiet. Dropping those takes a heavy fence.
const REVIEW_INTERVAL: u32 = 1 << 14;
/// This many links cost too little to be worth dropping.
const ALWAYS_WATCHED: usize = 2;

impl Module {
    /// Stops watching the links that have been quiet since the last review.
    #[cold]
    fn review(&mut self) {
        let is_quiet =
            |link: &Link| link.incoming.position() == link.reviewed_at && !link.has_copies();
        let mut any = false;
        for &rank in &self.watched {
            if let Some(link) = self.links[rank as usize].as_deref().filter(|link| is_quiet(link)) {
                link.incoming.control().wants_notice.0.store(1, Relaxed);
                any = true;
            }
        }
        if any {
            self.heavy_fence();
        }
        self.watched.retain(|&rank| {
            let Ok(link) = link(&mut self.links, rank) else { return false };
            link.watched = !is_quiet(link) || link.incoming.is_ready();
            link.reviewed_at = link.incoming.position();
            link.watched
        });
    }

    #[cold]
    fn answer_knocks(&mut self) {
        self.lobby.answer(|seat| {
            if let Some(&rank) = self.switchboard.seated.get(seat as usize) {
                watch(&mut self.links, &mut self.watched, rank);
            }
        });
    }

    #[inline(always)]
    fn deliver(&mut self, rank: Rank, sink: &mut dyn Sink) -> Flow {
        let Ok(link) = link(&mut self.links, rank) else { return Flow::Continue };
        let delivered = link.deliver(sink);
        self.has_side_work |= link.has_copies();
        delivered.unwrap_or_else(|_| {
            self.lose(
                rank,
                "sm found its ring corrupted; something has written over shared memory",
                sink,
            );
            Flow::Continue
        })
    }

    #[inline(never)]
    fn do_side_work(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        let mut happened = !self.finished_puts.is_empty();
        self.finished_puts.drain(..).for_each(|(_, token)| sink.completed(token, Ok(())));
        // The peer may send as soon as it has answered our call, so that cannot wait for the alarm.
        if self.switchboard.is_dialling() {
            happened |= self.serve_sockets(sink);
        }
        self.has_side_work = self.switchboard.is_dialling() || self.unoffered.is_some();
        for &rank in &self.watched {
            let Ok(link) = link(&mut self.links, rank) else { continue };
            while link.advance_copies(&self.regions, sink) {
                happened = true;
                if sweep == Sweep::Quick {
                    break;
                }
            }
            self.has_side_work |= link.has_copies();
        }
        happened
    }

    pub(super) fn serve_sockets(&mut self, sink: &mut dyn Sink) -> bool {
        let events = self.switchboard.serve(&self.lobby);
        let happened = !events.is_empty();
        for event in events {
            match event {
                Event::Linked(link) => {
                    let rank = link.rank;
                    self.links[rank as usize] = Some(link);
                    self.watch(rank);
                    sink.connected(rank);
                }
                Event::Failed(rank, reason) => sink.lost(rank, &reason),
                Event::Stirred(rank) => self.hear(rank, sink),
            }
        }
        happened
    }

    /// Takes a peer's nudges off its socket, and notices if that has closed.
    fn hear(&mut self, rank: Rank, sink: &mut dyn Sink) {
        let Ok(link) = link(&mut self.links, rank) else { return };
        let ended = loop {
            match rustix::io::read(&link.socket, &mut [0; 1]) {
                Ok(1..) => {}
                Err(Errno::AGAIN | Errno::INTR) => break false,
                _ => break true,
            }
        };
        self.watch(rank);
        while self.deliver(rank, sink) == Flow::Enough {}
        if ended {
            self.lose(rank, "its process has ended", sink);
        }
    }

    #[cold]
    fn lose(&mut self, rank: Rank, reason: &str, sink: &mut dyn Sink) {
        if self.links[rank as usize].is_some() {
            self.disconnect(rank);
            sink.lost(rank, reason);
        }
    }

    /// A quick poll, when the only watched link has something.
    #[inline(never)]
    pub(super) fn poll_only(&mut self, sink: &mut dyn Sink) -> bool {
        (self.tripwire, self.latest) = (None, self.watched[0]);
        self.deliver(self.latest, sink);
        true
    }

    /// A poll that may have something to look at.
    #[inline(never)]
    pub(super) fn poll_thoroughly(&mut self, sweep: Sweep, sink: &mut dyn Sink) -> bool {
        self.tripwire = None;
        if let Some(key) = self.unoffered.take_if(|_| sweep == Sweep::Quick) {
            self.lobby.offer_service(key);
        }
        if self.lobby.is_knocked() {
            self.answer_knocks();
        }
        let (mut happened, mut place) = (false, 0);
        while let Some(&rank) = self.watched.get(place) {
            place += 1;
            if link(&mut self.links, rank).is_ok_and(|link| link.incoming.is_ready()) {
                (happened, self.latest) = (true, rank);
                while self.deliver(rank, sink) == Flow::Enough {
                    if sweep == Sweep::Quick {
                        // The next poll begins with another link, so that none is starved.
                        if place < self.watched.len() {
                            self.watched.rotate_left(place);
                        }
                        return true;
                    }
                }
            }
        }
        if self.has_side_work {
            happened |= self.do_side_work(sweep, sink);
        }
        let is_quiet = !happened
            && !link(&mut self.links, self.latest).is_ok_and(|link| link.incoming.read_ahead());
        if let (true, &[only]) = (is_quiet, self.watched.as_slice()) {
            self.tripwire = link(&mut self.links, only).ok().map(|link| link.incoming.tripwire());
        } else if self.watched.len() > ALWAYS_WATCHED {
            self.polls += 1;
            if self.polls == REVIEW_INTERVAL {
                self.polls = 0;
                self.review();
            }
        }
        happened
    }
}
