//! A sealed batch of records, bucket after bucket.
//!
//! In a scratch file it starts with its index, so that spilled data takes no memory: for each bucket, where its records
//! start and their CRC-32, and then where the last one ends.

use std::io::IoSlice;
use std::ops::Range;

use anyhow::ensure;

use super::Store;
use super::pages::Pages;
use super::store::{Extent, Reservation};
use crate::Result;

/// Records that a task wrote to a dataset. Dropping the block frees their room.
pub struct Block(Place);

enum Place {
    Memory { pages: Pages, index: Vec<Entry>, _budget: Reservation },
    Scratch { extent: Extent, index_bytes: u64 },
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    start: u32,
    checksum: u32,
}

const ENTRY_BYTES: usize = 8;
const DAMAGED: &str = "shuffle data in a scratch file is damaged";

/// The number of bytes in the buckets that `index` covers.
pub(super) fn length(index: &[Entry]) -> usize {
    (index[index.len() - 1].start - index[0].start) as usize
}

impl Block {
    /// Copies `buckets` into the store.
    pub(super) fn seal(buckets: &[Vec<u8>], store: &Store) -> Result<Block> {
        let mut index = vec![Entry { start: 0, checksum: 0 }; buckets.len() + 1];
        for (number, bucket) in buckets.iter().enumerate() {
            index[number + 1].start = index[number].start + u32::try_from(bucket.len())?;
        }
        if let Some(mut _budget) = store.reserve(length(&index) + index.len() * ENTRY_BYTES) {
            let pages = Pages::new(buckets, length(&index), &mut _budget)?;
            return Ok(Block(Place::Memory { pages, index, _budget }));
        }
        index.iter_mut().zip(buckets).for_each(|(entry, bucket)| entry.checksum = crc32fast::hash(bucket));
        let index: Vec<u8> =
            index.iter().flat_map(|entry| [entry.start, entry.checksum]).flat_map(u32::to_le_bytes).collect();
        let pieces = std::iter::once(&index).chain(buckets).filter(|piece| !piece.is_empty());
        let extent = store.spill(&mut pieces.map(|piece| IoSlice::new(piece)).collect::<Vec<_>>())?;
        Ok(Block(Place::Scratch { extent, index_bytes: index.len() as u64 }))
    }

    /// The bytes that it takes in a scratch file.
    pub(super) fn spilled(&self) -> u64 {
        match &self.0 {
            Place::Memory { .. } => 0,
            Place::Scratch { extent, .. } => extent.length(),
        }
    }

    /// The entries of `buckets`, and one more that ends them.
    pub(super) fn index(&self, buckets: Range<u32>) -> Result<Vec<Entry>> {
        let (extent, index_bytes) = match &self.0 {
            Place::Memory { index, .. } => return Ok(index[buckets.start as usize..=buckets.end as usize].to_vec()),
            Place::Scratch { extent, index_bytes } => (extent, index_bytes),
        };
        let mut bytes = vec![0; (buckets.len() + 1) * ENTRY_BYTES];
        extent.read(u64::from(buckets.start) * ENTRY_BYTES as u64, &mut bytes)?;
        let entry = |bytes: &[u8; ENTRY_BYTES]| {
            let both = u64::from_le_bytes(*bytes);
            Entry { start: both as u32, checksum: (both >> 32) as u32 }
        };
        let index: Vec<Entry> = bytes.as_chunks().0.iter().map(entry).collect();
        let starts = index.iter().map(|entry| index_bytes + u64::from(entry.start));
        ensure!(starts.chain([extent.length()]).is_sorted(), DAMAGED);
        Ok(index)
    }

    /// Gives back the room of the buckets before `bucket`, which nothing will read again.
    pub fn free_before(&self, bucket: u32) -> Result {
        let end = self.index(bucket..bucket)?[0].start;
        match &self.0 {
            Place::Memory { pages, .. } => pages.free_before(end as usize),
            Place::Scratch { extent, index_bytes } => extent.free(*index_bytes..index_bytes + u64::from(end)),
        }
        Ok(())
    }

    /// Appends to `out` the buckets that `index` covers.
    pub(super) fn read(&self, index: &[Entry], out: &mut Vec<u8>) -> Result {
        let start = index[0].start;
        match &self.0 {
            Place::Memory { pages, .. } => pages.read(start as usize..start as usize + length(index), out)?,
            Place::Scratch { extent, index_bytes } => {
                let from = out.len();
                out.resize(from + length(index), 0);
                extent.read(index_bytes + u64::from(start), &mut out[from..])?;
                for bucket in index.windows(2) {
                    let bytes = &out[from + (bucket[0].start - start) as usize..][..length(bucket)];
                    ensure!(crc32fast::hash(bytes) == bucket[0].checksum, DAMAGED);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_block_that_leaves_the_process_is_checksummed() {
        let store = Store::new(0, std::env::temp_dir());
        let read = |block: &Block| {
            let mut out = Vec::new();
            block.read(&block.index(0..3)?, &mut out).map(|()| out)
        };
        let seal = || Block::seal(&[b"ab".to_vec(), Vec::new(), b"cde".to_vec()], &store).unwrap();
        assert_eq!(read(&seal()).unwrap(), b"abcde");
        let unused_last_checksum = 28..32;
        for offset in (0..seal().spilled()).filter(|offset| !unused_last_checksum.contains(offset)) {
            let block = seal();
            let Place::Scratch { extent, .. } = &block.0 else { panic!("not spilled") };
            extent.damage(offset);
            assert_eq!(read(&block).unwrap_err().to_string(), DAMAGED, "at {offset}");
        }
    }
}
