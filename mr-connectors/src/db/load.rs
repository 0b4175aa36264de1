//! The driver's side of a load: it locks the tables, has tasks fill a staging table for each, and publishes them all by
//! one transaction or one rename.

use std::time::{Duration, Instant};

use mr_api::input::RejectLimit;
use mr_api::{Context, Refusal, Result, Run, bail, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::connection::{Connection, Name, Table};
use super::ledger::{Ledger, Sum};
use super::staged::Staged;
use super::{Column, Database, Engine, Schema, Staging};

/// A staging table is named by this, the number of its target's lock, and a random one.
const PREFIX: &str = "_mr_stage_";
/// How long a load waits for another one into the same table.
const PATIENCE: (&str, u64) = ("mr.db.lock.timeout", 3_600_000);

/// What a load does about a table that exists. Each creates a missing one.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Mode {
    /// Refuses it
    Error,
    /// Adds to its rows, unless it has had the very same load
    Append,
    /// Replaces its rows, and keeps its indexes and grants
    Overwrite,
    /// Leaves it alone
    Ignore,
    /// Adds a row for each value of the first column that it lacks, by its own collation
    #[value(skip)]
    AddMissing,
}

/// A table to load.
pub struct Target {
    /// `NAME` or `SCHEMA.NAME`.
    pub table: String,
    /// The columns of the rows. They go into the table's by name.
    pub schema: Schema,
    /// What to do if it exists.
    pub mode: Mode,
    /// Whether to append rows that it has had before.
    pub again: bool,
    /// Whether no rows may replace its own.
    pub allow_empty: bool,
}

impl Target {
    /// With neither `again` nor `allow_empty`.
    pub fn new(table: impl Into<String>, schema: Schema, mode: Mode) -> Target {
        Target { table: table.into(), schema, mode, again: false, allow_empty: false }
    }
}

/// Rows on their way into one or more tables. They arrive all at once, or not at all if this is dropped.
pub struct Load {
    database: Database,
    link: Box<dyn Connection>,
    sql: Engine,
    staged: Vec<Staged>,
}

fn lock_of(name: &Name) -> u64 {
    xxh3_64(name.to_string().as_bytes())
}

impl Load {
    /// Connects.
    pub fn new(database: &Database) -> Result<Load> {
        let mut link = database.connect()?;
        link.prepare_to_load()?;
        Ok(Load { database: database.clone(), sql: link.engine(), link, staged: Vec::new() })
    }

    /// The columns of a table, if it exists.
    pub fn columns_of(&mut self, table: &str) -> Result<Option<Schema>> {
        let name = self.link.name(table)?;
        Ok(self.link.table(&name)?.map(|table| table.schema))
    }

    /// Locks a table against other loads, and returns the sink for its rows, unless it is to be left alone.
    pub fn stage(&mut self, target: Target, run: &mut Run<'_>) -> Result<Option<Staging>> {
        ensure!(
            RejectLimit::of(run.config())? == RejectLimit::Rows(0),
            "a bad row always fails a load, so --max-rejects does not apply"
        );
        let name = self.link.name(&target.table)?;
        ensure!(self.staged.iter().all(|staged| staged.name != name), "the table {name} is named twice");
        if !run.is_dry() {
            self.lock(&name, run)?;
            Ledger::beside(&name, &mut *self.link)
                .create()
                .with_context(|| format!("cannot create a table beside {name}"))?;
            self.sweep(&name)?;
        }
        let table = self.link.table(&name)?;
        if table.is_some() && target.mode == Mode::Ignore {
            run.note(format!("The table {name} exists, and was left alone"));
            return Ok(None);
        }
        let (exists, columns) = (table.is_some(), self.columns(&target, &name, table)?);
        let definition = self.define(&columns, exists || target.schema.engine == Some(self.sql))?;
        let (staging, mut wanted) =
            (name.beside(format!("{PREFIX}{:016x}_{:08x}", lock_of(&name), fastrand::u32(..))), columns.clone());
        let given = target.schema.columns.clone();
        if run.is_dry() {
            run.note(if exists {
                format!("Would load the table {name}")
            } else {
                format!("Would create the table {name} {definition}")
            });
        } else {
            // Its rows are copied again, and counted then, so they need no log.
            let unlogged = if exists && self.sql == Engine::Postgres { "UNLOGGED" } else { "" };
            let create = format!("CREATE {unlogged} TABLE {} {definition}", staging.sql(self.sql));
            self.staged.push(Staged {
                target,
                name: name.clone(),
                exists,
                staging: staging.clone(),
                schema: Schema { engine: Some(self.sql), columns },
                definition,
            });
            self.link.query(&create).with_context(|| format!("cannot create a staging table beside {name}"))?;
            wanted = self.link.describe(&format!("SELECT * FROM {}", staging.sql(self.sql)))?.columns;
        }
        let (database, table) = (self.database.clone(), (!run.is_dry()).then_some(staging));
        Ok(Some(Staging { database, table, target: name.to_string(), given, wanted, date_format: None }))
    }

