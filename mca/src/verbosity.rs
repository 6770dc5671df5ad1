//! The type of `*_verbose` parameters, and a subscriber that turns `tracing` events into lines.

use crate::Value;
use std::fmt::{self, Write};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// How much to log, on Open MPI's scale of 0 to 100.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verbosity(pub i32);

impl Verbosity {
    /// The most detailed level that is logged.
    pub fn level(self) -> Option<Level> {
        match self.0 {
            ..=0 => None,
            1..10 => Some(Level::WARN),
            10..50 => Some(Level::INFO),
            50..100 => Some(Level::DEBUG),
            100.. => Some(Level::TRACE),
        }
    }
}

impl Value for Verbosity {
    const TYPE: &'static str = "int";
    const CHOICES: &'static [(i64, &'static str)] = &[
        (-1, "none"),
        (0, "error"),
        (10, "component"),
        (20, "warn"),
        (40, "info"),
        (60, "trace"),
        (80, "debug"),
        (100, "max"),
    ];

    fn parse(text: &str) -> Result<Self, String> {
        match Self::CHOICES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text)) {
            Some(&(number, _)) => Ok(Self(number as i32)),
            None => i32::parse(text).map(Self).map_err(|_| {
                "expected a number from 0 to 100, or a word such as info or max".into()
            }),
        }
    }

    fn show(&self) -> String {
        self.0.show()
    }
}

/// Hands each event up to `level` to `write`, as one line.
///
/// A program that has a `tracing` subscriber of its own keeps it, and gets the events there.
pub fn log_lines(level: Level, write: impl Fn(Level, &str) + Send + Sync + 'static) {
    tracing::subscriber::set_global_default(Lines { level, write }).ok();
}

struct Lines<W> {
    level: Level,
    write: W,
}

impl<W: Fn(Level, &str) + 'static> Subscriber for Lines<W> {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= self.level
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level.into())
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            match field.name() {
                "message" => write!(line, "{value:?} "),
                name => write!(line, "{name}={value:?} "),
            }
            .ok();
        });
        (self.write)(*event.metadata().level(), line.trim_end());
    }

    // No span is ever enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
