//! The source of rows with separated fields, as people really save them.

use serde::{Deserialize, Serialize};

use super::dialect::{self, Dialect};
use super::fields::{is_blank, separator_name};
use super::file::TextFile;
use super::lines::{Rules, read_pieces};
use super::row::{Cutter, Wanted};
use super::splits::{Cutting, Piece, cut};
use super::{ENCODING, Planner, Row, excerpt};
use crate::config::RECORD_DELIMITER;
use crate::storage::Location;

use crate::{Result, Source, Splits, Task};

/// What a column must hold. It is how the separator and the header are recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Anything.
    Text,
    /// A date or a time: see [`Time`](super::Time).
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
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use std::fs;
/// # let here = tempfile::tempdir()?;
/// # std::env::set_current_dir(&here)?;
/// struct ByYear;
///
/// impl Mapper for ByYear {
///     type In = Row<'static>;
///     type Key = u16;
///     type Value = i64;
///
///     fn map(&mut self, row: Row<'_>, out: &mut impl Emit<u16, i64>) -> Result {
///         out.emit(row.time(0)?.date().0, row.integer(1)?)
///     }
/// }
///
/// # #[derive(Serialize, Deserialize)]
/// # struct Sales;
/// # impl Job for Sales {
/// #     const NAME: &str = "example";
/// fn plan(&self, plan: &mut Plan) {
///     let columns = [Column::new("day", 0, Kind::Time), Column::new("amount", 1, Kind::Integer)];
///     plan.map(Rows::new("in", columns, &RowFormat::default()), ByYear, &Text::new("out"));
/// }
/// # }
///
/// fs::write("in", "Sales report\nAmount;Day\n12;2018/01/20\n")?;
/// test::run(Sales)?;
/// assert_eq!(fs::read_to_string("out/part-m-00000")?, "2018\t12\n");
/// # Result::Ok(())
/// ```
pub struct Rows {
    paths: String,
    wanted: Wanted,
    left_out: Vec<Location>,
}

impl Rows {
    /// The rows of `paths`. A [`Row`] gives its values by their index in `columns`.
    pub fn new(paths: impl Into<String>, columns: impl Into<Vec<Column>>, format: &RowFormat) -> Rows {
        let wanted = Wanted { columns: columns.into(), format: format.clone(), is_whole: false };
        Rows { paths: paths.into(), wanted, left_out: Vec::new() }
    }

    /// Rows whose [`fields`](Row::fields) are all needed, so that one with too many is bad too. The columns, if any are
    /// known, only help to recognise the separator and the header.
    pub fn whole(self) -> Rows {
        Rows { wanted: Wanted { is_whole: true, ..self.wanted }, ..self }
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
            (file.open(planner.storage, 0..1 << 14)?.lines, Cutter::new(&self.wanted, dialect.clone()));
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
            let values: Vec<String> = match self.wanted.is_whole {
                true => row.fields().map(|field| excerpt(&field.text)).collect(),
                false => self.wanted.columns.iter().enumerate().map(value).collect(),
            };
            parsed.push(format!("Parsed: {}", values.join(", ")));
        }
        let header = (file.data_start == 0).then(|| format!("Header: none in {}", file.location));
        let separator = format!("Separator: {}", separator_name(dialect.separator));
        Ok([separator].into_iter().chain(header).chain(form).chain(parsed).collect())
    }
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
        let dialect = dialect::settle(&mut files, &self.wanted, planner)?;
        let shown = files.iter().find(|file| planner.is_dry && file.length > 0);
        let found = shown.map_or(Ok(Vec::new()), |file| self.describe(file, &dialect, planner))?;
        let splits = cut(files, Cutting::Packed, planner)?;
        planner.notes.extend(found);
        splits.try_map(|pieces| Ok((dialect.clone(), pieces)))
    }

    fn read(&self, split: Self::Split, task: &mut Task, mut each: impl FnMut(Row<'_>, &mut Task) -> Result) -> Result {
        let (dialect, pieces) = split;
        let mut cutter = Cutter::new(&self.wanted, dialect);
        read_pieces(&pieces, Rules::Rows, task, |line, task| each(cutter.cut(line)?, task))
    }
}
