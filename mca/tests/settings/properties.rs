//! Seeded random input: no parser panics, and what is shown reads back the same.

use super::{Mtu, Pipe, read_file};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::fmt::Debug;
use weft_mca::{Audit, ByteSize, Params, PathList, Selection, Value, Verbosity};

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "btl_pipe_links", "btl_tube_links", "btl", "pipe", "=", " = ", " ", "\t", "\n", "\n", "\r", "#",
    "//", "/*", "*/", "\"", "'", "“", "”", "\\", "--mca ", "-x ", "-", "+", "[", "]", "{", "}", ".",
    ",", ":", "^", "~", "0", "0x", "7", "18446744073709551615", "k", "t", "true", "auto", "é",
    "\u{a0}", "\u{feff}", "\0",
];

/// Text made of the pieces that the parsers look for.
fn soup(most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(TOKENS), 0..most).prop_map(|tokens| tokens.concat())
}

/// A sample with a few of its bytes replaced.
fn damaged(sample: &'static str) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec((0..sample.len(), any::<u8>()), 1..4).prop_map(move |edits| {
        let mut bytes = sample.as_bytes().to_vec();
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes
    })
}

fn any_file() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        soup(12).prop_map(String::into_bytes),
        damaged(include_str!("samples/site.conf")),
        damaged(include_str!("samples/site.toml")),
        prop::collection::vec(any::<u8>(), 0..64),
    ]
}

fn assert_round_trip<T: Value + PartialEq + Debug>(text: &str) {
    if let Ok(value) = T::parse(text.trim()) {
        assert_eq!(T::parse(&value.show()), Ok(value));
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_file_is_read_or_refused_with_a_line_that_it_has(bytes in any_file()) {
        let lines = 1 + bytes.iter().filter(|byte| b"\r\n".contains(byte)).count();
        for name in ["a.conf", "a.toml"] {
            match read_file(name, &bytes) {
                Ok(settings) => {
                    let audit = Audit::new(&settings, &Pipe::describe(&settings), |_| None);
                    prop_assert_eq!(audit.is_ok(), Pipe::read(&settings).is_ok());
                }
                Err(weft_mca::Error::Syntax { line, .. }) => prop_assert!((1..=lines).contains(&line)),
                Err(other) => prop_assert!(false, "{other}"),
            }
        }
    }

    #[test]
    fn what_is_shown_reads_back_the_same(text in soup(5)) {
        assert_round_trip::<ByteSize>(&text);
        assert_round_trip::<i32>(&text);
        assert_round_trip::<u64>(&text);
        assert_round_trip::<bool>(&text);
        assert_round_trip::<Option<Mtu>>(&text);
        assert_round_trip::<Vec<i64>>(&text);
        assert_round_trip::<PathList>(&text);
        assert_round_trip::<Selection>(&text);
        assert_round_trip::<Verbosity>(&text);
    }

    #[test]
    fn a_written_line_sets_its_value_and_nothing_else(value in soup(8)) {
        let line = weft_mca::conf_line("btl_pipe_label", &value) + "  # why";
        let label = value.replace(['\n', '\r', '\0'], " ").trim().to_owned();
        let read = Pipe::read(&read_file("a.conf", line).unwrap());
        prop_assert_eq!(read, Ok(Pipe { label, ..Pipe::default() }));
    }
}