    fn lock(&mut self, name: &Name, run: &mut Run<'_>) -> Result {
        let deadline = Instant::now() + Duration::from_millis(run.config().parse(PATIENCE.0)?.unwrap_or(PATIENCE.1));
        while !self.link.try_lock(lock_of(name))? {
            ensure!(Instant::now() < deadline, "another run is still loading {name} after the limit in {}", PATIENCE.0);
            run.wait(format!("another run is loading {name}"))?;
        }
        Ok(())
    }

    /// Drops the staging tables in a schema whose drivers have died, and so no longer hold their locks.
    fn sweep(&mut self, beside: &Name) -> Result {
        let schema = self.sql.literal(&beside.schema);
        for table in self.link.query(&format!("SELECT table_name FROM information_schema.tables WHERE table_schema = {schema} AND table_name LIKE '{PREFIX}%'"))?.concat() {
            let lock = table.strip_prefix(PREFIX).and_then(|rest| u64::from_str_radix(rest.split_once('_')?.0, 16).ok());
            let is_ours = self.staged.iter().any(|staged| staged.staging.table == table);
            if let Some(lock) = lock.filter(|_| !is_ours) && self.link.try_lock(lock)? {
                // Another user's is theirs to drop.
                let dropped = self.discard(&beside.beside(table));
                dropped.or_else(|error| if lock == lock_of(beside) { Err(error) } else { Ok(()) })?;
                self.link.unlock(lock)?;
            }
        }
        Ok(())
    }

    /// Ends the sessions of stray attempts, which could keep a staging table locked. MySQL's time out by themselves.
    fn evict(&mut self, staging: &Name) -> Result {
        if self.sql == Engine::Postgres {
            self.link.query(&format!(
                "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE relation = to_regclass({})
                 AND datname = current_database() AND application_name = 'mr' AND usename = session_user AND pid <> pg_backend_pid()",
                self.sql.literal(&staging.sql(self.sql))
            ))?;
        }
        Ok(())
    }

    fn discard(&mut self, staging: &Name) -> Result {
        self.evict(staging)?;
        Ledger::beside(staging, &mut *self.link).abandon(&staging.table)?;
        self.link.query(&format!("DROP TABLE IF EXISTS {}", staging.sql(self.sql))).map(drop)
    }

    /// The columns that the rows go into, if the table may be loaded.
    fn columns(&mut self, target: &Target, name: &Name, table: Option<Table>) -> Result<Vec<Column>> {
        let Some(Table { schema, has_transactions, referrer }) = table else {
            return Ok(target.schema.columns.clone());
        };
        if target.mode == Mode::Error {
            bail!(Refusal::OutputExists(format!("the table {name} exists; give --mode append, overwrite or ignore")));
        }
        ensure!(has_transactions, "{name} is a view or a table without transactions, so a load could not arrive whole");
        if let Some(referrer) = referrer.filter(|_| target.mode == Mode::Overwrite) {
            bail!("a foreign key of {referrer} points to {name}, so its rows cannot be replaced");
        }
        Ok(schema.pick(&target.schema.names()).with_context(|| format!("in the table {name}"))?.columns)
    }

