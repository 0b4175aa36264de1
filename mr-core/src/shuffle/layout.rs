//! Which bucket a group goes to, and which buckets make a part. A layout follows from the input alone, never from
//! threads or memory, and that is why output does not depend on them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Sample;
use crate::scan::first_eight;

/// How a dataset's groups are spread over its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// In ascending ranges.
    Ranges,
    /// By hash, and in the order of their hashes.
    Hashed,
    /// By the job's partitioner, and ascending within each part.
    Chosen,
}

/// How many parts and buckets a dataset should have.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    parts: u32,
    /// Whether the user asked for that many parts, and gets them even if some are empty.
    exact: bool,
    buckets: u32,
}

/// A bucket is sorted in the processor's cache.
const BUCKET_BYTES: u64 = 1 << 20;
const MAX_BUCKETS: u64 = 4096;

impl Shape {
    /// The most parts that a dataset can have.
    pub const MAX_PARTS: u32 = 65_536;

    /// The shape for a job that reads `input_bytes`, with `parts` if their number is fixed.
    pub fn new(input_bytes: u64, parts: Option<u32>) -> Shape {
        // Small parts keep many cores busy; past 64 of them, parts grow to an HDFS block.
        let by_size = input_bytes.div_ceil(32 << 20).min(64).max(input_bytes.div_ceil(128 << 20));
        let exact = parts.is_some();
        let parts = parts.unwrap_or(by_size.clamp(1, MAX_BUCKETS) as u32);
        Shape { parts, exact, buckets: (input_bytes.div_ceil(BUCKET_BYTES).min(MAX_BUCKETS) as u32).max(parts) }
    }

    /// How many key ranges a dataset in this `order` is cut into. More than one takes a sample.
    pub fn ranges(&self, order: Order) -> u32 {
        match order {
            Order::Ranges => self.buckets,
            Order::Hashed => 1,
            Order::Chosen => self.buckets / self.parts,
        }
    }
}

/// The buckets and parts of a dataset. Two datasets with equal layouts can be reduced together.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    order: Order,
    cuts: Cuts,
    /// Part `n` is the buckets from `bounds[n]` up to `bounds[n + 1]`.
    bounds: Vec<u32>,
    /// Whether writers sort what they write. Without a sample, a few reducers would have all of that to do.
    pub(super) is_in_runs: bool,
}

impl Layout {
    /// Lays a dataset out, with ranges that hold equal shares of `samples`.
    pub fn new(order: Order, shape: Shape, samples: &[Sample]) -> Layout {
        let share = |whole: u32, part: u32| (u64::from(whole) * u64::from(part) / u64::from(shape.parts)) as u32;
        let quantiles = Sample::quantiles(samples, shape.ranges(order));
        let cuts = Cuts::new(&quantiles);
        let ranges = cuts.keys.len() as u32 + 1;
        let start_of = |part: u32| match order {
            Order::Hashed => share(shape.buckets, part),
            Order::Chosen => part * ranges,
            Order::Ranges if part == 0 => 0,
            Order::Ranges => {
                let first_key = quantiles.get(share(shape.buckets, part) as usize - 1);
                first_key.map_or(ranges, |key| cuts.range_of(key) as u32)
            }
        };
        let mut bounds: Vec<u32> = (0..=shape.parts).map(start_of).collect();
        if !shape.exact {
            bounds.dedup();
        }
        Layout { order, cuts, bounds, is_in_runs: samples.is_empty() && shape.ranges(order) > 8 && shape.parts <= 32 }
    }

    /// How groups are spread.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The number of parts.
    pub fn parts(&self) -> u32 {
        self.bounds.len() as u32 - 1
    }

    /// The number of buckets.
    pub fn buckets(&self) -> u32 {
        self.bounds[self.bounds.len() - 1]
    }

    /// The buckets of one part.
    pub fn buckets_of(&self, part: u32) -> Range<u32> {
        self.bounds[part as usize]..self.bounds[part as usize + 1]
    }

    /// The bucket of an encoded group in a sorted dataset; `part` is the partitioner's choice, or 0.
    #[inline(always)]
    pub(super) fn sorted_bucket(&self, group: &[u8], part: u32) -> usize {
        part as usize * (self.cuts.keys.len() + 1) + self.cuts.range_of(group)
    }

