//! The source of plain lines, and the loop that accounts for every row of every text source.

use std::marker::PhantomData;

use anyhow::{Context, anyhow};

use super::fields::is_blank;
use super::file::TextFile;
use super::line_reader::Syntax;
use super::reject::Place;
use super::splits::{Cutting, Piece, cut};
use super::{BadRow, ENCODING, Ledger, Planner};
use crate::config::RECORD_DELIMITER;
use crate::task::{Stopped, catch_panic};
use crate::{Result, Source, Splits, Task, parallel};

/// The lines of text files, without their ends: as bytes, or as `str` after [`utf8`](Lines::utf8).
///
/// Paths are files, folders, globs or comma lists. Gzip is undone, and UTF-16 and `--encoding` are decoded.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use std::fs;
/// # let here = tempfile::tempdir()?;
/// # std::env::set_current_dir(&here)?;
/// # struct Words;
/// # impl Mapper for Words {
/// #     type In = String;
/// #     type Key = String;
/// #     type Value = u64;
/// #     fn map(&mut self, line: &str, out: &mut impl Emit<String, u64>) -> Result {
/// #         line.split(' ').try_for_each(|word| out.emit(word, 1))
/// #     }
/// # }
/// # #[derive(Serialize, Deserialize)]
/// # struct Split;
/// # impl Job for Split {
/// #     const NAME: &str = "example";
/// fn plan(&self, plan: &mut Plan) {
///     plan.map(Lines::records("*.log").utf8(), Words, &Text::new("out"));
/// }
/// # }
///
/// fs::write("a.log", "to\r\n\r\nbe")?;
/// let counters = test::run(Split)?;
/// assert_eq!((counters.get(Counter::ROWS_USED), counters.get(Counter::ROWS_SKIPPED)), (2, 1));
/// # Result::Ok(())
/// ```
pub struct Lines<Row = Vec<u8>> {
    paths: String,
    rules: Rules,
    cutting: Cutting,
    row: PhantomData<Row>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rules {
    Hadoop,
    Exact,
    Csv,
    Rows,
    Stored,
}

impl Lines {
    /// Every line, as Hadoop's `TextInputFormat` sees them: LF, CR and CRLF each end one.
    pub fn new(paths: impl Into<String>) -> Lines {
        Lines { paths: paths.into(), rules: Rules::Hadoop, cutting: Cutting::Packed, row: PhantomData }
    }

    /// Every line, blank or not. A lone CR ends one only in a file whose start has no LF.
    pub fn exact(paths: impl Into<String>) -> Lines {
        Lines { rules: Rules::Exact, ..Lines::new(paths) }
    }

    /// As [`exact`](Self::exact), but a line end between a comma-separated field's quotes ends no line.
    pub fn csv(paths: impl Into<String>) -> Lines {
        Lines { rules: Rules::Csv, ..Lines::new(paths) }
    }

    /// Lines that are records. Blank ones are skipped, and a lone CR ends one only in a file whose start has no LF.
    pub fn records(paths: impl Into<String>) -> Lines {
        Lines { rules: Rules::Rows, ..Lines::new(paths) }
    }

    /// Records that an earlier run wrote. `--encoding` does not apply, and a bad one always fails the job.
    pub fn stored(paths: impl Into<String>) -> Lines {
        Lines { rules: Rules::Stored, ..Lines::new(paths) }
    }

    /// Chooses which lines each map gets.
    pub fn cut(self, cutting: Cutting) -> Lines {
        Lines { cutting, ..self }
    }

