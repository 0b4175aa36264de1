//! What tells one file's rows from another's, whatever its name, compression, line ends or header.

use std::sync::Arc;

use mr_api::prelude::*;
use mr_api::storage::Location;

use super::Day;

/// Of the rows that a file gave the tree. The hashes are XXH3-64.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    pub rows: u64,
    /// Of all rows' hashes, so that splits can be added up.
    pub sum: u64,
    pub first: u64,
    pub last: u64,
}

impl Fingerprint {
    #[inline]
    pub fn add(&mut self, row: &[u8]) {
        let hash = xxhash_rust::xxh3::xxh3_64(row);
        self.extend(Fingerprint { rows: 1, sum: hash, first: hash, last: hash });
    }

    #[inline]
    fn extend(&mut self, next: Fingerprint) {
        let first = if self.rows == 0 { next.first } else { self.first };
        *self =
            Fingerprint { rows: self.rows + next.rows, sum: self.sum.wrapping_add(next.sum), first, last: next.last };
    }

    /// Equal for equal rows.
    pub fn content(&self) -> (u64, u64) {
        (self.rows, self.sum)
    }

    /// That of all rows but the last.
    pub fn start(&self) -> (u64, u64) {
        (self.rows - 1, self.sum.wrapping_sub(self.last))
    }
}

/// What maps saw of one file.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub file: Arc<Location>,
    pub separator: u8,
    pub print: Fingerprint,
    pub days: foldhash::HashSet<Day>,
}

impl Seen {
    pub fn new(file: Arc<Location>, separator: u8) -> Seen {
        Seen { file, separator, print: Fingerprint::default(), days: Default::default() }
    }

    #[inline]
    pub fn add(&mut self, day: Day, row: &[u8]) {
        self.print.add(row);
        self.days.insert(day);
    }

    /// Adds up the splits of each file, which come in input order.
    pub fn by_file(mut splits: Vec<Seen>) -> Vec<Seen> {
        splits.dedup_by(|next, whole| {
            let is_same = next.file == whole.file;
            if is_same {
                whole.print.extend(next.print);
                whole.days.extend(&next.days);
            }
            is_same
        });
        splits
    }
}
