//! What a job says about its settings as it starts.

use super::params::Shown;
use super::{Catalogue, CoreParams, Error};
use std::io::Write;
use std::path::Path;
use weft_btl::Job;
use weft_mca::{Parameter, Settings, Source};

/// Refuses any invalid setting, and prints each warning that a launcher has not printed already.
pub fn check(settings: &Settings) -> Result<(), Error> {
    if settings.iter().next().is_none() {
        return Ok(());
    }
    for warning in Catalogue::sufficient(settings)?.audit()?.warnings {
        if !settings.launcher_saw(&warning.setting) {
            say(&format!("weft: warning: {warning}\n"));
        }
    }
    Ok(())
}

/// Starts a rank's log. Rank 0 also checks the settings and shows them, for the whole job.
pub fn configure(settings: &Settings, job: &Job) -> Result<(), Error> {
    let (core, rank) = (CoreParams::read(settings)?, job.rank);
    if let Some(level) = core.base_verbose.level() {
        weft_mca::log_lines(level, move |_, line| say(&format!("weft: rank {rank}: {line}\n")));
    }
    if rank == 0 {
        check(settings)?;
        show(&core, settings)?;
    }
    Ok(())
}

fn show(core: &CoreParams, settings: &Settings) -> Result<(), Error> {
    let to_file = !core.show_file.is_empty();
    let sources = if core.show.is_empty() && to_file { &[Shown::All] } else { &core.show[..] };
    if sources.is_empty() {
        return Ok(());
    }
    let mut parameters = Catalogue::whole(settings)?.parameters;
    parameters.retain(|p| sources.contains(&Shown::All) || sources.contains(&kind_of_source(p)));
    if !to_file {
        let line = |p: &Parameter| {
            format!("weft: {}={} ({})\n", p.declaration.name, p.value.escape_debug(), p.source())
        };
        say(&parameters.iter().map(line).collect::<String>());
        return Ok(());
    }
    let path = settings.locate(Path::new(&core.show_file));
    std::fs::write(&path, parameters.iter().map(file_line).collect::<String>()).map_err(|cause| {
        Error::System {
            action: format!("write mpi_show_mca_params_file {}", path.display()),
            cause,
        }
    })
}

fn kind_of_source(parameter: &Parameter) -> Shown {
    match parameter.setting.as_ref().map(|setting| &setting.origin) {
        None => Shown::Default,
        Some(origin) if origin.file.is_some() => Shown::File,
        Some(origin) if origin.source == Source::Api => Shown::Api,
        Some(_) => Shown::Environment,
    }
}

/// A default is commented out, since setting a value is not the same as leaving it alone. So is
/// the request for this file, which would otherwise rewrite it on every use.
fn file_line(parameter: &Parameter) -> String {
    let name = &parameter.declaration.name;
    let inert = parameter.setting.is_none() || name.starts_with("mpi_show_mca_params");
    let (mark, line) = (if inert { "# " } else { "" }, weft_mca::conf_line(name, &parameter.value));
    format!("{mark}{line}  # {}\n", parameter.source().escape_debug())
}

/// One write, so that the lines of different ranks never mix.
fn say(text: &str) {
    std::io::stderr().write_all(text.as_bytes()).ok();
}
