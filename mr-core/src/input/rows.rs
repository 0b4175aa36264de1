//! The source of rows with separated fields, as people really save them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::fields::{Field, find_ends, is_blank, value_span};
use super::file::TextFile;
use super::lines::{Rules, read_pieces};
use super::splits::{Cutting, Piece, cut};
use super::{BadRow, ENCODING, NotATime, Planner, Time, excerpt, sniff};
use crate::config::RECORD_DELIMITER;
use crate::storage::Location;
use crate::types::Lend;
use crate::{Result, Source, Splits, Task};

/// What a column must hold. It is how the separator and the header are recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Anything.
    Text,
    /// A date or a time: see [`Time`].
    Time,
    /// A whole number.
    Integer,
}

/// A column that a job needs. A header that has its name overrides its position.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    /// Its name in a header.
    pub name: Option<String>,
    /// Its position, from 0.
    pub position: Option<usize>,
    /// What it holds.
    pub kind: Kind,
}

impl Column {
    /// A column with a name, and a position for files without a header.
    pub fn new(name: &str, position: usize, kind: Kind) -> Column {
        Column { name: Some(name.into()), position: Some(position), kind }
    }
}

/// What users can say about their rows, where the files themselves leave doubt.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
pub struct RowFormat {
    /// The separator: tab, \x01, or one character [default: whichever of tab \x01 , ; | fits]
    #[arg(long, value_parser = parse_delimiter, value_name = "CHAR")]
    pub delimiter: Option<u8>,
    /// Whether files have a header [default: a first line with no number or date is one]
    #[arg(long, value_parser = clap::builder::BoolishValueParser::new(), value_name = "yes|no", hide_possible_values = true)]
    pub header: Option<bool>,
    /// How dates are written, in strftime's notation, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT")]
    pub date_format: Option<String>,
}

fn parse_delimiter(text: &str) -> Result<u8> {
    match (&*text.to_ascii_lowercase(), text.as_bytes()) {
        ("tab" | "\\t", _) => Ok(b'\t'),
        ("\\x01" | "\\001" | "\\u0001" | "^a", _) => Ok(1),
        ("comma", _) => Ok(b','),
        ("semicolon", _) => Ok(b';'),
        ("pipe", _) => Ok(b'|'),
        (_, &[byte]) if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => anyhow::bail!("expected tab, \\x01, or one ASCII character"),
    }
}

/// The rows of separated text files, with the columns that a job needs picked out.
///
/// The separator is found, titles and headers are skipped and reported, and blank rows are skipped.
pub struct Rows {
    paths: String,
    columns: Vec<Column>,
    format: RowFormat,
    left_out: Vec<Location>,
    is_whole: bool,
}

impl Rows {
    /// The rows of `paths`. A [`Row`] gives its values by their index in `columns`.
    pub fn new(paths: impl Into<String>, columns: impl Into<Vec<Column>>, format: &RowFormat) -> Rows {
        Rows {
            paths: paths.into(),
            columns: columns.into(),
            format: format.clone(),
            left_out: Vec::new(),
            is_whole: false,
        }
    }

    /// Rows whose [`fields`](Row::fields) are all needed, so that one with too many is bad too. The columns, if any are
    /// known, only help to recognise the separator and the header.
    pub fn whole(self) -> Rows {
        Rows { is_whole: true, ..self }
    }

    /// Leaves out some of the files that the paths name.
    pub fn except(self, files: &[Location]) -> Rows {
        let mut left_out = files.to_vec();
        left_out.sort();
        Rows { left_out, ..self }
    }

