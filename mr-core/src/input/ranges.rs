//! Splits for formats that are not text, which find their own records within a range of bytes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Planner;
use crate::storage::Location;
use crate::{Result, Splits};

/// The records of a file that start within a range.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct FileRange {
    pub file: Location,
    pub length: u64,
    pub range: Range<u64>,
}

impl Planner<'_> {
    /// Cuts the files that `paths` names into ranges. A sample is `window` bytes, which should hold a few records.
    pub fn ranges(&mut self, paths: &str, window: u64) -> Result<Splits<FileRange>> {
        let files = self.storage.files(paths)?;
        self.will_read(files.clone());
        let bytes: u64 = files.iter().map(|(_, length)| length).sum();
        let (size, step) = (self.split_bytes(bytes)?, (bytes / (bytes >> 22).clamp(16, 1024)).max(window));
        let (mut all, mut samples, mut before) = (Vec::new(), Vec::new(), 0u64);
        for (file, length) in files {
            let part = |start: u64, size: u64| FileRange {
                file: file.clone(),
                length,
                range: start..(start + size).min(length),
            };
            all.extend((0..length).step_by(size as usize).map(|start| part(start, size)));
            samples.extend(
                (before.next_multiple_of(step) - before..length)
                    .step_by(step as usize)
                    .map(|start| part(start, window)),
            );
            before += length;
        }
        let sample_bytes = samples.iter().map(|sample| sample.range.end - sample.range.start).sum();
        let hosts = self.hosts(all.iter().map(|split| (&split.file, split.range.start)).collect())?;
        Ok(Splits { all, hosts, bytes, samples, sample_bytes })
    }
}
