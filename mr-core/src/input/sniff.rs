//! Reads the start of one file under each separator, to see which fits.

use anyhow::{Context, ensure};

use super::dialect::Dialect;
use super::excerpt;
use super::fields::{find_ends, is_blank, quoting, separator_name};
use super::file::TextFile;
use super::heading::{Role, values};
use super::line_reader::{LineReader, Syntax};
use super::row::{Cutter, Wanted};
use crate::Result;
use crate::storage::Storage;

/// How many rows of each file are tried.
const TRIED_ROWS: usize = 50;
pub(super) const MAX_FIELDS: usize = 1 << 16;

/// What the start of a file is, if it has one separator.
#[derive(Default)]
pub(super) struct Reading {
    pub separator: u8,
    pub syntax: Option<Syntax>,
    /// The titles and the header, for the summary.
    pub skipped: Vec<String>,
    pub header: Option<Vec<String>>,
    pub data_start: u64,
    pub positions: Vec<usize>,
    /// Why the header, or its absence, leaves the columns unknown.
    pub problem: Option<String>,
    /// Of the rows tried: all, those with the separator, with all the needed columns, and in which these parse.
    pub rows: usize,
    separated: usize,
    complete: usize,
    parsed: usize,
}

impl Reading {
    /// The reading, of those under `separators`, in which most rows parse.
    pub fn best(file: &TextFile, wanted: &Wanted, separators: &[u8], storage: &Storage) -> Result<Reading> {
        let mut lines = file.open(storage, 0..1 << 17)?.lines;
        let start = lines.offset();
        let head = lines.head().with_context(|| file.cannot_read())?.to_vec();
        let read = |&separator: &u8| {
            let syntax = Syntax { quoting_separator: quoting(separator), ..lines.syntax };
            let lines = || LineReader::new(Box::new(&head[..]), syntax, start, head.len() as u64);
            Reading::under(separator, wanted, lines(), wanted.named_header(lines(), separator)?)
        };
        let mut readings =
            separators.iter().map(read).collect::<Result<Vec<_>>>().with_context(|| file.cannot_read())?;
        readings.sort_by_key(|reading| std::cmp::Reverse(reading.merit()));
        if let [first, second, ..] = &readings[..] {
            ensure!(
                !(second.is_proof() && first.parsed == second.parsed),
                "{}: the separator is ambiguous, since the rows parse with both {} and {}; name it with --delimiter",
                file.location,
                separator_name(first.separator),
                separator_name(second.separator)
            );
        }
        Ok(readings.swap_remove(0))
    }

    fn under(separator: u8, wanted: &Wanted, mut lines: LineReader<'_>, named_header: Option<u64>) -> Result<Reading> {
        let mut reading = Reading { separator, syntax: Some(lines.syntax), ..Reading::default() };
        let Some((line, role)) = reading.pass_titles(wanted, &mut lines, named_header)? else { return Ok(reading) };
        let first = values(&line, separator);
        let problem = |text: String| Some(format!("{text}; its first line is {}", excerpt(&line)));
        reading.header = (role == Role::Header).then(|| first.clone());
        match if wanted.is_whole { Ok((0..first.len()).collect()) } else { wanted.positions(reading.header.as_deref()) }
        {
            Ok(positions) => reading.positions = positions,
            Err(error) => {
                return Ok(Reading { problem: problem(error.to_string()), separated: first.len() - 1, ..reading });
            }
        }

        let mut cutter = Cutter::new(wanted, Dialect { separator, positions: reading.positions.clone(), names: None });
        if role == Role::Data {
            reading.try_row(&line, wanted, &mut cutter);
        }
        let (mut later, mut numeric) = (0, 0);
        while let Some(next) = lines.next()?.filter(|_| reading.rows < TRIED_ROWS) {
            if !is_blank(next.bytes) {
                reading.try_row(next.bytes, wanted, &mut cutter);
                later += 1;
                numeric += usize::from(wanted.is_whole && wanted.has_number(&values(next.bytes, separator)));
            }
        }
        if wanted.is_in_doubt(&first, role, later, numeric) {
            reading.problem =
                problem("it could start with a header or a row, so give --header yes or --header no".into());
        }
        Ok(reading)
    }

    /// Returns the first line that is neither blank nor a title.
    fn pass_titles(
        &mut self,
        wanted: &Wanted,
        lines: &mut LineReader<'_>,
        named_header: Option<u64>,
    ) -> Result<Option<(Vec<u8>, Role)>> {
        while let Some(line) = lines.next()? {
            let role = match named_header {
                _ if is_blank(line.bytes) => continue,
                _ if line.unclosed => Role::Data,
                Some(offset) if line.offset < offset => Role::Title,
                Some(_) => Role::Header,
                None => wanted.role(line.bytes, &values(line.bytes, self.separator)),
            };
            if role != Role::Data {
                let role = if role == Role::Title { "title" } else { "header" };
                self.skipped.push(format!("{role} {}", excerpt(line.bytes)));
                self.data_start = line.offset + 1;
            }
            if role != Role::Title {
                return Ok(Some((line.bytes.into(), role)));
            }
        }
        Ok(None)
    }

    fn try_row(&mut self, line: &[u8], wanted: &Wanted, cutter: &mut Cutter<'_>) {
        self.rows += 1;
        self.separated += usize::from(find_ends(line, self.separator, &mut [0; 2]) > 1);
        if let Ok(row) = cutter.cut(line) {
            let takes_any = wanted.is_whole && (self.header.is_some() || wanted.columns.is_empty());
            self.complete += 1;
            self.parsed += usize::from((takes_any && self.positions.len() > 1) || wanted.parses(row));
        }
    }

    pub fn merit(&self) -> impl Ord + use<> {
        let header_fits = self.header.as_ref().is_some_and(|names| names.len() > 1) && self.problem.is_none();
        (
            self.parsed,
            self.separated > 0 || header_fits,
            header_fits,
            self.complete,
            self.separated,
            self.problem.is_some(),
        )
    }

    /// Whether it shows that its separator is the file's.
    pub fn is_proof(&self) -> bool {
        self.parsed > 0 && self.separated > 0
    }
}
