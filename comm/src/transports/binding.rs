//! `opal_paffinity_alone`: a core for each rank.

use super::{CoreParams, Error};
use rustix::thread::sched_setaffinity;
use weft_mca::Settings;
use weft_rte::{CpuList, Unit};

/// Binds this thread, and so those that it starts later, to a core, if the settings ask for that.
///
/// A host's ranks take the allowed cores in turn, and share them if there are too few.
pub fn bind(settings: &Settings, local_rank: u32) -> Result<(), Error> {
    if !CoreParams::read(settings)?.paffinity_alone {
        return Ok(());
    }
    let cores = CpuList::allowed().grouped(|cpu| Unit::Core.label(cpu));
    let core = cores.iter().cycle().nth(local_rank as usize).map(CpuList::to_set);
    sched_setaffinity(None, &core.unwrap_or_default()).map_err(|cause| Error::System {
        action: "bind to a core, as opal_paffinity_alone asks".to_owned(),
        cause: cause.into(),
    })
}
