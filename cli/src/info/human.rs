//! The report, for people.

use super::one_line;
use super::report::{Entry, Report, Transport};
use std::fmt::{self, Display, Formatter};

pub struct Human<'a>(pub &'a Report);

impl Display for Human<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { summary, transports, parameters, above_level, passed_over } = self.0;
        if let Some(summary) = summary {
            writeln!(f, "Weft {}", summary.version)?;
            writeln!(f, "Prefix: {}", summary.prefix.as_deref().unwrap_or("none (not installed)"))?;
            writeln!(f, "Plugin interface: {}\n", summary.plugin_interface)?;
        }
        transports.iter().try_for_each(|transport| write_transport(f, transport))?;
        parameters.iter().try_for_each(|entry| write_parameter(f, entry))?;
        if *above_level > 0 {
            writeln!(f, "\n{above_level} parameter(s) not shown; add `--level 9` to see them.")?;
        } else if transports.is_empty() && parameters.is_empty() {
            writeln!(f, "Every parameter has its default value.")?;
        }
        if !passed_over.is_empty() {
            writeln!(f, "\nPassed over:")?;
        }
        passed_over.iter().try_for_each(|remark| writeln!(f, "    {remark}"))
    }
}

fn write_transport(f: &mut Formatter<'_>, transport: &Transport) -> fmt::Result {
    write!(f, "MCA btl {}: ", transport.name)?;
    match &transport.reason {
        Some(reason) => write!(f, "not usable: {reason}")?,
        None if transport.selected => write!(f, "usable")?,
        None => write!(f, "usable, but left out by the btl parameter")?,
    }
    match &transport.plugin {
        Some(path) => writeln!(f, " (plugin {path})")?,
        None => writeln!(f)?,
    }
    for device in &transport.devices {
        writeln!(f, "    {}", device.name)?;
        for fact in &device.facts {
            let source =
                if fact.source.is_empty() { String::new() } else { format!(" ({})", fact.source) };
            writeln!(f, "        {} = {}{source}", fact.name, one_line(&fact.value))?;
        }
    }
    Ok(())
}

/// The first line is laid out as `ompi_info`'s is.
fn write_parameter(f: &mut Formatter<'_>, entry: &Entry) -> fmt::Result {
    let Entry { framework, component, declaration, type_name, value, source, .. } = entry;
    let (name, level) = (&declaration.name, usize::from(declaration.level));
    let audience = ["user", "tuner", "dev"][(level - 1) / 3];
    let detail = ["basic", "detail", "all"][(level - 1) % 3];
    let deprecated = if declaration.deprecated { ", deprecated" } else { "" };
    let synonyms = entry.synonyms().map_or_default(|names| format!(", synonyms: {names}"));
    writeln!(
        f,
        "\nMCA {framework} {component}: parameter {name:?} (current value: {value:?}, data source: {}, \
         level: {level} {audience}/{detail}, type: {type_name}{deprecated}{synonyms})",
        one_line(source),
    )?;
    writeln!(f, "    {}", declaration.help)?;
    if let Some(valid) = entry.valid_values() {
        writeln!(f, "    Valid values: {valid}")?;
    }
    if let Some(origin) = &entry.origin {
        writeln!(f, "    Default: {:?}", entry.default)?;
        if origin.name != *name {
            writeln!(f, "    Set as: {}", origin.name)?;
        }
    }
    entry.beats.iter().try_for_each(|setting| writeln!(f, "    Beats: {setting}"))
}