    /// What a dry run says of the first rows of a file.
    fn describe(&self, file: &TextFile, dialect: &Dialect, planner: &Planner<'_>) -> Result<Vec<String>> {
        let (mut lines, mut cutter) =
            (file.open(planner.storage, 0..1 << 14)?.lines, Cutter::new(&self.columns, &self.format, dialect.clone()));
        let (mut parsed, mut form) = (Vec::new(), None);
        while let Some(line) =
            lines.next()?.filter(|line| parsed.len() < 3 && line.offset < file.data_start + (1 << 16))
        {
            let (Ok(row), true) = (cutter.cut(line.bytes), line.offset >= file.data_start && !is_blank(line.bytes))
            else {
                continue;
            };
            let value = |(index, column): (usize, &Column)| {
                let name = column.name.clone().unwrap_or(format!("field {}", dialect.positions[index] + 1));
                match row.time(index).ok().filter(|_| column.kind == Kind::Time) {
                    Some(time) => {
                        form.get_or_insert(format!("Date form: like {}", excerpt(row.text(index))));
                        format!("{name} = {time}")
                    }
                    None => format!("{name} = {}", excerpt(row.text(index))),
                }
            };
            let values: Vec<String> = match self.is_whole {
                true => row.fields().map(|field| excerpt(&field.text)).collect(),
                false => self.columns.iter().enumerate().map(value).collect(),
            };
            parsed.push(format!("Parsed: {}", values.join(", ")));
        }
        let header = (file.data_start == 0).then(|| format!("Header: none in {}", file.location));
        let separator = format!("Separator: {}", sniff::separator_name(dialect.separator));
        Ok([separator].into_iter().chain(header).chain(form).chain(parsed).collect())
    }
}

/// How the rows of the input are built.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dialect {
    pub(super) separator: u8,
    /// Of each needed column.
    pub(super) positions: Vec<usize>,
    /// Whether those are all that a row may have.
    pub(super) is_whole: bool,
    /// The header of whole rows.
    pub(super) names: Option<Vec<String>>,
}

impl Source for Rows {
    type Row = Row<'static>;
    type Split = (Dialect, Vec<Piece>);

    fn splits(&self, planner: &mut Planner<'_>) -> Result<Splits<Self::Split>> {
        anyhow::ensure!(
            planner.config.get(RECORD_DELIMITER).is_none(),
            "this job reads lines, and does not honour {RECORD_DELIMITER}"
        );
        let mut files = TextFile::find(&self.paths, planner.config.get(ENCODING), planner)?;
        files.retain(|file| self.left_out.binary_search(&file.location).is_err());
        let dialect = sniff::settle(&mut files, &self.columns, &self.format, self.is_whole, planner)?;
        let shown = files.iter().find(|file| planner.is_dry && file.length > 0);
        let found = shown.map_or(Ok(Vec::new()), |file| self.describe(file, &dialect, planner))?;
        let splits = cut(files, Cutting::Packed, planner)?;
        planner.notes.extend(found);
        splits.try_map(|pieces| Ok((dialect.clone(), pieces)))
    }

    fn read(&self, split: Self::Split, task: &mut Task, mut each: impl FnMut(Row<'_>, &mut Task) -> Result) -> Result {
        let (dialect, pieces) = split;
        let mut cutter = Cutter::new(&self.columns, &self.format, dialect);
        read_pieces(&pieces, Rules::Rows, task, |line, task| each(cutter.cut(line)?, task))
    }
}

/// Finds the needed columns in each line.
pub(super) struct Cutter<'c> {
    columns: &'c [Column],
    date_format: Option<&'c str>,
    pub dialect: Dialect,
    ends: Vec<usize>,
}

impl<'c> Cutter<'c> {
    pub fn new(columns: &'c [Column], format: &'c RowFormat, dialect: Dialect) -> Cutter<'c> {
        let ends = vec![0; dialect.positions.iter().max().map_or(1, |last| last + 1) + usize::from(dialect.is_whole)];
        Cutter { columns, date_format: format.date_format.as_deref(), dialect, ends }
    }

    #[inline(always)]
    pub fn cut<'r>(&'r mut self, line: &'r [u8]) -> std::result::Result<Row<'r>, BadRow> {
        match find_ends(line, self.dialect.separator, &mut self.ends) {
            found if found + usize::from(self.dialect.is_whole) != self.ends.len() => Err(self.misfit(found)),
            _ => Ok(Row { line, cutter: self }),
        }
    }

    #[cold]
    fn misfit(&self, found: usize) -> BadRow {
        let (separator, width) = (sniff::separator_name(self.dialect.separator), self.dialect.positions.len());
        if self.dialect.is_whole {
            let has = if found > width { "more".into() } else { found.to_string() };
            return BadRow::new(format!("{width} fields are expected, and the row has {has}"))
                .likely(format!("the row is cut short or a footer, a value holds an unquoted {separator}, or that is not the separator (--delimiter)"));
        }
        BadRow::new(format!("field {} is needed, and the row has only {found}", self.ends.len())).likely(format!(
            "the row is cut short or a footer, the field is another, or the separator is not {separator} (--delimiter)"
        ))
    }
}

