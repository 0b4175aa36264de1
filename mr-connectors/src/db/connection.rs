//! What the rest of the connector needs of a server, and the few words in which their SQL differs.

use mr_api::{Context, Result};
use serde::{Deserialize, Serialize};

use super::mysql::Mysql;
use super::postgres::Postgres;
use super::{Column, Database, Schema};

/// A kind of server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Engine {
    Postgres,
    Mysql,
    Mariadb,
}

impl Engine {
    pub(super) fn quote(self, name: &str) -> String {
        let mark = if self == Engine::Postgres { "\"" } else { "`" };
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }

    pub(super) fn list(self, columns: &[Column]) -> String {
        columns.iter().map(|column| self.quote(&column.name)).collect::<Vec<_>>().join(", ")
    }

    /// A string that means the same whatever the server thinks of backslashes.
    pub(super) fn literal(self, text: &str) -> String {
        match self {
            Engine::Postgres => format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''")),
            _ => format!("_utf8mb4 X'{}'", hex::encode(text)),
        }
    }
}

/// A table, which need not exist.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Name {
    pub schema: String,
    pub table: String,
}

impl Name {
    pub fn sql(&self, engine: Engine) -> String {
        format!("{}.{}", engine.quote(&self.schema), engine.quote(&self.table))
    }

    pub fn beside(&self, table: impl Into<String>) -> Name {
        Name { schema: self.schema.clone(), table: table.into() }
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.schema, self.table)
    }
}

/// A table or view that exists.
pub(super) struct Table {
    pub schema: Schema,
    pub has_transactions: bool,
    /// A table with a foreign key to it.
    pub referrer: Option<String>,
}

/// A server's complaint about the row of a batch with this index.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(super) struct Refused(pub usize, pub String);

/// One session. Nothing that it leaves uncommitted or locked outlasts it.
pub(super) trait Connection: Send {
    fn engine(&self) -> Engine;

    /// Runs statements, and returns their rows, with nothing for NULL.
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>>;

    /// Runs a statement that moves rows, and counts them. A warning is an error.
    fn change(&mut self, sql: &str) -> Result<u64>;

    /// The table that a user means by a name, in the schema that they named, if any.
    fn resolve(&mut self, schema: Option<&str>, table: &str) -> Result<Name>;

    fn table(&mut self, name: &Name) -> Result<Option<Table>>;

    /// The columns of a query, which does not run.
    fn describe(&mut self, select: &str) -> Result<Schema>;

    /// Passes the rows of a query to `each` in batches of lines, until that returns `false`. The session is of no more
    /// use if it does.
    fn read(&mut self, select: &str, columns: &[Column], each: &mut dyn FnMut(&[u8]) -> Result<bool>) -> Result;

    /// Makes the session one that stores values as they are given, or fails.
    fn prepare_to_load(&mut self) -> Result;

    /// Adds a batch of lines to a table, and counts the rows.
    fn load(&mut self, table: &Name, columns: &[Column], batch: &[u8]) -> Result<u64>;

    /// Takes the lock that a number stands for, if it is free.
    fn try_lock(&mut self, lock: u64) -> Result<bool>;

    fn unlock(&mut self, lock: u64) -> Result;

    /// The first value that a query gives, if any.
    fn value(&mut self, sql: &str) -> Result<Option<String>> {
        Ok(self.query(sql)?.into_iter().flatten().next().filter(|value| !value.is_empty()))
    }

    /// The table that a user means by `table` or `schema.table`.
    fn name(&mut self, given: &str) -> Result<Name> {
        let (schema, table) = given.split_once('.').map_or((None, given), |(schema, table)| (Some(schema), table));
        self.resolve(schema, table)
    }
}

impl Database {
    pub(super) fn connect(&self) -> Result<Box<dyn Connection>> {
        let connect = || {
            Result::<Box<dyn Connection>>::Ok(if self.is_postgres {
                Box::new(Postgres::connect(self)?)
            } else {
                Box::new(Mysql::connect(self)?)
            })
        };
        connect().with_context(|| format!("cannot connect to {self}"))
    }
}
