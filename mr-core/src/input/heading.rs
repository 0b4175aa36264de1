//! What the first lines of a file are: titles, a header or data, and where a header puts the needed columns.

use anyhow::{Context, ensure};

use super::dialect::Dialect;
use super::fields::{SEPARATORS, find_ends, value_span};
use super::line_reader::LineReader;
use super::row::{Cutter, Wanted, parse_integer};
use super::sniff::MAX_FIELDS;
use super::{Column, Kind, NotATime, Row, RowFormat, Time};
use crate::Result;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Title,
    Header,
    Data,
}

impl Wanted {
    /// Where whole rows have a line of known names with only titles before it. Those may look like rows of NULLs.
    pub fn named_header(&self, mut lines: LineReader<'_>, separator: u8) -> Result<Option<u64>> {
        while let Some(line) = lines.next()?.filter(|_| self.is_whole && self.format.header != Some(false)) {
            let names: Vec<String> =
                values(line.bytes, separator).into_iter().filter(|name| !name.is_empty()).collect();
            // Any separator would find one name in a line that has none of it.
            let fits = names.len() > 1 || self.columns.len() == 1;
            match names.len() {
                1.. if fits && names.iter().all(|name| self.is_known(name)) => return Ok(Some(line.offset)),
                0 | 1 if self.columns.len() != 1 => {}
                _ => break,
            }
        }
        Ok(None)
    }

    /// What a line is that only titles and blank lines come before.
    pub fn role(&self, line: &[u8], values: &[String]) -> Role {
        if self.format.header != Some(false) && self.are_all_named(values) {
            return Role::Header;
        }
        // Under any separator: a row in the wrong one must be rejected, not dropped as a title.
        if SEPARATORS.iter().chain(&self.format.delimiter).any(|&separator| self.is_data(line, separator)) {
            return Role::Data;
        }
        let could_be_row =
            self.is_whole && (self.columns.len() == 1 || (self.format.header == Some(false) && values.len() > 1));
        if values.iter().filter(|value| !value.is_empty()).count() <= 1 && !could_be_row {
            return Role::Title;
        }
        if self.format.header.unwrap_or_else(|| !self.has_number(values)) { Role::Header } else { Role::Data }
    }

    /// Whether the `first` line of whole rows might have the other role. Nothing checks text, so a mistake would lose
    /// a row or load a header. Of the `later` rows that were tried, `numeric` hold a number or a date.
    pub fn is_in_doubt(&self, first: &[String], role: Role, later: usize, numeric: usize) -> bool {
        if !self.is_whole || self.format.header.is_some() || self.has_number(first) {
            return false;
        }
        let is_guess = later > 0 && self.columns.iter().all(|column| column.kind == Kind::Text);
        let is_named = self.are_all_named(first) || first.iter().all(|name| name.is_empty() || self.is_known(name));
        match role {
            Role::Header => is_guess && numeric == 0 && !is_named,
            _ => (is_guess && numeric == later) || first.iter().any(|name| self.is_known(name)),
        }
    }

    pub fn has_number(&self, values: &[String]) -> bool {
        values.iter().any(|value| is_number_or_date(value.as_bytes(), &self.format))
    }

    fn are_all_named(&self, names: &[String]) -> bool {
        let is_named = |column: &Column| column.name.as_ref().is_some_and(|name| !matching(names, name).is_empty());
        !self.columns.is_empty() && self.columns.iter().all(is_named)
    }

    /// Whether a line of a file without a header would parse. Text columns alone cannot tell, unless they are all.
    fn is_data(&self, line: &[u8], separator: u8) -> bool {
        let Ok(positions) = self.positions(None) else { return false };
        let mut cutter = Cutter::new(self, Dialect { separator, positions, names: None });
        let is_table_known = self.is_whole && !self.columns.is_empty() && self.format.header != Some(true);
        (is_table_known || self.columns.iter().any(|column| column.kind != Kind::Text))
            && cutter.cut(line).is_ok_and(|row| self.parses(row))
    }

    /// A date that is impossible or ambiguous counts: it shows where the column is, and its row is rejected later.
    pub fn parses(&self, row: Row<'_>) -> bool {
        (!self.is_whole || row.fields().count() == self.columns.len())
            && self.columns.iter().enumerate().all(|(index, column)| match column.kind {
                Kind::Text => true,
                // Whole rows may have nulls and fractions.
                _ if self.is_whole => {
                    matches!(row.text(index), b"" | b"\\N" | b"NULL")
                        || is_number_or_date(row.text(index), &self.format)
                }
                Kind::Time => row.try_time(index).is_ok() || Time::parse(row.text(index)) != Err(NotATime::Unknown),
                Kind::Integer => parse_integer(row.text(index)).is_some(),
            })
    }

    fn is_known(&self, name: &str) -> bool {
        self.columns.iter().flat_map(|column| &column.name).any(|known| same_name(known, name))
    }

    pub fn positions(&self, header: Option<&[String]>) -> Result<Vec<usize>> {
        let mut named = Vec::new();
        for column in &self.columns {
            let found = header.zip(column.name.as_ref()).map_or(Vec::new(), |(header, name)| matching(header, name));
            ensure!(found.len() < 2, "the header has `{}` more than once", column.name.as_deref().unwrap_or_default());
            named.push(found.first().copied());
        }
        // A column that the header does not name keeps its place only if the named ones kept theirs.
        let moved = self.columns.iter().zip(&named).any(|(column, found)| found.is_some() && *found != column.position);
        let position = |(column, found): (&Column, Option<usize>)| {
            let name = column.name.as_deref().unwrap_or_default();
            found.or(column.position.filter(|_| !moved || column.name.is_none())).with_context(|| match header {
                Some(_) => format!("the header has no column named `{name}`"),
                None => format!("there is no header to find the column `{name}` in"),
            })
        };
        self.columns.iter().zip(named).map(position).collect()
    }
}

/// The fields of a line, without the spaces and quotes around them.
pub(super) fn values(line: &[u8], separator: u8) -> Vec<String> {
    let mut ends = vec![0; (memchr::memchr_iter(separator, line).count() + 1).min(MAX_FIELDS)];
    let found = find_ends(line, separator, &mut ends);
    (0..found).map(|index| String::from_utf8_lossy(&line[value_span(line, &ends, index)]).trim().into()).collect()
}

/// Whether a line with this value cannot be a header.
fn is_number_or_date(value: &[u8], format: &RowFormat) -> bool {
    let is_number =
        value.iter().any(u8::is_ascii_digit) && str::from_utf8(value).is_ok_and(|text| text.parse::<f64>().is_ok());
    let as_told = format.date_format.as_ref().is_some_and(|format| Time::parse_as(format, value).is_ok());
    is_number || as_told || Time::parse(value) != Err(NotATime::Unknown)
}

/// Whether two names of a column differ only in case and punctuation, as `Start Time` and `start_time` do.
pub fn same_name(a: &str, b: &str) -> bool {
    let letters = |text: &str| text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    a.trim() == b.trim() || (!letters(a).is_empty() && letters(a) == letters(b))
}

/// Where `header` has `name`: as it is spelt, in any case, or failing that apart from punctuation.
fn matching(header: &[String], name: &str) -> Vec<usize> {
    let find = |same: &dyn Fn(&str) -> bool| (0..header.len()).filter(|&at| same(&header[at])).collect::<Vec<_>>();
    let exact = find(&|known| known.to_lowercase() == name.trim().to_lowercase());
    if exact.is_empty() { find(&|known| same_name(known, name)) } else { exact }
}
