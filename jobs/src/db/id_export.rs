//! id-export: the output of id-merge as a table of ids and numbers, and one of aliases.

use mr_api::prelude::*;
use mr_connectors::db::{Kind, Load, Row, RowBuffer, Schema, Staging, Target};

use super::Loading;
use crate::id_merge::record::{check_id, split, split_alias};
use crate::id_merge::side_outputs;

const ALIAS_COLUMNS: [&str; 3] = ["id", "survivor", "origin"];

/// Loads the output of id-merge into a table of (id, hm), with a row for each number
#[derive(Args)]
pub struct IdExport {
    /// The output of id-merge
    input: String,
    /// Also loads the retired ids into this table of (id, survivor, origin), in the same commit
    #[arg(long, value_name = "NAME")]
    aliases_table: Option<String>,
    #[command(flatten)]
    loading: Loading,
}

/// Text columns with these names. A table that has two or more columns but not those gets its first ones filled.
fn columns(load: &mut Load, table: &str, names: &[&str]) -> Result<Schema> {
    let existing = load.columns_of(table)?.map(|all| all.writable()).filter(|existing| existing.columns.len() >= 2);
    let names = match &existing {
        Some(existing) if existing.pick(&names[..2]).is_err() && existing.columns.len() <= names.len() => {
            existing.names()
        }
        Some(existing) if existing.pick(names).is_err() => names[..2].into(),
        _ => names.into(),
    };
    Ok(Schema::new(names.into_iter().map(|name| (name, Kind::Text(None)))))
}

impl Driver for IdExport {
    const NAME: &str = "id-export";

    fn jobs(catalog: &mut Catalog) {
        catalog.add::<Export>();
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        let (database, table) = self.loading.read(run)?;
        let (mut load, mut aliases) = (Load::new(&database)?, None);
        let folders = side_outputs(&self.input, "_aliases", run.storage())?;
        let schema = columns(&mut load, &table, &["id", "hm"])?;
        let numbers = load.stage(self.loading.target(&table, schema), run)?;
        if let Some(table) = &self.aliases_table {
            let schema = columns(&mut load, table, &ALIAS_COLUMNS)?;
            let width = schema.columns.len();
            let target = Target { allow_empty: true, ..self.loading.target(table, schema) };
            aliases = load.stage(target, run)?.map(|staging| (folders, width, staging));
        }
        if !side_outputs(&self.input, "_held", run.storage())?.is_empty() {
            run.note("The records in the input's _held/ belong to nobody yet, and were not loaded");
        }
        run.job(Export { input: self.input, numbers, aliases })?;
        load.publish(run)
    }
}

#[derive(Serialize, Deserialize)]
struct Export {
    input: String,
    numbers: Option<Staging>,
    /// Their folders, and how many columns their table takes.
    aliases: Option<(Vec<String>, usize, Staging)>,
}

impl Job for Export {
    const NAME: &str = IdExport::NAME;

    fn plan(&self, plan: &mut Plan) {
        if let Some(staging) = &self.numbers {
            plan.map(Lines::records(&self.input), Numbers(RowBuffer::default()), staging);
        }
        if let Some((folders, width, staging)) = &self.aliases {
            folders.iter().for_each(|folder| {
                _ = plan.map(Lines::records(folder), Aliases(RowBuffer::default(), *width), staging)
            });
        }
    }
}

struct Numbers(RowBuffer);

impl Mapper for Numbers {
    type In = Vec<u8>;
    type Key = ();
    type Value = Row<'static>;

    fn map(&mut self, record: &[u8], out: &mut impl Emit<(), Row<'static>>) -> Result {
        let (id, numbers) = split(record)?;
        check_id(id)?;
        let none = words(numbers).next().is_none().then_some(None);
        words(numbers)
            .map(Some)
            .chain(none)
            .try_for_each(|number| out.emit((), self.0.clear().push(Some(id)).push(number).row()))
    }
}

struct Aliases(RowBuffer, usize);

impl Mapper for Aliases {
    type In = Vec<u8>;
    type Key = ();
    type Value = Row<'static>;

    fn map(&mut self, line: &[u8], out: &mut impl Emit<(), Row<'static>>) -> Result {
        let row = split_alias(line)?[..self.1].iter().fold(self.0.clear(), |row, field| row.push(Some(field)));
        out.emit((), row.row())
    }
}
