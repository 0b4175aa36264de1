//! Named totals, summed over the attempts that count.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The name of a total. Declare it as a constant; tasks add to it, and the driver reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    group: &'static str,
    name: &'static str,
}

impl Counter {
    /// Every row that a source met: the sum of the next three.
    pub const ROWS_READ: Counter = Counter::new("Rows", "read");
    /// Rows that a mapper took.
    pub const ROWS_USED: Counter = Counter::new("Rows", "used");
    /// Blank rows, titles and headers.
    pub const ROWS_SKIPPED: Counter = Counter::new("Rows", "skipped");
    /// Bad rows.
    pub const ROWS_REJECTED: Counter = Counter::new("Rows", "rejected");
    /// Records written to datasets, after any combiner.
    pub const RECORDS_SENT: Counter = Counter::new("Shuffle", "records sent");
    /// Records that reducers loaded.
    pub const RECORDS_RECEIVED: Counter = Counter::new("Shuffle", "records received");
    /// Bytes written to datasets.
    pub const BYTES_SENT: Counter = Counter::new("Shuffle", "bytes sent");
    /// Bytes that went to scratch files for want of memory.
    pub const BYTES_SPILLED: Counter = Counter::new("Shuffle", "bytes spilled");
    /// Files written to the output.
    pub const FILES_WRITTEN: Counter = Counter::new("Output", "files");
    /// Bytes written to the output, before compression.
    pub const BYTES_WRITTEN: Counter = Counter::new("Output", "bytes");

    /// Names a counter. The closing summary shows it, unless its group starts with `_`.
    pub const fn new(group: &'static str, name: &'static str) -> Self {
        Counter { group, name }
    }
}

/// Totals by group and name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters(BTreeMap<String, BTreeMap<String, u64>>);

impl Counters {
    /// A counter's total: 0 if nothing was added.
    pub fn get(&self, counter: Counter) -> u64 {
        self.0.get(counter.group).and_then(|group| group.get(counter.name)).copied().unwrap_or(0)
    }

    /// Adds to a counter.
    pub fn add(&mut self, counter: Counter, amount: u64) {
        self.add_named(counter.group, counter.name, amount);
    }

    /// Adds each of `other`'s totals.
    pub fn merge(&mut self, other: &Counters) {
        for (group, totals) in other.groups() {
            totals.iter().for_each(|(name, &amount)| self.add_named(group, name, amount));
        }
    }

    /// Each group's name and totals.
    pub fn groups(&self) -> impl Iterator<Item = (&str, &BTreeMap<String, u64>)> {
        self.0.iter().map(|(group, totals)| (group.as_str(), totals))
    }

    /// Whether `group` is one that the engine counts in.
    pub fn is_built_in(group: &str) -> bool {
        [Counter::ROWS_READ, Counter::RECORDS_SENT, Counter::FILES_WRITTEN].iter().any(|ours| ours.group == group)
    }

    /// Whether two attempts counted the same, apart from what follows from their memory.
    pub fn agree_with(&self, other: &Counters) -> bool {
        let matters = |(group, _): &(&str, _)| *group != Counter::RECORDS_SENT.group;
        self.groups().filter(matters).eq(other.groups().filter(matters))
    }

    fn add_named(&mut self, group: &str, name: &str, amount: u64) {
        *self.0.entry(group.into()).or_default().entry(name.into()).or_default() += amount;
    }
}

/// One task's counters. They are few, so a scan beats hashing their names.
#[derive(Default)]
pub(crate) struct Tally(Vec<(Counter, u64)>);

impl Tally {
    #[inline]
    pub fn add(&mut self, counter: Counter, amount: u64) {
        // Equal names at two addresses make two entries, which `totals` sums.
        let same = |known: &Counter| std::ptr::eq(known.name, counter.name) && std::ptr::eq(known.group, counter.group);
        match self.0.iter_mut().find(|(known, _)| same(known)) {
            Some((_, total)) => *total += amount,
            None => self.0.push((counter, amount)),
        }
    }

    pub fn totals(&self) -> Counters {
        let mut totals = Counters::default();
        self.0.iter().for_each(|&(counter, amount)| totals.add(counter, amount));
        totals
    }
}
