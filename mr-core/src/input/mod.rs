//! Text input: [`Lines`], and [`Rows`] of separated fields.

mod dialect;
mod fields;
mod file;
mod heading;
mod ledger;
mod line_reader;
mod lines;
pub(crate) mod peek;
mod ranges;
mod reject;
mod row;
mod rows;
mod sniff;
mod splits;
mod time;

pub use fields::{Field, csv_fields, separator_name};
pub use file::{encoding_named, place_of};
pub use heading::same_name;
pub use ledger::Ledger;
pub use lines::Lines;
#[doc(hidden)]
pub use peek::peek;
pub use ranges::FileRange;
pub use reject::{BadRow, Reject, RejectLimit};
pub use row::{Row, parse_integer};
pub use rows::{Column, Kind, RowFormat, Rows};
pub use splits::Cutting;
pub use time::{NotATime, Time};

use crate::config::{MAX_SPLIT, MIN_SPLIT};
use crate::storage::{Location, Storage, descriptor_share};
use crate::{Config, Result, parallel};

/// The property behind `--encoding`.
pub const ENCODING: &str = "mr.input.encoding";
/// The property behind `--max-rejects`.
pub const MAX_REJECTS: &str = "mr.input.rejects.max";
/// The most bytes in one line or quoted row.
pub const MAX_LINE: &str = "mr.input.line.max";

/// What a [`Source`](crate::Source) has to work with in the driver.
pub struct Planner<'r> {
    /// The run's file systems.
    pub storage: &'r Storage,
    /// Its configuration.
    pub config: &'r Config,
    /// Lines for its closing summary.
    pub notes: &'r mut Vec<String>,
    /// How many threads may compute.
    pub threads: usize,
    /// Whether tasks run on other machines, so that [`Splits::hosts`](crate::Splits::hosts) matters.
    pub is_remote: bool,
    /// Whether this is a dry run, for which a source says in `notes` what it found.
    pub is_dry: bool,
    /// The files that the run reads, with their lengths, for a source to add to.
    pub inputs: &'r mut Vec<(Location, u64)>,
}

/// How many files a dry run names, and surely looks into.
const LISTED_FILES: usize = 20;

impl Planner<'_> {
    /// Notes files and their lengths, so that the run does not overwrite them and its workers can see them.
    pub fn will_read(&mut self, files: Vec<(Location, u64)>) {
        if self.is_dry {
            self.notes.extend(
                files.iter().take(LISTED_FILES).map(|(file, length)| format!("Input: {file} ({length} bytes)")),
            );
            self.notes.extend(
                (files.len() > LISTED_FILES).then(|| format!("Input: {} more files", files.len() - LISTED_FILES)),
            );
        }
        self.inputs.extend(files);
    }

    /// The size of a split, for an input of `bytes`.
    fn split_bytes(&self, bytes: u64) -> Result<u64> {
        // Enough splits for many cores, each a power of two so that none straddles an HDFS block.
        let by_size = (bytes / 32).next_power_of_two().clamp(4 << 20, 128 << 20);
        let size = self
            .config
            .parse(MAX_SPLIT)?
            .map_or(by_size, |most: u64| if most == 0 { u64::MAX } else { most.min(by_size) });
        Ok(size.max(self.config.parse(MIN_SPLIT)?.unwrap_or(1)).min(1 << 60))
    }

    /// The hosts of the block at each place, if that matters.
    fn hosts(&self, places: Vec<(&Location, u64)>) -> Result<Vec<Vec<String>>> {
        let by_file: Vec<_> = places.chunk_by(|a, b| a.0 == b.0).filter(|_| self.is_remote).collect();
        let hosts = parallel::map(&by_file, self.readers(), |places| {
            let blocks = self.storage.replicas(places[0].0);
            let block = |offset: u64| blocks[..blocks.partition_point(|(start, _)| *start <= offset)].last();
            Ok(places
                .iter()
                .map(|place| block(place.1).map_or(Vec::new(), |(_, hosts)| hosts.clone()))
                .collect::<Vec<_>>())
        });
        Ok(hosts?.concat())
    }

    /// How many files to look into at once. That is mostly waiting, but each holds a descriptor and a buffer.
    fn readers(&self) -> usize {
        (4 * self.threads).min(descriptor_share()).min(32)
    }
}

/// The start of users' text, quoted and with its control characters spelt out, for a message.
pub fn excerpt(text: &[u8]) -> String {
    const MOST: usize = 200;
    let shown = String::from_utf8_lossy(&text[..text.len().min(MOST)]);
    let spell = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    format!("`{}{}`", shown.chars().map(spell).collect::<String>(), if text.len() > MOST { "..." } else { "" })
}
