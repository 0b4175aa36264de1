//! Scatters one task's records into a dataset's buckets.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;

use super::shelf::Shelf;
use super::{Batch, Block, Layout, Order, Sample, Store, record};
use crate::counters::Tally;
use crate::scan::prefetch;
use crate::task::{Destination, Report};
use crate::types::{Data, Key, PrefixOf};
use crate::{Counter, DatasetId, Result};

/// Reducers read a block a bucket at a time, so it should have about this much for each.
const SLICE_BYTES: usize = 16 << 10;
/// How much a writer sorts at once, if it does.
const RUN_BYTES: usize = 16 << 20;

pub(crate) struct Writer {
    key: Vec<u8>,
    route: Route,
}

enum Route {
    Buckets(Buckets),
    Sample(Sample),
    Nowhere,
}

struct Buckets {
    layout: Arc<Layout>,
    open: Vec<Vec<u8>>,
    open_bytes: usize,
    block_bytes: usize,
    /// Sorts each bucket before it is sealed, if the layout asks for runs.
    sorter: Option<Batch>,
    store: Arc<Store>,
    sealed: Vec<Block>,
    /// On a worker, blocks go here instead.
    shelf: Option<Shelf>,
    records: u64,
    sealed_bytes: u64,
}

impl Writer {
    /// A writer whose buffers take at most about `memory`.
    pub fn new(destination: &Destination, store: &Arc<Store>, shelf: Option<PathBuf>, memory: usize) -> Result<Writer> {
        let route = match destination {
            Destination::Blocks(layout) => {
                let buckets = layout.buckets() as usize;
                Route::Buckets(Buckets {
                    layout: layout.clone(),
                    open: vec![Vec::new(); buckets],
                    open_bytes: 0,
                    // Buffers grow by doubling, so they can take twice what they hold, and sorting takes more.
                    block_bytes: match layout.is_in_runs {
                        true => RUN_BYTES.min(memory / 8),
                        false => (buckets * SLICE_BYTES).max(1 << 20).min(memory / 2),
                    },
                    sorter: layout.is_in_runs.then(Batch::default),
                    store: store.clone(),
                    sealed: Vec::new(),
                    shelf: shelf.map(|path| Shelf::create(&path, buckets)).transpose()?,
                    records: 0,
                    sealed_bytes: 0,
                })
            }
            Destination::Sample(sample) => Route::Sample(sample.clone()),
            Destination::Nowhere => Route::Nowhere,
        };
        Ok(Writer { key: Vec::new(), route })
    }

    /// Writes a record. `choose` is the job's partitioner, given the number of parts.
    #[inline(always)]
    pub fn write<K: Key, V: Data, G: PrefixOf<K>>(
        &mut self,
        key: &K::Ref<'_>,
        value: &V::Ref<'_>,
        choose: impl FnOnce(u32) -> u32,
    ) -> Result {
        let (encoded, group_length) = match K::as_encoded(key) {
            Some(bytes) if G::WHOLE => (bytes, bytes.len()),
            _ => {
                self.key.clear();
                G::write_key(G::of(key), G::WHOLE, &mut self.key)?;
                let group_length = self.key.len();
                G::write_rest(key, &mut self.key)?;
                (&self.key[..], group_length)
            }
        };
        match &mut self.route {
            Route::Buckets(buckets) => {
                let part = choose(buckets.layout.parts());
                buckets.write(encoded, &encoded[..group_length], part, |out| V::write(value, true, out))?;
            }
            Route::Sample(sample) => sample.offer(&encoded[..group_length]),
            Route::Nowhere => {}
        }
        Ok(())
    }

