//! The per-adapter files, in Open MPI's INI format.

use super::{Queues, Sourced};
use std::path::{Path, PathBuf};
use weft_mca::{Error, Settings, Value};

const FILE_NAME: &str = "mca-btl-openib-device-params.ini";
/// For programs that run without an installation.
const BUILT_IN: &str = include_str!("../../../etc/mca-btl-openib-device-params.ini");

const KEYS: &str = "vendor_id, vendor_part_id, mtu, use_eager_rdma, max_inline_data, \
                    receive_queues, split_reads or ignore_device";

/// What files say about an adapter. An inner `None` is an explicit "find out".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values {
    pub mtu: Option<Sourced<u32>>,
    pub use_eager_rdma: Option<Sourced<Option<bool>>>,
    pub max_inline_data: Option<Sourced<Option<u32>>>,
    pub receive_queues: Option<Sourced<Queues>>,
    pub split_reads: Option<Sourced<bool>>,
    pub ignore_device: Option<Sourced<bool>>,
}

impl Values {
    /// These values, with those of `weaker` where there are none.
    pub fn or(self, weaker: Self) -> Self {
        Self {
            mtu: self.mtu.or(weaker.mtu),
            use_eager_rdma: self.use_eager_rdma.or(weaker.use_eager_rdma),
            max_inline_data: self.max_inline_data.or(weaker.max_inline_data),
            receive_queues: self.receive_queues.or(weaker.receive_queues),
            split_reads: self.split_reads.or(weaker.split_reads),
            ignore_device: self.ignore_device.or(weaker.ignore_device),
        }
    }
}

#[derive(Debug, Default)]
struct Section {
    line: usize,
    vendors: Vec<u32>,
    parts: Vec<u32>,
    values: Values,
}

/// The sections of every file, in the order they were read.
#[derive(Debug, Default)]
pub struct Adapters(Vec<Section>);

impl Adapters {
    /// Reads `files`, or if there are none the installed file, or failing that the built-in one.
    pub fn load(settings: &Settings, files: &[PathBuf]) -> Result<Self, Error> {
        let mut paths: Vec<_> = files.iter().map(|file| settings.locate(file)).collect();
        if paths.is_empty() {
            let installed =
                settings.installation().map(|prefix| prefix.join("etc").join(FILE_NAME));
            paths.extend(installed.filter(|path| path.exists()));
        }
        let mut adapters = Self::default();
        for path in &paths {
            adapters.add(path, &weft_mca::read_text(path)?)?;
        }
        if paths.is_empty() {
            adapters.add(Path::new(&format!("built-in {FILE_NAME}")), BUILT_IN)?;
        }
        Ok(adapters)
    }

    /// The adapter's own values, then those of `[default]`. Later sections win, key by key.
    pub fn values(&self, vendor: u32, part: u32) -> Values {
        self.matching(vendor, part).or(Values { ignore_device: None, ..self.matching(0, 0) })
    }

    fn matching(&self, vendor: u32, part: u32) -> Values {
        (self.0.iter())
            .filter(|section| section.vendors.contains(&vendor) && section.parts.contains(&part))
            .fold(Values::default(), |earlier, section| section.values.clone().or(earlier))
    }

    fn add(&mut self, path: &Path, text: &str) -> Result<(), Error> {
        let path = path.display().to_string();
        let sections = parse(&path, &text.replace("\r\n", "\n").replace('\r', "\n"));
        self.0.extend(sections.map_err(|(line, reason)| Error::Syntax { path, line, reason })?);
        Ok(())
    }
}

/// An error is a line number and what is wrong there.
fn parse(path: &str, text: &str) -> Result<Vec<Section>, (usize, String)> {
    let mut sections: Vec<Section> = Vec::new();
    let mut open_comment = None;
    for (text, line) in text.lines().zip(1..) {
        let text = without_comments(text, line, &mut open_comment);
        let read = match (text.trim(), sections.last_mut()) {
            ("", _) => Ok(()),
            (text, _) if text.starts_with('[') => {
                Section::new(text, line).map(|s| sections.push(s))
            }
            (text, Some(section)) => section.set(text, format!("{path}:{line}")),
            (text, None) => Err(format!("expected a [section] before {text:.60?}")),
        };
        read.map_err(|reason| (line, reason))?;
    }
    if let Some(line) = open_comment {
        return Err((line, "this `/*` has no `*/`".to_owned()));
    }
    for section in &sections {
        for (key, ids) in [("vendor_id", &section.vendors), ("vendor_part_id", &section.parts)] {
            if ids.is_empty() {
                return Err((section.line, format!("{key}: this section has none to match by")));
            }
        }
    }
    Ok(sections)
}

