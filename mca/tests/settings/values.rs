//! The syntax of each type.

use super::{Mtu, Pipe};
use weft_mca::{ByteSize, Error, PathList, Selection, Settings, Value, Verbosity};

#[test]
fn sizes_take_every_base_and_suffix() {
    for text in ["8192", "+8192", "0x2000", "020000", "8k", "8K", "8KB", "8 KiB", "0x8k", "8192B"] {
        assert_eq!(ByteSize::parse(text), Ok(ByteSize(8192)), "{text}");
    }
    assert_eq!(ByteSize::parse("3m"), Ok(ByteSize(3 << 20)));
    assert_eq!(ByteSize::parse("3g"), Ok(ByteSize(3 << 30)));
    assert_eq!(ByteSize::parse("1t"), Ok(ByteSize(1 << 40)));
    assert_eq!(i32::parse("-2k"), Ok(-2048));
}

#[test]
fn what_is_not_quite_a_number_is_refused() {
    for text in
        ["", "abc", "1.5k", "4096x", "-1", "08", "0x", "k", "1,024", "1e3", "--1", "99999999t"]
    {
        assert!(ByteSize::parse(text).is_err(), "{text}");
    }
    assert!(i32::parse("3g").is_err());
}

#[test]
fn booleans_and_enumerations_ignore_case() {
    assert!(["TRUE", "Yes", "on", "t", "enabled", "2"].iter().all(|t| bool::parse(t) == Ok(true)));
    assert!(["False", "NO", "off", "disabled", "0"].iter().all(|t| bool::parse(t) == Ok(false)));
    assert!(bool::parse("maybe").is_err() && bool::parse("").is_err());
    assert!(["256b", "256", "1"].iter().all(|text| Mtu::parse(text) == Ok(Mtu::Small)));
    assert_eq!(Mtu::parse("9"), Err("expected one of 256B, 4k".into()));
    assert!(["AUTO", "-1", ""].iter().all(|text| Option::<bool>::parse(text) == Ok(None)));
    assert_eq!(Verbosity::parse("Info"), Ok(Verbosity(40)));
}

#[test]
fn a_selection_includes_or_excludes_its_whole_list() {
    let allowed =
        |text| ["sm", "tcp", "openib"].map(|c| Selection::parse(text).unwrap().allows(&[c]));
    assert_eq!(allowed(""), [true, true, true]);
    assert_eq!(allowed("sm, tcp,"), [true, true, false]);
    assert_eq!(allowed("^ sm,tcp"), [false, false, true]);
    assert!(Selection::parse("sm,^tcp").is_err());
    assert!(Selection::parse("vader").unwrap().demands(&["sm", "vader"]));
    assert!(!Selection::parse("^tcp").unwrap().demands(&["sm"]));
}

#[test]
fn an_empty_item_in_a_path_list_is_not_the_working_directory() {
    let home = std::env::home_dir().unwrap();
    assert_eq!(PathList::parse(":/a::~/b,"), Ok(PathList(vec!["/a".into(), home.join("b")])));
}

#[test]
fn a_refusal_names_the_parameter_the_value_the_source_and_what_is_valid() {
    let read = |value| Pipe::read(&Settings::from_pairs([("btl_tube_eager_limit", value)]));
    assert!(read("128").is_ok() && read("1g").is_ok());
    std::assert_matches!(read("1025m"), Err(Error::Invalid { .. }));
    assert_eq!(
        read("127").unwrap_err().to_string(),
        "invalid parameter btl_tube_eager_limit = \"127\" from API: expected 128 to 1073741824"
    );
}
