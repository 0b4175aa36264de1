//! The groups that a trial run of a stage emitted, from which a sorted dataset's ranges are cut.

use serde::{Deserialize, Serialize};

use crate::scan::first_sixteen;

/// Any byte string can be a cut, so a long group is shortened.
const MAX_KEY: usize = 256;

/// An even share of the groups that one task emitted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    keys: Vec<Vec<u8>>,
    capacity: usize,
    /// How many records of the real run each emitted one stands for.
    scale: f64,
    /// One record in this many is kept.
    stride: u64,
    seen: u64,
}

impl Sample {
    /// An empty sample of at most `capacity` keys, for a task whose records each stand for `scale`.
    pub fn new(capacity: usize, scale: f64) -> Sample {
        Sample { keys: Vec::new(), capacity: capacity.next_multiple_of(2), scale, stride: 1, seen: 0 }
    }

    #[inline(never)]
    pub(super) fn offer(&mut self, group: &[u8]) {
        if self.seen.is_multiple_of(self.stride) {
            if self.keys.len() == self.capacity {
                self.keys = self.keys.drain(..).step_by(2).collect();
                self.stride *= 2;
            }
            self.keys.push(group[..group.len().min(MAX_KEY)].to_vec());
        }
        self.seen += 1;
    }

    /// The keys that cut `samples` into `ranges` equal shares: one fewer than that, or none if they are empty.
    pub(super) fn quantiles(samples: &[Sample], ranges: u32) -> Vec<&[u8]> {
        // One thread does this for the whole job, so a number spares it most looks at the keys.
        let mut keys: Vec<(u128, &[u8], f64)> = Vec::new();
        for sample in samples {
            let weight = sample.scale * sample.stride as f64;
            keys.extend(sample.keys.iter().map(|key| (first_sixteen(key), &key[..], weight)));
        }
        keys.sort_by_key(|&(start, key, _)| (start, key));
        let share = keys.iter().map(|(.., weight)| weight).sum::<f64>() / f64::from(ranges);
        let (mut quantiles, mut passed) = (Vec::new(), 0.0);
        for (_, key, weight) in keys {
            passed += weight;
            while quantiles.len() + 1 < ranges as usize && share * ((quantiles.len() + 1) as f64) < passed {
                quantiles.push(key);
            }
        }
        quantiles
    }
}
