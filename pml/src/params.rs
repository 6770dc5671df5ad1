//! The messaging layer's parameters.

use weft_mca::ByteSize;

weft_mca::enumeration! {
    /// Whether transfers go on between calls.
    pub enum ProgressMode {
        /// Nothing moves outside calls.
        Polling = 0 => "polling",
        /// A sleeping helper thread finishes transfers while the program computes.
        Interrupt = 1 => "interrupt",
    }
}

weft_mca::params! {
    pub struct PmlParams in "pml_ob1" {
        /// With `interrupt`, a sleeping helper thread finishes transfers while the program
        /// computes. With `polling`, nothing moves outside calls. A program's own request wins.
        #[mca(level = 2)]
        progress_mode: ProgressMode = ProgressMode::Interrupt,
        /// Most memory that a rank spends on messages whose receives are not yet posted. Senders
        /// that would exceed it wait. Give every rank the same value.
        #[mca(level = 3)]
        unexpected_budget: ByteSize = ByteSize::mib(64),
        /// Make every point-to-point send wait for its receive, which shows up at any size a program
        /// that counts on buffering.
        #[mca(level = 2)]
        synchronous_sends: bool = false,
        /// Pieces of one long message that may be in flight by RDMA on each rail.
        #[mca(level = 5, range = 1..=64)]
        recv_pipeline_depth: usize = 4,
        /// Give up the core on every idle turn of a wait. Left unset, a rank does so whenever it
        /// finds that something else wants the core.
        #[mca(level = 5, name = "mpi_yield_when_idle")]
        yield_when_idle: Option<bool> = None,
    }
}
