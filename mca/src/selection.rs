//! The type of a framework's own parameter, which chooses among its components.

use crate::Value;

/// Which components to use: `a,b` for those alone, `^a,b` for all others, nothing for all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    Only(Vec<String>),
    Except(Vec<String>),
}

impl Selection {
    pub const ALL: Self = Self::Except(Vec::new());

    /// The names that were written, whether to include or to exclude them.
    pub fn names(&self) -> &[String] {
        let (Self::Only(names) | Self::Except(names)) = self;
        names
    }

    /// Whether the component that goes by `names` was asked for.
    pub fn demands(&self, names: &[&str]) -> bool {
        matches!(self, Self::Only(_)) && self.mentions(names)
    }

    /// Whether the component that goes by `names` may be used.
    pub fn allows(&self, names: &[&str]) -> bool {
        matches!(self, Self::Only(_)) == self.mentions(names)
    }

    fn mentions(&self, names: &[&str]) -> bool {
        self.names().iter().any(|name| names.contains(&name.as_str()))
    }
}

impl Value for Selection {
    fn parse(text: &str) -> Result<Self, String> {
        let list = text.strip_prefix('^').unwrap_or(text);
        if list.contains('^') {
            return Err("`^` goes only at the front, where it excludes the whole list".to_owned());
        }
        let names = Vec::parse(list)?;
        Ok(if list == text && !names.is_empty() { Self::Only(names) } else { Self::Except(names) })
    }

    fn show(&self) -> String {
        match self {
            Self::Except(names) if !names.is_empty() => format!("^{}", names.show()),
            Self::Only(names) | Self::Except(names) => names.show(),
        }
    }
}
