//! The report, in the line format of `ompi_info --parsable`.

use super::one_line;
use super::report::{Entry, Report, Summary, Transport};
use std::fmt::{self, Display, Formatter};

pub struct Parsable<'a>(pub &'a Report);

impl Display for Parsable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        report.summary.iter().try_for_each(|summary| write_summary(f, summary))?;
        report.transports.iter().try_for_each(|transport| write_transport(f, transport))?;
        for entry in &report.parameters {
            entry.declaration.names().try_for_each(|name| write_parameter(f, entry, name))?;
        }
        for remark in &report.passed_over {
            let mut lines = Lines::new(f, format!("mca:passed_over:{}", remark.setting.name()));
            lines.value(&remark.setting.value)?;
            lines.write("source", &remark.setting.origin)?;
            lines.write("reason", &remark.text)?;
        }
        Ok(())
    }
}

/// Writes lines that begin alike.
struct Lines<'a, 'b> {
    f: &'a mut Formatter<'b>,
    stem: String,
}

impl<'a, 'b> Lines<'a, 'b> {
    fn new(f: &'a mut Formatter<'b>, stem: String) -> Self {
        Self { f, stem }
    }

    fn write(&mut self, field: &str, text: impl Display) -> fmt::Result {
        writeln!(self.f, "{}", one_line(&format!("{}:{field}:{text}", self.stem)))
    }

    fn value(&mut self, value: &str) -> fmt::Result {
        let quote = if value.contains(':') { "\"" } else { "" };
        self.write("value", format_args!("{quote}{value}{quote}"))
    }
}

fn write_summary(f: &mut Formatter<'_>, summary: &Summary) -> fmt::Result {
    writeln!(f, "package:Weft\nweft:version:full:{}", summary.version)?;
    let Some(prefix) = &summary.prefix else { return Ok(()) };
    let folders = [
        ("prefix", ""),
        ("bindir", "/bin"),
        ("libdir", "/lib"),
        ("incdir", "/include"),
        ("pkglibdir", "/lib/weft"),
        ("sysconfdir", "/etc"),
    ];
    let mut lines = Lines::new(f, "path".to_owned());
    folders
        .iter()
        .try_for_each(|(name, folder)| lines.write(name, format_args!("{prefix}{folder}")))
}

fn write_transport(f: &mut Formatter<'_>, transport: &Transport) -> fmt::Result {
    let mut lines = Lines::new(f, format!("mca:btl:{}", transport.name));
    lines.write("usable", transport.usable)?;
    lines.write("selected", transport.selected)?;
    transport.reason.iter().try_for_each(|reason| lines.write("reason", reason))?;
    transport.plugin.iter().try_for_each(|path| lines.write("plugin", path))?;
    for device in &transport.devices {
        for fact in &device.facts {
            // A port is written `device:port`, which would shift every field after it.
            let name = device.name.replace(':', "/");
            let stem = format!("mca:btl:{}:device:{name}:{}", transport.name, fact.name);
            let mut lines = Lines::new(f, stem);
            lines.value(&fact.value)?;
            lines.write("source", &fact.source)?;
        }
    }
    Ok(())
}

/// Writes `entry` under `name`, which may be one of its synonyms.
fn write_parameter(f: &mut Formatter<'_>, entry: &Entry, name: &str) -> fmt::Result {
    let Entry { framework, component, declaration, .. } = entry;
    let synonym = declaration.synonyms.iter().find(|synonym| synonym.name == name);
    let deprecated = declaration.deprecated || synonym.is_some_and(|synonym| synonym.deprecated);
    let mut lines = Lines::new(f, format!("mca:{framework}:{component}:param:{name}"));
    lines.value(&entry.value)?;
    match &entry.origin {
        Some(origin) if origin.source.variable_prefix().is_some() => {
            lines.write("source", "environment")?
        }
        _ => lines.write("source", &entry.source)?,
    }
    lines.write("status", "read-only")?;
    lines.write("level", declaration.level)?;
    lines.write("help", &declaration.help)?;
    for (number, member) in &entry.choices {
        lines.write("enumerator:value", format_args!("{number}:{member}"))?;
    }
    lines.write("deprecated", if deprecated { "yes" } else { "no" })?;
    lines.write("type", &entry.type_name)?;
    if synonym.is_some() {
        lines.write("synonym_of:name", &declaration.name)?;
    } else {
        declaration.names().skip(1).try_for_each(|other| lines.write("synonym:name", other))?;
    }
    lines.write("disabled", false)
}