/// `open` is the line of a `/*` that has not ended. A section's label may hold any character.
fn without_comments(mut text: &str, line: usize, open: &mut Option<usize>) -> String {
    let mut kept = String::new();
    while let Some(next) = text.chars().next() {
        let in_label = kept.starts_with('[') && !kept.ends_with(']');
        let mut step = next.len_utf8();
        if open.is_some() {
            let Some(end) = text.find("*/") else { break };
            (step, *open) = (end + 2, None);
        } else if !in_label && text.starts_with("/*") {
            (step, *open) = (2, Some(line));
        } else if !in_label && (text.starts_with("//") || "#;".contains(next)) {
            break;
        } else if !(next.is_whitespace() && (kept.is_empty() || kept.ends_with(']'))) {
            kept.push(next);
        }
        text = &text[step..];
    }
    kept
}

impl Section {
    fn new(header: &str, line: usize) -> Result<Self, String> {
        let label = header[1..].strip_suffix(']').ok_or("a section's label must end with `]`")?;
        let ids = if label.trim().eq_ignore_ascii_case("default") { vec![0] } else { Vec::new() };
        Ok(Self { line, vendors: ids.clone(), parts: ids, values: Values::default() })
    }

    fn set(&mut self, statement: &str, source: String) -> Result<(), String> {
        let (key, text) = (statement.split_once('='))
            .ok_or_else(|| format!("expected `key = value`, not {statement:.60?}"))?;
        let key = key.trim().to_ascii_lowercase();
        let text = text.trim().trim_matches(['"', '\'', '“', '”']).trim();
        self.store(&key, text, source).map_err(|why| format!("{key:.60} = {text:.60?}: {why}"))
    }

    fn store(&mut self, key: &str, text: &str, source: String) -> Result<(), String> {
        let values = &mut self.values;
        match key {
            _ if text.is_empty() => return Err("expected a value".to_owned()),
            "vendor_id" => self.vendors = Value::parse(text)?,
            "vendor_part_id" => self.parts = Value::parse(text)?,
            "mtu" => values.mtu = Some(Sourced::new(parse_mtu(text)?, source)),
            "use_eager_rdma" => values.use_eager_rdma = sourced(text, source)?,
            "max_inline_data" => values.max_inline_data = sourced(text, source)?,
            "receive_queues" => values.receive_queues = sourced(text, source)?,
            "split_reads" => values.split_reads = sourced(text, source)?,
            "ignore_device" => values.ignore_device = sourced(text, source)?,
            // Open MPI's files may set it. Our connections never rely on a rejection's event type.
            "rdmacm_reject_causes_connect_error" => drop(bool::parse(text)?),
            _ => return Err(format!("expected one of the keys {KEYS}")),
        }
        Ok(())
    }
}

fn sourced<T: Value>(text: &str, source: String) -> Result<Option<Sourced<T>>, String> {
    Ok(Some(Sourced::new(T::parse(text)?, source)))
}

