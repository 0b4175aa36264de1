//! A staging table that is full, and the statements that move its rows into their table.

use mr_api::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::connection::{Connection, Name};
use super::ledger::{Ledger, Sum};
use super::{Engine, Mode, Schema, Target};

pub(super) struct Staged {
    pub target: Target,
    pub name: Name,
    pub exists: bool,
    pub staging: Name,
    pub schema: Schema,
    /// What follows the name in `CREATE TABLE`.
    pub definition: String,
}

impl Staged {
    /// Does all that comes before the commit. Returns a line for the summary, and whether the table will change.
    pub fn prepare(&self, sum: Sum, renames: bool, link: &mut dyn Connection) -> Result<(String, bool)> {
        let (sql, Staged { name, staging, target, .. }) = (link.engine(), self);
        let (table, mode) = (name.sql(sql), target.mode);
        let fingerprint =
            format!("{:016x}{:016x}{:x}", xxh3_64(sql.list(&self.schema.columns).as_bytes()), sum.digest, sum.rows);
        if self.exists && mode == Mode::Overwrite {
            // Other writers wait, and readers see the old rows until the commit. TRUNCATE would show some of them none.
            if sql == Engine::Postgres {
                link.query(&format!("LOCK TABLE {table} IN EXCLUSIVE MODE"))?;
            }
            link.change(&format!("DELETE FROM {table}"))?;
        }
        let is_empty = !self.exists || link.value(&format!("SELECT 1 FROM {table} LIMIT 1"))?.is_none();
        let mut ledger = Ledger::beside(name, link);
        if is_empty {
            ledger.forget(&name.table)?;
        }
        if let Some(time) = ledger.time_of(&name.table, &fingerprint)?.filter(|_| mode == Mode::Append && !target.again)
        {
            return Ok((
                format!("Skipped: {name} got these very rows at {time}; to add them once more, give --again"),
                false,
            ));
        }
        if mode != Mode::AddMissing {
            ledger.add_load(&name.table, &fingerprint, renames.then_some(&staging.table), sum)?;
        }
        let added = if renames { sum.rows } else { link.change(&self.insert(sql))? };
        ensure!(added == sum.rows || mode == Mode::AddMissing, "{} rows were staged, and {added} arrived", sum.rows);
        let (new, rows) = (if self.exists { "" } else { "the new table " }, if added == 1 { "row" } else { "rows" });
        Ok((format!("Loaded {added} {rows} into {new}{name}"), true))
    }

    fn insert(&self, sql: Engine) -> String {
        let columns = self.schema.writable().columns;
        let (table, staging, list) = (self.name.sql(sql), self.staging.sql(sql), sql.list(&columns));
        let insert = format!(
            "INSERT INTO {table} ({list}) {}",
            if sql == Engine::Postgres { "OVERRIDING SYSTEM VALUE" } else { "" }
        );
        match (self.target.mode, sql.list(&columns[..1.min(columns.len())])) {
            (Mode::AddMissing, key) if sql == Engine::Postgres => {
                format!(
                    "{insert} SELECT DISTINCT ON ({key}) {list} FROM {staging} s WHERE NOT EXISTS (SELECT FROM {table} t WHERE t.{key} = s.{key})"
                )
            }
            (Mode::AddMissing, key) => {
                format!(
                    "{insert} SELECT {list} FROM {staging} WHERE {key} NOT IN (SELECT {key} FROM {table} WHERE {key} IS NOT NULL) GROUP BY {key}"
                )
            }
            _ => format!("{insert} SELECT {list} FROM {staging}"),
        }
    }
}
