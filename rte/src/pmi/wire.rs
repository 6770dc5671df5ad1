//! A PMI-1 message: one line of blank-separated `key=value` words.

use std::io::{self, BufRead, Read};
use std::str::FromStr;

/// The longest line that either side takes, in bytes.
pub const MAX_LINE: usize = 64 * 1024;

#[derive(Clone, Copy)]
pub struct Message<'a>(pub &'a str);

impl<'a> Message<'a> {
    pub fn get(self, key: &str) -> Option<&'a str> {
        self.0.split_ascii_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn parse<T: FromStr>(self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    /// A value sent in hex, since a plain one ends at its first blank.
    pub fn text(self, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy_owned(hex::decode(self.get(key)?).ok()?))
    }

    pub fn command(self) -> &'a str {
        self.get("cmd").unwrap_or_default()
    }

    pub fn succeeded(self) -> bool {
        matches!(self.get("rc"), None | Some("0"))
    }
}

/// Waits for the next line. The end of the stream and a line over [`MAX_LINE`] are errors.
pub fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.take(MAX_LINE as u64).read_line(&mut line)?;
    match line.len() {
        _ if line.ends_with('\n') => Ok(line),
        MAX_LINE => Err(io::Error::new(io::ErrorKind::InvalidData, "a line is too long")),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
