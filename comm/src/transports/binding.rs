//! `opal_paffinity_alone`: a core for each rank.

use super::{CoreParams, Error};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use weft_mca::Settings;

/// Binds this thread, and so those that it starts later, to a core, if the settings ask for that.
///
/// A host's ranks take the allowed cores in turn, and share them if there are too few.
pub fn bind(settings: &Settings, local_rank: u32) -> Result<(), Error> {
    if !CoreParams::read(settings)?.paffinity_alone {
        return Ok(());
    }
    let bound = sched_getaffinity(None).and_then(|allowed| {
        let cores = cores(&allowed);
        sched_setaffinity(None, &cores[local_rank as usize % cores.len()].1)
    });
    bound.map_err(|cause| Error::System {
        action: "bind to a core, as opal_paffinity_alone asks".to_owned(),
        cause: cause.into(),
    })
}

/// The allowed CPUs, grouped by the kernel's list of the hardware threads that share their core.
fn cores(allowed: &CpuSet) -> Vec<(String, CpuSet)> {
    let mut cores: Vec<(String, CpuSet)> = Vec::new();
    for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)) {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        let siblings = std::fs::read_to_string(path).unwrap_or_else(|_| cpu.to_string());
        let index = cores.iter().position(|(other, _)| *other == siblings).unwrap_or_else(|| {
            cores.push((siblings, CpuSet::new()));
            cores.len() - 1
        });
        cores[index].1.set(cpu);
    }
    cores
}