fn parse_mtu(text: &str) -> Result<u32, String> {
    (u32::parse(text).ok())
        .filter(|mtu| mtu.is_power_of_two() && (256..=4096).contains(mtu))
        .ok_or_else(|| "expected 256, 512, 1024, 2048 or 4096".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const CLEAN: &str = "[default]\nvendor_id = 0\nvendor_part_id = 0\nmax_inline_data = 64\n\
        mtu = 1024\n[One]\nvendor_id = 0x2c9,0x15b3\nvendor_part_id = 4119,4121\nmtu = 4096\n\
        use_eager_rdma = 1\nreceive_queues = P,4096,64\n";

    fn read(files: &[&str]) -> Result<Adapters, String> {
        let mut adapters = Adapters::default();
        for (text, name) in files.iter().zip(["a.ini", "b.ini"]) {
            adapters.add(Path::new(name), text).map_err(|error| error.to_string())?;
        }
        Ok(adapters)
    }

    #[test]
    fn an_adapter_takes_its_section_and_then_the_default() {
        let values = read(&[CLEAN]).unwrap().values(0x15b3, 4121);
        assert_eq!(values.mtu, Some(Sourced::new(4096, "a.ini:9")));
        assert_eq!(values.max_inline_data, Some(Sourced::new(Some(64), "a.ini:4")));
        let unknown = read(&[CLEAN]).unwrap().values(0x15b3, 4120);
        assert_eq!((unknown.mtu.unwrap().value, unknown.use_eager_rdma), (1024, None));
    }

    #[test]
    fn the_last_file_is_read_and_wins_key_by_key() {
        let later = "[Mine]\nvendor_id=0x2c9\nvendor_part_id=4119\nmtu=2k";
        let values = read(&[CLEAN, later]).unwrap().values(0x2c9, 4119);
        assert_eq!(values.mtu, Some(Sourced::new(2048, "b.ini:4")));
        assert_eq!(values.use_eager_rdma, Some(Sourced::new(Some(true), "a.ini:10")));
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let expected = read(&[CLEAN]).unwrap().values(0x2c9, 4119);
        for text in [
            CLEAN.replace('\n', "\r\n"),
            CLEAN.replace('\n', "\r"),
            CLEAN.to_uppercase(),
            CLEAN.replace('\n', " # note\n"),
            CLEAN.replace('\n', "\t; note\n\t"),
            CLEAN.replace('\n', " // note\n/* more */"),
            CLEAN.replace("[One]", "[ One #2 // new ]").replace(',', " , "),
            CLEAN.replace("= 4096", "= \"4096\"").trim_end().to_owned(),
            CLEAN.replace("vendor_id = 0\nvendor_part_id = 0", "/* mtu = 512\n [gone] */"),
        ] {
            assert_eq!(read(&[&text]).unwrap().values(0x2c9, 4119), expected, "{text}");
        }
    }

    #[test]
    fn a_mistake_names_the_file_the_line_and_the_field() {
        for (right, wrong, named) in [
            ("mtu = 4096", "mtu = 4000", ["a.ini:9", "mtu"]),
            ("mtu = 4096", "mut = 4096", ["a.ini:9", "mut"]),
            ("mtu = 4096", "mtu 4096", ["a.ini:9", "key = value"]),
            ("mtu = 4096", "/* mtu", ["a.ini:9", "*/"]),
            ("4119,4121", "4119 4121", ["a.ini:8", "vendor_part_id"]),
            ("vendor_part_id = 4119,4121", "", ["a.ini:6", "vendor_part_id"]),
            ("P,4096,64", "P,4096,x", ["a.ini:11", "field 2 (buffers)"]),
            ("[default]", "", ["a.ini:2", "[section]"]),
        ] {
            let error = read(&[&CLEAN.replace(right, wrong)]).unwrap_err();
            assert!(named.iter().all(|part| error.contains(part)), "{wrong}: {error}");
        }
    }

    #[test]
    fn the_built_in_file_polls_rings_only_where_that_is_known_to_be_safe() {
        let adapters = Adapters::load(&Settings::default(), &[]).unwrap();
        let eager =
            |vendor, part| adapters.values(vendor, part).use_eager_rdma.map(|set| set.value);
        assert_eq!(eager(0x2c9, 4119), Some(Some(true)), "ConnectX-5");
        assert_eq!([eager(0xff_ffff, 0), eager(0x62_6d74, 1)], [Some(Some(false)); 2], "software");
        assert_eq!([eager(0x2c9, 4129), eager(0x1234, 1)], [None; 2], "the adapter is asked");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_file_is_read_or_refused_at_a_line(
            at in 0..CLEAN.len(),
            cut in 0..12usize,
            noise in "[\\[\\]=#;/*,:\r\n \"0-9xP-Sé“-]{0,8}",
        ) {
            let text = format!("{}{noise}{}", &CLEAN[..at], &CLEAN[(at + cut).min(CLEAN.len())..]);
            match read(&[&text]) {
                Ok(adapters) => {
                    let mtu = adapters.values(0x2c9, 4119).mtu.map_or(256, |mtu| mtu.value);
                    prop_assert!([256, 512, 1024, 2048, 4096].contains(&mtu));
                }
                Err(error) => prop_assert!(error.contains("a.ini:"), "{error}"),
            }
        }
    }
}
