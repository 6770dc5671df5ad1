//! The report, as the page docs/parameters.md. It holds nothing that depends on the host.

use super::report::{Entry, Report};
use std::fmt::{self, Display, Formatter};

const PREFACE: &str = "# Parameters

`make docs` generates this page from the declarations in the code. [Settings](settings.md) says how
to set a parameter and how values are written. Levels 1 to 3 are for users, 4 to 6 for tuners and
7 to 9 for developers.";

pub struct Reference<'a>(pub &'a Report);

impl Display for Reference<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{PREFACE}")?;
        for entries in self.0.parameters.chunk_by(|a, b| a.owner() == b.owner()) {
            writeln!(f, "\n## {} {}\n", entries[0].framework, entries[0].component)?;
            writeln!(f, "| Name | Type | Default | Level | Meaning |\n|---|---|---|---|---|")?;
            entries.iter().try_for_each(|entry| write_row(f, entry))?;
        }
        Ok(())
    }
}

fn write_row(f: &mut Formatter<'_>, entry: &Entry) -> fmt::Result {
    let declaration = &entry.declaration;
    let meaning = [
        declaration.deprecated.then(|| "Deprecated.".to_owned()),
        Some(declaration.help.clone()),
        entry.valid_values().map(|valid| format!("Valid: {valid}.")),
        entry.synonyms().map(|names| format!("Synonyms: {names}.")),
    ];
    let cells = [
        format!("`{}`", declaration.name),
        entry.type_name.clone(),
        if entry.default.is_empty() { "empty".to_owned() } else { format!("`{}`", entry.default) },
        declaration.level.to_string(),
        meaning.into_iter().flatten().collect::<Vec<_>>().join(" "),
    ];
    writeln!(f, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}
