//! Polling the transports, and passing what they report to the protocols.

use super::{Active, Engine, Transport};
use crate::protocol::{Chore, Goal, Incoming, ModuleId, Protocol};
use crate::wire::Note;
use crate::{Request, Sweep};
use weft_btl::{Attributes, Flow, Header, Rank, Refusal, Sink, Span, Wakeups};

/// One module's way in to the protocols.
struct Inlet<'a> {
    protocol: &'a mut Protocol,
    module: ModuleId,
    attributes: &'a Attributes,
    goal: &'a mut Goal,
}

impl Inlet<'_> {
    #[inline(never)]
    fn take_message(&mut self, rank: Rank, header: &Header, payload: &[u8]) -> Flow {
        match self.protocol.take_express(rank, header, payload, self.goal) {
            Some(is_enough) => flow(is_enough),
            None => self.take_any(rank, header, payload),
        }
    }

    #[inline(never)]
    fn take_any(&mut self, rank: Rank, header: &Header, payload: &[u8]) -> Flow {
        flow(
            if let Some(peer) = self.protocol.peers.known(rank)
                && let Some(envelope) = peer.sequence.next_eager(header)
            {
                peer.sequence.received += 1;
                self.protocol.on_eager(rank, envelope, payload, self.goal)
            } else {
                self.take_packet(rank, header, payload)
            },
        )
    }

    #[inline(never)]
    fn take_note(&mut self, rank: Rank, header: &Header, payload: &[u8]) -> Flow {
        if self.protocol.take_express_note(rank, header, payload).is_none() {
            return self.take_any(rank, header, payload);
        }
        self.goal.close();
        flow(!matches!(self.goal, Goal::Everything))
    }

    #[inline(never)]
    fn take_packet(&mut self, rank: Rank, header: &Header, payload: &[u8]) -> bool {
        if let Some(is_enough) = self.protocol.take_part(rank, header, payload, self.goal) {
            return is_enough;
        }
        self.protocol.give_request(self.goal);
        if self.protocol.take_announced(rank, header, payload).is_none() {
            self.protocol.on_packet(rank, Incoming { module: self.module, header, payload });
        }
        match self.goal {
            Goal::Everything => false,
            Goal::Request(awaited) => self.protocol.is_worth_a_pause(rank, *awaited),
            _ => true,
        }
    }
}

/// Looking at a slot that the sender is about to fill would slow both ends down.
#[inline(always)]
fn flow(is_enough: bool) -> Flow {
    if is_enough { Flow::Enough } else { Flow::Continue }
}

impl Sink for Inlet<'_> {
    fn fragment(&mut self, rank: Rank, header: &Header, payload: &[u8]) -> Flow {
        if Note::kind_of(header) >= Note::FIRST_KIND {
            self.take_note(rank, header, payload)
        } else {
            self.take_message(rank, header, payload)
        }
    }

    fn place(&mut self, rank: Rank, header: &Header, len: usize) -> Option<Span> {
        self.protocol.place(rank, header, len, self.goal)
    }

    fn placed(&mut self, rank: Rank) {
        self.protocol.on_placed(rank);
    }

    fn completed(&mut self, token: u64, result: Result<(), Refusal>) {
        self.protocol.on_completed(token, result.is_ok());
    }

    fn connected(&mut self, rank: Rank) {
        self.protocol.peers.chore(Chore::Activate(self.module));
        self.protocol.on_connected(rank, self.module, *self.attributes);
    }

    fn lost(&mut self, rank: Rank, reason: &str) {
        self.protocol.on_rail_lost(rank, self.module, reason.into());
    }
}

impl Engine {
    /// Takes in what has arrived and sends what can go; true if anything happened.
    pub fn progress(&mut self, sweep: Sweep) -> bool {
        let before = self.events;
        self.sweep(&mut if sweep == Sweep::Quick {
            Goal::Request(Request::SENT)
        } else {
            Goal::Everything
        });
        self.events != before
    }

    #[inline(always)]
    pub(crate) fn sweep(&mut self, goal: &mut Goal) {
        self.settle();
        self.poll(goal);
        self.settle();
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, goal: &mut Goal) {
        self.turn = self.turn.wrapping_add(1);
        let (sweep, turn) = match goal {
            Goal::Everything => (Sweep::Full, 0),
            _ => (Sweep::Quick, self.turn),
        };
        for &Active { module, .. } in
            self.active.iter().filter(|active| turn & active.skip_mask == 0)
        {
            let Transport { btl, attributes, .. } = &mut self.transports[usize::from(module)];
            if btl
                .poll(sweep, &mut Inlet { protocol: &mut self.protocol, module, attributes, goal })
            {
                self.events = self.events.wrapping_add(1);
            }
        }
    }

    /// Sends what can go, and holds nothing back.
    #[inline(always)]
    pub(crate) fn settle(&mut self) {
        if self.protocol.peers.unsettled {
            self.pump_and_flush();
        }
    }

    #[inline(never)]
    fn pump_and_flush(&mut self) {
        self.pump();
        if self.unflushed {
            let flushed = self
                .active
                .iter()
                .map(|active| self.transports[usize::from(active.module)].btl.flush());
            self.unflushed = flushed.filter(|flushed| !flushed).count() > 0;
            self.review_settled();
            self.events = self.events.wrapping_add(u32::from(!self.unflushed));
        }
    }

    /// The descriptors of all modules.
    pub fn wakeups(&self) -> impl Iterator<Item = Wakeups> {
        self.transports.iter().map(|transport| transport.btl.wakeups())
    }

    /// Prepares for a sleep on the [`wakeups`](Self::wakeups); false if there is work to do first.
    pub fn arm(&mut self) -> bool {
        let before = self.events;
        self.settle();
        self.events == before
            && self
                .active
                .iter()
                .all(|active| self.transports[usize::from(active.module)].btl.arm())
    }

    /// Clears the wake-ups and deals with the transports' rare events. Any sleep must be armed anew.
    pub fn attend(&mut self) {
        for (module, Transport { btl, attributes, .. }) in
            (0..=ModuleId::MAX).zip(&mut self.transports)
        {
            btl.attend(&mut Inlet {
                protocol: &mut self.protocol,
                module,
                attributes,
                goal: &mut Goal::Everything,
            });
        }
        self.stir();
        self.settle();
    }
}
