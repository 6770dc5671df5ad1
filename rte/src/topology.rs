//! How this host's CPUs are grouped. It is read only when ranks are to be bound or counted by it.

use std::str::FromStr;
use std::{fmt, fs};

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

/// A part of a host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    Hwthread,
    Core,
    L3Cache,
    Numa,
    Package,
    Node,
}

impl FromStr for Unit {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name {
            "hwthread" => Self::Hwthread,
            "core" | "l1cache" | "l2cache" => Self::Core,
            "l3cache" => Self::L3Cache,
            "numa" => Self::Numa,
            "package" | "socket" => Self::Package,
            "node" | "board" => Self::Node,
            _ => return Err(format!("{name:?} is not hwthread, core, l3cache, numa or package")),
        })
    }
}

impl Unit {
    /// A label that two CPUs share exactly when they are in the same one of these.
    pub fn label(self, cpu: usize) -> String {
        let directory = format!("/sys/devices/system/cpu/cpu{cpu}");
        let read = |file| fs::read_to_string(format!("{directory}/{file}")).ok();
        let label = match self {
            Self::Hwthread => Some(cpu.to_string()),
            Self::Core => read("topology/thread_siblings_list").or_else(|| Some(cpu.to_string())),
            Self::L3Cache => read("cache/index3/shared_cpu_list"),
            Self::Numa => fs::read_dir(&directory).ok().and_then(|entries| {
                let mut names = entries.flatten().flat_map(|entry| entry.file_name().into_string());
                names.find(|name| name.starts_with("node"))
            }),
            Self::Package => read("topology/physical_package_id"),
            Self::Node => None,
        };
        label.unwrap_or_default()
    }
}

/// CPU numbers in rising order, written as in `0-3,8`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuList(Vec<usize>);

impl CpuList {
    /// The CPUs that this thread may run on. Empty if the kernel will not say.
    pub fn allowed() -> Self {
        sched_getaffinity(None).map_or(Self(Vec::new()), |set| Self::of(&set))
    }

    pub(crate) fn of(set: &CpuSet) -> Self {
        Self((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.0.iter().copied()
    }

    pub fn contains(&self, cpu: usize) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }

    /// The CPUs that share a label, in order of each group's first.
    pub fn grouped(&self, label: impl Fn(usize) -> String) -> Vec<Self> {
        let mut groups: Vec<(String, Self)> = Vec::new();
        for cpu in self.iter() {
            let label = label(cpu);
            match groups.iter_mut().find(|(known, _)| *known == label) {
                Some((_, group)) => group.0.push(cpu),
                None => groups.push((label, Self(vec![cpu]))),
            }
        }
        groups.into_iter().map(|(_, group)| group).collect()
    }

    pub fn to_set(&self) -> CpuSet {
        let mut set = CpuSet::new();
        self.iter().for_each(|cpu| set.set(cpu));
        set
    }
}

impl FromIterator<usize> for CpuList {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        Self(std::collections::BTreeSet::from_iter(cpus).into_iter().collect())
    }
}

impl FromStr for CpuList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cpu = |text: &str| text.trim().parse().ok().filter(|&cpu| cpu < CpuSet::MAX_CPU);
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(cpu(first)?..=cpu(last)?).filter(|range| !range.is_empty())
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        let ranges =
            ranges.ok_or(format!("expected CPUs below {}, as in 0-3,8", CpuSet::MAX_CPU))?;
        Ok(ranges.into_iter().flatten().collect())
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.0.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        out.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}
