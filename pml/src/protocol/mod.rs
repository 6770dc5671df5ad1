//! The protocols, as a state machine: events come in, and actions queue up for each peer.
//!
//! ```text
//! eager        Eager ->
//! pushed       Offer, Data.. ->            (<- Done, if synchronous)
//! get          Offer ->   (get)            <- Done
//! put          Offer ->   <- Put..         (put) Landed.. ->
//! fragments    Offer ->   <- Ack           Data.. ->
//! starved      Offer ->   <- Credit        Pay ->   <- Ack   Data.. ->
//! ```

mod action;
mod arrival;
mod claims;
mod credit;
mod express;
mod goal;
mod inbound;
mod inflow;
mod links;
mod outbound;
mod peer;
mod placing;
mod ranges;
mod receiving;
mod remote;
mod scrutiny;
mod sequence;
mod spares;

pub(crate) use action::{Action, Chore, ModuleId, Registration, Via};
pub use claims::{Claimant, Tentative};
pub(crate) use credit::cost_of;
pub(crate) use goal::{Direct, Goal};
pub(crate) use inbound::Piece;
pub(crate) use outbound::{Operation, OperationKind, Phase};
pub(crate) use peer::{Pace, Peer, Rail, RailState};
pub(crate) use remote::{Desk, Queued, Reply, window_cost};
#[cfg(all(test, feature = "loom"))]
pub(crate) use sequence::FIRST as FIRST_SEQUENCE;
pub(crate) use sequence::Incoming;

use crate::matcher::{Posted, Unexpected};
use crate::request::Requests;
use crate::slots::Slots;
use crate::wire::{Packet, Stamp, Violation};
use crate::{PmlParams, Request};
use arrival::Arrival;
use claims::Claims;
use credit::Budget;
use inbound::Inbound;
use outbound::Outbound;
use peer::Peers;
use remote::Remotes;
use scrutiny::Scrutiny;
use spares::Spares;
use weft_btl::Rank;

pub(crate) struct Protocol {
    pub requests: Requests,
    pub peers: Peers,
    pub outbound: Slots<Outbound>,
    pub inbound: Slots<Inbound>,
    /// The puts and gets that transports are working on. Their keys are the tokens.
    pub operations: Slots<Operation>,
    pub posted: Posted<Request>,
    pub scrutiny: Scrutiny,
    pub claims: Claims,
    pub remote: Remotes,
    unexpected: Unexpected<Arrival>,
    spares: Spares,
    budget: Budget,
    pipeline_depth: usize,
    sends_in_flight: usize,
    /// Matched receives whose payload is still on its way.
    receives_in_flight: usize,
    /// Peers that wait for a `Farewell` until those have ended.
    leavers: Vec<Rank>,
    /// The first peer that was lost, unless the job is meant to survive losses.
    doomed_by: Option<Rank>,
    survives_losses: bool,
}

impl Protocol {
    pub fn new(ranks: u32, params: &PmlParams, survives_losses: bool) -> Self {
        let budget = Budget::new(params.unexpected_budget.bytes(), ranks);
        Self {
            requests: Requests::default(),
            peers: Peers::new(ranks, budget.first_grant()),
            outbound: Slots::default(),
            inbound: Slots::default(),
            operations: Slots::default(),
            posted: Posted::default(),
            scrutiny: Scrutiny::default(),
            claims: Claims::default(),
            remote: Remotes::default(),
            unexpected: Unexpected::default(),
            spares: Spares::default(),
            budget,
            pipeline_depth: params.recv_pipeline_depth,
            sends_in_flight: 0,
            receives_in_flight: 0,
            leavers: Vec::new(),
            doomed_by: None,
            survives_losses,
        }
    }

    /// Whether to stop taking packets from `rank`: it awaits an answer, or `awaited` is complete.
    pub fn is_worth_a_pause(&mut self, rank: Rank, awaited: Request) -> bool {
        !self.peers.get(rank).control.is_empty()
            || awaited != Request::SENT && matches!(self.requests.peek(awaited), Ok(Some(_)))
    }

    /// Acts on a packet whose turn has come.
    fn dispatch(&mut self, rank: Rank, incoming: Incoming) -> Result<(), Violation> {
        let Incoming { module, header, payload } = incoming;
        let (packet, data) = Packet::decode(header, payload)?;
        match packet {
            Packet::Eager(envelope) => {
                _ = self.on_eager(rank, envelope, data, &mut Goal::Everything)
            }
            Packet::Offer { envelope, len, send, terms } => {
                self.on_offer(rank, envelope, arrival::Offer { len, send, terms }, data)?;
            }
            Packet::Lead(_) => unreachable!("it is read as an offer"),
            Packet::Data { receive, offset } => self.on_data(rank, receive, offset, data)?,
            // These speak of a put on a rail that has failed, so its receiver asks again.
            Packet::Put(..) | Packet::Landed { .. } if Stamp::of(header).resent => {}
            Packet::Ack(ask) => self.on_ask(rank, ask, None)?,
            Packet::Put(ask, key) => self.on_ask(rank, ask, Some(Registration { module, key }))?,
            Packet::Landed { receive, offset } => self.on_landed(receive, offset),
            Packet::Done { send } => self.on_done(rank, send)?,
            Packet::Credit(amount) => self.on_credit(rank, amount),
            Packet::Pay { send, cost } => self.on_pay(rank, send, cost),
            Packet::Cancel { send } => self.on_cancel(rank, send),
            Packet::Cancelled { send } => self.on_cancelled(rank, send)?,
            Packet::Receipt { sequence } => self.peers.get(rank).sequence.on_receipt(sequence),
            Packet::RailDown { ours, yours } => self.on_rail_down(rank, module, ours, yours),
            Packet::Note(note) => self.on_note(rank, note, data)?,
            Packet::Leaving => self.on_leaving(rank),
            Packet::Farewell => self.peers.get(rank).awaits_farewell = false,
        }
        Ok(())
    }
}
