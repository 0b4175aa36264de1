//! The formats of db-import's folders, and the note in each that lets db-export guess nothing.

use std::collections::BTreeSet;

use mr_api::prelude::*;
use mr_api::storage::{Location, Storage};
use mr_api::{Context, bail, ensure};
use mr_connectors::db::Schema;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Tabs between fields, with the escapes of PostgreSQL's COPY; NULL is \N
    Tsv,
    /// As RFC 4180 has it, without a header; NULL is an empty field without quotes
    Csv,
    /// A line of tsv as each value
    Sequencefile,
    /// With the columns' types
    Parquet,
}

/// `_mr/db-import.json`.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    pub format: Format,
    pub schema: Schema,
}

const NAME: &str = "db-import.json";

impl Manifest {
    pub fn new(format: Format, schema: Schema) -> Manifest {
        Manifest { version: 1, format, schema }
    }

    pub fn keep(&self, output: &str, run: &mut Run<'_>) -> Result {
        run.keep(output, NAME, &serde_json::to_vec_pretty(self)?)
    }

    /// The one that all of `files` share, if they are db-import's.
    pub fn of(files: &[(Location, u64)], storage: &Storage) -> Result<Option<Manifest>> {
        let folders: BTreeSet<_> = files.iter().filter_map(|(file, _)| file.parent()).collect();
        let mut found = Vec::new();
        for folder in &folders {
            let file = folder.join("_mr").join(NAME);
            let parse = |bytes: Vec<u8>| {
                ensure!(
                    serde_json::from_slice::<serde_json::Value>(&bytes)?["version"] == 1,
                    "it is not in format 1; was it written by a later mr?"
                );
                Ok(serde_json::from_slice::<Manifest>(&bytes)?)
            };
            found.push(
                storage.read_whole(&file)?.map(parse).transpose().with_context(|| format!("cannot read {file}"))?,
            );
            if let (Some(first), true) = (folders.first(), found.last() != found.first()) {
                bail!(
                    "{first} and {folder} were not both written by db-import with the same format and columns; load them apart"
                );
            }
        }
        Ok(found.pop().flatten())
    }
}
