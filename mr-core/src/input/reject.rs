//! Bad rows, and how many of them a run may have.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::file::TextFile;
use super::{MAX_REJECTS, excerpt};
use crate::storage::Storage;
use crate::{Config, Result};

/// The error with which a mapper rejects one row. The job fails, unless `--max-rejects` lets the row go to `_rejected/`.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use std::fs;
/// # let here = tempfile::tempdir()?;
/// # std::env::set_current_dir(&here)?;
/// struct Parse;
///
/// impl Mapper for Parse {
///     type In = String;
///     type Key = u32;
///     type Value = ();
///
///     fn map(&mut self, line: &str, out: &mut impl Emit<u32, ()>) -> Result {
///         out.emit(line.parse().map_err(|_| BadRow::new("it is no number").likely("it is a footer"))?, ())
///     }
/// }
///
/// # #[derive(Serialize, Deserialize)]
/// # struct Numbers;
/// # impl Job for Numbers {
/// #     const NAME: &str = "example";
/// fn plan(&self, plan: &mut Plan) {
///     plan.map(Lines::new("in").utf8(), Parse, &Text::new("out"));
/// }
/// # }
///
/// fs::write("in", "7\nTotal\n")?;
/// assert!(test::run(Numbers).unwrap_err().to_string().contains("line 2 (byte 2): it is no number"));
/// assert!(!fs::exists("out")?);
/// # Result::Ok(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct BadRow {
    reason: String,
    likely_cause: Option<String>,
}

impl BadRow {
    /// Says what is wrong with the row.
    pub fn new(reason: impl Into<String>) -> BadRow {
        BadRow { reason: reason.into(), likely_cause: None }
    }

    /// `row` as text, if it is that.
    #[inline]
    pub fn unless_utf8(row: &[u8]) -> std::result::Result<&str, BadRow> {
        let cause = "the file has another encoding; name it with --encoding";
        str::from_utf8(row).map_err(|_| BadRow::new("it is not UTF-8").likely(cause))
    }

    /// Adds what probably led to it, and what to do.
    pub fn likely(self, cause: impl Into<String>) -> BadRow {
        BadRow { likely_cause: Some(cause.into()), ..self }
    }
}

/// Where a row is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Place {
    /// At this byte.
    File(TextFile, u64),
    /// In this split of a source, with this number.
    Row(String, u32, u64),
}

impl Place {
    /// Its file or table, and its position there.
    pub fn in_short(&self) -> [String; 2] {
        match self {
            Place::File(file, offset) => [file.location.to_string(), format!("byte {offset}")],
            Place::Row(origin, split, number) => [origin.clone(), format!("row {number} of split {split}")],
        }
    }
}

/// One bad row, kept for the message of a failed job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reject {
    place: Place,
    fault: BadRow,
    row: String,
}

impl Reject {
    /// How many a message shows.
    pub const SHOWN: usize = 5;

    pub(super) fn new(place: Place, fault: BadRow, row: &[u8]) -> Reject {
        Reject { place, fault, row: excerpt(row) }
    }

    /// Its place, its reason and the row.
    pub fn describe(&self, storage: &Storage) -> String {
        let Place::File(file, offset) = &self.place else { return self.to_string() };
        format!("{}: {}\n    {}", file.place(storage, *offset), self.fault, self.row)
    }

    /// What probably led to it.
    pub fn likely_cause(&self) -> Option<&str> {
        self.fault.likely_cause.as_deref()
    }
}

/// As [`describe`](Reject::describe), without reading the file to count its lines.
impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}\n    {}", self.place.in_short().join(", "), self.fault, self.row)
    }
}

/// How many bad rows a run may have: a number, or a percentage of the rows read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RejectLimit {
    /// At most this many.
    Rows(u64),
    /// At most this many in a hundred.
    Percent(f64),
}

impl RejectLimit {
    /// The run's limit: none allowed, unless it says otherwise.
    pub fn of(config: &Config) -> Result<RejectLimit> {
        Ok(config.parse(MAX_REJECTS)?.unwrap_or(RejectLimit::Rows(0)))
    }

    /// Whether `rejected` rows are too many. A percentage waits until all are `read`.
    pub fn is_exceeded(self, rejected: u64, read: Option<u64>) -> bool {
        match self {
            RejectLimit::Rows(most) => rejected > most,
            RejectLimit::Percent(most) => read.is_some_and(|read| rejected as f64 * 100.0 > most * read as f64),
        }
    }
}

impl FromStr for RejectLimit {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<RejectLimit> {
        const FORMS: &str = "expected a number of rows, or a percentage such as 0.5%";
        let Some(percent) = text.strip_suffix('%') else { return text.parse().map(RejectLimit::Rows).context(FORMS) };
        let percent: f64 = percent.parse().context(FORMS)?;
        ensure!((0.0..=100.0).contains(&percent), "a percentage is from 0 to 100");
        Ok(RejectLimit::Percent(percent))
    }
}

impl fmt::Display for RejectLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RejectLimit::Rows(most) => write!(f, "{most}"),
            RejectLimit::Percent(most) => write!(f, "{most}%"),
        }
    }
}
