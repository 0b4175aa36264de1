//! A stable sort of the records in one buffer.
//!
//! Records stay where they are. What is sorted is one number a record: the first bytes in which keys differ, above the
//! record's position. Records that tie on those bytes are sorted again on the next ones.

use std::ops::Range;

use super::record::{self, Span};
use crate::scan::prefetch;

/// What a batch takes for each record, beside its bytes.
pub(super) const RECORD_OVERHEAD: usize = size_of::<Span>() + size_of::<u64>();

/// Records in memory, and the order to visit them in.
#[derive(Default)]
pub struct Batch {
    pub(super) bytes: Vec<u8>,
    /// How much of `bytes` has been indexed in `spans`.
    indexed: usize,
    spans: Vec<Span>,
    order: Vec<u64>,
    position_mask: u64,
}

impl Batch {
    /// Adds a record.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: impl FnOnce(&mut Vec<u8>) -> crate::Result) -> crate::Result {
        record::append(&mut self.bytes, [], key, value).map(|()| self.index())
    }

    /// Whether no record is in order.
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// Drops its records, and keeps their room.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
        self.order.clear();
        self.indexed = 0;
    }

    /// Finds the records in what was appended to `bytes`.
    pub(super) fn index(&mut self) {
        while self.indexed < self.bytes.len() {
            let span = Span::at(&self.bytes, self.indexed);
            self.spans.push(span);
            self.indexed = span.end();
        }
    }

    /// The memory that it takes once sorted.
    pub fn footprint(&self) -> usize {
        self.bytes.len() + self.spans.len() * RECORD_OVERHEAD
    }

    /// The number of records in order.
    #[inline]
    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// The key and value of the record of a given rank.
    #[inline]
    pub fn get(&self, rank: usize) -> (&[u8], &[u8]) {
        let span = self.spans[(self.order[rank] & self.position_mask) as usize];
        (span.key(&self.bytes), span.value(&self.bytes))
    }

    /// Starts fetching a record that will soon be needed.
    #[inline(always)]
    pub(super) fn prefetch(&self, rank: usize) {
        if let Some(entry) = self.order.get(rank) {
            let start =
                self.bytes.as_ptr().wrapping_add(self.spans[(entry & self.position_mask) as usize].key_start as usize);
            prefetch(start);
            prefetch(start.wrapping_add(64));
        }
    }

    /// Appends records to `out` from `rank` on, until it has `bytes` or none is left. Returns the next rank.
    pub(super) fn copy(&self, mut rank: usize, bytes: usize, out: &mut Vec<u8>) -> usize {
        while rank < self.len() && out.len() < bytes {
            // A record starts where the one that was added before it ends.
            let position = (self.order[rank] & self.position_mask) as usize;
            let start = position.checked_sub(1).map_or(0, |before| self.spans[before].end());
            self.prefetch(rank + 8);
            out.extend_from_slice(&self.bytes[start..self.spans[position].end()]);
            rank += 1;
        }
        rank
    }

    /// Orders the records as they lie.
    pub(super) fn keep_order(&mut self) {
        self.index();
        self.order.extend(0..self.spans.len() as u64);
        self.position_mask = self.spans.len().next_power_of_two() as u64 - 1;
    }

    /// Orders the records by key, and equal keys as they lie.
    pub fn sort(&mut self) {
        self.keep_order();
        if record::are_in_order(&self.bytes) {
            return;
        }
        // Eight bytes can then be loaded from anywhere in a key.
        self.bytes.extend_from_slice(&[0; 8]);
        let keys = Keys { bytes: &self.bytes, spans: &self.spans, position_mask: self.position_mask };
        let mut unsorted = vec![(0..self.order.len(), 0)];
        while let Some((range, depth)) = unsorted.pop() {
            keys.sort_level(&mut self.order, range, depth, &mut unsorted);
        }
    }
}

/// Keys compare as if padded with zeros, and then by length, which is bytewise order.
struct Keys<'b> {
    bytes: &'b [u8],
    spans: &'b [Span],
    position_mask: u64,
}

