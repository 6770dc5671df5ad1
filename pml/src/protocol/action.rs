//! What the protocols ask the engine to do.

use crate::slots::Id;
use crate::wire::{Ask, Packet};
use std::ops::Range;
use weft_btl::{Key, Order, Rank};

/// A module's place in the engine's list. To one peer it is a rail.
pub(crate) type ModuleId = u8;

/// A key, and the module on which it is valid.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Registration {
    pub module: ModuleId,
    pub key: Key,
}

/// Binds a packet to a rail and to a queue of it. If the rail fails first, the packet is dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Via {
    pub module: ModuleId,
    pub order: Order,
}

/// Work for one peer, which waits in a queue until a transport takes it.
#[derive(Debug)]
pub(crate) enum Action {
    Send(Packet, Option<Via>),
    /// Send a range of an outbound message as fragments.
    Data {
        send: Id,
        receive: Id,
        range: Range<usize>,
    },
    /// Register a range of an inbound message, and ask for it to be put.
    AskPut(Ask),
    /// Register a range of an outbound message, and put it.
    Put(Ask, Registration),
    /// Register all of an inbound message, and get it.
    Get {
        receive: Id,
        remote: Registration,
    },
}

/// Work that no transport can refuse.
#[derive(Debug)]
pub(crate) enum Chore {
    /// Find the rails to a peer.
    Connect(Rank),
    /// Poll this module from now on.
    Activate(ModuleId),
    Disconnect(ModuleId, Rank),
    Deregister(Registration),
    /// Tell the user that traffic has moved off a rail.
    Warn(ModuleId, Rank),
    /// Tell the user that messages for this handler are being refused.
    WarnOfHold(u32),
}