    /// The bucket of an encoded group in a hashed dataset, and the salt that its keys start with. Sorting on salts
    /// brings groups together without comparing what they have in common.
    #[inline(always)]
    pub(super) fn hashed_bucket(&self, group: &[u8]) -> (usize, [u8; SALT]) {
        let hash = xxhash_rust::xxh3::xxh3_64(group) >> 32;
        (((hash * u64::from(self.buckets())) >> 32) as usize, (hash as u32).to_be_bytes())
    }
}

impl Order {
    /// How many bytes of each stored key are salt.
    pub(super) fn salt_length(self) -> usize {
        if self == Order::Hashed { SALT } else { 0 }
    }
}

const SALT: usize = 4;

/// The least key of each range but the first.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Cuts {
    keys: Vec<Vec<u8>>,
    /// What all of them start with.
    common: Vec<u8>,
    /// The `digest` of the rest of each.
    digests: Tree,
}

/// Sorted numbers, and above them levels that each have every eighth of the level below. A search compares eight at a
/// time, and so waits for memory a third as often as a binary one.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Tree(Vec<Vec<u64>>);

impl Tree {
    /// No number here is `u64::MAX`, which pads each level.
    fn new(mut level: Vec<u64>) -> Tree {
        let mut levels = Vec::new();
        loop {
            let above: Vec<u64> = level.iter().copied().skip(7).step_by(8).collect();
            level.resize(above.len() * 8 + 8, u64::MAX);
            levels.push(std::mem::replace(&mut level, above));
            if level.is_empty() {
                return Tree(levels);
            }
        }
    }

    /// How many numbers are at or below `number`.
    #[inline(always)]
    fn count_through(&self, number: u64) -> usize {
        let descend = |node: usize, level: &Vec<u64>| {
            8 * node + level[8 * node..][..7].iter().map(|&known| usize::from(known <= number)).sum::<usize>()
        };
        self.0.iter().rev().fold(0, descend)
    }
}

/// Seven bytes and a length up to 8. Digests order as their keys do; equal ones under that length mean equal keys.
#[inline(always)]
fn digest(key: &[u8]) -> u64 {
    first_eight(key).swap_bytes() & !0xff | key.len().min(8) as u64
}

impl Cuts {
    fn new(quantiles: &[&[u8]]) -> Cuts {
        let mut keys = Vec::new();
        for equal in quantiles.chunk_by(|a, b| a == b) {
            keys.push(equal[0].to_vec());
            // A hot group gets a range to itself.
            keys.extend((equal.len() > 1).then(|| [equal[0], &[0]].concat()));
        }
        keys.dedup();
        let (first, last) = (keys.first().into_iter().flatten(), keys.last().into_iter().flatten());
        let common: Vec<u8> = first.zip(last).take_while(|(a, b)| a == b).map(|(&byte, _)| byte).collect();
        Cuts { digests: Tree::new(keys.iter().map(|key| digest(&key[common.len()..])).collect()), keys, common }
    }

    /// How many cuts are at or below `key`.
    #[inline(always)]
    fn range_of(&self, key: &[u8]) -> usize {
        let rest = match key.split_at_checked(self.common.len()) {
            Some((start, rest)) if start.iter().zip(&self.common).all(|(a, b)| a == b) => rest,
            _ => return if key < &self.common[..] { 0 } else { self.keys.len() },
        };
        let digest = digest(rest);
        let through = self.digests.count_through(digest);
        if rest.len() < 8 || through == 0 || self.digests.0[0][through - 1] != digest {
            return through;
        }
        let below = self.digests.0[0][..through].partition_point(|&cut| cut < digest);
        below + self.keys[below..through].partition_point(|cut| &cut[..] <= key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_the_number_of_cuts_at_or_below_the_key() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let mut key = |shared: usize| {
                let mut key = vec![1; shared];
                key.extend((0..rng.usize(..12)).map(|_| rng.choice([0, 1, 1, 1, 1, 255]).unwrap()));
                key
            };
            let mut quantiles: Vec<_> = (0..round % 150).map(|_| key(round % 11)).collect();
            quantiles.sort();
            let cuts = Cuts::new(&quantiles.iter().map(Vec::as_slice).collect::<Vec<_>>());
            assert!(cuts.keys.is_sorted());
            for key in (0..100).map(|n| key(n % 12)).chain(quantiles) {
                assert_eq!(cuts.range_of(&key), cuts.keys.iter().filter(|&cut| *cut <= key).count());
            }
        }
    }
}
