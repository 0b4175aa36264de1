//! db-import: a map from a table to files.

use mr_api::prelude::*;
use mr_connectors::db::{self, Row, Schema, Select, Snapshot, Unchanged};
use mr_connectors::parquet::{Field, Fields, ParquetFile};

use super::Reading;
use super::format::{Format, Manifest};

/// Copies a table or a query's rows to files, from one consistent snapshot
#[derive(Args)]
pub struct DbImport {
    /// The folder to create
    output: String,
    /// Only these columns, in this order
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    columns: Vec<String>,
    /// The format of the files
    #[arg(long, value_enum, default_value = "tsv", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

impl Driver for DbImport {
    const NAME: &str = "db-import";

    fn jobs(catalog: &mut Catalog) {
        catalog.add::<Import>();
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        let (database, selection) = self.reading.of(self.columns)?;
        let snapshot = Snapshot::open(&database, &selection, run)?;
        Manifest::new(self.format, snapshot.schema().clone()).keep(&self.output, run)?;
        run.job(Import { rows: snapshot.rows(), format: self.format, output: self.output }).map(drop)
    }
}

#[derive(Serialize, Deserialize)]
struct Import {
    rows: Select,
    format: Format,
    output: String,
}

impl Job for Import {
    const NAME: &str = DbImport::NAME;

    fn plan(&self, plan: &mut Plan) {
        let (rows, schema, output) = (self.rows.clone(), self.rows.schema(), &self.output);
        match self.format {
            Format::Tsv => plan.map(rows, Unchanged, &Text::new(output)),
            Format::Csv => plan.map(rows, ToCsv(Vec::new()), &Text::new(output)),
            Format::Sequencefile => plan.map(rows, ToRecord, &SequenceFile::new(output)),
            Format::Parquet => plan.map(
                rows,
                ToParquet(schema.clone(), Vec::new()),
                &ParquetFile::with_columns(output, db::parquet::columns(schema)),
            ),
        };
    }
}

struct ToCsv(Vec<u8>);

impl Mapper for ToCsv {
    type In = Row<'static>;
    type Key = ();
    type Value = Vec<u8>;

    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<(), Vec<u8>>) -> Result {
        let line = &mut self.0;
        line.clear();
        for field in row.fields() {
            match field.as_deref() {
                None => {}
                Some(text)
                    if text.is_empty()
                        || text.starts_with("\u{feff}".as_bytes())
                        || text.iter().any(|byte| b",\"\r\n".contains(byte)) =>
                {
                    line.push(b'"');
                    text.iter().for_each(|&byte| line.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
                    line.push(b'"');
                }
                Some(text) => line.extend_from_slice(text),
            }
            line.push(b',');
        }
        out.emit((), &line[..line.len() - 1])
    }
}

struct ToRecord;

impl Mapper for ToRecord {
    type In = Row<'static>;
    type Key = ();
    type Value = String;

    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<(), String>) -> Result {
        out.emit((), str::from_utf8(row.0)?)
    }
}

struct ToParquet(Schema, Vec<Field>);

impl Mapper for ToParquet {
    type In = Row<'static>;
    type Key = ();
    type Value = Fields;

    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<(), Fields>) -> Result {
        db::parquet::to_fields(row, &self.0, &mut self.1)?;
        out.emit((), &self.1)
    }
}
