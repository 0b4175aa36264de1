//! Reads a range of buckets in key order.

use std::ops::Range;
use std::sync::Arc;

use super::block::Slice;
use super::index;
use super::runs::{Merged, Runs};
use super::sort::Batch;
use super::{Block, Order};
use crate::task::Monitor;
use crate::{Counter, Result, Task};

/// Small buckets are sorted together, up to this size.
const BATCH_BYTES: usize = 256 << 10;
/// A bucket that is larger is worth a look for the runs that it may have.
const RUNS_BYTES: usize = 8 << 20;

/// A place in the stretch of buckets that is loaded.
#[derive(Clone, Copy, Default)]
struct Position {
    chunk: usize,
    rank: usize,
}

/// Loads a stretch of whole buckets at a time, and yields its records.
pub(crate) struct Reader {
    /// The buckets to read of each block, in input order.
    slices: Vec<Slice>,
    /// The size of each of those buckets.
    sizes: Vec<usize>,
    next_bucket: usize,
    salt_length: usize,
    memory: usize,
    monitor: Arc<Monitor>,
    batch: Batch,
    /// The stretch, if it did not fit in `batch`, which then holds one chunk of it.
    merged: Option<Merged>,
    position: Position,
    /// Where the current group starts.
    mark: Position,
}

impl Reader {
    pub fn new(blocks: &[Arc<Block>], order: Order, buckets: Range<u32>, task: &Task) -> Result<Reader> {
        let mut reader = Reader {
            slices: Vec::new(),
            sizes: vec![0; buckets.len()],
            next_bucket: 0,
            salt_length: order.salt_length(),
            memory: task.sort_memory(),
            monitor: task.monitor().clone(),
            batch: Batch::default(),
            merged: None,
            mark: Position::default(),
            position: Position::default(),
        };
        for block in blocks {
            let index = block.index(buckets.clone())?;
            reader.sizes.iter_mut().zip(index.windows(2)).for_each(|(size, bucket)| *size += index::length(bucket));
            if index::length(&index) > 0 {
                reader.slices.push(Slice { block: block.clone(), index });
            }
        }
        Ok(reader)
    }

    /// Loads and sorts the next stretch, if there is one.
    pub(super) fn load(&mut self, task: &mut Task) -> Result<bool> {
        self.merged.take().inspect(|merged| task.count(Counter::BYTES_SPILLED, merged.runs.spilled));
        let first = self.next_bucket;
        let Some(mut size) = self.sizes.get(first).copied() else { return Ok(false) };
        self.next_bucket += 1;
        while let Some(next) = self.sizes.get(self.next_bucket).filter(|&next| size + next <= BATCH_BYTES) {
            (size, self.next_bucket) = (size + next, self.next_bucket + 1);
        }

        (self.position, self.mark) = Default::default();
        self.batch.clear();
        self.batch.bytes.reserve_exact(size.min(self.memory) + 8);

        let mut runs = Runs::new(task.store().clone(), self.memory);
        for Slice { block, index } in &self.slices {
            let index = &index[first..=self.next_bucket];
            if self.batch.footprint() + index::length(index) > self.memory {
                sort(&mut self.batch, task)?;
                runs.add(&self.batch)?;
                self.batch.clear();
            }
            let may_be_run =
                size > RUNS_BYTES.min(self.memory) && self.batch.bytes.is_empty() && index::length(index) > 0;
            block.read(index, &mut self.batch.bytes)?;
            if may_be_run
                && let Some(count) = runs.adopt(&Slice { block: block.clone(), index: index.into() }, &self.batch.bytes)
            {
                task.count(Counter::RECORDS_RECEIVED, count as u64);
                task.beat()?;
                self.batch.clear();
            }
            self.batch.index();
        }
        sort(&mut self.batch, task)?;
        if !runs.is_empty() {
            runs.add(&self.batch)?;
            self.batch = Batch::default();
            self.merged = Some(runs.finish(|| task.beat())?);
            self.load_chunk(0)?;
        }
        task.advance(first as f32 / self.sizes.len() as f32)?;
        Ok(true)
    }

