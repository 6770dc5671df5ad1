//! Brings `mpirun`'s grammar within clap's: long options with one dash, and programs joined by `:`.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, Args, Command, CommandFactory, FromArgMatches};

use super::options::{JobOptions, Options, ProgramOptions, seconds};

pub fn parse(words: &[OsString]) -> Result<(JobOptions, Vec<ProgramOptions>), clap::Error> {
    let mut job_grammar = JobOptions::augment_args(bare_grammar());
    let mut program_grammar = ProgramOptions::augment_args(bare_grammar());
    let (mut job_words, mut programs) = (Vec::new(), Vec::new());
    for mut segment in words.split(|word| word == ":") {
        let mut program_words = Vec::new();
        while segment.first().is_some_and(is_option) {
            if let Some(option) = take_option(&job_grammar, &mut segment) {
                job_words.extend(option);
            } else if let Some(option) = take_option(&program_grammar, &mut segment) {
                program_words.extend(option);
            } else {
                return Err(explain(&segment[0]));
            }
        }
        program_words.extend_from_slice(segment);
        programs.push(read(&mut program_grammar, program_words)?);
    }
    let mut job: JobOptions = read(&mut job_grammar, job_words)?;
    if let (None, Ok(text)) = (job.timeout, std::env::var("MPIEXEC_TIMEOUT")) {
        job.timeout = Some(seconds(&text).map_err(|reason| {
            clap::Error::raw(ErrorKind::InvalidValue, format!("MPIEXEC_TIMEOUT={text}: {reason}\n"))
        })?);
    }
    job.timeout = job.timeout.filter(|limit| !limit.is_zero());
    Ok((job, programs))
}

fn bare_grammar() -> Command {
    Command::new("weft run").no_binary_name(true)
}

fn read<T: FromArgMatches>(grammar: &mut Command, words: Vec<OsString>) -> Result<T, clap::Error> {
    T::from_arg_matches(&grammar.try_get_matches_from_mut(words)?)
}

fn is_option(word: &OsString) -> bool {
    word.len() > 1 && word != "--" && word.as_encoded_bytes().starts_with(b"-")
}

/// Takes the first option and its values, spelt as clap expects, if `grammar` has that option.
fn take_option(grammar: &Command, words: &mut &[OsString]) -> Option<Vec<OsString>> {
    let word = words[0].to_str()?;
    let bare = word.trim_start_matches('-');
    let name = bare.split('=').next()?;
    let mut options = grammar.get_arguments().filter(|option| option.get_id() != "help");
    let (spelling, option, has_value) = match options.find(|option| is_long(option, name)) {
        Some(option) => (format!("--{bare}"), option, name != bare),
        None => {
            // Only digits may be joined to a letter, as in `-n4`: `-nolocal` is not `-n olocal`.
            let letter = name.trim_end_matches(|c: char| c.is_ascii_digit()).parse().ok()?;
            let option = grammar.get_arguments().find(|option| is_short(option, letter))?;
            (format!("-{bare}"), option, bare.len() > 1)
        }
    };
    let usual = usize::from(option.get_action().takes_values());
    let wanted = option.get_num_args().map_or(usual, |range| range.min_values());
    let (values, rest) =
        words[1..].split_at(if has_value { 0 } else { wanted.min(words.len() - 1) });
    *words = rest;
    Some([spelling.into()].into_iter().chain(values.iter().cloned()).collect())
}

fn is_long(option: &Arg, name: &str) -> bool {
    option.get_long() == Some(name)
        || option.get_all_aliases().is_some_and(|all| all.contains(&name))
}

fn is_short(option: &Arg, letter: char) -> bool {
    let aliases = option.get_all_short_aliases().unwrap_or_default();
    letter != 'h' && (option.get_short() == Some(letter) || aliases.contains(&letter))
}

/// The help, the version, or the error for an unknown option with the nearest known one.
fn explain(word: &OsString) -> clap::Error {
    let word = word.to_string_lossy();
    let name = word.trim_start_matches('-');
    let spelling = if name.chars().count() == 1 { format!("-{name}") } else { format!("--{name}") };
    let mut grammar = Options::command().no_binary_name(true);
    let verdict = grammar.try_get_matches_from_mut([spelling]).err();
    let unknown = || grammar.error(ErrorKind::UnknownArgument, format!("bad option {word:?}"));
    let mut verdict = verdict.unwrap_or_else(unknown);
    // Its tip would be to pass the option as the program's name.
    verdict.remove(ContextKind::Suggested);
    verdict
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<(JobOptions, Vec<ProgramOptions>), clap::Error> {
        parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn every_spelling_of_the_count_is_taken() {
        for flag in
            ["-n 4", "-np 4", "--np 4", "--n 4", "-c 4", "-n4", "--np=4", "-n=4", "-n 2 -n 4"]
        {
            assert_eq!(parsed(&format!("{flag} a")).unwrap().1[0].ranks, Some(4), "{flag}");
        }
    }

    #[test]
    fn options_end_at_the_program_and_job_options_count_anywhere() {
        let (job, programs) = parsed("-n 1 a -n 9 --help -- x : -mca k -1 -n 3 -- -b -l").unwrap();
        assert_eq!(programs[0].command, ["a", "-n", "9", "--help", "--", "x"]);
        assert_eq!(programs[1].command, ["-b", "-l"]);
        assert_eq!((programs[0].ranks, programs[1].ranks), (Some(1), Some(3)));
        assert_eq!(job.parameters(), [("k".to_owned(), "-1".to_owned())]);
        assert!(!job.prepend_rank);
    }

    #[test]
    fn mistakes_are_told_apart() {
        for (line, kind) in [
            ("-nolocal a", ErrorKind::UnknownArgument),
            ("-n 0 a", ErrorKind::ValueValidation),
            ("-n 2", ErrorKind::MissingRequiredArgument),
            ("-n 2 a :", ErrorKind::MissingRequiredArgument),
            ("--timeout soon a", ErrorKind::ValueValidation),
            ("-n 1 a : -help", ErrorKind::DisplayHelp),
            ("-h", ErrorKind::DisplayHelp),
            ("-V", ErrorKind::DisplayVersion),
        ] {
            assert_eq!(parsed(line).err().map(|error| error.kind()), Some(kind), "{line}");
        }
    }
}
