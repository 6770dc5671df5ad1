//! The transport for InfiniBand, RoCE and iWARP, on libibverbs and librdmacm.
//!
//! There is one module for each active port. A module has a link to each peer that it talks to,
//! and a link has one lane, which is a reliable queue pair, for each receive queue. A lane's index
//! is its order tag.

mod address;
mod alarm;
mod buffers;
mod config;
mod connect;
mod describe;
mod link;
mod memlock;
mod module;
mod ports;
mod registry;
mod shared;
mod verbs;
mod wire;

pub use config::OpenibParams;

use config::Config;
use memlock::Memlock;
use module::Module;
use ports::{Port, Unused};
use weft_btl::{Btl, Component, Device, Job, Unusable};
use weft_mca::Settings;

/// The `openib` component.
pub struct Openib;

weft_btl::export_plugin!(Openib);

impl Component for Openib {
    const NAME: &'static str = "openib";
    type Params = OpenibParams;

    fn open(job: &Job, settings: &Settings) -> Result<Vec<Box<dyn Btl>>, Unusable> {
        let config = Config::read(settings)?;
        if job.local_size == job.size && !config.is_asked_for() {
            return Err(Unusable::Absent("all ranks are on this host".to_owned()));
        }
        let (mut ports, mut unused) = (Vec::new(), Vec::new());
        for found in ports::survey(&config) {
            found.map_or_else(|port| unused.push(port), |port| ports.push(port));
        }
        ports.truncate(config.params.max_btls.unwrap_or(usize::MAX));
        let mut modules = open_ports(job, &config, ports, &mut unused)?;
        if modules.is_empty() {
            return Err(Unusable::Absent(explain_absence(&unused)));
        }
        unused.iter().for_each(|port| tracing::info!("{} is unused: {}", port.name, port.why));
        Module::introduce(&mut modules);
        Ok(modules.into_iter().map(|module| Box::new(module) as _).collect())
    }

    fn check(settings: &Settings) -> Result<(), Unusable> {
        Config::read(settings).map(drop)
    }

    fn devices(settings: &Settings) -> Result<Vec<Device>, Unusable> {
        Ok(ports::survey(&Config::read(settings)?).into_iter().map(describe::describe).collect())
    }
}

/// A module for each of `ports` that can have one. The others join `unused`.
fn open_ports(
    job: &Job,
    config: &Config<'_>,
    ports: Vec<Port>,
    unused: &mut Vec<Unused>,
) -> Result<Vec<Module>, Unusable> {
    let (params, mut modules) = (&config.params, Vec::new());
    if ports.is_empty() {
        return Ok(modules);
    }
    protect_fork(params.want_fork_support)?;
    let memlock = Memlock::claim(ports.len());
    let mut shortage = None;
    for port in ports {
        let sized =
            port.check_queues().and_then(|()| params.send_size(&port.tuning.receive_queues.value));
        let (name, need) = (port.name(), Module::initial_need(&port));
        match Module::open(job, params, port, memlock, sized.map_err(Unusable::Misconfigured)?) {
            Ok(module) => modules.push(module),
            Err(error) => {
                let why = memlock.explain(&error, need);
                if memlock.is_cause_of(&error) {
                    shortage.get_or_insert_with(|| format!("not using {name}: {why}"));
                }
                unused.push(Unused { name, why });
            }
        }
    }
    // A job that is about to stop for this says so itself. Otherwise one rank in a host's worth does.
    let stops = modules.is_empty() && config.is_asked_for();
    if let Some(shortage) = shortage.filter(|_| !stops && job.rank.is_multiple_of(job.local_size)) {
        warn(&shortage);
    }
    Ok(modules)
}

fn protect_fork(wanted: Option<bool>) -> Result<(), Unusable> {
    match (wanted != Some(false)).then(verbs::protect_fork) {
        Some(Err(error)) if wanted == Some(true) => Err(Unusable::Misconfigured(format!(
            "btl_openib_want_fork_support is set, but memory was registered before Weft started \
             ({error}); set RDMAV_FORK_SAFE=1 in the environment"
        ))),
        _ => Ok(()),
    }
}

fn explain_absence(unused: &[Unused]) -> String {
    let (reasons, all) = (unused.iter(), verbs::Device::names());
    match (unused, &all[..]) {
        ([], []) => "this host has no RDMA device".to_owned(),
        ([], _) => format!(
            "btl_openib_if_include or _if_exclude leaves none of this host's devices: {}",
            all.join(", ")
        ),
        _ => reasons
            .map(|port| format!("{}: {}", port.name, port.why))
            .collect::<Vec<_>>()
            .join("; "),
    }
}

/// Tells the user of a fallback that costs speed, whatever the verbosity.
fn warn(message: &str) {
    use std::io::Write;
    // In one write, so that ranks' lines do not mix. There is nowhere to report a failure.
    let _ = std::io::stderr().write_all(format!("weft: openib: {message}\n").as_bytes());
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(4);
    proptest::test_runner::Config {
        cases: 1000,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
