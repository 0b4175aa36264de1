//! Settles, from the start of each file, the separator, the titles and header, and where the needed columns are.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};

use super::fields::{SEPARATORS, find_ends, is_blank, quoting, value_span};
use super::file::TextFile;
use super::line_reader::{LineReader, Syntax};
use super::rows::{Cutter, Dialect, parse_integer};
use super::{Column, Kind, NotATime, Planner, Row, RowFormat, Time, excerpt};
use crate::{Result, parallel};

/// How many rows of each file are tried.
const TRIED_ROWS: usize = 50;
const MAX_FIELDS: usize = 1 << 16;
const MAX_NOTES: usize = 100;

/// A separator, for a message.
pub fn separator_name(separator: u8) -> String {
    if separator == b'\t' { "tab".into() } else { format!("`{}`", separator.escape_ascii()).replace("\\'", "'") }
}

/// What the start of a file is, if it has one separator.
#[derive(Default)]
struct Reading {
    separator: u8,
    syntax: Option<Syntax>,
    /// The titles and the header, for the summary.
    skipped: Vec<String>,
    header: Option<Vec<String>>,
    data_start: u64,
    positions: Vec<usize>,
    /// Why the header, or its absence, leaves the columns unknown.
    problem: Option<String>,
    /// Of the rows tried: all, those with the separator, with all the needed columns, and in which these parse.
    rows: usize,
    separated: usize,
    complete: usize,
    parsed: usize,
}

impl Reading {
    fn merit(&self) -> impl Ord + use<> {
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
    fn is_proof(&self) -> bool {
        self.parsed > 0 && self.separated > 0
    }
}

/// Gives each file its syntax and the start of its data, and returns the dialect that they share.
pub(super) fn settle(
    files: &mut [TextFile],
    columns: &[Column],
    format: &RowFormat,
    is_whole: bool,
    planner: &mut Planner<'_>,
) -> Result<Dialect> {
    ensure!(
        columns.iter().all(|column| column.position.unwrap_or(0) < MAX_FIELDS),
        "a row has at most {MAX_FIELDS} named fields"
    );
    let sniffer = Sniffer { columns, format, is_whole };
    let candidates = format.delimiter.map_or(SEPARATORS.to_vec(), |given| vec![given]);
    let mut readings = parallel::map(files, planner.readers(), |file| sniffer.best(file, &candidates, planner))?;

    let proof = readings.iter().position(Reading::is_proof);
    let likeliest = proof.or_else(|| (0..files.len()).rev().max_by_key(|&index| readings[index].merit()));
    let separator = likeliest.map_or(candidates[0], |index| readings[index].separator);
    for (file, reading) in files.iter().zip(&mut readings).filter(|(_, reading)| reading.separator != separator) {
        if let (true, Some(first)) = (reading.is_proof(), proof) {
            let [ours, theirs] = [separator, reading.separator].map(separator_name);
            bail!(
                "the files disagree in their separator: {} has {ours} and {} has {theirs}; run them apart, or name \
                 one with --delimiter, which makes the other's rows bad rows",
                files[first].location,
                file.location
            );
        }
        *reading = sniffer.best(file, &[separator], planner)?;
    }

    let mut notes: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for (index, (file, reading)) in files.iter_mut().zip(&readings).enumerate() {
        if let Some(problem) = &reading.problem {
            bail!("{}: {problem}", file.location);
        }
        ensure!(
            reading.rows > 0 || reading.header.is_some() || reading.skipped.is_empty(),
            "{} holds nothing but titles, such as the {}: no line has fields separated by {}; if another separator \
             is meant, name it with --delimiter",
            file.location,
            reading.skipped[0],
            candidates.iter().map(|&separator| separator_name(separator)).collect::<Vec<_>>().join(" or ")
        );
        (file.syntax, file.data_start) = (reading.syntax.unwrap_or(file.syntax), reading.data_start);
        reading.skipped.iter().for_each(|line| notes.entry(line).or_insert((index, 0)).1 += 1);
    }
    let mut notes: Vec<_> = notes.into_iter().collect();
    notes.sort_by_key(|&(line, (first, _))| (first, line.starts_with("header")));
    for (line, (first, count)) in notes.iter().take(MAX_NOTES) {
        let more = if *count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        planner.notes.push(format!("Skipped the {line} in {}{more}", files[*first].location));
    }
    planner.notes.extend(
        notes.len().checked_sub(MAX_NOTES + 1).map(|more| format!("Skipped {} more titles and headers", more + 1)),
    );
    let positions = shared_positions(files, &readings, is_whole)?.unwrap_or(vec![0; columns.len()]);
    let names =
        readings.iter().filter(|reading| is_whole && reading.rows > 0).find_map(|reading| reading.header.clone());
    Ok(Dialect { separator, positions, is_whole, names })
}

/// Where the needed columns are in every file that has rows. Rows go out unchanged, so the others must agree too.
fn shared_positions(files: &[TextFile], readings: &[Reading], is_whole: bool) -> Result<Option<Vec<usize>>> {
    let lower =
        |reading: &Reading| Some(Vec::from_iter(reading.header.as_ref()?.iter().map(|name| name.to_lowercase())));
    let sorted = |names: &[String]| names.iter().cloned().collect::<std::collections::BTreeSet<_>>();
    let with_rows = || files.iter().zip(readings).filter(|(_, reading)| reading.rows > 0);
    let Some(model) = with_rows().find(|(_, reading)| reading.header.is_some()).or(with_rows().next()) else {
        return Ok(readings.iter().map(|reading| reading.positions.clone()).find(|positions| !positions.is_empty()));
    };
    for (file, reading) in with_rows() {
        let reordered = matches!((lower(model.1), lower(reading)), (Some(a), Some(b)) if a != b && (is_whole || sorted(&a) == sorted(&b)));
        ensure!(
            reading.positions == model.1.positions && !reordered,
            "the files disagree in their column order: {} and {}; run them apart (--delimiter cannot settle this)",
            model.0.location,
            file.location
        );
    }
    Ok(Some(model.1.positions.clone()))
}

struct Sniffer<'s> {
    columns: &'s [Column],
    format: &'s RowFormat,
    is_whole: bool,
}

