//! The steps of a rendezvous that register memory, put and get.

use super::pump::outlet;
use super::transmit::Stalled;
use super::{Engine, Transport};
use crate::protocol::{ModuleId, Operation, OperationKind, Piece, RailState, Registration, Via};
use crate::slots::Id;
use crate::wire::{Ask, Packet, Terms};
use std::ops::Range;
use weft_btl::{Access, Descriptor, Order, Priority, Rank, Refusal, Span, Transfer};
use weft_datatype::Buffer;

/// Registers a range of a buffer that belongs to an incomplete request.
pub(super) fn register(
    transports: &mut [Transport],
    module: ModuleId,
    buffer: &Buffer,
    range: Range<usize>,
    access: Access,
) -> Option<Registration> {
    let memory = Span::new(buffer.as_contiguous()?, buffer.len()).part(range.start, range.len())?;
    // SAFETY: a request's buffer is valid until its status has been taken. The protocols queue the
    // chore that deregisters no later than they complete the request, and the engine does its
    // chores before it returns to any caller.
    let key = unsafe { transports[usize::from(module)].btl.register(memory, access) }.ok()?;
    Some(Registration { module, key })
}

impl Engine {
    /// The best terms on which a message above the eager limit can be offered.
    pub(super) fn rendezvous_terms(&mut self, rank: Rank, send: Id) -> Terms {
        let (peer, outbound) = (self.protocol.peers.get(rank), &mut self.protocol.outbound[send]);
        let (buffer, len) = (&outbound.buffer, outbound.buffer.len());
        if let [rail] = peer.rails.as_slice()
            && let (attributes, None) = (rail.attributes, outbound.registration)
            && attributes.operations.get
            && !(attributes.operations.put && attributes.operations.prefers_put)
            && (attributes.min_rdma_size..=attributes.max_rdma_size).contains(&len)
        {
            outbound.registration =
                register(&mut self.transports, rail.module, buffer, 0..len, Access::Read);
        }
        match outbound.registration {
            Some(registration) => Terms::Get(registration.key),
            None if buffer.as_contiguous().is_some() && peer.idlest_rail(true).is_some() => {
                Terms::Put
            }
            None => Terms::Fragments,
        }
    }

    pub(super) fn ask_put(&mut self, rank: Rank, ask: &Ask) -> Result<(), Stalled> {
        let Some(inbound) = self.protocol.inbound.get_mut(ask.receive) else { return Ok(()) };
        let rail = self.protocol.peers.get(rank).idlest_rail(true);
        let target = rail.zip(inbound.destination()).and_then(|(module, (buffer, _))| {
            register(&mut self.transports, module, buffer, ask.range.clone(), Access::ReadWrite)
        });
        let Some(local @ Registration { module, key }) = target else {
            outlet!(self, rank).control(&Packet::Ack(ask.clone()), None)?;
            self.protocol.ask_for_the_rest(ask.receive);
            return Ok(());
        };
        let via = Via { module, order: Order::NO_ORDER };
        let asked = outlet!(self, rank).control(&Packet::Put(ask.clone(), key), Some(via));
        if asked.is_ok() {
            inbound.pieces.push(Piece { range: ask.range.clone(), local });
            self.protocol.peers.get(rank).load_rail(module, ask.range.len());
        } else {
            self.transports[usize::from(module)].btl.deregister(key);
        }
        asked
    }

    pub(super) fn put(
        &mut self,
        rank: Rank,
        ask: &Ask,
        target: Registration,
    ) -> Result<(), Stalled> {
        let module = target.module;
        let source = match self.protocol.peers.get(rank).rail(module).map(|rail| rail.state) {
            Some(RailState::Down) => {
                self.protocol.on_part_sent(ask.send);
                return Ok(());
            }
            Some(_) => {
                let buffer = &self.protocol.outbound[ask.send].buffer;
                register(&mut self.transports, module, buffer, ask.range.clone(), Access::Read)
            }
            None => None,
        };
        let started = match source {
            Some(source) => self.start(
                rank,
                source,
                target,
                0..ask.range.len(),
                OperationKind::Put(ask.clone(), source),
            )?,
            None => false,
        };
        if !started {
            self.protocol.put_as_fragments(
                rank,
                ask.clone(),
                Via { module, order: Order::NO_ORDER },
            );
        }
        Ok(())
    }

    pub(super) fn get(
        &mut self,
        rank: Rank,
        receive: Id,
        remote: Registration,
    ) -> Result<(), Stalled> {
        let Some((buffer, range)) =
            self.protocol.inbound.get(receive).and_then(|it| it.destination())
        else {
            return Ok(());
        };
        match register(
            &mut self.transports,
            remote.module,
            buffer,
            range.clone(),
            Access::ReadWrite,
        ) {
            Some(local)
                if self.start(
                    rank,
                    local,
                    remote,
                    0..range.len(),
                    OperationKind::Get { receive },
                )? =>
            {
                self.protocol.inbound[receive].pieces.push(Piece { range, local });
            }
            _ => self.protocol.ask_for_fragments(receive, range, false),
        }
        Ok(())
    }

    /// Starts a put or a get of a `range` of `remote`; false if it cannot be done. Unless it
    /// starts, `local` is revoked.
    pub(super) fn start(
        &mut self,
        rank: Rank,
        local: Registration,
        remote: Registration,
        range: Range<usize>,
        kind: OperationKind,
    ) -> Result<bool, Stalled> {
        let is_put = matches!(kind, OperationKind::Put(..) | OperationKind::RemotePut(_));
        let via = Via { module: local.module, order: Order::NO_ORDER };
        let token = self.protocol.operations.insert(Operation { peer: rank, via, kind });
        let transfer = Transfer {
            local: local.key,
            local_offset: 0,
            remote: remote.key,
            remote_offset: range.start,
            len: range.len(),
            token: token.0,
        };
        let btl = &mut self.transports[usize::from(local.module)].btl;
        let mut descriptor =
            Descriptor { may_decline: true, ..Descriptor::new(rank, Priority::Bulk) };
        let started = if is_put {
            btl.put(&mut descriptor, &transfer)
        } else {
            btl.get(&mut descriptor, &transfer)
        };
        let Err(refusal) = started else {
            self.protocol.operations[token].via.order = descriptor.order;
            (self.unflushed, self.protocol.peers.unsettled) = (true, true);
            return Ok(true);
        };
        btl.deregister(local.key);
        self.protocol.operations.remove(token);
        if matches!(refusal, Refusal::Busy | Refusal::NotConnected) {
            Err(Stalled)
        } else {
            Ok(false)
        }
    }
}
