//! What a transport is told about the job when it is opened.

/// A process's number in the whole job.
pub type Rank = u32;

/// This process's place in its job.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Job {
    pub rank: Rank,
    pub size: u32,
    /// How many ranks share this host. When it equals `size`, no outside address may be opened.
    pub local_size: u32,
    /// Equal for two ranks exactly when they share a kernel and a network namespace.
    pub host: [u8; 16],
    /// Known to the job's ranks alone. A connection proves it before its data is used.
    pub secret: [u8; 32],
}
