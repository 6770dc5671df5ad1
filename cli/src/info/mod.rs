//! `weft info`: the transports that work here, and each parameter's value and source.

mod human;
mod parsable;
mod reference;
mod report;

use report::{Report, Scope};
use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use weft_comm::transports::{self, Catalogue};
use weft_mca::Settings;

const EXAMPLES: &str = "Examples:
  weft info                            which transports work here, and why the others do not
  weft info --param btl tcp --level 9  the parameters of the tcp transport
  weft info --changed                  what differs from the defaults, and where it was set";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show everything, at level 9
    #[arg(short, long)]
    all: bool,
    /// Show a component's parameters; either word may be `all`
    #[arg(long, alias = "params", num_args = 2, value_names = ["FRAMEWORK", "COMPONENT"])]
    param: Vec<String>,
    /// Show parameters up to this level: 1-3 for users, 4-6 for tuners, 7-9 for developers
    #[arg(short, long, value_parser = clap::value_parser!(u8).range(1..=9))]
    level: Option<u8>,
    /// Show only what differs from the default, and the settings that were passed over
    #[arg(long)]
    changed: bool,
    /// Print `ompi_info`'s colon-separated lines
    #[arg(long, alias = "parseable", group = "format")]
    parsable: bool,
    /// Print JSON; with no other flag, of everything
    #[arg(long, group = "format")]
    json: bool,
    /// Print for people to read (the default)
    #[arg(long, group = "format")]
    pretty_print: bool,
    /// Print the parameter reference, in Markdown
    #[arg(long, group = "format")]
    markdown: bool,
    /// Set a parameter, as `weft run` would
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    mca: Vec<String>,
    /// Read these files, as `weft run` would
    #[arg(long, value_name = "FILES")]
    tune: Vec<String>,
}

pub fn run(args: Args) -> Result<(), Box<dyn Error>> {
    let settings = Settings::for_launch(pairs(&args.mca), args.tune.clone())?;
    transports::check(&settings)?;
    let report = Report::new(&Catalogue::whole(&settings)?, &settings, &args.scope())?;
    let printed = if args.json {
        print(serde_json::to_string_pretty(&report)? + "\n")
    } else if args.parsable {
        print(parsable::Parsable(&report))
    } else if args.markdown {
        print(reference::Reference(&report))
    } else {
        print(human::Human(&report))
    };
    match printed {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        printed => Ok(printed?),
    }
}

/// The transports that work on this host, and that the settings allow.
pub fn usable_transports() -> Result<Vec<String>, Box<dyn Error>> {
    let settings = Settings::load()?;
    let scope = Scope { summary: true, components: Vec::new(), level: 0, changed: false };
    let transports = Report::new(&Catalogue::whole(&settings)?, &settings, &scope)?.transports;
    Ok(transports.into_iter().filter(|it| it.usable && it.selected).map(|it| it.name).collect())
}

impl Args {
    fn scope(&self) -> Scope {
        let narrowed = self.changed || !self.param.is_empty();
        let everything = self.all || self.markdown || self.json && !narrowed;
        let usual_level = if everything || self.changed { 9 } else { u8::from(narrowed) };
        Scope {
            summary: !narrowed,
            components: pairs(&self.param),
            level: self.level.unwrap_or(usual_level),
            changed: self.changed,
        }
    }
}

fn pairs(words: &[String]) -> Vec<(String, String)> {
    words.as_chunks().0.iter().map(|[first, second]| (first.clone(), second.clone())).collect()
}

fn print(text: impl Display) -> io::Result<()> {
    io::stdout().write_all(text.to_string().as_bytes())
}

/// `text` with its control characters escaped, so that it cannot pass for another line.
fn one_line(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
    text.chars().map(escape).collect()
}
