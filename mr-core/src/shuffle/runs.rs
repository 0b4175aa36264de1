//! Sorts a bucket that is too large to sort at once: it becomes sorted runs, which are merged as they are read.

use std::collections::VecDeque;
use std::sync::Arc;

use super::block::Slice;
use super::merge::{Merge, Run};
use super::record::{self, Span};
use super::sort::Batch;
use super::{Store, index};
use crate::Result;

/// A sorted slice that is shorter than this is not worth a run of its own.
const MIN_RUN_BYTES: usize = 32 << 10;
const MAX_FAN_IN: usize = 1024;

/// The runs of one bucket, in input order.
pub(super) struct Runs {
    store: Arc<Store>,
    memory: usize,
    /// How much of a run is read at a time, unless a record is longer.
    chunk_bytes: usize,
    runs: Vec<Run>,
    last_key: Vec<u8>,
    /// What all keys start with.
    common: Vec<u8>,
    pub spilled: u64,
}

impl Runs {
    pub fn new(store: Arc<Store>, memory: usize) -> Runs {
        let chunk_bytes = (memory / 128).clamp(1 << 10, 64 << 10);
        Runs { store, memory, chunk_bytes, runs: Vec::new(), last_key: Vec::new(), common: Vec::new(), spilled: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Takes `slice` as it lies if its records, which are `bytes`, are in order, and returns their number. Those of a
    /// hot key are, and so are those of sorted input, and the runs that writers make.
    pub fn adopt(&mut self, slice: &Slice, bytes: &[u8]) -> Option<usize> {
        let first = Span::at(bytes, 0);
        if bytes.len() < MIN_RUN_BYTES && !self.is_continued_by(first.key(bytes)) {
            return None;
        }
        let (mut chunks, mut start, mut last, mut count) = (Run::new(), 0, first, 0);
        for span in record::in_order(bytes) {
            if span.end() - start >= self.chunk_bytes || span.end() == bytes.len() {
                chunks.push_back(slice.part(std::mem::replace(&mut start, span.end())..span.end(), bytes));
            }
            (last, count) = (span, count + 1);
        }
        (start == bytes.len()).then(|| self.append(chunks, [first, last].map(|span| span.key(bytes)))).map(|()| count)
    }

    /// Adds a copy of a sorted batch.
    pub fn add(&mut self, batch: &Batch) -> Result {
        let (mut rank, mut chunk, mut chunks) = (0, Vec::new(), Run::new());
        while rank < batch.len() {
            chunk.clear();
            rank = batch.copy(rank, self.chunk_bytes, &mut chunk);
            chunks.push_back(self.seal(&chunk)?);
        }
        if rank > 0 {
            self.append(chunks, [0, rank - 1].map(|rank| batch.get(rank).0));
        }
        Ok(())
    }

    fn is_continued_by(&self, key: &[u8]) -> bool {
        !self.runs.is_empty() && key >= &self.last_key[..]
    }

    /// Adds a run with these first and last keys. It extends the one before if it can, which saves merging them.
    fn append(&mut self, mut run: Run, [first, last]: [&[u8]; 2]) {
        if self.runs.is_empty() {
            self.common = first.into();
        }
        for key in [first, last] {
            self.common.truncate(self.common.iter().zip(key).take_while(|(a, b)| a == b).count());
        }
        match (self.is_continued_by(first), self.runs.last_mut()) {
            (true, Some(before)) => before.append(&mut run),
            _ => self.runs.push(run),
        }
        last.clone_into(&mut self.last_key);
    }

    fn seal(&mut self, chunk: &[u8]) -> Result<Slice> {
        Slice::seal(chunk, &self.store).inspect(|slice| self.spilled += slice.block.spilled())
    }

    /// How many runs can be merged at once, with a chunk of each in memory.
    fn fan_in(&self) -> usize {
        let longest =
            self.runs.iter().flatten().map(|chunk| index::length(&chunk.index)).fold(self.chunk_bytes, usize::max);
        (self.memory / longest).clamp(2, MAX_FAN_IN)
    }

    /// Merges neighbours until few enough runs are left to be merged on the way out.
    pub fn finish(mut self, check_cancelled: impl Fn() -> Result) -> Result<Merged> {
        let (mut chunk, fan_in) = (Vec::new(), self.fan_in());
        while self.runs.len() > fan_in {
            let mut rest = std::mem::take(&mut self.runs).into_iter();
            while rest.len() > 0 {
                let (mut merge, mut run) = (Merge::new(rest.by_ref().take(fan_in), self.common.len())?, Run::new());
                while !merge.is_done() {
                    check_cancelled()?;
                    chunk.clear();
                    merge.fill(&mut chunk, self.chunk_bytes)?;
                    run.push_back(self.seal(&chunk)?);
                }
                self.runs.push(run);
            }
        }
        let chunks = if self.runs.len() == 1 { self.runs.remove(0) } else { Run::new() };
        Ok(Merged { merge: Merge::new(self.runs.drain(..), self.common.len())?, chunks, forgotten: 0, runs: self })
    }
}

/// The bucket in key order, as numbered chunks. Those of the current group are kept, since a reducer may rewind.
pub(super) struct Merged {
    pub runs: Runs,
    merge: Merge,
    chunks: VecDeque<Slice>,
    forgotten: usize,
}

impl Merged {
    pub fn has(&self, number: usize) -> bool {
        number < self.forgotten + self.chunks.len() || !self.merge.is_done()
    }

    /// Fills `out` with a chunk that is kept, or with the next one.
    pub fn read(&mut self, number: usize, out: &mut Vec<u8>) -> Result {
        if let Some(chunk) = self.chunks.get(number - self.forgotten) {
            return chunk.read(out);
        }
        self.merge.fill(out, self.runs.chunk_bytes)?;
        self.runs.seal(out).map(|chunk| self.chunks.push_back(chunk))
    }

    pub fn forget_before(&mut self, number: usize) {
        self.chunks.drain(..number - self.forgotten);
        self.forgotten = number;
    }
}

#[test]
fn long_records_are_merged_few_at_a_time() {
    let store = Arc::new(Store::new(usize::MAX, std::env::temp_dir()));
    let mut runs = Runs::new(store.clone(), 1 << 20);
    for key in (0..50).rev() {
        let mut bytes = Vec::new();
        record::append(&mut bytes, [], &[key; 200_000], |_| Ok(())).unwrap();
        assert_eq!(runs.adopt(&Slice::seal(&bytes, &store).unwrap(), &bytes), Some(1));
    }
    assert_eq!((runs.runs.len(), runs.fan_in()), (50, 5));
}
