//! Which CPUs each of a host's ranks may use: `--map-by`, `--bind-to` and `--cpu-set`.

use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Error;
use super::options::JobOptions;
use weft_rte::{CpuList, Unit};

/// The value of `--map-by`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Mapping {
    /// What ranks are dealt out to. `None` fills each host's slots in order.
    pub unit: Option<Unit>,
    /// How many consecutive ranks each of those gets, if `ppr` says.
    pub ranks_per_unit: Option<NonZeroU16>,
    pub cores_per_rank: Option<NonZeroU16>,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |word: &str| word.parse().map_err(|_| format!("{word:?} is not a count"));
        let text = text.to_ascii_lowercase();
        let mut words = text.split([':', ',']);
        let mut mapping = Self::default();
        match words.next().unwrap_or_default() {
            "" | "slot" => {}
            "ppr" => {
                mapping.ranks_per_unit = Some(number(words.next().unwrap_or_default())?);
                mapping.unit = Some(words.next().unwrap_or_default().parse()?);
            }
            unit => mapping.unit = Some(unit.parse()?),
        }
        for word in words.filter(|word| *word != "oversubscribe") {
            let count =
                word.strip_prefix("pe=").ok_or(format!("{word:?} is not PE=N or OVERSUBSCRIBE"));
            mapping.cores_per_rank = Some(number(count?)?);
        }
        Ok(mapping)
    }
}

/// The value of `--bind-to`. To be bound to the whole node is not to be bound.
#[derive(Clone, Copy)]
pub struct BindTo(Unit);

impl FromStr for BindTo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let mut words = text.split([':', ',']);
        let unit = match words.next().unwrap_or_default() {
            "none" => Unit::Node,
            unit => unit.parse()?,
        };
        match words.find(|word| !["overload-allowed", "if-supported"].contains(word)) {
            Some(word) => {
                Err(format!("unknown modifier {word:?}; --map-by UNIT:PE=N gives N cores"))
            }
            None => Ok(Self(unit)),
        }
    }
}

/// What the options ask for, on any host.
#[derive(Serialize, Deserialize)]
pub struct Binding {
    pub mapping: Mapping,
    /// What counts as a core.
    pub core: Unit,
    target: Unit,
    cpu_set: Option<CpuList>,
}

impl Binding {
    pub fn new(job: &JobOptions) -> Self {
        let mapping = job.map_by.unwrap_or_default();
        let core = if job.use_hwthread_cpus { Unit::Hwthread } else { Unit::Core };
        let implied = mapping.cores_per_rank.map(|_| core).or(mapping.unit);
        let target = job.bind_to.map(|BindTo(unit)| unit).or(implied).unwrap_or(Unit::Node);
        Self { mapping, core, target, cpu_set: job.cpu_set.clone() }
    }

    /// How many of `unit` the job may use on this host.
    pub fn count(&self, unit: Unit) -> Result<u32, Error> {
        Ok(self.usable_cpus()?.grouped(|cpu| unit.label(cpu)).len() as u32)
    }

    /// The binding on this host, or `None` if ranks are left as the launcher is.
    pub fn here(&self) -> Result<Option<Seating>, Error> {
        if self.target == Unit::Node && self.cpu_set.is_none() {
            return Ok(None);
        }
        Ok(Some(self.seating(&self.usable_cpus()?, Unit::label)))
    }

    fn usable_cpus(&self) -> Result<CpuList, Error> {
        let allowed = CpuList::allowed();
        let is_wanted = |&cpu: &usize| self.cpu_set.as_ref().is_none_or(|set| set.contains(cpu));
        let usable: CpuList = allowed.iter().filter(is_wanted).collect();
        let is_empty = usable.iter().next().is_none();
        if is_empty { Err(Error::NoCpus(allowed.to_string())) } else { Ok(usable) }
    }

    fn seating(&self, cpus: &CpuList, label: impl Fn(Unit, usize) -> String) -> Seating {
        let count = |count: Option<NonZeroU16>| count.map_or(1, |count| count.get().into());
        let width = count(self.mapping.cores_per_rank);
        let domain = match self.mapping.unit {
            // One core has no room for a rank that wants several.
            Some(Unit::Core | Unit::Hwthread) if width > 1 => Unit::Node,
            unit => unit.unwrap_or(Unit::Node),
        };
        let seats = cpus.grouped(|cpu| label(self.target, cpu));
        let seats_in = |domain: CpuList| {
            seats
                .iter()
                .filter(|seat| seat.iter().any(|cpu| domain.contains(cpu)))
                .cloned()
                .collect()
        };
        let domains = cpus.grouped(|cpu| label(domain, cpu)).into_iter().map(seats_in).collect();
        Seating { domains, block: count(self.mapping.ranks_per_unit), width }
    }
}

/// Ranks are dealt round the domains `block` at a time, and each takes `width` seats in its domain.
pub struct Seating {
    domains: Vec<Vec<CpuList>>,
    block: usize,
    width: usize,
}

impl Seating {
    pub fn cpus_of(&self, local_rank: u32) -> CpuList {
        let (block, within) = (local_rank as usize / self.block, local_rank as usize % self.block);
        let seats = &self.domains[block % self.domains.len()];
        let turn = block / self.domains.len() * self.block + within;
        (0..self.width)
            .flat_map(|nth| seats[(turn * self.width + nth) % seats.len()].iter())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::command_line;

    /// Two packages of four cores, whose second threads are CPUs 8 to 15.
    fn label(unit: Unit, cpu: usize) -> String {
        match unit {
            Unit::Hwthread => cpu,
            Unit::Core => cpu % 8,
            Unit::L3Cache | Unit::Numa | Unit::Package => cpu % 8 / 4,
            Unit::Node => 0,
        }
        .to_string()
    }

    #[test]
    fn ranks_are_seated_as_the_options_say() {
        for (options, expected) in [
            ("--bind-to core", "0,8 1,9 2,10 3,11"),
            ("--bind-to hwthread --map-by core", "0 1 2 3"),
            ("--bind-to core --map-by socket", "0,8 4,12 1,9 5,13"),
            ("--bind-to package --map-by core", "0-3,8-11 0-3,8-11 0-3,8-11 0-3,8-11"),
            ("--map-by numa", "0-3,8-11 4-7,12-15 0-3,8-11 4-7,12-15"),
            ("--map-by ppr:2:package --bind-to core", "0,8 1,9 4,12 5,13"),
            ("--map-by core:PE=3", "0-2,8-10 3-5,11-13 0,6-8,14-15 1-3,9-11"),
            ("--map-by socket:pe=2", "0-1,8-9 4-5,12-13 2-3,10-11 6-7,14-15"),
            ("--map-by core --bind-to none", "0-15 0-15 0-15 0-15"),
        ] {
            let words: Vec<_> = options.split(' ').chain(["a"]).map(Into::into).collect();
            let (job, _) = command_line::parse(&words).unwrap();
            let seating = Binding::new(&job).seating(&(0..16).collect(), label);
            let seats: Vec<_> = (0..4).map(|rank| seating.cpus_of(rank).to_string()).collect();
            assert_eq!(seats.join(" "), expected, "{options}");
        }
    }
}