    /// Returns its blocks, and adds to `report` what it sent or sampled.
    pub fn finish(self, dataset: DatasetId, tally: &mut Tally, report: &mut Report) -> Result<Vec<Block>> {
        match self.route {
            Route::Buckets(mut buckets) => {
                if buckets.open_bytes > 0 {
                    buckets.seal()?;
                }
                report.digest = report.digest.rotate_left(1) ^ buckets.shelf.map_or(Ok(0), Shelf::finish)?;
                report.sent.push((dataset, buckets.records));
                tally.add(Counter::RECORDS_SENT, buckets.records);
                tally.add(Counter::BYTES_SENT, buckets.sealed_bytes);
                tally.add(Counter::BYTES_SPILLED, buckets.sealed.iter().map(Block::spilled).sum());
                return Ok(buckets.sealed);
            }
            Route::Sample(sample) => report.sample = Some(sample),
            Route::Nowhere => {}
        }
        Ok(Vec::new())
    }
}

impl Buckets {
    #[inline(always)]
    fn write(&mut self, key: &[u8], group: &[u8], part: u32, value: impl FnOnce(&mut Vec<u8>) -> Result) -> Result {
        if self.layout.order() == Order::Hashed {
            let (bucket, salt) = self.layout.hashed_bucket(group);
            self.append(bucket, salt, key, value)
        } else {
            ensure!(part < self.layout.parts(), "the partitioner chose part {part} of {}", self.layout.parts());
            self.append(self.layout.sorted_bucket(group, part), [], key, value)
        }
    }

    #[inline(always)]
    fn append<const SALT: usize>(
        &mut self,
        bucket: usize,
        salt: [u8; SALT],
        key: &[u8],
        value: impl FnOnce(&mut Vec<u8>) -> Result,
    ) -> Result {
        if self.open[bucket].capacity() == 0 {
            let even_share = self.block_bytes / self.open.len();
            self.open[bucket].reserve(even_share + even_share / 4);
        }
        let out = &mut self.open[bucket];
        let before = out.len();
        record::append(out, salt, key, value)?;
        // The bucket's next record comes much later, and should find its place in cache.
        for ahead in [64, 128] {
            prefetch(out.as_ptr_range().end.wrapping_add(ahead));
        }
        self.open_bytes += out.len() - before;
        self.records += 1;
        if self.open_bytes >= self.block_bytes { self.seal() } else { Ok(()) }
    }

    #[cold]
    fn seal(&mut self) -> Result {
        if let Some(sorter) = &mut self.sorter {
            for open in self.open.iter_mut().filter(|open| !record::are_in_order(open)) {
                sorter.clear();
                std::mem::swap(open, &mut sorter.bytes);
                sorter.sort();
                open.reserve_exact(sorter.bytes.len());
                sorter.copy(0, usize::MAX, open);
            }
        }
        let buckets = Vec::from_iter(self.open.iter().map(Vec::as_slice));
        match &mut self.shelf {
            Some(shelf) => shelf.append(&buckets)?,
            None => self.sealed.push(Block::seal(&buckets, &self.store)?),
        }
        self.sealed_bytes += std::mem::take(&mut self.open_bytes) as u64;
        // Sorted input fills different buckets each time, and their buffers must not pile up.
        let capacity: usize = self.open.iter().map(Vec::capacity).sum();
        if capacity > 2 * self.block_bytes {
            self.open.fill_with(Vec::new);
        }
        self.open.iter_mut().for_each(Vec::clear);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shuffle::Shape;

    #[test]
    fn filling_one_bucket_after_another_keeps_within_memory() {
        let layout = Arc::new(Layout::new(Order::Chosen, Shape::new(0, Some(50)), &[]));
        let store = Arc::new(Store::new(usize::MAX, std::env::temp_dir()));
        let mut writer = Writer::new(&Destination::Blocks(layout), &store, None, 1 << 16).unwrap();
        (0..500_000).for_each(|key| writer.write::<u32, (), u32>(&key, &(), |_| key / 10_000).unwrap());
        let Route::Buckets(buckets) = writer.route else { panic!("no buckets") };
        assert!(buckets.open.iter().map(Vec::capacity).sum::<usize>() <= 2 << 16);
    }
}
