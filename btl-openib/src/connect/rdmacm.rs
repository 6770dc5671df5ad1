//! Connections made by the kernel's connection manager, which also says when a peer has died.

use super::{Ending, Event, Greeting, Line, Manager};
use crate::address::PortAddress;
use crate::verbs::{self, CmChannel, CmEvent, CmEventKind, CmId, QueuePair, Reliability};
use bytemuck::bytes_of;
use rustc_hash::FxHashMap;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

const RESOLVING: Duration = Duration::from_secs(10);
/// The kernel can miss a prompt ARP reply, and then looks again only when its time is up. So it is
/// given little at first, and twice as much each time.
const FIRST_LOOK: Duration = Duration::from_millis(50);
const BACKLOG: u32 = 1024;

struct Call {
    // Declared first: the connection ends before its queue pair goes.
    id: CmId,
    ours: Arc<QueuePair>,
    /// `None` once it is hung up.
    line: Option<Line>,
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    Resolving { greeting: Greeting, ends: (SocketAddr, SocketAddr), limit: Duration },
    Ringing,
    Connected,
}

pub struct Rdmacm {
    channel: Arc<CmChannel>,
    /// With port zero. Naming the source keeps traffic on this port's own interface.
    source: SocketAddr,
    reliability: Reliability,
    calls: FxHashMap<usize, Call>,
    serials: FxHashMap<Line, usize>,
    /// The call that awaits `accept` or `refuse`.
    caller: Option<(CmId, Greeting)>,
    _listener: CmId,
}

impl Rdmacm {
    /// Starts to listen on `ip`, and says on which port.
    pub fn listen(ip: IpAddr, reliability: Reliability) -> verbs::Result<(Self, u16)> {
        let (channel, source) = (CmChannel::new()?, (ip, 0).into());
        let listener = CmId::new(&channel)?;
        listener.bind(source)?;
        let port = listener.listen(BACKLOG)?;
        let (calls, serials, caller) = Default::default();
        Ok((
            Self { channel, source, reliability, calls, serials, caller, _listener: listener },
            port,
        ))
    }

    fn add(&mut self, line: Line, id: CmId, ours: &Arc<QueuePair>, stage: Stage) {
        self.serials.insert(line, id.serial());
        self.calls.insert(id.serial(), Call { id, ours: ours.clone(), line: Some(line), stage });
    }

    fn interpret(&mut self, event: CmEvent) -> Option<Event> {
        let greeting = Greeting::decode(&event.data);
        if let CmEventKind::Request(id) = event.kind {
            self.caller = greeting.map(|greeting| (id, greeting));
            return greeting.map(Event::Call);
        }
        let call = self.calls.get_mut(&event.serial)?;
        let Some(line) = call.line else {
            self.calls.remove(&event.serial);
            return None;
        };
        match call.advance(event.kind, greeting, &self.reliability) {
            Ok(answer) => answer.map(|answer| Event::Answer(line, answer)),
            Err(why) => {
                call.stage = Stage::Connected; // Nothing is pending, so `hang_up` can drop it.
                Some(Event::Ended(line, why))
            }
        }
    }
}

impl Call {
    /// Takes the next step, and returns the peer's answer when there is one.
    fn advance(
        &mut self,
        event: CmEventKind,
        greeting: Option<Greeting>,
        ours: &Reliability,
    ) -> Result<Option<Greeting>, Ending> {
        const MUTE: &str = "whoever answered is not a rank of this job";
        match (event, &mut self.stage) {
            (CmEventKind::AddressUnknown, Stage::Resolving { ends, limit, .. })
                if *limit < RESOLVING / 2 =>
            {
                *limit *= 2;
                self.id.resolve_address(ends.0, ends.1, *limit)?;
            }
            (CmEventKind::AddressUnknown, _) => {
                return Err("nothing answers for its address".into());
            }
            (CmEventKind::AddressResolved, _) => self.id.resolve_route(RESOLVING)?,
            (CmEventKind::RouteResolved, Stage::Resolving { greeting, .. }) => {
                self.id.connect(&self.ours, ours, bytes_of(greeting))?;
                self.stage = Stage::Ringing;
            }
            (CmEventKind::Response, Stage::Ringing) => {
                self.id.establish(&self.ours, &greeting.ok_or(MUTE)?.agree(ours))?;
                return Ok(self.answered(greeting));
            }
            (CmEventKind::Established, Stage::Ringing) => {
                return Ok(self.answered(Some(greeting.ok_or(MUTE)?)));
            }
            (CmEventKind::Failed(_), Stage::Ringing) if greeting.is_some_and(is_refusal) => {
                return Ok(self.answered(greeting));
            }
            (CmEventKind::Failed(why), _) => return Err(why.into()),
            (CmEventKind::Unanswered, _) => {
                return Err(Ending::passing("the peer does not answer"));
            }
            (CmEventKind::Disconnected, _) => {
                return Err(Ending::passing(
                    "the peer closed the connection, or its process ended",
                ));
            }
            _ => {}
        }
        Ok(None)
    }

    fn answered(&mut self, answer: Option<Greeting>) -> Option<Greeting> {
        self.stage = Stage::Connected;
        answer
    }
}

fn is_refusal(answer: Greeting) -> bool {
    answer.verdict() != Some(super::Verdict::Accepted)
}

impl Manager for Rdmacm {
    fn dial(
        &mut self,
        line: Line,
        to: &PortAddress,
        ours: &Arc<QueuePair>,
        greeting: Greeting,
    ) -> verbs::Result<()> {
        let id = CmId::new(&self.channel)?;
        let ends = (self.source, to.socket_address());
        id.resolve_address(ends.0, ends.1, FIRST_LOOK)?;
        self.add(line, id, ours, Stage::Resolving { greeting, ends, limit: FIRST_LOOK });
        Ok(())
    }

    fn accept(&mut self, line: Line, ours: &Arc<QueuePair>, answer: Greeting) -> verbs::Result<()> {
        let (id, greeting) = self.caller.take().expect("a call is waiting");
        id.accept(ours, &greeting.agree(&self.reliability), bytes_of(&answer))?;
        self.add(line, id, ours, Stage::Connected);
        Ok(())
    }

    fn refuse(&mut self, answer: Option<Greeting>) {
        let (id, _) = self.caller.take().expect("a call is waiting");
        // It fails only if the caller has given up already.
        let _ = id.reject(answer.as_ref().map_or(&[], bytes_of));
    }

    fn hang_up(&mut self, line: Line) {
        let Some(serial) = self.serials.remove(&line) else { return };
        match self.calls.get_mut(&serial) {
            // On iWARP, destroying it would block until the peer answers. Its next event will do.
            Some(call) if call.stage == Stage::Ringing => call.line = None,
            _ => drop(self.calls.remove(&serial)),
        }
    }

    fn next_event(&mut self) -> Option<Event> {
        loop {
            let event = self.channel.next_event()?;
            if let Some(event) = self.interpret(event) {
                return Some(event);
            }
        }
    }
}

impl AsFd for Rdmacm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}
