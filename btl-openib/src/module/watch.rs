//! Sleeping and waking, the adapter's events, deadlines, and closing down.

use super::Module;
use super::progress::Nobody;
use crate::link::{Link, Phase, Probe};
use crate::verbs::{AsyncEvent, Notify};
use rustix::event::{PollFd, PollFlags, Timespec};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use weft_btl::{Btl, Rank, Sink, Sweep};

/// How often to look at links that are being made, or have just been closed.
pub(super) const TICK: Duration = Duration::from_millis(250);
const NAPS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(256));
/// How long a module that is dropped waits for its last frames to be taken.
const LINGER: Duration = Duration::from_secs(2);
/// The same for one link that is disconnected. Other links wait meanwhile.
const LAST_MOMENT: Duration = Duration::from_millis(20);

impl Module {
    pub(super) fn prepare_sleep(&mut self) -> bool {
        self.refill();
        if self.push_backlog() || self.unreported > 0 || !self.outbox.failed.is_empty() {
            return false;
        }
        let requested = self.completions.notify(Notify::Any);
        self.survive(requested);
        self.unreported = self.completions.poll(&mut self.batch[..]);
        if self.unreported > 0 || !self.quieten_rings() || !self.outbox.failed.is_empty() {
            return false;
        }
        if !std::mem::replace(&mut self.armed, true) {
            // Ordinary traffic is for the sleeper alone.
            self.alarm.heed(self.completions.as_fd(), false);
        }
        true
    }

    /// Tells the writers of our rings that we are about to sleep; false if a ring has a frame.
    fn quieten_rings(&mut self) -> bool {
        let mut all_paused = true;
        for &peer in &self.rings {
            let Some(link) = self.links.get(peer) else { continue };
            if link.ring_has_frame() {
                return false;
            }
            all_paused &= link.prepare_sleep(&mut self.outbox);
        }
        if !all_paused {
            self.push_backlog();
            // A writer with no helper thread may write, and then compute without answering.
            self.nap = (2 * self.nap).clamp(NAPS.0, NAPS.1);
            self.alarm.ring_within(self.nap);
        }
        true
    }

    pub(super) fn answer_alarm(&mut self, sink: &mut dyn Sink) {
        let was_armed = std::mem::take(&mut self.armed);
        if was_armed {
            self.alarm.heed(self.completions.as_fd(), true);
        }
        if self.completions.take_events() || was_armed {
            let requested = self.completions.notify(Notify::Solicited);
            self.survive(requested);
        }
        let expired = self.alarm.take_expiry();
        while let Some(event) = self.port.domain.device.next_event() {
            self.take_event(event);
        }
        self.serve_managers(sink);
        self.progress(Sweep::Full, sink);
        if expired {
            self.tick(Instant::now());
            self.push_backlog();
        }
        self.refill();
        self.report_failures(sink);
    }

    fn take_event(&mut self, event: AsyncEvent) {
        match event {
            AsyncEvent::Fatal(why) => self.fail_all(why),
            AsyncEvent::QueuePairFailed { number, why } => {
                if let Some((link, _)) = self.links.owner(number)
                    && link.phase == Phase::Up
                {
                    link.fail(&mut self.outbox, why);
                }
            }
            // Links outlive a short outage, so only probes say whether they are lost.
            AsyncEvent::Port { number, active } if number == self.port.number => {
                tracing::info!("{} is {}", self.port.name(), if active { "up" } else { "down" });
                (self.port_is_down, self.next_probe) = (!active, Instant::now());
                self.alarm.ring_within(Duration::ZERO);
            }
            AsyncEvent::SharedQueueLow { label } => {
                if let Some(Some(shared)) = self.shared.get_mut(label) {
                    shared.grow(&mut self.outbox.pinner);
                }
            }
            AsyncEvent::Port { .. } | AsyncEvent::Other => {}
        }
    }