/// One row. Its values are asked for by the index of their [`Column`], and come without the spaces and quotes around
/// them. One that does not parse gives a [`BadRow`].
#[derive(Clone, Copy)]
pub struct Row<'r> {
    line: &'r [u8],
    cutter: &'r Cutter<'r>,
}

impl Lend for Row<'static> {
    type Ref<'a> = Row<'a>;
}

impl<'r> Row<'r> {
    /// The whole row as it was read, without its line end.
    #[inline]
    pub fn bytes(&self) -> &'r [u8] {
        self.line
    }

    /// What separates its fields.
    pub fn separator(&self) -> u8 {
        self.cutter.dialect.separator
    }

    /// The header of [`whole`](Rows::whole) rows, if they have one.
    pub fn names(&self) -> Option<&'r [String]> {
        self.cutter.dialect.names.as_deref()
    }

    /// Every field of a [`whole`](Rows::whole) row, with its spaces.
    #[inline]
    pub fn fields(&self) -> impl Iterator<Item = Field<'r>> + use<'r> {
        let (Row { line, cutter }, mut start) = (*self, 0);
        let field = move |&end: &usize| Field::new(&line[std::mem::replace(&mut start, end + 1)..end]);
        cutter.ends[..cutter.dialect.positions.len()].iter().map(field)
    }

    /// Where a value lies in [`bytes`](Self::bytes).
    #[inline(always)]
    pub fn span(&self, column: usize) -> Range<usize> {
        value_span(self.line, &self.cutter.ends, self.cutter.dialect.positions[column])
    }

    /// A value. Quotes within it stay doubled.
    #[inline(always)]
    pub fn text(&self, column: usize) -> &'r [u8] {
        &self.line[self.span(column)]
    }

    /// A value that is a whole number, such as `-12` or `12.0`.
    #[inline(always)]
    pub fn integer(&self, column: usize) -> Result<i64> {
        parse_integer(self.text(column)).ok_or_else(|| self.bad(column, "is not a whole number of 64 bits").into())
    }

    /// A value that is a date or a time.
    #[inline(always)]
    pub fn time(&self, column: usize) -> Result<Time> {
        self.try_time(column).map_err(|fault| self.bad_time(column, fault))
    }

    /// The error for a value that the job cannot take: `problem` completes a sentence about it.
    #[cold]
    pub fn bad(&self, column: usize, problem: &str) -> BadRow {
        let number = self.cutter.dialect.positions[column] + 1;
        let name = self.cutter.columns[column].name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        BadRow::new(format!("{} in field {number}{name} {problem}", excerpt(self.text(column))))
    }

    #[inline(always)]
    pub(super) fn try_time(&self, column: usize) -> std::result::Result<Time, NotATime> {
        match self.cutter.date_format {
            None => Time::parse(self.text(column)),
            Some(format) => Time::parse_as(format, self.text(column)),
        }
    }

    #[cold]
    fn bad_time(&self, column: usize, fault: NotATime) -> anyhow::Error {
        let cause = match (&fault, self.cutter.date_format) {
            (NotATime::Impossible, _) => "the date is mistyped, or stands for a missing one".into(),
            (NotATime::Ambiguous, _) => "say which is meant, as in --date-format '%d/%m/%Y' or '%m/%d/%Y %H:%M'".into(),
            (_, Some(format)) => format!("--date-format '{format}' does not match the whole value"),
            _ if self.text(column).is_empty() => "the date is missing, or is in another field".into(),
            _ if str::from_utf8(self.text(column)).is_err() => "the file is not UTF-8; name its --encoding".into(),
            _ => "the date is in another field, is spelt in a way that needs --date-format, or this is a header or footer".into(),
        };
        self.bad(column, &fault.to_string()).likely(cause).into()
    }
}

/// A whole number as [`Row::integer`] reads it.
#[inline(always)]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let mut number = 0i64;
    for (at, byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => number = number.checked_mul(10)?.checked_add(sign * i64::from(byte - b'0'))?,
            // Three zeros after the point could be a thousand.
            b'.' if at > 0 && digits.len() != at + 4 && digits[at + 1..].iter().all(|&zero| zero == b'0') => break,
            _ => return None,
        }
    }
    (!digits.is_empty()).then_some(number)
}
