//! Named totals, summed over the attempts that count.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The name of a total. Declare it as a constant; tasks add to it, and the driver reads it.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// const LATE: Counter = Counter::new("Orders", "late");
///
/// let mut counters = mr_api::Counters::default();
/// counters.add(LATE, 2);
/// assert_eq!((counters.get(LATE), counters.get(Counter::ROWS_REJECTED)), (2, 0));
/// # Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    group: &'static str,
    name: &'static str,
}

/// The group of most of the counters that Hadoop has.
pub const FRAMEWORK: &str = "Map-Reduce Framework";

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

    /// Bytes of input files, as they are stored.
    pub const BYTES_READ: Counter = Counter::new("File Input Format Counters", "Bytes Read");
    /// Records that mappers emitted.
    pub const MAP_OUTPUT: Counter = Counter::new(FRAMEWORK, "Map output records");
    /// Groups that reducers were called with.
    pub const REDUCE_GROUPS: Counter = Counter::new(FRAMEWORK, "Reduce input groups");
    /// Records that reducers emitted.
    pub const REDUCE_OUTPUT: Counter = Counter::new(FRAMEWORK, "Reduce output records");
    const JOB: &str = "Job Counters ";
    pub(crate) const MAP_TASKS: Counter = Counter::new(Counter::JOB, "Launched map tasks");
    pub(crate) const REDUCE_TASKS: Counter = Counter::new(Counter::JOB, "Launched reduce tasks");

    /// Names a counter. The closing summary shows it, unless its group starts with `_`.
    pub const fn new(group: &'static str, name: &'static str) -> Self {
        Counter { group, name }
    }
}

const HADOOP_NAMES: [(Counter, Counter); 4] = [
    (Counter::ROWS_READ, Counter::new(FRAMEWORK, "Map input records")),
    (Counter::RECORDS_RECEIVED, Counter::new(FRAMEWORK, "Reduce input records")),
    (Counter::BYTES_SENT, Counter::new(FRAMEWORK, "Reduce shuffle bytes")),
    (Counter::BYTES_WRITTEN, Counter::new("File Output Format Counters", "Bytes Written")),
];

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
        [Counter::ROWS_READ, Counter::RECORDS_SENT, Counter::FILES_WRITTEN, Counter::BYTES_READ, Counter::MAP_TASKS]
            .iter()
            .chain(HADOOP_NAMES.iter().map(|(_, theirs)| theirs))
            .any(|ours| ours.group == group)
    }

    /// Repeats our own counters under the names that Hadoop has for them.
    pub fn add_hadoop_names(&mut self) {
        HADOOP_NAMES.into_iter().for_each(|(ours, theirs)| self.add(theirs, self.get(ours)));
    }

    /// Whether two attempts counted the same, apart from what follows from their memory.
    pub fn agree_with(&self, other: &Counters) -> bool {
        let matters = |(group, _): &(&str, _)| ![Counter::RECORDS_SENT.group, FRAMEWORK].contains(group);
        self.groups().filter(matters).eq(other.groups().filter(matters))
    }

    pub(crate) fn add_named(&mut self, group: &str, name: &str, amount: u64) {
        let total = self.0.entry(group.into()).or_default().entry(name.into()).or_default();
        *total = total.wrapping_add(amount);
    }
}

/// One task's counters. They are few, so a scan beats hashing their names.
#[derive(Default)]
pub(crate) struct Tally {
    known: Vec<(Counter, u64)>,
    pub named: Counters,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, counter: Counter, amount: u64) {
        // Equal names at two addresses make two entries, which `totals` sums.
        let same = |known: &Counter| std::ptr::eq(known.name, counter.name) && std::ptr::eq(known.group, counter.group);
        match self.known.iter_mut().find(|(known, _)| same(known)) {
            Some((_, total)) => *total += amount,
            None => self.known.push((counter, amount)),
        }
    }

    pub fn totals(&self) -> Counters {
        let mut totals = self.named.clone();
        self.known.iter().for_each(|&(counter, amount)| totals.add(counter, amount));
        totals
    }
}
