//! db-export's input when it is text as people save it, which does not state its columns.

use mr_api::prelude::*;
use mr_api::{Ref, ensure};
use mr_connectors::db::{self, RowBuffer, Schema};

use super::export::Decoder;

/// How many rows are looked at to tell whether each ends with a separator.
const TRIED_ROWS: usize = 50;

/// What the rows are expected to hold: the `asked` columns, or all of the table's.
pub fn hints(table: Option<&Schema>, asked: &[String]) -> Result<Vec<Column>> {
    let Some(table) = table else {
        return Ok(asked
            .iter()
            .map(|name| Column { name: Some(name.clone()), position: None, kind: Kind::Text })
            .collect());
    };
    let hint = |(at, column): (usize, &db::Column)| {
        let kind = match column.kind {
            db::Kind::Integer(17..) | db::Kind::Decimal(_) | db::Kind::Float | db::Kind::Double => Kind::Integer,
            db::Kind::Date | db::Kind::Timestamp | db::Kind::Instant => Kind::Time,
            // A small integer may be a boolean.
            _ => Kind::Text,
        };
        Column::new(&column.name, at, kind)
    };
    Ok(if asked.is_empty() { table.clone() } else { table.pick(asked)? }.columns.iter().enumerate().map(hint).collect())
}

#[derive(Default)]
struct Survey {
    header: Option<Vec<String>>,
    width: usize,
    rows: usize,
    has_last_value: bool,
}

/// The input's fields, all as text, and whether a header names them.
pub fn survey(paths: &str, known: &[Column], format: &RowFormat, run: &Run<'_>) -> Result<(Schema, bool)> {
    let look = |survey: &mut Survey, row: Row<'_>| {
        (survey.header, survey.width, survey.rows) =
            (row.names().map(Into::into), row.fields().count(), survey.rows + 1);
        survey.has_last_value |= row.fields().last().is_some_and(|field| !field.text.trim_ascii().is_empty());
        Ok(survey.rows < TRIED_ROWS)
    };
    let Survey { header, width, rows, has_last_value } =
        run.peek(&[Rows::new(paths, known, format).whole()], look)?.remove(0);

    ensure!(
        rows > 0 || !known.is_empty(),
        "{paths} has no rows to tell the new table's columns by; name them with --columns"
    );
    let name = |at: usize| {
        header.as_ref().map(|names| names[at].clone()).filter(|name| !name.is_empty()).unwrap_or(format!("c{}", at + 1))
    };
    // Some programs end each row with a separator.
    let is_last_unwanted =
        header.as_ref().map_or(width == known.len() + 1, |names| names.last().is_some_and(String::is_empty));
    let width = if rows > 0 { width - usize::from(is_last_unwanted && !has_last_value) } else { known.len() };
    Ok((Schema::new((0..width).map(|at| (name(at), db::Kind::Text(None)))), header.is_some()))
}

/// Takes this many fields. A backslash is only a backslash here, apart from Hive's `\N`.
pub struct Plain(pub usize);

impl Decoder for Plain {
    type In = Row<'static>;

    #[inline]
    fn decode<'r>(&mut self, row: Ref<'r, Self::In>, buffer: &mut RowBuffer) -> Result<Option<db::Row<'r>>> {
        for (at, field) in row.fields().enumerate() {
            let text = if field.is_quoted { &field.text } else { field.text.trim_ascii() };
            if at < self.0 {
                buffer.push((field.is_quoted || text != b"\\N").then_some(text));
            } else {
                ensure!(text.is_empty(), BadRow::new(format!("field {} has a value, and no column", at + 1)));
            }
        }
        Ok(None)
    }
}