    /// Lends each line as a `str`. One that is not UTF-8 is a bad row.
    pub fn utf8(self) -> Lines<String> {
        Lines { paths: self.paths, rules: self.rules, cutting: self.cutting, row: PhantomData }
    }
}

impl<Row> Lines<Row> {
    fn find(&self, planner: &mut Planner<'_>) -> Result<Splits<Vec<Piece>>> {
        let encoding = planner.config.get(ENCODING).filter(|_| self.rules != Rules::Stored);
        let mut files = TextFile::find(&self.paths, encoding, planner)?;
        if let Some(text) = planner.config.get_exact(RECORD_DELIMITER).filter(|_| self.rules != Rules::Stored) {
            anyhow::ensure!(
                self.rules == Rules::Hadoop,
                "this job reads lines, and does not honour {RECORD_DELIMITER}"
            );
            let mut bytes = [0; 32];
            bytes
                .get_mut(..text.len())
                .filter(|_| !text.is_empty())
                .context("a record delimiter has 1 to 32 bytes")?
                .copy_from_slice(text.as_bytes());
            files.iter_mut().for_each(|file| file.syntax.delimiter = Some((bytes, text.len() as u8)));
        }
        if self.rules != Rules::Hadoop {
            let quoting_separator = (self.rules == Rules::Csv).then_some(b',');
            let settle_line_ends = |file: &TextFile| {
                let mut lines = file.open(planner.storage, 0..1 << 17)?.lines;
                lines.head().with_context(|| file.cannot_read())?;

                Ok(TextFile { syntax: Syntax { quoting_separator, ..lines.syntax }, ..file.clone() })
            };
            files = parallel::map(&files, planner.readers(), settle_line_ends)?;
        }
        cut(files, self.cutting, planner)
    }
}

impl Source for Lines {
    type Row = Vec<u8>;
    type Split = Vec<Piece>;

    fn splits(&self, planner: &mut Planner<'_>) -> Result<Splits<Vec<Piece>>> {
        self.find(planner)
    }

    fn read(&self, split: Vec<Piece>, task: &mut Task, each: impl FnMut(&[u8], &mut Task) -> Result) -> Result {
        read_pieces(&split, self.rules, task, each)
    }
}

impl Source for Lines<String> {
    type Row = String;
    type Split = Vec<Piece>;

    fn splits(&self, planner: &mut Planner<'_>) -> Result<Splits<Vec<Piece>>> {
        self.find(planner)
    }

    fn read(&self, split: Vec<Piece>, task: &mut Task, mut each: impl FnMut(&str, &mut Task) -> Result) -> Result {
        read_pieces(&split, self.rules, task, |line, task| each(BadRow::unless_utf8(line)?, task))
    }
}

/// Passes the rows of `pieces` to `each`, and counts every one as used, skipped or rejected.
#[inline(always)]
pub(super) fn read_pieces(
    pieces: &[Piece],
    rules: Rules,
    task: &mut Task,
    mut each: impl FnMut(&[u8], &mut Task) -> Result,
) -> Result {
    const PROGRESS_STEP: u64 = 1 << 18;
    let storage = task.storage().clone();
    let mut ledger = Ledger::default();
    let total: u64 = pieces.iter().map(|piece| piece.stored().end - piece.stored().start).sum();
    let mut before = 0;
    for piece in pieces {
        let Piece { file, range } = piece;
        task.begin_input(&file.location, piece.stored());
        let mut opened = file.open(&storage, range.clone())?;
        let (mut in_mapper, mut next_step) = (None, 0);
        let outcome = catch_panic(|| {
            while opened.lines.offset() < range.end && !ledger.hopeless {
                in_mapper = None;
                let Some(line) = opened.lines.next()? else { break };
                if line.offset >= next_step {
                    task.advance((before + opened.position.get().saturating_sub(range.start)) as f32 / total as f32)?;
                    next_step = line.offset + PROGRESS_STEP;
                }
                task.beat()?;
                (in_mapper, task.input_offset) = (Some(line.offset), line.offset);
                if matches!(rules, Rules::Rows | Rules::Stored)
                    && (line.offset < file.data_start || is_blank(line.bytes))
                {
                    ledger.skipped += 1;
                    continue;
                }
                match if line.unclosed { Err(unclosed_quote()) } else { each(line.bytes, task) } {
                    Ok(()) => ledger.used += 1,
                    Err(error) if rules == Rules::Stored => return Err(error),
                    Err(error) => {
                        ledger.reject(error.downcast()?, Place::File(file.clone(), line.offset), line.bytes, task)?
                    }
                }
            }
            Ok(())
        });
        outcome.map_err(|error| match in_mapper {
            _ if error.is::<Stopped>() => error,
            Some(offset) => error.context(file.place(&storage, offset)),
            None => error.context(file.cannot_read()),
        })?;
        if ledger.hopeless {
            break;
        }
        before += piece.stored().end - piece.stored().start;
    }
    ledger.close(task);
    Ok(())
}

#[cold]
fn unclosed_quote() -> anyhow::Error {
    let cause = "a field starts with a quote that should have been doubled, or the file was cut short";
    anyhow!(BadRow::new("a quote is opened and not closed").likely(cause))
}
