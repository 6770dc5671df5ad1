//! What is said of a parameter where it is declared.

use serde::{Deserialize, Serialize};
use std::ops::{Bound, RangeBounds};

/// A parameter's names, help and limits. [`params!`](crate::params) builds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declaration {
    pub name: String,
    pub help: String,
    pub level: u8,
    pub minimum: Option<i128>,
    pub maximum: Option<i128>,
    pub synonyms: Vec<Synonym>,
    pub deprecated: bool,
}

/// Another name for the same value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Synonym {
    pub name: String,
    pub deprecated: bool,
}

impl Declaration {
    /// Declares `field` under the first of `prefixes`, with a synonym under each of the others.
    pub fn new(prefixes: &[&str], field: &str, help: &str) -> Self {
        let (prefix, aliases) = prefixes.split_first().expect("`params!` demands a prefix");
        let named = |prefix: &str| [prefix, field].join("_");
        let synonym = |prefix: &&str| Synonym { name: named(prefix), deprecated: false };
        Self {
            name: named(prefix),
            help: help.trim().to_owned(),
            level: 4,
            minimum: None,
            maximum: None,
            synonyms: aliases.iter().map(synonym).collect(),
            deprecated: false,
        }
    }

    /// Replaces the full name, for one that is not of the form `prefix_field`.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Who it is for: 1 to 3 users, 4 to 6 tuners, 7 to 9 developers. The default is 4.
    pub fn level(self, level: u8) -> Self {
        assert!((1..=9).contains(&level), "the level of {} must be 1 to 9", self.name);
        Self { level, ..self }
    }

    /// The valid values of a number or a size.
    pub fn range(self, range: impl RangeBounds<i128>) -> Self {
        let inclusive = |bound: Bound<&i128>, inward: i128| match bound {
            Bound::Included(&value) => Some(value),
            Bound::Excluded(&value) => Some(value + inward),
            Bound::Unbounded => None,
        };
        let (minimum, maximum) =
            (inclusive(range.start_bound(), 1), inclusive(range.end_bound(), -1));
        Self { minimum, maximum, ..self }
    }

    /// Adds another full name.
    pub fn synonym(mut self, name: &str) -> Self {
        self.synonyms.push(Synonym { name: name.to_owned(), deprecated: false });
        self
    }

    /// Adds another full name, whose use earns a warning.
    pub fn deprecated_synonym(mut self, name: &str) -> Self {
        self.synonyms.push(Synonym { name: name.to_owned(), deprecated: true });
        self
    }

    /// Makes every use of the parameter earn a warning.
    pub fn deprecated(self) -> Self {
        Self { deprecated: true, ..self }
    }

    /// The main name, then the synonyms.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let synonyms = self.synonyms.iter().map(|synonym| synonym.name.as_str());
        std::iter::once(self.name.as_str()).chain(synonyms)
    }

    /// Whether a setting called `name` is meant for this parameter.
    pub fn answers_to(&self, name: &str) -> bool {
        let short = short_name(name);
        self.names().any(|own| own == name || own == short)
    }

    /// The range in words, if there is one.
    pub fn limits(&self) -> Option<String> {
        match (self.minimum, self.maximum) {
            (Some(minimum), Some(maximum)) => Some(format!("{minimum} to {maximum}")),
            (Some(minimum), None) => Some(format!("at least {minimum}")),
            (None, Some(maximum)) => Some(format!("at most {maximum}")),
            (None, None) => None,
        }
    }

    pub(crate) fn admits(&self, number: i128) -> bool {
        self.minimum.is_none_or(|minimum| minimum <= number)
            && self.maximum.is_none_or(|maximum| number <= maximum)
    }
}

/// Drops the project that Open MPI's long names begin with, as in `opal_btl_tcp_links`.
pub(crate) fn short_name(name: &str) -> &str {
    name.strip_prefix("opal_").or_else(|| name.strip_prefix("ompi_")).unwrap_or(name)
}
