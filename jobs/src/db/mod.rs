//! The jobs that move rows between files, databases and HBase.

mod blacklist;
mod export;
mod format;
mod id_export;
mod id_import;
mod import;
mod plain;
mod user_vectors;

use mr_api::Context;
use mr_api::prelude::*;
use mr_connectors::db::{Database, DatabaseOptions, Mode, Schema, Selection, Target};

pub use self::blacklist::BlacklistSync;
pub use self::export::DbExport;
pub use self::id_export::IdExport;
pub use self::id_import::IdImport;
pub use self::import::DbImport;
pub use self::user_vectors::UserVectors;

/// The options of a job that reads a table.
#[derive(Args)]
struct Reading {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    database: DatabaseOptions,
}

impl Reading {
    fn of(self, columns: Vec<String>) -> Result<(Database, Selection)> {
        let (database, table) = self.database.read()?;
        Ok((database, Selection { table: self.selection.table.or(table), columns, ..self.selection }))
    }
}

/// The options of a job that loads a table.
#[derive(Args)]
struct Loading {
    /// The table, as NAME or SCHEMA.NAME [default: the tableName in --config]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// What to do if the table exists; a missing one is created
    #[arg(long, value_enum, default_value = "error", ignore_case = true)]
    mode: Mode,
    /// Appends rows that the table has had before
    #[arg(long)]
    again: bool,
    /// Lets an empty input overwrite the table
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    database: DatabaseOptions,
}

impl Loading {
    /// The database, and the table.
    fn read(&self, run: &Run<'_>) -> Result<(Database, String)> {
        mr_api::ensure!(
            !run.overwrites(),
            "--overwrite is for folders; to replace a table's rows, give --mode overwrite"
        );
        let (database, table) = self.database.read()?;
        Ok((database, self.table.clone().or(table).context("give --table")?))
    }

    fn target(&self, table: &str, schema: Schema) -> Target {
        Target { again: self.again, allow_empty: self.allow_empty, ..Target::new(table, schema, self.mode) }
    }
}
