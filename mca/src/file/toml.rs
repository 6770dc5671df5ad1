//! TOML files, where the path to a key, joined by `_`, is the parameter's name.

use super::{Entry, Mistake, excerpt};
use toml::de::{DeTable, DeValue};

/// Longer names are refused, since every key of a table repeats the table's name.
const MAX_NAME: usize = 256;

pub fn parse(text: &str) -> Result<Vec<Entry>, Mistake> {
    let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_at = |offset| 1 + line_ends.partition_point(|&end| end < offset);
    let table = DeTable::parse(text).map_err(|error| {
        let line = line_at(error.span().unwrap_or_default().start);
        let written = excerpt(text.lines().nth(line - 1).unwrap_or_default());
        Mistake { line, reason: format!("{}, in {written}", error.message()) }
    })?;
    let mut entries = Vec::new();
    flatten(table.get_ref(), "", &line_at, &mut entries)?;
    Ok(entries)
}

fn flatten(
    table: &DeTable<'_>,
    prefix: &str,
    line_at: &impl Fn(usize) -> usize,
    entries: &mut Vec<Entry>,
) -> Result<(), Mistake> {
    for (key, value) in table {
        let (name, line) = (format!("{prefix}{}", key.get_ref()), line_at(key.span().start));
        let mistake = |reason: &str| Mistake { line, reason: reason.to_owned() };
        match value.get_ref() {
            _ if name.len() > MAX_NAME => return Err(mistake("this name is over 256 bytes long")),
            DeValue::Table(inner) => flatten(inner, &format!("{name}_"), line_at, entries)?,
            value => {
                let expected =
                    || mistake("expected a string, a number, a boolean or a list of them");
                entries.push(Entry::Set {
                    name,
                    value: as_text(value).ok_or_else(expected)?,
                    line,
                });
            }
        }
    }
    Ok(())
}

/// The value as a `.conf` file would spell it.
fn as_text(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Boolean(truth) => Some(truth.to_string()),
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        DeValue::Integer(number) => {
            Some(i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string())
        }
        DeValue::Array(items) => {
            let items: Option<Vec<_>> = items.iter().map(|item| as_text(item.get_ref())).collect();
            Some(items?.join(","))
        }
        DeValue::Datetime(_) | DeValue::Table(_) => None,
    }
}
