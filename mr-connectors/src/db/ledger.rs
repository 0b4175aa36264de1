//! `_mr_loads`, one table in each schema. It has the fingerprint of every load that a table holds, and the receipts of
//! the tasks that filled a staging table. Its columns are a stored format.

use mr_api::{Counters, Result, Task};

use super::Engine;
use super::connection::{Connection, Name};

const TABLE: &str = "_mr_loads";
/// Counters whose group starts with `_` stay out of the summary.
const GROUP: &str = "_load";

/// How many rows there are, and a sum of their hashes, which does not depend on their order or on the splits.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Sum {
    pub rows: u64,
    pub digest: u64,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, row: &[u8]) {
        *self = self.and(Sum { rows: 1, digest: xxhash_rust::xxh3::xxh3_64(row) });
    }

    fn and(self, other: Sum) -> Sum {
        Sum { rows: self.rows + other.rows, digest: self.digest.wrapping_add(other.digest) }
    }

    /// Tells the driver, which hears it only from the attempts that count.
    pub fn count(self, staging: &str, task: &mut Task) -> Result {
        task.count_named(GROUP, &format!("{staging} rows"), self.rows as i64)?;
        task.count_named(GROUP, &format!("{staging} digest"), self.digest as i64)
    }

    pub fn counted(staging: &str, counters: &Counters) -> Sum {
        let total = |name: &str| {
            counters.groups().find(|(group, _)| *group == GROUP)?.1.get(&format!("{staging} {name}")).copied()
        };
        Sum { rows: total("rows").unwrap_or(0), digest: total("digest").unwrap_or(0) }
    }
}

pub(super) struct Ledger<'c> {
    link: &'c mut dyn Connection,
    name: Name,
    sql: Engine,
    table: String,
}

impl<'c> Ledger<'c> {
    pub fn beside(table: &Name, link: &'c mut dyn Connection) -> Ledger<'c> {
        let (name, sql) = (table.beside(TABLE), link.engine());
        Ledger { table: name.sql(sql), link, name, sql }
    }

    pub fn create(&mut self) -> Result {
        let options = if self.sql == Engine::Postgres { "" } else { "ENGINE = InnoDB COLLATE utf8mb4_bin" };
        let create = format!(
            "CREATE TABLE IF NOT EXISTS {} (table_name varchar(64), entry varchar(64), staging varchar(64) NOT NULL, row_count bigint NOT NULL,
             digest bigint NOT NULL, loaded_at varchar(32) NOT NULL, PRIMARY KEY (table_name, entry)) {options}",
            self.table
        );
        // Two runs may create it at once, and then one of them fails.
        self.link.query(&create).map(drop).or_else(|error| self.link.table(&self.name)?.map(drop).ok_or(error))
    }

    fn insert(&mut self, table: &str, entry: &str, staging: &str, sum: Sum) -> Result<bool> {
        let [table, entry, staging] = [table, entry, staging].map(|text| self.sql.literal(text));
        let (verb, tail) =
            if self.sql == Engine::Postgres { ("INSERT", "ON CONFLICT DO NOTHING") } else { ("INSERT IGNORE", "") };
        let (rows, digest, now) =
            (sum.rows, sum.digest as i64, jiff::Timestamp::now().strftime("%F %T UTC").to_string());
        let sql = format!(
            "{verb} INTO {} VALUES ({table}, {entry}, {staging}, {rows}, {digest}, '{now}') {tail}",
            self.table
        );
        Ok(match self.sql {
            Engine::Postgres => self.link.change(&sql)? == 1,
            _ => self.link.query(&sql).and_then(|_| self.link.value("SELECT row_count()"))?.as_deref() == Some("1"),
        })
    }

    /// Returns whether the task had none. If another attempt is committing one, this waits to see.
    pub fn add_receipt(&mut self, staging: &str, task: &str, sum: Sum) -> Result<bool> {
        self.insert(staging, task, staging, sum)
    }

    /// What the committed attempts put in a staging table.
    pub fn receipts(&mut self, staging: &str) -> Result<Sum> {
        let rows = self.link.query(&format!(
            "SELECT row_count, digest FROM {} WHERE table_name = {}",
            self.table,
            self.sql.literal(staging)
        ))?;
        rows.iter().try_fold(Sum::default(), |sum, row| {
            Ok(sum.and(Sum { rows: row[0].parse()?, digest: row[1].parse::<i64>()? as u64 }))
        })
    }

    /// Records a load. If it is to arrive by the rename of `staging`, it counts only once that table is gone.
    pub fn add_load(&mut self, table: &str, fingerprint: &str, staging: Option<&str>, sum: Sum) -> Result {
        self.insert(table, fingerprint, staging.unwrap_or_default(), sum).map(drop)
    }

    /// When a table got this load, if it did.
    pub fn time_of(&mut self, table: &str, fingerprint: &str) -> Result<Option<String>> {
        let [table, entry] = [table, fingerprint].map(|text| self.sql.literal(text));
        self.link.value(&format!("SELECT loaded_at FROM {} WHERE table_name = {table} AND entry = {entry}", self.table))
    }

    /// Forgets the loads of a table, or the receipts of a staging table.
    pub fn forget(&mut self, table: &str) -> Result {
        self.link.query(&format!("DELETE FROM {} WHERE table_name = {}", self.table, self.sql.literal(table))).map(drop)
    }

    /// Forgets all that rests on a staging table which will never be renamed.
    pub fn abandon(&mut self, staging: &str) -> Result {
        self.link.query(&format!("DELETE FROM {} WHERE staging = {}", self.table, self.sql.literal(staging))).map(drop)
    }
}
