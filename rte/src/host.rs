//! What the kernel knows of this host, and what a rank asks of it at start-up.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use rustix::process::{PTracer, Pid};
use rustix::rand::{GetRandomFlags, getrandom};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::{CpuList, Error, Result};

pub type HostId = [u8; 16];

/// Equal for two processes exactly when they share a running kernel and a network namespace.
pub fn id() -> Result<HostId> {
    const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
    const NAMESPACE: &str = "/proc/thread-self/ns/net";
    let boot = fs::read_to_string(BOOT_ID)
        .and_then(|text| {
            u128::from_str_radix(&text.trim().replace('-', ""), 16).map_err(io::Error::other)
        })
        .map_err(|source| Error::Host { what: BOOT_ID, source })?;
    let namespace =
        fs::metadata(NAMESPACE).map_err(|source| Error::Host { what: NAMESPACE, source })?;
    // The boot id is random, so no other host's differs from ours by just this.
    Ok((boot ^ u128::from(namespace.ino())).to_le_bytes())
}

/// The host's own name for itself, found with no resolver.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn new_secret() -> Result<[u8; 32]> {
    let mut secret = [0; 32];
    // The kernel never cuts a request of this size short.
    getrandom(&mut secret, GetRandomFlags::empty())
        .map_err(|errno| Error::Host { what: "random bytes", source: errno.into() })?;
    Ok(secret)
}

/// Where Yama restricts copies between processes, admits the launcher's descendants and no others.
pub fn admit_descendants_of(launcher: u32) {
    if let Some(launcher) = Pid::from_raw(launcher as i32) {
        // This fails where there is no Yama, and so nothing to lift.
        let _ = rustix::process::set_ptracer(PTracer::ProcessID(launcher));
    }
}

/// Moves this thread to the allowed CPU numbered `turn`, counting round, and leaves it free to go.
///
/// The kernel wakes ranks near the launcher that answered them, and takes milliseconds to part two
/// that then spin on one core.
pub fn move_to_cpu(turn: usize) {
    let Ok(allowed) = sched_getaffinity(None) else { return };
    let cpu = CpuList::of(&allowed).iter().cycle().nth(turn);
    if let Some(cpu) = cpu.filter(|&cpu| cpu != sched_getcpu()) {
        let mut target = CpuSet::new();
        target.set(cpu);
        let _ = sched_setaffinity(None, &target).and_then(|()| sched_setaffinity(None, &allowed));
    }
}