    /// The key and value of the record at the position, unless the stretch has ended.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if self.position.rank == self.batch.len() && !self.load_chunk(self.position.chunk + 1)? {
            return Ok(None);
        }
        Ok(Some(self.record(self.position.rank)))
    }

    /// Passes the record that `peek` found, and returns it.
    #[inline(always)]
    pub(super) fn take(&mut self) -> (&[u8], &[u8]) {
        self.position.rank += 1;
        self.monitor.pulse();
        self.batch.prefetch(self.position.rank + 8);
        self.record(self.position.rank - 1)
    }

    #[inline(always)]
    fn record(&self, rank: usize) -> (&[u8], &[u8]) {
        let (key, value) = self.batch.get(rank);
        (&key[self.salt_length..], value)
    }

    /// Notes that a group starts here.
    #[inline]
    pub(super) fn mark(&mut self) {
        self.mark = self.position;
    }

    /// Goes back to the mark.
    #[inline]
    pub(super) fn rewind(&mut self) -> Result {
        if self.mark.chunk != self.position.chunk {
            self.load_chunk(self.mark.chunk)?;
        }
        self.position = self.mark;
        Ok(())
    }

    /// Returns whether the stretch has such a chunk.
    #[cold]
    fn load_chunk(&mut self, chunk: usize) -> Result<bool> {
        let Some(merged) = self.merged.as_mut().filter(|merged| merged.has(chunk)) else { return Ok(false) };
        self.batch.clear();
        merged.forget_before(self.mark.chunk);
        merged.read(chunk, &mut self.batch.bytes)?;
        self.batch.keep_order();
        self.position = Position { chunk, rank: 0 };
        Ok(true)
    }
}

fn sort(batch: &mut Batch, task: &mut Task) -> Result {
    task.beat()?;
    batch.sort();
    task.count(Counter::RECORDS_RECEIVED, batch.len() as u64);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shuffle::{Store, record};
    use crate::task::{Environment, TaskInput};

    #[test]
    fn runs_of_any_shape_come_out_as_a_stable_sort_and_rewind() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..60 {
            let store = Arc::new(Store::new([0, usize::MAX][round % 2], std::env::temp_dir()));
            let (mut all, mut blocks) = (Vec::new(), Vec::new());
            for _ in 0..rng.usize(1..40) {
                let key = |rng: &mut fastrand::Rng| {
                    let mut key = vec![b'k'; round % 5];
                    key.extend((0..rng.usize(..=round % 20)).map(|_| rng.choice([0, 0, 0, 0, 0, 0, 255]).unwrap()));
                    key
                };
                let mut keys: Vec<_> = (0..rng.choice([0, 1, 50, 2500]).unwrap()).map(|_| key(&mut rng)).collect();
                if rng.usize(..4) <= round % 4 {
                    keys.sort();
                }
                let mut bytes = Vec::new();
                for key in keys {
                    let value = all.len().to_le_bytes().to_vec();
                    record::append(&mut bytes, [], &key, |out| Ok(std::io::Write::write_all(out, &value)?)).unwrap();
                    all.push((key, value));
                }
                blocks.push(Arc::new(Block::seal(&[&bytes], &store).unwrap()));
            }
            all.sort_by(|a, b| a.0.cmp(&b.0));

            let environment = Environment { store, task_memory: 16 << (10 + round % 7), ..crate::test::environment() };
            let mut task = Task::alone(environment, TaskInput::Split(Vec::new()), Vec::new()).unwrap();
            let mut reader = Reader::new(&blocks, Order::Ranges, 0..1, &task).unwrap();
            assert!(reader.load(&mut task).unwrap());
            for group in all.chunks(rng.usize(1..3000)) {
                reader.peek().unwrap();
                reader.mark();
                for _ in 0..2 {
                    reader.rewind().unwrap();
                    for (key, value) in group {
                        assert_eq!(reader.peek().unwrap(), Some((&key[..], &value[..])), "round {round}");
                        reader.take();
                    }
                    reader.peek().unwrap();
                }
            }
            assert!(reader.peek().unwrap().is_none());
        }
    }
}
