//! The types that a parameter can have, other than numbers.

use std::path::{Path, PathBuf};

/// A type that a parameter can have.
pub trait Value: Sized {
    /// The type's name as `ompi_info` would print it.
    const TYPE: &'static str = "string";
    /// The number and name of each member, for an enumeration or a set of flags.
    const CHOICES: &'static [(i64, &'static str)] = &[];

    /// Reads text that has no blanks at either end. The error says what would be valid.
    fn parse(text: &str) -> Result<Self, String>;

    /// Text that `parse` reads back as the same value.
    fn show(&self) -> String;

    /// What a declared range is compared with.
    fn number(&self) -> Option<i128> {
        None
    }
}

fn is_any_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

impl Value for bool {
    const TYPE: &'static str = "bool";
    const CHOICES: &'static [(i64, &'static str)] = &[(0, "false"), (1, "true")];

    fn parse(text: &str) -> Result<Self, String> {
        if is_any_of(text, &["true", "t", "yes", "y", "on", "enabled"]) {
            Ok(true)
        } else if is_any_of(text, &["false", "f", "no", "n", "off", "disabled"]) {
            Ok(false)
        } else {
            let number = text.parse::<i64>().map_err(|_| "expected true or false (or 1 or 0)")?;
            Ok(number != 0)
        }
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }

    fn show(&self) -> String {
        self.clone()
    }
}

/// `None` leaves the choice to the code, and is written `auto`, `-1` or as nothing.
impl<T: Value> Value for Option<T> {
    const TYPE: &'static str = T::TYPE;
    const CHOICES: &'static [(i64, &'static str)] = T::CHOICES;

    fn parse(text: &str) -> Result<Self, String> {
        if is_any_of(text, &["auto", "-1", ""]) {
            return Ok(None);
        }
        T::parse(text).map(Some).map_err(|reason| format!("{reason}, or auto"))
    }

    fn show(&self) -> String {
        self.as_ref().map_or_else(|| "auto".to_owned(), T::show)
    }

    fn number(&self) -> Option<i128> {
        self.as_ref()?.number()
    }
}

/// The items of a list, without the blanks around them. Empty items are dropped.
fn items<'a>(text: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    text.split(separators).map(str::trim).filter(|item| !item.is_empty())
}

/// A list, separated by commas.
impl<T: Value> Value for Vec<T> {
    const CHOICES: &'static [(i64, &'static str)] = T::CHOICES;

    fn parse(text: &str) -> Result<Self, String> {
        let parse = |item| T::parse(item).map_err(|reason| format!("at {item:?}, {reason}"));
        items(text, &[',']).map(parse).collect()
    }

    fn show(&self) -> String {
        self.iter().map(T::show).collect::<Vec<_>>().join(",")
    }
}

/// Paths, separated by colons or commas. A leading `~` is the home directory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PathList(pub Vec<PathBuf>);

impl Value for PathList {
    fn parse(text: &str) -> Result<Self, String> {
        let expand = |item| match Path::new(item).strip_prefix("~") {
            Ok(rest) => std::env::home_dir()
                .map(|home| home.join(rest))
                .ok_or_else(|| "there is no home directory for `~` to stand for".to_owned()),
            Err(_) => Ok(PathBuf::from(item)),
        };
        items(text, &[':', ',']).map(expand).collect::<Result<_, _>>().map(Self)
    }

    fn show(&self) -> String {
        self.0.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(":")
    }
}