    fn define(&mut self, columns: &[Column], is_native: bool) -> Result<String> {
        let mut lines = Vec::new();
        for column in columns {
            let mut native = column.safe_native(self.sql).filter(|_| is_native);
            if let Some(name) = native.filter(|_| self.sql == Engine::Postgres && column.kind == super::Kind::Other) {
                // An enum or an extension's type may be missing from this database.
                native = self.link.value(&format!("SELECT to_regtype({})", self.sql.literal(name)))?.and(native);
            }
            lines.push(format!(
                "{} {} NULL",
                self.sql.quote(&column.name),
                native.map_or(column.kind.sql(self.sql), Into::into)
            ));
        }
        Ok(format!(
            "({}){}",
            lines.join(", "),
            if self.sql == Engine::Postgres { "" } else { " ENGINE = InnoDB CHARACTER SET utf8mb4" }
        ))
    }

    /// Puts the rows that the run's jobs have staged into their tables.
    pub fn publish(mut self, run: &mut Run<'_>) -> Result {
        let mut sums = Vec::new();
        for (staging, Target { mode, allow_empty, table, .. }, exists) in
            self.staged.iter().map(|staged| (&staged.staging, &staged.target, staged.exists))
        {
            let sum = Sum::counted(&staging.table, &run.counters());
            ensure!(
                Ledger::beside(staging, &mut *self.link).receipts(&staging.table)? == sum,
                "a task ran twice, and gave other rows for {table} the second time"
            );
            ensure!(
                sum.rows > 0 || *mode != Mode::Overwrite || !exists || *allow_empty,
                "the input has no rows; to empty {table}, give --allow-empty"
            );
            sums.push(sum);
        }
        for at in 0..sums.len() {
            self.evict(&self.staged[at].staging.clone())?;
        }
        // MySQL commits before it renames, so rows cannot arrive both ways.
        let renames = self.staged.iter().all(|staged| !staged.exists && staged.target.mode != Mode::AddMissing);
        let (sql, mut notes, mut changed) = (self.sql, Vec::new(), Vec::new());
        self.link.query(if sql == Engine::Postgres { "BEGIN" } else { "SET autocommit = 0" })?;
        for staged in self.staged.iter().filter(|staged| !renames && !staged.exists) {
            self.link.query(&format!("CREATE TABLE {} {}", staged.name.sql(sql), staged.definition))?;
        }
        for (staged, sum) in self.staged.iter().zip(sums) {
            let (note, changes) = staged
                .prepare(sum, renames, &mut *self.link)
                .with_context(|| format!("cannot load {}", staged.name))?;
            notes.push(note);
            changed.extend(changes.then(|| format!("the table {}", staged.name)));
        }
        let moves = self.staged.iter().filter(|_| renames).map(|Staged { staging, name, .. }| match sql {
            Engine::Postgres => format!("ALTER TABLE {} RENAME TO {};", staging.sql(sql), sql.quote(&name.table)),
            _ => format!("{} TO {}", staging.sql(sql), name.sql(sql)),
        });
        let commit = match (sql, Vec::from_iter(moves)) {
            (Engine::Postgres, moves) => format!("{} COMMIT", moves.concat()),
            (_, moves) if moves.is_empty() => "COMMIT".into(),
            (_, moves) => format!("RENAME TABLE {}", moves.join(", ")),
        };
        run.commit(changed, || self.link.query(&commit).map(drop).context("the commit was cut short"))?;
        notes.into_iter().for_each(|note| run.note(note));
        Ok(())
    }

    /// Drops what is left of the staging tables.
    fn clean_up(&mut self) -> Result {
        self.link.query(if self.sql == Engine::Postgres { "ROLLBACK" } else { "ROLLBACK; SET autocommit = 1" })?;
        while let Some(Staged { staging, .. }) = self.staged.pop() {
            // The fingerprint of one that was renamed must stay.
            if self.link.table(&staging)?.is_some() {
                self.discard(&staging)?;
            }
            // Until now, the receipts kept stray attempts from committing.
            Ledger::beside(&staging, &mut *self.link).forget(&staging.table)?;
        }
        Ok(())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        // If the connection is gone, the next load into the schema sweeps up.
        let _ = self.clean_up();
    }
}
