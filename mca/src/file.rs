//! Reads a parameter file, in either syntax.

mod conf;
mod toml;

pub use conf::line as conf_line;

use crate::origin::abridged;
use crate::{Error, Origin, Setting, Source};
use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;

/// One statement in a file.
#[derive(Debug, PartialEq, Eq)]
enum Entry {
    Set { name: String, value: String, line: usize },
    Export(Export),
}

/// A variable for the ranks: `NAME=VALUE`, or `NAME` to pass on the launcher's own value.
#[derive(Debug, PartialEq, Eq)]
pub struct Export {
    pub name: String,
    pub value: Option<String>,
}

impl Export {
    pub fn new(text: &str) -> Self {
        match text.split_once('=') {
            Some((name, value)) => Self { name: name.to_owned(), value: Some(value.to_owned()) },
            None => Self { name: text.to_owned(), value: None },
        }
    }
}

/// The line that a parser stopped at, and what it expected there.
#[derive(Debug, PartialEq, Eq)]
struct Mistake {
    line: usize,
    reason: String,
}

#[derive(Default)]
pub struct Contents {
    pub settings: Vec<Setting>,
    pub exports: Vec<Export>,
}

/// The text of a configuration file of at most 1 MiB, in UTF-8 or as its byte-order mark says.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let refuse = |reason: String| Error::Unreadable { path: path.display().to_string(), reason };
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(error.to_string()))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refuse("it is over 1 MiB, the limit for a configuration file".to_owned()));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub fn read(path: &Path, source: Source) -> Result<Contents, Error> {
    let text = read_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
    let is_toml = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"));
    let path = path.display().to_string();
    let entries = if is_toml { toml::parse(&text) } else { conf::parse(&text) }
        .map_err(|Mistake { line, reason }| Error::Syntax { path: path.clone(), line, reason })?;

    let mut contents = Contents::default();
    for entry in entries {
        match entry {
            Entry::Export(export) => contents.exports.push(export),
            Entry::Set { name, value, line } => contents.settings.push(Setting {
                value: value.trim().to_owned(),
                origin: Origin { source, name, file: Some((path.clone(), line)) },
            }),
        }
    }
    keep_last_of_each_name(&mut contents.settings);
    Ok(contents)
}

fn keep_last_of_each_name(settings: &mut Vec<Setting>) {
    let mut seen = HashSet::new();
    settings.reverse();
    settings.retain(|setting| seen.insert(setting.name().to_owned()));
    settings.reverse();
}

/// The start of `text`, made safe to print.
fn excerpt(text: &str) -> String {
    format!("{:?}", abridged(text))
}
