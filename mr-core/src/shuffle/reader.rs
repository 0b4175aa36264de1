//! Reads a range of buckets in key order.

use std::ops::Range;
use std::sync::Arc;

use super::index::{self, Entry};
use super::merge::{Run, Runs, read_chunk};
use super::sort::Batch;
use super::{Block, Order};
use crate::task::Monitor;
use crate::{Counter, Result, Task};

/// Small buckets are sorted together, up to this size.
const BATCH_BYTES: usize = 256 << 10;
/// Larger batches would sort more slowly than runs merge.
const MAX_BATCH_BYTES: usize = 256 << 20;

/// A place in the stretch of buckets that is loaded.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    chunk: usize,
    rank: usize,
}

/// Loads a stretch of whole buckets at a time, and yields its records.
pub(crate) struct Reader<'b> {
    /// Each block in input order, with its index of the buckets to read.
    blocks: Vec<(&'b Block, Vec<Entry>)>,
    /// The size of each of those buckets.
    sizes: Vec<usize>,
    next_bucket: usize,
    salt_length: usize,
    memory: usize,
    monitor: Arc<Monitor>,
    batch: Batch,
    /// The stretch, if it did not fit in `batch`, which then holds one chunk of it.
    run: Run,
    position: Position,
}

impl<'b> Reader<'b> {
    pub fn new(blocks: &'b [Arc<Block>], order: Order, buckets: Range<u32>, task: &Task) -> Result<Reader<'b>> {
        let mut reader = Reader {
            blocks: Vec::new(),
            sizes: vec![0; buckets.len()],
            next_bucket: 0,
            salt_length: order.salt_length(),
            memory: task.sort_memory().min(MAX_BATCH_BYTES),
            monitor: task.monitor().clone(),
            batch: Batch::default(),
            run: Run::new(),
            position: Position::default(),
        };
        for block in blocks {
            let index = block.index(buckets.clone())?;
            reader.sizes.iter_mut().zip(index.windows(2)).for_each(|(size, bucket)| *size += index::length(bucket));
            if index::length(&index) > 0 {
                reader.blocks.push((block, index));
            }
        }
        Ok(reader)
    }

    /// Loads and sorts the next stretch, if there is one.
    pub(super) fn load(&mut self, task: &mut Task) -> Result<bool> {
        let first = self.next_bucket;
        let Some(mut size) = self.sizes.get(first).copied() else { return Ok(false) };
        self.next_bucket += 1;
        while let Some(next) = self.sizes.get(self.next_bucket).filter(|&next| size + next <= BATCH_BYTES) {
            (size, self.next_bucket) = (size + next, self.next_bucket + 1);
        }

        (self.run, self.position) = Default::default();
        self.batch.clear();
        self.batch.bytes.reserve_exact(size.min(self.memory) + 8);
        let store = task.store().clone();
        let mut runs: Option<Runs> = None;
        for (block, index) in &self.blocks {
            let index = &index[first..=self.next_bucket];
            if self.batch.footprint() + index::length(index) > self.memory {
                sort(&mut self.batch, task)?;
                runs.get_or_insert_with(|| Runs::new(&store, self.memory)).add(&self.batch)?;
                self.batch.clear();
            }
            block.read(index, &mut self.batch.bytes)?;
            self.batch.index();
        }
        sort(&mut self.batch, task)?;
        if let Some(mut runs) = runs {
            runs.add(&self.batch)?;
            self.batch = Batch::default();
            self.run = runs.merge(|| task.beat())?;
            task.count(Counter::BYTES_SPILLED, runs.spilled);
            self.load_chunk(0)?;
        }
        task.advance(first as f32 / self.sizes.len() as f32)?;
        Ok(true)
    }

    /// The key and value of the record at the position, unless the stretch has ended.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if self.position.rank == self.batch.len() {
            if self.position.chunk + 1 >= self.run.len() {
                return Ok(None);
            }
            self.load_chunk(self.position.chunk + 1)?;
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

    #[inline]
    pub(super) fn position(&self) -> Position {
        self.position
    }

    #[inline]
    pub(super) fn seek(&mut self, position: Position) -> Result {
        if position.chunk != self.position.chunk {
            self.load_chunk(position.chunk)?;
        }
        self.position = position;
        Ok(())
    }

    #[cold]
    fn load_chunk(&mut self, chunk: usize) -> Result {
        self.batch.clear();
        read_chunk(&self.run[chunk], &mut self.batch.bytes)?;
        self.batch.keep_order();
        self.position = Position { chunk, rank: 0 };
        Ok(())
    }
}

fn sort(batch: &mut Batch, task: &mut Task) -> Result {
    task.beat()?;
    batch.sort();
    task.count(Counter::RECORDS_RECEIVED, batch.len() as u64);
    Ok(())
}
