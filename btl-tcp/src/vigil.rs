//! Looking after the links when nobody polls them.
//!
//! A peer's death, and a peer that is stalled until we read, must raise the alarm; each eager
//! message must not. A socket cannot tell these apart. So any input raises the alarm while the
//! links are quiet, and while they are in use a slow tick does so instead.

use crate::alarm::{Alarm, Cause};
use crate::traffic::Links;
use rustix::event::epoll::EventFlags;
use std::io;
use std::time::{Duration, Instant};
use weft_btl::{Sink, Sweep};

const TICK: Duration = Duration::from_millis(20);

/// If one visit moves this many bytes, a peer is probably waiting on us, and a tick is too slow.
const HEAVY: usize = 32 << 10;

/// When to look again after such a visit, if the bytes may have been meant for a waiting call.
const SECOND_LOOK: Duration = Duration::from_millis(1);

/// This many fruitful polls since the last visit show that the program itself is polling.
const POLLS_THAT_COUNT: u32 = 3;

pub struct Vigil {
    /// The next tick. With none, the links' epoll set is in the alarm's.
    tick: Option<Instant>,
    /// Some byte has moved since the last tick.
    was_used: bool,
    polls: u32,
    /// A call has waited since the last visit.
    was_awaited: bool,
    silence_limit: Duration,
    /// When to look for hosts that have gone silent.
    roll_call: Instant,
}

impl Vigil {
    pub fn new(alarm: &Alarm, links: &Links, silence_limit: Duration) -> io::Result<Self> {
        let token = Cause::Traffic.token();
        alarm.poller.change(&links.poller, token, EventFlags::empty(), EventFlags::IN)?;
        Ok(Self {
            tick: None,
            was_used: false,
            polls: 0,
            was_awaited: false,
            silence_limit,
            roll_call: Instant::now(),
        })
    }

    /// Notes any poll. Only a call that waits makes quick ones.
    #[inline]
    pub fn note_sweep(&mut self, sweep: Sweep) {
        self.was_awaited |= sweep == Sweep::Quick;
    }

    /// Notes a poll that found something. True if the tick runs, and so epoll is not relied on.
    #[inline]
    pub fn note_polling(&mut self, alarm: &mut Alarm, links: &Links) -> bool {
        if self.tick.is_none() {
            self.polls += 1;
            if self.polls >= POLLS_THAT_COUNT {
                self.set_tick(Some(Instant::now() + TICK), alarm, links);
            }
        }
        self.tick.is_some()
    }

    /// Serves every link, and settles what will raise the alarm next.
    pub fn attend(&mut self, alarm: &mut Alarm, links: &mut Links, sink: &mut dyn Sink) {
        let now = Instant::now();
        if now >= self.roll_call {
            links.fail_silent(self.silence_limit);
            self.roll_call = now + self.silence_limit / 8;
        }
        self.polls = 0;
        self.was_used |= links.take_moved() > 0;
        links.poll(Sweep::Full, sink);
        let moved = links.take_moved();
        let was_awaited = std::mem::take(&mut self.was_awaited);
        let tick = match self.tick {
            _ if moved >= HEAVY => was_awaited.then(|| now + SECOND_LOOK),
            Some(tick) if tick > now => Some(tick),
            Some(_) => (std::mem::take(&mut self.was_used) || moved > 0).then(|| now + TICK),
            None => (moved > 0).then(|| now + TICK),
        };
        if tick.is_none() {
            links.attach_all();
        }
        self.set_tick(tick, alarm, links);
        if !links.is_empty() {
            alarm.raise_by(if links.has_news() { now } else { self.roll_call });
        }
    }

    fn set_tick(&mut self, tick: Option<Instant>, alarm: &mut Alarm, links: &Links) {
        let interest = |tick: Option<_>| tick.map_or(EventFlags::IN, |_| EventFlags::empty());
        let (from, to) = (interest(self.tick), interest(tick));
        // Only joining the set can fail, when the kernel is short of memory. The tick then goes on.
        let changed = alarm.poller.change(&links.poller, Cause::Traffic.token(), from, to);
        self.tick = changed.map_or_else(|_| Some(Instant::now() + TICK), |()| tick);
        if let Some(tick) = self.tick {
            alarm.raise_by(tick);
        }
    }
}
