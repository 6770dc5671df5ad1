//! Open MPI's file syntax: `name = value` lines, and the `--mca` and `-x` lines of tune files.

use super::{Entry, Export, Mistake, excerpt};

pub fn parse(text: &str) -> Result<Vec<Entry>, Mistake> {
    let mut entries = Vec::new();
    let mut open_comment = None;
    for (text, line) in text.lines().zip(1..) {
        let parsed = match skip_comments(text, line, &mut open_comment) {
            "" => continue,
            flags if flags.starts_with('-') => parse_flags(flags, line),
            assignment => parse_assignment(assignment, line).map(|entry| vec![entry]),
        };
        entries.extend(parsed.map_err(|reason| Mistake { line, reason })?);
    }
    match open_comment {
        Some(line) => Err(Mistake { line, reason: "this `/*` has no `*/`".to_owned() }),
        None => Ok(entries),
    }
}

/// What follows the comments that a line begins with. `open` is where an unfinished `/*` was.
fn skip_comments<'a>(mut text: &'a str, line: usize, open: &mut Option<usize>) -> &'a str {
    loop {
        if open.is_some() {
            let Some((_, rest)) = text.split_once("*/") else { return "" };
            (text, *open) = (rest, None);
        }
        text = text.trim();
        let Some(rest) = text.strip_prefix("/*") else {
            return if is_line_comment(text) { "" } else { text };
        };
        (text, *open) = (rest, Some(line));
    }
}

fn is_line_comment(text: &str) -> bool {
    text.starts_with('#') || text.starts_with("//")
}

fn parse_assignment(text: &str, line: usize) -> Result<Entry, String> {
    let Some((name, value)) = text.split_once('=') else {
        let hint =
            if text.starts_with('[') { "; a TOML file's name must end in .toml" } else { "" };
        return Err(format!("expected `name = value`, not {}{hint}", excerpt(text)));
    };
    Ok(Entry::Set { name: checked_name(name.trim())?, value: parse_value(value)?.to_owned(), line })
}

fn checked_name(name: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if name.is_empty() || !name.chars().all(allowed) {
        return Err(format!("expected a name of letters, digits and `_`, not {}", excerpt(name)));
    }
    Ok(name.to_owned())
}

/// The value without its quotes, or the comment after it.
fn parse_value(text: &str) -> Result<&str, String> {
    let mut characters = text.trim_start().chars();
    let closing = match characters.next() {
        Some(quote @ ('"' | '\'')) => quote,
        Some('“') => '”',
        Some('‘') => '’',
        _ => return Ok(before_comment(text)),
    };
    let (value, rest) = (characters.as_str().split_once(closing))
        .ok_or_else(|| format!("the value has no closing {closing}"))?;
    match before_comment(rest) {
        rest if rest.is_empty() || is_line_comment(rest) => Ok(value),
        rest => Err(format!("expected nothing after the closing quote, not {}", excerpt(rest))),
    }
}

/// A comment after a value follows a blank, so `/data/run#2` stays whole.
fn before_comment(text: &str) -> &str {
    let is_comment = |rest: &str| {
        is_line_comment(rest) || rest.starts_with("/*") && text.trim_end().ends_with("*/")
    };
    let mut blanks = text.match_indices(char::is_whitespace);
    let comment = blanks.find(|(at, blank)| is_comment(&text[at + blank.len()..]));
    comment.map_or(text, |(at, _)| &text[..at]).trim()
}

fn parse_flags(text: &str, line: usize) -> Result<Vec<Entry>, String> {
    let mut words = shlex::split(text).ok_or("a quote or a backslash is left open")?.into_iter();
    let mut entries = Vec::new();
    while let Some(flag) = words.next() {
        let mut next = |what| words.next().ok_or_else(|| format!("{flag} lacks its {what}"));
        entries.push(match flag.trim_start_matches('-') {
            "mca" | "gmca" => {
                Entry::Set { name: checked_name(&next("name")?)?, value: next("value")?, line }
            }
            "x" => parse_export(&next("variable")?)?,
            _ => return Err(format!("expected --mca or -x, not {}", excerpt(&flag))),
        });
    }
    Ok(entries)
}

fn parse_export(word: &str) -> Result<Entry, String> {
    let export = Export::new(word);
    checked_name(&export.name)?;
    Ok(Entry::Export(export))
}

/// A line of a parameter file that sets `name` to `value`, with any line breaks made blanks.
pub fn line(name: &str, value: &str) -> String {
    let value = value.replace(['\n', '\r', '\0'], " ");
    if value.contains('"') {
        format!("--mca {name} {}", shlex::try_quote(&value).expect("it has no NUL"))
    } else {
        format!("{name} = \"{value}\"")
    }
}
