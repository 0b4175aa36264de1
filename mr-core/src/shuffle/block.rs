//! A sealed batch of records, bucket after bucket.
//!
//! Outside memory it starts with its [`index`], so that spilled data takes no memory and is checked when it is read.

use std::io::IoSlice;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, ensure};

use super::Store;
use super::index::{self, DAMAGED, ENTRY_BYTES, Entry, length};
use super::pages::Pages;
use super::store::{Extent, Reservation};
use crate::Result;

/// Records that a task wrote to a dataset. Dropping the block frees their room.
pub struct Block {
    first_bucket: u32,
    place: Place,
}

enum Place {
    Memory { pages: Pages, index: Vec<Entry>, _budget: Reservation },
    Received { slice: Vec<u8>, index: Vec<Entry>, _budget: Reservation },
    Scratch { extent: Extent, index_bytes: u64 },
}

impl Block {
    /// Copies `buckets` into the store.
    pub(super) fn seal(buckets: &[&[u8]], store: &Store) -> Result<Block> {
        let mut index = index::of(buckets)?;
        if let Some(mut _budget) = store.reserve(length(&index) + index.len() * ENTRY_BYTES) {
            let pages = Pages::new(buckets, length(&index), &mut _budget, store.spare_pages)?;
            return Ok(Block { first_bucket: 0, place: Place::Memory { pages, index, _budget } });
        }
        let index = index::encode_summing(&mut index, buckets);
        let pieces = std::iter::once(&index[..]).chain(buckets.iter().copied()).filter(|piece| !piece.is_empty());
        let extent = store.spill(&mut pieces.map(IoSlice::new).collect::<Vec<_>>())?;
        Ok(Block { first_bucket: 0, place: Place::Scratch { extent, index_bytes: index.len() as u64 } })
    }

    /// Checks and keeps what [`read_slices`](super::read_slices) made of `buckets`. Only the store gives I/O errors.
    pub fn receive(slice: Vec<u8>, buckets: Range<u32>, store: &Store) -> Result<Block> {
        let (head, records) = slice.split_at_checked((buckets.len() + 1) * ENTRY_BYTES).context(DAMAGED)?;
        let index = index::decode(head, records.len() as u64)?;
        ensure!(length(&index) == records.len(), DAMAGED);
        index::verify(&index, records)?;
        let place = match store.reserve(slice.len() + head.len()) {
            Some(_budget) => Place::Received { slice, index, _budget },
            None => {
                Place::Scratch { extent: store.spill(&mut [IoSlice::new(&slice)])?, index_bytes: head.len() as u64 }
            }
        };
        Ok(Block { first_bucket: buckets.start, place })
    }

    /// The bytes that it takes in a scratch file.
    pub(super) fn spilled(&self) -> u64 {
        match &self.place {
            Place::Memory { .. } | Place::Received { .. } => 0,
            Place::Scratch { extent, .. } => extent.length(),
        }
    }

    /// The entries of `buckets`, and one more that ends them.
    pub(super) fn index(&self, buckets: Range<u32>) -> Result<Vec<Entry>> {
        let first = (buckets.start - self.first_bucket) as usize;
        match &self.place {
            Place::Memory { index, .. } | Place::Received { index, .. } => {
                Ok(index[first..][..=buckets.len()].to_vec())
            }
            Place::Scratch { extent, index_bytes } => {
                let mut bytes = vec![0; (buckets.len() + 1) * ENTRY_BYTES];
                extent.read((first * ENTRY_BYTES) as u64, &mut bytes)?;
                index::decode(&bytes, extent.length() - index_bytes)
            }
        }
    }

    /// Gives back the room of the buckets before `bucket`, which nothing will read again.
    pub fn free_before(&self, bucket: u32) -> Result {
        let end = self.index(bucket..bucket)?[0].start;
        match &self.place {
            Place::Memory { pages, .. } => pages.free_before(end as usize),
            Place::Received { .. } => {}
            Place::Scratch { extent, index_bytes } => extent.free(*index_bytes..index_bytes + u64::from(end)),
        }
        Ok(())
    }

    /// Appends to `out` the buckets that `index` covers.
    pub(super) fn read(&self, index: &[Entry], out: &mut Vec<u8>) -> Result {
        let start = index[0].start;
        match &self.place {
            Place::Memory { pages, .. } => pages.read(start as usize..start as usize + length(index), out)?,
            Place::Received { slice, index: whole, .. } => {
                out.extend_from_slice(&slice[whole.len() * ENTRY_BYTES + start as usize..][..length(index)])
            }
            Place::Scratch { extent, index_bytes } => {
                let from = out.len();
                out.resize(from + length(index), 0);
                extent.read(index_bytes + u64::from(start), &mut out[from..])?;
                index::verify(index, &out[from..])?;
            }
        }
        Ok(())
    }
}

/// Some neighbouring buckets of a block, or a stretch of one.
pub(super) struct Slice {
    pub block: Arc<Block>,
    pub index: Vec<Entry>,
}

impl Slice {
    /// A copy of `records`, in a block of their own.
    pub fn seal(records: &[u8], store: &Store) -> Result<Slice> {
        let block = Block::seal(&[records], store)?;
        Ok(Slice { index: block.index(0..1)?, block: block.into() })
    }

    /// The `range` of its records, all of which are `bytes`.
    pub fn part(&self, range: Range<usize>, bytes: &[u8]) -> Slice {
        let checksum = if self.block.spilled() > 0 { index::checksum(&bytes[range.clone()]) } else { 0 };
        let entry = |offset: usize| Entry { start: self.index[0].start + offset as u32, checksum };
        Slice { block: self.block.clone(), index: vec![entry(range.start), entry(range.end)] }
    }

    /// Appends its records to `out`.
    pub fn read(&self, out: &mut Vec<u8>) -> Result {
        self.block.read(&self.index, out)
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
        let seal = || Block::seal(&[b"ab", b"", b"cde"], &store).unwrap();
        assert_eq!(read(&seal()).unwrap(), b"abcde");
        let unused_last_checksum = 28..32;
        for offset in (0..seal().spilled()).filter(|offset| !unused_last_checksum.contains(offset)) {
            let block = seal();
            let Place::Scratch { extent, .. } = &block.place else { panic!("not spilled") };
            extent.damage(offset);
            assert_eq!(read(&block).unwrap_err().to_string(), DAMAGED, "at {offset}");
        }
    }
}