impl Sniffer<'_> {
    /// The reading, of those under `separators`, in which most rows parse.
    fn best(&self, file: &TextFile, separators: &[u8], planner: &Planner<'_>) -> Result<Reading> {
        let mut lines = file.open(planner.storage, 0..1 << 17)?.lines;
        let start = lines.offset();
        let head = lines.head().with_context(|| file.cannot_read())?.to_vec();
        let read = |&separator: &u8| {
            let syntax = Syntax { quoting_separator: quoting(separator), ..lines.syntax };
            let lines = || LineReader::new(Box::new(&head[..]), syntax, start, head.len() as u64);
            self.read(lines(), separator, self.named_header(lines(), separator)?)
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

    /// Where whole rows have a line of known names with only titles before it. Those may look like rows of NULLs.
    fn named_header(&self, mut lines: LineReader<'_>, separator: u8) -> Result<Option<u64>> {
        while let Some(line) = lines.next()?.filter(|_| self.is_whole && self.format.header != Some(false)) {
            let names: Vec<String> =
                values(line.bytes, separator).into_iter().map(name).filter(|name| !name.is_empty()).collect();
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

    fn read(&self, mut lines: LineReader<'_>, separator: u8, named_header: Option<u64>) -> Result<Reading> {
        let mut reading = Reading { separator, syntax: Some(lines.syntax), ..Reading::default() };
        let mut cutter = None;
        while let Some(line) = lines.next()?.filter(|_| reading.rows < TRIED_ROWS) {
            if is_blank(line.bytes) {
                continue;
            }
            let cutter = match &mut cutter {
                Some(cutter) => cutter,
                None => {
                    let values = values(line.bytes, separator);
                    let role = match named_header {
                        _ if line.unclosed => Role::Data,
                        Some(offset) if line.offset < offset => Role::Title,
                        Some(_) => Role::Header,
                        None => self.role(line.bytes, &values),
                    };
                    if role != Role::Data {
                        let role = if role == Role::Title { "title" } else { "header" };
                        reading.skipped.push(format!("{role} {}", excerpt(line.bytes)));
                        reading.data_start = line.offset + 1;
                    }
                    match role {
                        Role::Title => continue,
                        Role::Header => reading.header = Some(values.iter().copied().map(name).collect()),
                        Role::Data => {}
                    }
                    let whole = self.is_whole.then(|| self.all_positions(&values, role));
                    match whole.unwrap_or_else(|| self.positions(reading.header.as_deref())) {
                        Ok(positions) => reading.positions = positions,
                        Err(problem) => {
                            reading.problem = Some(format!("{problem}; its first line is {}", excerpt(line.bytes)));
                            reading.separated = values.len() - 1;
                            break;
                        }
                    }
                    let dialect = self.dialect(separator, reading.positions.clone());
                    let cutter = cutter.insert(Cutter::new(self.columns, self.format, dialect));
                    if role == Role::Header {
                        continue;
                    }
                    cutter
                }
            };
            reading.rows += 1;
            reading.separated += usize::from(find_ends(line.bytes, separator, &mut [0; 2]) > 1);
            if let Ok(row) = cutter.cut(line.bytes) {
                reading.complete += 1;
                let is_free = reading.header.is_some() || self.columns.is_empty();
                reading.parsed +=
                    usize::from((self.is_whole && is_free && reading.positions.len() > 1) || self.parses(row));
            }
        }
        Ok(reading)
    }

    /// What a line is that only titles and blank lines come before.
    fn role(&self, line: &[u8], values: &[&[u8]]) -> Role {
        let names: Vec<String> = values.iter().copied().map(name).collect();
        let is_named = |column: &Column| column.name.as_ref().is_some_and(|name| !matching(&names, name).is_empty());
        if self.format.header != Some(false) && !self.columns.is_empty() && self.columns.iter().all(is_named) {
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
        let is_header =
            self.format.header.unwrap_or_else(|| !values.iter().any(|value| is_number_or_date(value, self.format)));
        if is_header { Role::Header } else { Role::Data }
    }

    /// Whether a line of a file without a header would parse. Text columns alone cannot tell, unless they are all.
    fn is_data(&self, line: &[u8], separator: u8) -> bool {
        let Ok(positions) = self.positions(None) else { return false };
        let mut cutter = Cutter::new(self.columns, self.format, self.dialect(separator, positions));
        let is_table_known = self.is_whole && !self.columns.is_empty() && self.format.header != Some(true);
        (is_table_known || self.columns.iter().any(|column| column.kind != Kind::Text))
            && cutter.cut(line).is_ok_and(|row| self.parses(row))
    }

    fn dialect(&self, separator: u8, positions: Vec<usize>) -> Dialect {
        Dialect { separator, positions, is_whole: self.is_whole, names: None }
    }

    /// A date that is impossible or ambiguous counts: it shows where the column is, and its row is rejected later.
    fn parses(&self, row: Row<'_>) -> bool {
        (!self.is_whole || row.fields().count() == self.columns.len())
            && self.columns.iter().enumerate().all(|(index, column)| match column.kind {
                Kind::Text => true,
                // Whole rows may have nulls and fractions.
                _ if self.is_whole => {
                    matches!(row.text(index), b"" | b"\\N" | b"NULL") || is_number_or_date(row.text(index), self.format)
                }
                Kind::Time => row.try_time(index).is_ok() || Time::parse(row.text(index)) != Err(NotATime::Unknown),
                Kind::Integer => parse_integer(row.text(index)).is_some(),
            })
    }

    fn is_known(&self, name: &str) -> bool {
        self.columns.iter().flat_map(|column| &column.name).any(|known| same_name(known, name))
    }

    /// Whole rows take each field of the first line. A header in which a name is wrong would pass as a row of text.
    fn all_positions(&self, values: &[&[u8]], role: Role) -> Result<Vec<usize>> {
        let could_be_header = self.format.header.is_none()
            && values.iter().any(|value| self.is_known(&name(value)))
            && !values.iter().any(|value| is_number_or_date(value, self.format));
        ensure!(
            role == Role::Header || !could_be_header,
            "only some columns are named, so there could be a header or a row; give --header yes or --header no"
        );
        Ok((0..values.len()).collect())
    }

    fn positions(&self, header: Option<&[String]>) -> Result<Vec<usize>> {
        let mut named = Vec::new();
        for column in self.columns {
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

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Title,
    Header,
    Data,
}

fn values(line: &[u8], separator: u8) -> Vec<&[u8]> {
    let mut ends = vec![0; (memchr::memchr_iter(separator, line).count() + 1).min(MAX_FIELDS)];
    (0..find_ends(line, separator, &mut ends)).map(|index| &line[value_span(line, &ends, index)]).collect()
}

fn name(value: &[u8]) -> String {
    String::from_utf8_lossy(value).trim().into()
}

/// Whether a line with this value cannot be a header.
pub fn is_number_or_date(value: &[u8], format: &RowFormat) -> bool {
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