    fn tick(&mut self, now: Instant) {
        self.bury_retired(now);
        let silence = Duration::from_secs(self.params.peer_timeout);
        let probing = !silence.is_zero() && now >= self.next_probe;
        if probing {
            self.next_probe = now + silence / 4;
        }
        let (peers, mut connecting) = (self.links.peers(), false);
        for &peer in &peers {
            let Some(link) = self.links.get(peer) else { continue };
            if link.phase != Phase::Up {
                connecting = true;
                let limit = self.params.connect_timeout;
                if now >= link.history.began + Duration::from_secs(limit) {
                    let why = format!("no answer in {limit} s (btl_openib_connect_timeout)");
                    link.fail(&mut self.outbox, why);
                }
            } else if probing && is_silent(link, now, silence * 3 / 4, self.port_is_down) {
                let (limit, down) =
                    (silence.as_secs(), if self.port_is_down { "down" } else { "up" });
                let why =
                    format!("no answer in {limit} s (btl_openib_peer_timeout); the port is {down}");
                link.fail(&mut self.outbox, why);
            } else if probing {
                link.probe(&mut self.outbox, now);
            }
        }
        if connecting || !self.retired.is_empty() {
            self.managers.iter_mut().flatten().for_each(|manager| manager.repeat_calls());
            self.alarm.ring_within(TICK);
        }
        if !silence.is_zero() && !peers.is_empty() {
            self.alarm.ring_within(self.next_probe.saturating_duration_since(now));
        }
    }

    /// Destroys closed links. Their completions have been reaped by now, and with those came the
    /// buffers that they had taken from the shared queues.
    fn bury_retired(&mut self, now: Instant) {
        let old = self.retired.partition_point(|(since, _)| now >= *since + TICK / 2);
        if old == 0 {
            return;
        }
        let mut stopped = rustc_hash::FxHashSet::default();
        for (_, link) in self.retired.drain(..old) {
            stopped.extend(link.lanes.iter().map(|lane| lane.queue_pair.number()));
        }
        for posted in self.outbox.ledger.write_off(|number| stopped.contains(&number)) {
            self.reclaim(posted);
        }
    }

    /// Waits until `done`, or until `deadline`, with nobody to report to.
    fn linger(&mut self, deadline: Instant, mut done: impl FnMut(&mut Self) -> bool) {
        self.progress(Sweep::Full, &mut Nobody);
        while !done(self) && Instant::now() < deadline {
            if self.arm() {
                let sources = [self.completions.as_fd(), self.alarm.as_fd()];
                let mut watched = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
                let limit = Timespec::try_from(deadline - Instant::now()).unwrap_or_default();
                // An interrupted wait only makes the loop go round again.
                let _ = rustix::event::poll(&mut watched, Some(&limit));
            }
            self.attend(&mut Nobody);
        }
    }

    fn has_all_answers(&mut self) -> bool {
        let peers = self.links.peers();
        peers.into_iter().all(|peer| self.links.get(peer).is_none_or(|link| is_answered(link)))
    }

    /// Closing a queue pair discards what it has not sent, so this waits for a probe behind that.
    pub(super) fn see_frames_off(&mut self, peer: Rank) {
        let (Ok(link), false) = (self.links.usable(peer), self.port_is_down) else { return };
        let start = Instant::now();
        link.probe(&mut self.outbox, start);
        while self.links.usable(peer).is_ok_and(|link| !is_answered(link))
            && start.elapsed() < LAST_MOMENT
        {
            self.push_backlog();
            self.make_room();
            std::thread::yield_now();
        }
        if self.unreported > 0 {
            self.alarm.ring_within(Duration::ZERO);
        }
    }
}

fn is_answered(link: &Link) -> bool {
    link.lanes.iter().all(|lane| lane.probe == Probe::Answered)
}

/// Whether a probe has waited longer than `limit`. On a shared queue it may be behind a send for
/// which a live peer has no buffer yet, so there the adapter's own retries decide.
fn is_silent(link: &Link, now: Instant, limit: Duration, port_is_down: bool) -> bool {
    link.lanes.iter().any(|lane| match lane.probe {
        Probe::Answered => false,
        Probe::Due(since) | Probe::Posted(since) => {
            now >= since + limit && (port_is_down || lane.credits.is_some())
        }
    })
}

impl Drop for Module {
    /// A frame that is posted has not yet arrived. The answer to a probe behind it shows that.
    fn drop(&mut self) {
        let deadline = Instant::now() + LINGER;
        self.linger(deadline, |module| module.flush() && module.has_all_answers());
        for peer in self.links.peers() {
            if let Ok(link) = self.links.usable(peer) {
                link.probe(&mut self.outbox, Instant::now());
            }
        }
        self.linger(deadline, Self::has_all_answers);
        self.links.peers().into_iter().for_each(|peer| self.close(peer));
    }
}
