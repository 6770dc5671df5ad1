//! Lists of hosts, in Open MPI's dialect (`name slots=4`) and Hydra's (`name:4`).

use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::str::FromStr;

use super::Error;

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    /// How many ranks it takes before the next host has its turn. Unstated means one.
    pub slots: Option<u32>,
    pub max_slots: Option<u32>,
}

impl Host {
    pub fn local(slots: u32) -> Self {
        Self { name: "localhost".to_owned(), slots: Some(slots), max_slots: None }
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let field = match key.to_ascii_lowercase().as_str() {
            "slots" | "cpu" | "count" => &mut self.slots,
            "max_slots" | "max-slots" => &mut self.max_slots,
            "user" | "username" => {
                self.name = checked_name(&format!("{value}@{}", self.name))?;
                return Ok(());
            }
            _ => {
                return Err(format!(
                    "unknown setting {key:?}; there are slots, max_slots and user"
                ));
            }
        };
        match field.replace(count(value)?) {
            Some(_) => Err(format!("{key} is given twice for {}", self.name)),
            None => Ok(()),
        }
    }
}

/// `name`, `name:4` or `[address]:4`.
impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (name, slots) = match text.rsplit_once(':') {
            Some((name, slots)) if ipv6(text).is_none() => (name, Some(count(slots)?)),
            _ => (text, None),
        };
        let name =
            ipv6(name).map_or_else(|| checked_name(name), |address| Ok(address.to_string()))?;
        Ok(Self { name, slots, max_slots: None })
    }
}

fn ipv6(text: &str) -> Option<Ipv6Addr> {
    text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text).parse().ok()
}

/// Names go to other launchers and to ssh, so none may read as an option, a list or shell syntax.
fn checked_name(name: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric()) && word.chars().all(is_allowed)
    };
    if name.len() <= 255 && name.splitn(2, '@').all(is_word) {
        Ok(name.to_owned())
    } else {
        Err(format!("{:.80} is not a host name", format!("{name:?}")))
    }
}

fn count(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| (1..=weft_rte::MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("{text:?} is not a number of slots, which is 1 or more"))
}

/// Whether a name is this host's, judged with no resolver.
pub fn is_local(name: &str) -> bool {
    let (name, own) = (name.to_ascii_lowercase(), weft_rte::host_name().to_ascii_lowercase());
    if let Ok(address) = name.parse::<IpAddr>() {
        return address.is_loopback();
    }
    let is_short_for = |short: &str, long: &str| long.split('.').next() == Some(short);
    name == own
        || is_short_for("localhost", &name)
        || is_short_for(&name, &own)
        || is_short_for(&own, &name)
}

pub fn read_file(path: &Path) -> Result<Vec<Host>, Error> {
    let hosts = parse_file(&weft_mca::read_text(path)?)
        .map_err(|(line, reason)| Error::HostFile { path: path.to_owned(), line, reason })?;
    if hosts.is_empty() { Err(Error::NoHosts(path.to_owned())) } else { Ok(hosts) }
}

fn parse_file(text: &str) -> Result<Vec<Host>, (usize, String)> {
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']));
    let hosts = lines.map(|(number, line)| parse_line(line).map_err(|reason| (number, reason)));
    hosts.filter_map(Result::transpose).collect()
}

fn parse_line(line: &str) -> Result<Option<Host>, String> {
    let mut line = line.split('#').next().unwrap_or_default().to_owned();
    for sign in ["=", ":"] {
        line = line.split(sign).map(str::trim).collect::<Vec<_>>().join(sign);
    }
    let mut words = line.split_whitespace();
    let Some(name) = words.next() else { return Ok(None) };
    let mut host: Host = name.parse()?;
    for word in words {
        let (key, value) = word.split_once('=').ok_or_else(|| {
            format!("unexpected {word:?}; a line has one host, as in `name slots=4` or `name:4`")
        })?;
        host.set(key, value)?;
    }
    host.slots = host.slots.or(host.max_slots);
    Ok(Some(host))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn slots(text: &str) -> Vec<(String, Option<u32>)> {
        parse_file(text).unwrap().into_iter().map(|host| (host.name, host.slots)).collect()
    }

    #[test]
    fn both_dialects_read_the_same_however_they_are_saved() {
        let expected = [("a".into(), Some(4)), ("u@b.c".into(), None), ("fd00::1".into(), Some(2))];
        for text in [
            "a slots=4\nu@b.c\nfd00::1 slots=2\n",
            "a:4\nb.c user=u\n[fd00::1]:2",
            "# rack 1\r\n\r\n  a\tSLOTS = 4 # fast\r\nu@b.c#slow\r\n \r\n[fd00::1] max-slots=2\r\n",
            "a : 4\ru@b.c\u{a0}\rfd00::1 cpu=2\r",
        ] {
            assert_eq!(slots(text), expected, "{text:?}");
        }
    }

    #[test]
    fn a_bad_line_is_refused_by_its_number() {
        let bad = [
            "a:",
            "a:0",
            "a:x",
            "a b",
            "a,b",
            "a slots=-1",
            "a slot=2",
            "a:2 slots=2",
            "-oX",
            "a;b",
        ];
        for line in bad {
            assert_eq!(parse_file(&format!("ok\r\n\r\n{line}\n")).unwrap_err().0, 3, "{line}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), ..Config::default() })]

        #[test]
        fn any_text_gives_harmless_names_or_an_error(
            text in r"(a|node1|slots|user|::1|4|0|99999999999|[-=:@#,;$\[\] \t\r\n]|\PC){0,12}"
        ) {
            for host in parse_file(&text).unwrap_or_default() {
                prop_assert!(!host.name.is_empty() && !host.name.starts_with('-'));
                prop_assert!(!host.name.contains([' ', ',', ';', '$', '#']));
                prop_assert_ne!(host.slots, Some(0));
            }
        }
    }
}
