//! One rank's random program. It never blocks, so any mix of calls is a valid one.

use crate::history::{Call, Fate, History, Receive, Send};
use crate::memory::{Area, contents};
use crate::scenario::{Scenario, pick};
use fastrand::Rng;
use weft_pml::{
    ANY_SOURCE, ANY_TAG, Engine, Envelope, Message, Outcome, Pattern, Rank, SendMode, Status,
};

const CONTEXTS: [u64; 4] = [0, 0, 0, u64::MAX];
const TAGS: i32 = 3;

/// A message that a matched probe has set aside.
enum Claim {
    /// For the receive at this place in the history.
    Kept(Message, usize),
    /// To be put back. Until then no receive is posted, since it could overtake the message.
    Borrowed(Message, Status),
}

pub struct Program<'a> {
    scenario: &'a Scenario,
    rank: Rank,
    rng: Rng,
    claim: Option<Claim>,
}

/// What a call needs: the engine, the record, and the job's count of turns.
pub struct Turn<'a> {
    pub engine: &'a mut Engine,
    pub history: &'a mut History,
    pub moment: u64,
}

pub fn pattern_for(envelope: Envelope) -> Pattern {
    let Envelope { context, source, tag } = envelope;
    Pattern { context, source, tag, peer: source.try_into().ok() }
}

impl<'a> Program<'a> {
    pub fn new(scenario: &'a Scenario, rank: Rank, rng: Rng) -> Self {
        Self { scenario, rank, rng, claim: None }
    }

    /// Makes one call. Out of a hundred sends and receives, `sends` are sends.
    pub fn step(&mut self, turn: &mut Turn, sends: u8) {
        let may_receive = !matches!(self.claim, Some(Claim::Borrowed(..)));
        match self.rng.u8(..20) {
            0 | 1 => self.cancel(turn),
            2 => self.release(turn),
            3..6 if self.claim.is_some() => self.settle_claim(turn),
            3 | 4 => self.claim(turn),
            _ if !may_receive || self.rng.u8(..100) < sends => _ = self.send(turn),
            _ => {
                let pattern = self.pattern();
                self.receive(turn, pattern);
            }
        }
    }

    /// Lengths cluster around the limits at which the protocol changes.
    fn len(&mut self) -> usize {
        let rail = pick(&mut self.rng, &self.scenario.rails);
        let limits = [rail.eager_limit, rail.max_send_size, rail.min_rdma_size];
        match self.rng.u8(..6) {
            0 => 0,
            1 => self.rng.usize(..40),
            2 => (pick(&mut self.rng, &limits) + self.rng.usize(..3)).saturating_sub(1),
            3 => rail.max_send_size - self.rng.usize(..60),
            _ => self.rng.usize(..8 * rail.max_send_size),
        }
    }

    fn area(&mut self, room: usize) -> Area {
        let is_strided = room < 10_000 && self.rng.u8(..4) == 0;
        if is_strided { Area::strided(room) } else { Area::contiguous(room) }
    }

    fn receive_area(&mut self) -> Area {
        let ample = 8 * self.scenario.rails[0].max_send_size;
        let room = if self.rng.u8(..3) == 0 { self.len() } else { ample };
        self.area(room)
    }

    fn envelope(&mut self, source: Rank) -> Envelope {
        let (context, tag) = (pick(&mut self.rng, &CONTEXTS), self.rng.i32(0..TAGS));
        Envelope { context, source: source as i32, tag }
    }

    fn pattern(&mut self) -> Pattern {
        let source = self.rng.u32(..self.scenario.ranks);
        let exact = self.envelope(source);
        let source = pick(&mut self.rng, &[exact.source, exact.source, ANY_SOURCE]);
        pattern_for(Envelope { source, tag: pick(&mut self.rng, &[exact.tag, ANY_TAG]), ..exact })
    }

