//! The point-to-point messaging layer: matching, protocols, flow control and progress.
//!
//! It is three layers, each of which knows only the one before:
//! - `protocol` takes events and queues actions. It does no I/O and reads no clock.
//! - [`Engine`] feeds it from the transports and carries out its actions. It never blocks.
//! - [`Pml`] shares an engine among threads, waits, and runs the helper thread.

mod engine;
mod envelope;
mod inspection;
mod matcher;
mod outline;
mod params;
mod progress;
mod protocol;
mod region;
mod remote;
mod request;
mod slots;
mod wire;

pub use engine::{Directory, Engine, Module, Setup};
pub use envelope::{ANY_SOURCE, ANY_TAG, Envelope, Outcome, Pattern, SendMode, Status};
pub use inspection::{Delivery, Doze, Observer, Pending, PendingKind, Standstill, Traffic};
pub use outline::out_of_line;
pub use params::{PmlParams, ProgressMode};
pub use progress::{
    Bed, Caller, Critical, Guard, HELPER_THREAD, Hook, Pml, is_in_handler, with_signals_blocked,
};
pub use protocol::{Claimant, Tentative};
pub use region::Memory;
pub use remote::{
    Atomic, Fault, HOLD_LIMIT, Handler, LONGEST_HEADER, LONGEST_SHORT, Landing, PAYLOADS, Place,
    Remote, Signal, region_name,
};
pub use request::{Message, Request, Stale};
pub use weft_btl::{Rank, Span, Sweep};
