//! How many ranks each program gets, and on which hosts.

use std::collections::{HashMap, VecDeque};
use std::env;

use super::Error;
use super::binding::Binding;
use super::hosts::{self, Host};
use super::options::{JobOptions, ProgramOptions};
use weft_rte::{MAX_RANKS, Unit};

/// Variables in which PBS and LSF name the host file of an allocation.
const ALLOCATION_FILES: [&str; 2] = ["PBS_NODEFILE", "LSB_DJOB_HOSTFILE"];

pub struct Placement {
    /// The ranks of each program. `None` is as many as Slurm's allocation is for.
    pub counts: Vec<Option<u32>>,
    /// The ranks in order, as so many on a host at a time. Empty if Slurm is to place them.
    pub runs: Vec<(String, u32)>,
    pub ranks_per_host: Option<u32>,
    /// Whether ranks go round the hosts one at a time.
    pub round_robin: bool,
}

impl Placement {
    pub fn new(job: &JobOptions, programs: &[ProgramOptions]) -> Result<Self, Error> {
        let binding = Binding::new(job);
        let mapping = binding.mapping;
        let mut placement = Self {
            counts: programs.iter().map(|program| program.ranks).collect(),
            runs: Vec::new(),
            ranks_per_host: match (mapping.ranks_per_unit, mapping.unit) {
                (Some(ranks), Some(unit)) => Some(u32::from(ranks.get()) * binding.count(unit)?),
                _ => job.npernode,
            },
            round_robin: mapping.unit == Some(Unit::Node) && mapping.ranks_per_unit.is_none(),
        };
        if programs.len() > 1 && placement.counts.contains(&None) {
            return Err(Error::CountMissing);
        }
        let mut lists = programs.iter().map(listed_hosts).collect::<Result<Vec<_>, _>>()?;
        if placement.size().is_some_and(|size| size > MAX_RANKS) {
            return Err(Error::TooManyRanks);
        }
        if in_wide_slurm_allocation() && lists.iter().all(Vec::is_empty) {
            return Ok(placement);
        }
        if lists[0].is_empty() {
            lists[0] = default_hosts(programs[0].ranks, &binding)?;
        }
        placement.fill(&lists)?;
        Ok(placement)
    }

    pub fn is_local(&self) -> bool {
        !self.runs.is_empty() && self.runs.iter().all(|(host, _)| hosts::is_local(host))
    }

    pub fn size(&self) -> Option<u32> {
        self.counts.iter().try_fold(0u32, |sum, count| Some(sum.saturating_add((*count)?)))
    }

    /// A program with no hosts of its own carries on where the one before it stopped.
    fn fill(&mut self, lists: &[Vec<Host>]) -> Result<(), Error> {
        let mut first = 0;
        for sharers in lists.chunk_by(|_, next| next.is_empty()) {
            let turns = self.turns(&sharers[0]);
            let slots = turns.iter().fold(0u32, |sum, turn| sum.saturating_add(turn.1));
            let counts = &mut self.counts[first..first + sharers.len()];
            let ranks =
                counts.iter_mut().map(|count| *count.get_or_insert(slots.min(MAX_RANKS))).sum();
            self.deal(&turns, ranks);
            first += sharers.len();
        }
        self.check_limits(lists)
    }

    /// Each host and how many ranks it takes, for one pass over the list.
    fn turns<'a>(&self, hosts: &'a [Host]) -> Vec<(&'a str, u32)> {
        let turns = hosts.iter().map(|host| (host.name.as_str(), host.slots.unwrap_or(1)));
        if !self.round_robin && self.ranks_per_host.is_none() {
            return turns.collect();
        }
        let (mut merged, mut places) = (Vec::<(&str, u32)>::new(), HashMap::new());
        for (name, slots) in turns {
            let place = *places.entry(name).or_insert(merged.len());
            if place == merged.len() {
                merged.push((name, 0));
            }
            merged[place].1 = self.ranks_per_host.unwrap_or(merged[place].1.saturating_add(slots));
        }
        merged
    }

    /// Goes over the list as often as it takes: more ranks than slots is no mistake.
    fn deal(&mut self, turns: &[(&str, u32)], mut ranks: u32) {
        let most_at_a_time = if self.round_robin { 1 } else { u32::MAX };
        let mut open = VecDeque::<(&str, u32)>::new();
        while ranks > 0 {
            let Some((host, free)) = open.pop_front() else {
                open.extend(turns);
                continue;
            };
            let share = ranks.min(free).min(most_at_a_time);
            ranks -= share;
            open.extend((free > share).then_some((host, free - share)));
            match self.runs.last_mut() {
                Some((last, count)) if last == host => *count += share,
                _ => self.runs.push((host.to_owned(), share)),
            }
        }
    }

    fn check_limits(&self, lists: &[Vec<Host>]) -> Result<(), Error> {
        let mut totals = HashMap::<&str, u32>::new();
        for (host, count) in &self.runs {
            *totals.entry(host).or_default() += count;
        }
        for host in lists.iter().flatten() {
            let ranks = totals.get(host.name.as_str()).copied().unwrap_or(0);
            if let Some(limit) = host.max_slots.filter(|&limit| ranks > limit) {
                return Err(Error::HostFull { host: host.name.clone(), ranks, limit });
            }
        }
        Ok(())
    }
}

fn listed_hosts(program: &ProgramOptions) -> Result<Vec<Host>, Error> {
    program.hostfile.as_deref().map_or_else(|| Ok(program.host.clone()), hosts::read_file)
}

fn default_hosts(ranks: Option<u32>, binding: &Binding) -> Result<Vec<Host>, Error> {
    if let Some(file) = ALLOCATION_FILES.into_iter().find_map(env::var_os) {
        return hosts::read_file(file.as_ref());
    }
    let cores_per_rank = binding.mapping.cores_per_rank.map_or(1, |cores| cores.get().into());
    let allocated = || env::var("SLURM_NTASKS").ok()?.parse().ok().filter(|&tasks| tasks > 0);
    let slots = match ranks.or_else(allocated) {
        Some(ranks) => ranks,
        None => (binding.count(binding.core)? / cores_per_rank).max(1),
    };
    Ok(vec![Host::local(slots)])
}

fn in_wide_slurm_allocation() -> bool {
    env::var("SLURM_JOB_NUM_NODES").is_ok_and(|nodes| nodes.parse::<u32>().is_ok_and(|n| n > 1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::command_line;

    #[test]
    fn ranks_go_to_hosts_as_the_options_say() {
        for (line, expected) in [
            ("-H a:2,b x", "aab"),
            ("-H a,a,b -n 7 x", "aabaaba"),
            ("-H a:3,b --map-by node x", "abaa"),
            ("-H a,b,a -ppn 2 x", "aabb"),
            ("-H a,b --map-by ppr:2:node -n 3 x", "aab"),
            ("-H a:2,b:2 -n 1 x : -n 2 y", "aab"),
            ("-H a -n 2 x : -H b,c -n 3 y", "aabcb"),
        ] {
            let words: Vec<_> = line.split(' ').map(Into::into).collect();
            let (job, programs) = command_line::parse(&words).unwrap();
            let placement = Placement::new(&job, &programs).unwrap();
            let hosts = placement.runs.iter().map(|(host, count)| host.repeat(*count as usize));
            assert_eq!(hosts.collect::<String>(), expected, "{line}");
            assert_eq!(placement.size(), Some(expected.len() as u32), "{line}");
        }
    }
}