    /// Starts a send, and answers where to and with what envelope.
    pub fn send(&mut self, turn: &mut Turn) -> (Rank, Envelope) {
        let (to, len) = (self.rng.u32(..self.scenario.ranks), self.len());
        (to, self.send_to(turn, to, len))
    }

    pub fn send_to(&mut self, turn: &mut Turn, to: Rank, len: usize) -> Envelope {
        let envelope = self.envelope(self.rank);
        let mode = if self.rng.u8(..4) == 0 { SendMode::Synchronous } else { SendMode::Standard };
        let payload = contents(&mut self.rng, len);
        let area = self.area(len).holding(payload);
        let fate = Fate::Pending(turn.engine.isend(to, envelope, area.buffer(), mode));
        let call = Call { area, fate, began: turn.moment, cancelled_at: None };
        turn.history.sends.push(Send { call, to, envelope, payload, mode });
        envelope
    }

    pub fn receive(&mut self, turn: &mut Turn, pattern: Pattern) {
        let foretold = self.rng.bool().then(|| turn.engine.probe(pattern)).flatten();
        let area = self.receive_area();
        let fate = Fate::Pending(turn.engine.irecv(pattern, area.buffer()));
        let call = Call { area, fate, began: turn.moment, cancelled_at: None };
        turn.history.receives.push(Receive { call, pattern, foretold });
    }

    fn claim(&mut self, turn: &mut Turn) {
        let pattern = self.pattern();
        let claimed = turn.engine.claim(pattern).filter(|(_, it)| it.outcome == Outcome::Done);
        let Some((message, status)) = claimed else { return };
        self.claim = Some(if self.rng.u8(..3) == 0 {
            turn.history.has_unclaimed = true;
            Claim::Borrowed(message, status)
        } else {
            // It has no request yet, which keeps the other calls away from it.
            let (area, fate) = (self.receive_area(), Fate::Released);
            let call = Call { area, fate, began: turn.moment, cancelled_at: None };
            turn.history.receives.push(Receive { call, pattern, foretold: Some(status) });
            Claim::Kept(message, turn.history.receives.len() - 1)
        });
    }

    pub fn settle_claim(&mut self, turn: &mut Turn) {
        match self.claim.take() {
            Some(Claim::Kept(message, place)) => {
                let call = &mut turn.history.receives[place].call;
                let request = turn.engine.irecv_claimed(message, call.area.buffer());
                call.fate = Fate::Pending(request.unwrap());
            }
            Some(Claim::Borrowed(message, status)) => {
                let pattern = pattern_for(status.envelope);
                let is_garbled = pattern.peer >= Some(self.scenario.ranks);
                if self.rng.bool() && !is_garbled && turn.engine.probe(pattern).is_none() {
                    self.receive(turn, pattern);
                }
                turn.engine.unclaim(message);
            }
            None => {}
        }
    }

    /// A pending call, of those whose fate the model can work out whatever is done to them.
    fn pending<'h>(
        &mut self,
        history: &'h mut History,
        receive_qualifies: impl Fn(&Receive) -> bool,
    ) -> Option<&'h mut Call> {
        let sends = history.sends.iter_mut().filter(|it| !self.scenario.may_part(self.rank, it.to));
        let receives = history.receives.iter_mut().filter(|it| receive_qualifies(it));
        let calls = sends.map(|it| &mut it.call).chain(receives.map(|it| &mut it.call));
        let pending = calls.filter(|call| call.request().is_some() && call.cancelled_at.is_none());
        self.rng.choice(pending.collect::<Vec<_>>())
    }

    fn cancel(&mut self, turn: &mut Turn) {
        if let Some(call) = self.pending(turn.history, |_| true) {
            turn.engine.cancel(call.request().unwrap());
            call.cancelled_at = Some(turn.moment);
        }
    }

    fn release(&mut self, turn: &mut Turn) {
        if let Some(call) = self.pending(turn.history, |it| it.pattern.source != ANY_SOURCE) {
            turn.engine.release(call.request().unwrap());
            call.fate = Fate::Released;
        }
    }
}
