//! Splits a suite's tests between machines.
//!
//! Each shard takes one unbroken run of the list, so it needs few of the packages. Every machine
//! computes the whole split, from the same list and times, and keeps its own part.

use std::collections::{BTreeMap, HashMap};

use gate_config::Glob;
use gate_workspace::cache::digest;

use crate::selection::Options;

/// What a process costs even when its test takes no time, in microseconds.
const LEAST_WEIGHT: u64 = 2000;

/// Splits the suites of one stage, one after another.
pub struct Splitter<'a> {
    times: &'a HashMap<String, f64>,
    /// For a test that the earlier report lacks.
    usual: u64,
    /// The weight that each shard has so far in this stage.
    loads: Vec<u64>,
}

impl<'a> Splitter<'a> {
    /// `times` has each test's seconds in an earlier run, if there was one.
    pub fn new(shards: u32, times: &'a HashMap<String, f64>) -> Self {
        let mut known: Vec<_> = times.values().map(|seconds| micros(*seconds)).collect();
        known.sort_unstable();
        Self {
            times,
            usual: known.get(known.len() / 2).copied().unwrap_or(0),
            loads: vec![0; shards as usize],
        }
    }

    /// The shard, counted from 1, of each batch. A batch is the ids that must stay together.
    pub fn split(&mut self, batches: &[Vec<&str>]) -> Vec<u32> {
        let weight = |id: &&str| {
            self.times.get(*id).map_or(self.usual, |seconds| micros(*seconds)) + LEAST_WEIGHT
        };
        let weights: Vec<u64> = batches.iter().map(|ids| ids.iter().map(weight).sum()).collect();
        let mut order: Vec<usize> = (0..self.loads.len()).collect();
        order.sort_by_key(|shard| self.loads[*shard]);
        let mut left = weights.iter().sum::<u64>() + self.loads.iter().sum::<u64>();
        let mut at = 0;
        let place = |weight: &u64| {
            // A shard is full when more than half of the next batch would lie past its fair share.
            while at + 1 < order.len() {
                let load = self.loads[order[at]];
                let share = left / (order.len() - at) as u64;
                if load == 0 || load + weight / 2 <= share {
                    break;
                }
                left -= load;
                at += 1;
            }
            self.loads[order[at]] += weight;
            order[at] as u32 + 1
        };
        weights.iter().map(place).collect()
    }
}

/// A digest of what decides the split. Shards that were split by different times or filters would
/// lose or double tests.
pub fn signature(options: &Options) -> String {
    let times: BTreeMap<_, _> =
        options.times.iter().map(|(id, seconds)| (id, micros(*seconds))).collect();
    let Options { filters, skips, exact, only, stage, live, args, repeat, .. } = options;
    let filters = [filters, skips].map(|globs| Vec::from_iter(globs.iter().map(Glob::as_str)));
    digest(&(times, filters, exact, only, stage, live, args, repeat))
}

fn micros(seconds: f64) -> u64 {
    (seconds.clamp(0.0, 1e6) * 1e6) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_shard_is_over_its_share_by_more_than_one_test() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..256 {
            let seconds: Vec<_> = (0..random.usize(1..60)).map(|_| random.f64() * 9.0).collect();
            let shards = random.u32(1..8);
            let ids: Vec<_> = (0..seconds.len()).map(|index| index.to_string()).collect();
            let times = ids.iter().cloned().zip(seconds.iter().copied()).collect();
            let batches: Vec<_> = ids.iter().map(|id| vec![id.as_str()]).collect();
            let owners = Splitter::new(shards, &times).split(&batches);
            assert!(owners.is_sorted() && owners.iter().all(|owner| (1..=shards).contains(owner)));
            let most = seconds.iter().sum::<f64>() / f64::from(shards) + 9.2;
            for shard in 1..=shards {
                let own = seconds.iter().zip(&owners).filter(|(_, owner)| **owner == shard);
                let load: f64 = own.map(|(time, _)| time).sum();
                assert!(load <= most, "shard {shard} has {load} of at most {most}");
            }
        }
    }
}
