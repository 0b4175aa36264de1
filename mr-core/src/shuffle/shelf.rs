//! The file in which a worker keeps what one attempt wrote to one dataset.
//!
//! Each block follows a header of three little-endian words: the format, its number of buckets, and its length. A header
//! of no buckets ends the file. Reducers get slices: blocks cut down to their own buckets.

use std::fs::File;
use std::io::{IoSlice, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use crc32fast::Hasher;

use super::index::{self, DAMAGED, ENTRY_BYTES, Entry};
use super::store::write_all;
use crate::{DatasetId, Result};

const FORMAT: u32 = u32::from_le_bytes(*b"mrs1");
const HEADER_BYTES: usize = 12;

/// Where an attempt's records lie, under the folder of its run.
pub fn shelf_path(folder: &Path, dataset: DatasetId, attempt: u64) -> PathBuf {
    folder.join(format!("{}/{attempt}", dataset.0))
}

pub(super) struct Shelf {
    file: File,
    /// Of each bucket through all blocks, so that where blocks end does not show in the digest.
    checksums: Vec<Hasher>,
}

const CANNOT_WRITE: &str = "cannot write shuffle data in the worker's --scratch folder";

impl Shelf {
    pub fn create(path: &Path, buckets: usize) -> Result<Shelf> {
        // Not the run's folder, which is gone if the run is over.
        let _ = path.parent().map(std::fs::create_dir);
        Ok(Shelf { file: File::create(path).context(CANNOT_WRITE)?, checksums: vec![Hasher::new(); buckets] })
    }

    pub fn append(&mut self, buckets: &[&[u8]]) -> Result {
        let mut entries = index::of(buckets)?;
        let bytes = index::encode_summing(&mut entries, buckets);
        for (total, bucket) in self.checksums.iter_mut().zip(entries.windows(2)).filter(|(_, at)| index::length(at) > 0)
        {
            total.combine(&Hasher::new_with_initial_len(!bucket[0].checksum, index::length(bucket) as u64));
        }
        let header = [FORMAT, buckets.len() as u32, index::length(&entries) as u32].map(u32::to_le_bytes).concat();
        let pieces = [&header[..], &bytes].into_iter().chain(buckets.iter().copied()).filter(|piece| !piece.is_empty());
        write_all(&self.file, &mut pieces.map(IoSlice::new).collect::<Vec<_>>()).context(CANNOT_WRITE)
    }

    /// Ends the file, and returns a digest of its records.
    pub fn finish(mut self) -> Result<u64> {
        self.file.write_all([FORMAT, 0, 0].map(u32::to_le_bytes).as_flattened()).context(CANNOT_WRITE)?;
        let sums: Vec<u8> = self.checksums.into_iter().flat_map(|total| total.finalize().to_le_bytes()).collect();
        Ok(xxhash_rust::xxh3::xxh3_64(&sums))
    }
}

/// Calls `each` with every slice of the file at `path` that has records, for [`Block::receive`](super::Block::receive).
pub fn read_slices(path: &Path, wanted: Range<u32>, mut each: impl FnMut(Vec<u8>) -> Result) -> Result {
    let file = File::open(path).context("the shuffle file is gone")?;
    let (size, mut start) = (file.metadata()?.len(), 0);
    loop {
        let mut header = [[0; 4]; 3];
        file.read_exact_at(header.as_flattened_mut(), start).context(DAMAGED)?;
        let [format, buckets, length] = header.map(u32::from_le_bytes);
        let index_start = start + HEADER_BYTES as u64;
        if (format, buckets, index_start) == (FORMAT, 0, size) {
            return Ok(());
        }
        let records_start = index_start + (u64::from(buckets) + 1) * ENTRY_BYTES as u64;
        start = records_start + u64::from(length);
        ensure!(format == FORMAT && wanted.start <= wanted.end && wanted.end <= buckets && start < size, DAMAGED);

        let mut bytes = vec![0; (wanted.len() + 1) * ENTRY_BYTES];
        file.read_exact_at(&mut bytes, index_start + u64::from(wanted.start) * ENTRY_BYTES as u64)?;
        let entries = index::decode(&bytes, length.into())?;
        if index::length(&entries) == 0 {
            index::verify(&entries, &[])?;
            continue;
        }
        let base = entries[0].start;
        let mut slice = vec![0; bytes.len() + index::length(&entries)];
        let (head, records) = slice.split_at_mut(bytes.len());
        head.copy_from_slice(&index::encode(entries.iter().map(|entry| Entry { start: entry.start - base, ..*entry })));
        file.read_exact_at(records, records_start + u64::from(base))?;
        each(slice)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shuffle::{Block, Store};

    fn write(path: &Path, blocks: &[[&str; 3]]) -> u64 {
        let mut shelf = Shelf::create(path, 3).unwrap();
        blocks.iter().for_each(|block| shelf.append(&block.map(str::as_bytes)).unwrap());
        shelf.finish().unwrap()
    }

    #[test]
    fn a_damaged_or_shortened_file_is_never_misread() {
        let file = tempfile::NamedTempFile::new().unwrap();
        write(file.path(), &[["a", "bb", "c"], ["d", "", ""], ["", "e", "ff"]]);
        let whole = std::fs::read(file.path()).unwrap();
        for memory in [0, 1000] {
            let store = Store::new(memory, std::env::temp_dir());
            let read = |bytes: &[u8]| {
                std::fs::write(file.path(), bytes)?;
                let mut out = Vec::new();
                read_slices(file.path(), 1..3, |slice| {
                    let block = Block::receive(slice, 1..3, &store)?;
                    block.read(&block.index(1..3)?, &mut out)
                })?;
                anyhow::Ok(out)
            };
            assert_eq!(read(&whole).unwrap(), b"bbceff");
            for at in 0..whole.len() {
                assert!(read(&whole[..at]).is_err());
                for byte in [0, 1, 2, 0xff] {
                    let mut damaged = whole.clone();
                    damaged[at] = byte;
                    assert!(read(&damaged).ok().is_none_or(|out| out == b"bbceff"), "at {at}");
                }
            }
        }
    }

    #[test]
    fn a_digest_follows_the_records_and_not_the_blocks() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let one = write(file.path(), &[["ab", "c", ""]]);
        assert_eq!(one, write(file.path(), &[["a", "", ""], ["b", "c", ""]]));
        assert_ne!(one, write(file.path(), &[["a", "bc", ""]]));
    }
}
