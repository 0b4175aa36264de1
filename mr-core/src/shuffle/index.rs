//! A block's index: for each bucket, where its records start and their checksum, and then where the last one ends.

use anyhow::ensure;

use crate::Result;

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub start: u32,
    pub checksum: u32,
}

pub(super) const ENTRY_BYTES: usize = 8;
pub(super) const DAMAGED: &str = "shuffle data is damaged";

/// Inverted, so that a stretch of zeros does not pass for empty buckets.
pub(super) fn checksum(bucket: &[u8]) -> u32 {
    !crc32fast::hash(bucket)
}

/// The number of bytes in the buckets that `index` covers.
pub(super) fn length(index: &[Entry]) -> usize {
    (index[index.len() - 1].start - index[0].start) as usize
}

/// The index of `buckets`, without checksums.
pub(super) fn of(buckets: &[&[u8]]) -> Result<Vec<Entry>> {
    let mut index = vec![Entry { start: 0, checksum: 0 }; buckets.len() + 1];
    for (number, bucket) in buckets.iter().enumerate() {
        index[number + 1].start = index[number].start + u32::try_from(bucket.len())?;
    }
    Ok(index)
}

/// Fills in the checksums, and encodes the index.
pub(super) fn encode_summing(index: &mut [Entry], buckets: &[&[u8]]) -> Vec<u8> {
    index.iter_mut().zip(buckets).for_each(|(entry, bucket)| entry.checksum = checksum(bucket));
    encode(index.iter().copied())
}

pub(super) fn encode(index: impl Iterator<Item = Entry>) -> Vec<u8> {
    index.flat_map(|entry| [entry.start, entry.checksum]).flat_map(u32::to_le_bytes).collect()
}

/// Some neighbouring entries of a block that has `records` bytes.
pub(super) fn decode(bytes: &[u8], records: u64) -> Result<Vec<Entry>> {
    let entry = |bytes: &[u8; ENTRY_BYTES]| {
        let both = u64::from_le_bytes(*bytes);
        Entry { start: both as u32, checksum: (both >> 32) as u32 }
    };
    let index: Vec<Entry> = bytes.as_chunks().0.iter().map(entry).collect();
    ensure!(index.iter().map(|entry| entry.start.into()).chain([records]).is_sorted(), DAMAGED);
    Ok(index)
}

/// Checks the `records` that `index` covers.
pub(super) fn verify(index: &[Entry], records: &[u8]) -> Result {
    for bucket in index.windows(2) {
        let bytes = &records[(bucket[0].start - index[0].start) as usize..][..length(bucket)];
        ensure!(checksum(bytes) == bucket[0].checksum, DAMAGED);
    }
    Ok(())
}