impl Keys<'_> {
    #[inline(always)]
    fn span(&self, entry: u64) -> Span {
        self.spans[(entry & self.position_mask) as usize]
    }

    /// Eight bytes of a key from `depth` on, as a number.
    #[inline(always)]
    fn window(&self, entry: u64, depth: u32) -> u64 {
        let span = self.span(entry);
        let depth = depth.min(span.key_length);
        let start = (span.key_start + depth) as usize;
        let loaded = u64::from_be_bytes(self.bytes[start..start + 8].try_into().expect("eight bytes"));
        loaded & !u64::MAX.unbounded_shr(8 * (span.key_length - depth).min(8))
    }

    /// The first depth from `depth` on at which the keys of `entries` differ.
    #[inline(always)]
    fn first_difference(&self, entries: &[u64], mut depth: u32) -> Option<u32> {
        loop {
            let first = self.window(entries[0], depth);
            let (mut differing, mut longest) = (0, 0);
            for &entry in entries {
                differing |= first ^ self.window(entry, depth);
                longest = longest.max(self.span(entry).key_length);
                if differing >> 56 != 0 {
                    break;
                }
            }
            if differing != 0 {
                return Some(depth + differing.leading_zeros() / 8);
            }
            depth += 8;
            if depth >= longest {
                return None;
            }
        }
    }

    /// Sorts `range`, whose keys agree before `depth`, on their next few bytes, and leaves its ties in `unsorted`.
    #[inline(always)]
    fn sort_level(&self, order: &mut [u64], range: Range<usize>, depth: u32, unsorted: &mut Vec<(Range<usize>, u32)>) {
        let mask = self.position_mask;
        let entries = &mut order[range.clone()];
        if entries.len() < 2 {
            return;
        }
        let Some(depth) = self.first_difference(entries, depth) else {
            return entries.sort_unstable_by_key(|&entry| (self.span(entry).key_length, entry & mask));
        };
        entries.iter_mut().for_each(|entry| *entry = self.window(*entry, depth) & !mask | *entry & mask);
        // The entries are in the order of their positions, which a stable sort can keep as it sets a hot key aside.
        let probe = |eighths: usize| entries[entries.len() * eighths / 8] & !mask;
        if entries.len() > 64 && (probe(1) == probe(4) || probe(4) == probe(7) || probe(1) == probe(7)) {
            entries.sort_by_key(|entry| entry & !mask);
        } else {
            entries.sort_unstable();
        }
        let mut start = range.start;
        for tied in entries.chunk_by(|a, b| (a ^ b) & !mask == 0) {
            if tied.len() > 1 {
                unsorted.push((start..start + tied.len(), depth + mask.leading_zeros() / 8));
            }
            start += tied.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Data;

    #[test]
    fn agrees_with_a_plain_stable_sort() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut batch = Batch::default();
        for round in 0..400 {
            let alphabet: &[u8] = [&b"\0"[..], b"\0\0\0\x01", b"aaaaaaab", b"\0\x7f\x80\xff"][round % 4];
            let mut records: Vec<(Vec<u8>, Vec<u8>)> = (0..rng.usize(..round * 5 + 1))
                .map(|position| {
                    let mut key = vec![b'k'; round % 19];
                    key.extend((0..rng.usize(..round % 23 + 1)).map(|_| *rng.choice(alphabet).unwrap()));
                    let padding = if rng.usize(..3000) == 0 { 70_000 } else { 0 };
                    (key, (position.to_string() + &" ".repeat(padding)).into_bytes())
                })
                .collect();
            batch.clear();
            for (key, value) in &records {
                record::append(&mut batch.bytes, [], key, |out| Vec::write(&&value[..], true, out)).unwrap();
            }
            batch.sort();
            records.sort_by(|a, b| a.0.cmp(&b.0));
            assert!((0..batch.len()).map(|rank| batch.get(rank)).eq(records.iter().map(|(k, v)| (&k[..], &v[..]))));
        }
    }
}
