//! Text input: [`Lines`], and [`Rows`] of separated fields.

mod fields;
mod file;
mod line_reader;
mod lines;
mod peek;
mod reject;
mod rows;
mod sniff;
mod splits;
mod time;

pub use file::encoding_named;
pub use lines::Lines;
#[doc(hidden)]
pub use peek::peek;
pub use reject::{BadRow, Reject, RejectLimit};
pub use rows::{Column, Kind, Row, RowFormat, Rows, parse_integer};
pub use sniff::separator_name;
pub use time::{NotATime, Time};

use crate::Config;
use crate::storage::{Location, Storage, descriptor_share};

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

impl Planner<'_> {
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
