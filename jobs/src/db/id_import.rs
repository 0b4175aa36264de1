//! id-import: a table's rows as the records of id-merge.

use mr_api::Config;
use mr_api::config::{COMPRESS, COMPRESS_CODEC};
use mr_api::input::excerpt;
use mr_api::prelude::*;
use mr_connectors::db::{Row, Schema, Select, Snapshot};

use super::Reading;
use crate::id_merge::record::check_id;

/// Writes a table's ids and document numbers as gzip records for id-merge
#[derive(Args)]
pub struct IdImport {
    /// The folder to create
    output: String,
    /// The column with each person's id
    #[arg(long, value_name = "COLUMN")]
    id: String,
    /// The columns with their document numbers
    #[arg(long, value_name = "LIST", value_delimiter = ',', required = true)]
    numbers: Vec<String>,
    #[command(flatten)]
    reading: Reading,
}

impl Driver for IdImport {
    const NAME: &str = "id-import";

    fn configure(&self, config: &mut Config, _: &mut Vec<String>, _: &mut Vec<String>) -> Result {
        if config.flag(COMPRESS).is_none() {
            config.set(COMPRESS, true);
            config.set(COMPRESS_CODEC, "gzip");
        }
        Ok(())
    }

    fn jobs(catalog: &mut Catalog) {
        catalog.add::<Import>();
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        let (database, selection) = self.reading.of([vec![self.id], self.numbers].concat())?;
        let snapshot = Snapshot::open(&database, &selection, run)?;
        run.job(Import(snapshot.rows(), self.output)).map(drop)
    }
}

#[derive(Serialize, Deserialize)]
struct Import(Select, String);

impl Job for Import {
    const NAME: &str = IdImport::NAME;

    fn plan(&self, plan: &mut Plan) {
        plan.map(self.0.clone(), ToRecord(self.0.schema().clone(), String::new()), &Text::new(&self.1));
    }
}

struct ToRecord(Schema, String);

impl Mapper for ToRecord {
    type In = Row<'static>;
    type Key = ();
    type Value = String;

    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<(), String>) -> Result {
        let ToRecord(schema, record) = self;
        record.clear();
        for (field, column) in row.fields().zip(&schema.columns) {
            let bytes = column.kind.bytes(field.as_deref().unwrap_or_default())?;
            let text =
                str::from_utf8(&bytes).map_err(|_| BadRow::new(format!("the column {} is not text", column.name)))?;
            if record.is_empty() {
                mr_api::ensure!(field.is_some(), BadRow::new("the id is NULL"));
                let is_bad = text.contains(|letter: char| letter.is_whitespace() || letter == ':' || letter == '：');
                mr_api::ensure!(
                    !is_bad,
                    BadRow::new(format!("the id {} holds a colon or white space", excerpt(&bytes)))
                );
                check_id(&bytes)?;
                record.extend([text, ":"]);
            } else if !text.trim().is_empty() {
                record.extend(text.split_whitespace().chain([" "]));
            }
        }
        out.emit((), record.trim_end())
    }
}
