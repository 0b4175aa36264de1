//! One row of separated fields, with the columns that a job needs picked out.

use std::ops::Range;

use super::dialect::Dialect;
use super::fields::{Field, find_ends, separator_name, value_span};
use super::{BadRow, Column, NotATime, RowFormat, Time, excerpt};
use crate::Result;
use crate::types::Lend;

/// What a job asks of its rows.
pub(super) struct Wanted {
    pub columns: Vec<Column>,
    pub format: RowFormat,
    /// Whether it needs every field, so that a row may have no more than the first.
    pub is_whole: bool,
}

/// Finds the needed columns in each line.
pub(super) struct Cutter<'c> {
    wanted: &'c Wanted,
    dialect: Dialect,
    ends: Vec<usize>,
}

impl<'c> Cutter<'c> {
    pub fn new(wanted: &'c Wanted, dialect: Dialect) -> Cutter<'c> {
        let ends = vec![0; dialect.positions.iter().max().map_or(1, |last| last + 1) + usize::from(wanted.is_whole)];
        Cutter { wanted, dialect, ends }
    }

    #[inline(always)]
    pub fn cut<'r>(&'r mut self, line: &'r [u8]) -> std::result::Result<Row<'r>, BadRow> {
        match find_ends(line, self.dialect.separator, &mut self.ends) {
            found if found + usize::from(self.wanted.is_whole) != self.ends.len() => Err(self.misfit(found)),
            _ => Ok(Row { line, cutter: self }),
        }
    }

    #[cold]
    fn misfit(&self, found: usize) -> BadRow {
        let (separator, width) = (separator_name(self.dialect.separator), self.dialect.positions.len());
        if self.wanted.is_whole {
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
        let name =
            self.cutter.wanted.columns[column].name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        BadRow::new(format!("{} in field {number}{name} {problem}", excerpt(self.text(column))))
    }

    #[inline(always)]
    pub(super) fn try_time(&self, column: usize) -> std::result::Result<Time, NotATime> {
        match &self.cutter.wanted.format.date_format {
            None => Time::parse(self.text(column)),
            Some(format) => Time::parse_as(format, self.text(column)),
        }
    }

    #[cold]
    fn bad_time(&self, column: usize, fault: NotATime) -> anyhow::Error {
        let cause = match (&fault, &self.cutter.wanted.format.date_format) {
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
