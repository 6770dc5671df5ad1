//! Files as people save them, and files with mistakes.

use super::{Mtu, Pipe, read_file};
use weft_mca::{ByteSize, Error};

const CONF: &str = include_str!("samples/site.conf");
const TOML: &str = include_str!("samples/site.toml");

fn assert_reads_as_the_sample(name: &str, bytes: &[u8]) {
    let expected = Pipe {
        eager_limit: ByteSize::kib(64),
        links: 2,
        if_include: vec!["eth0".into(), "10.0.0.0/8".into()],
        use_nagle: true,
        mtu: Some(Mtu::Large),
        label: "rack 7".into(),
    };
    let read = read_file(name, bytes).and_then(|settings| Pipe::read(&settings));
    assert_eq!(read, Ok(expected), "{}", bytes.escape_ascii());
}

#[test]
fn the_samples_read_the_same_however_they_are_saved() {
    for (name, text) in [("a.conf", CONF), ("a.toml", TOML), ("A.TOML", TOML)] {
        let marked = format!("\u{feff}{text}");
        let saved: [Vec<u8>; 11] = [
            text.into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.trim_end().into(),
            text.replace('\n', " \t\n\n  ").into(),
            text.replace(" = ", "=").into(),
            text.replace(" = ", "\t=\t").into(),
            marked.replace('\n', "\r\n").into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            [b"# Z\xfcrich\n", text.as_bytes(), b"# no last newline"].concat(),
        ];
        saved.iter().for_each(|bytes| assert_reads_as_the_sample(name, bytes));
    }
}

#[test]
fn the_conf_sample_reads_the_same_however_it_is_typed() {
    let styles: [fn(&str, &str) -> String; 12] = [
        |name, value| format!("{name} = \"{value}\""),
        |name, value| format!("{name} = '{value}'  # why"),
        |name, value| format!("{name} = “{value}”"),
        |name, value| format!("{name} = {value} # it's = \"so\""),
        |name, value| format!("{name} = {value}\t// why"),
        |name, value| format!("/* a\nb = c */ {name} = {value} /* why */"),
        |name, value| format!("{name}\u{a0}=\u{a0}{value}"),
        |name, value| format!("{name} = {}", value.replace(',', " , ").replace("true", "TRUE")),
        |name, value| format!("{name} = {}", value.replace("4k", "4K").replace("64K", "64 KB")),
        |name, value| format!("{name} = wrong\n{name} = {value}"),
        |name, value| format!("--mca {name} \"{value}\" # why"),
        |name, value| format!("-x A=1 -mca {name} '{value}'"),
    ];
    for style in styles {
        let pairs = CONF.lines().filter_map(|line| line.split_once(" = "));
        let text: String = pairs.map(|(name, value)| style(name, value) + "\n").collect();
        assert_reads_as_the_sample("a.conf", text.as_bytes());
    }
}

#[test]
fn a_value_keeps_what_only_looks_like_syntax() {
    let cases = [
        ("a=b", "a=b"),
        ("/data/run#2", "/data/run#2"),
        ("http://host/x", "http://host/x"),
        ("\"a # b\"", "a # b"),
        ("$HOME", "$HOME"),
        ("", ""),
        ("# nothing", ""),
    ];
    for (written, meant) in cases {
        let settings = read_file("a.conf", format!("btl_pipe_label = {written}")).unwrap();
        assert_eq!(Pipe::read(&settings).unwrap().label, meant);
    }
}

#[test]
fn toml_tables_dotted_keys_and_whole_names_are_alike() {
    for text in
        ["[btl]\npipe.links = 0x10", "\nbtl_pipe_links = 1_6", "\nbtl = { pipe = { links = 16 } }"]
    {
        let settings = read_file("a.toml", text).unwrap();
        assert_eq!(Pipe::read(&settings).unwrap().links, 16);
        assert_eq!(Pipe::origin(&settings, "btl_pipe_links").unwrap().file.unwrap().1, 2);
    }
}

#[test]
fn a_mistake_names_its_line() {
    let cases = [
        ("a.conf", "btl_pipe_links 2", "name = value"),
        ("a.conf", "export OMPI_MCA_btl = tcp", "a name of letters"),
        ("a.conf", "= 2", "a name of letters"),
        ("a.conf", "[btl.pipe]", ".toml"),
        ("a.conf", "a = \"b", "closing"),
        ("a.conf", "a = \"b\" c", "after the closing"),
        ("a.conf", "/* a\nb = c", "*/"),
        ("a.conf", "--mca a", "value"),
        ("a.conf", "--bind-to core", "--mca or -x"),
        ("a.toml", "a = 64k", "quoted"),
        ("a.toml", "a =\u{a0}1", "\\u{a0}"),
        ("a.toml", "a = 2020-01-01", "a string"),
    ];
    for (name, mistake, hint) in cases {
        match read_file(name, format!("# one\r\nfine = 2\r\n{mistake}\r\n")) {
            Err(Error::Syntax { line: 3, reason, .. }) if reason.contains(hint) => {}
            other => panic!("{mistake} gave {other:?}"),
        }
    }
}

#[test]
fn a_file_may_have_one_mebibyte_and_no_more() {
    let mut text: String = (0..1 << 16).map(|index| format!("name_{index:06} = 1\n")).collect();
    assert_eq!(text.len(), 1 << 20);
    assert_eq!(read_file("a.conf", &text).unwrap().iter().count(), 1 + (1 << 16));
    text.push('\n');
    let refusal = read_file("a.conf", &text);
    std::assert_matches!(refusal, Err(Error::Unreadable { reason, .. }) if reason.contains("1 MiB"));
    assert!(weft_mca::read_text("/dev/zero".as_ref()).is_err());
}
