//! One moment of a table or a query.

use mr_api::{Context, Result, Run, bail, ensure};

use super::connection::Connection;
use super::relation::Relation;
use super::{Column, Database, Engine, Kind, Schema, Select};

/// Which rows to read.
#[derive(Clone, Default, clap::Args)]
pub struct Selection {
    /// The table or view, as NAME or SCHEMA.NAME [default: the tableName in --config]
    #[arg(long, value_name = "NAME")]
    pub table: Option<String>,
    /// A SELECT statement to read instead
    #[arg(long, value_name = "SQL", conflicts_with = "table")]
    pub query: Option<String>,
    /// Only the rows that meet this SQL condition
    #[arg(long = "where", value_name = "SQL")]
    pub condition: Option<String>,
    /// Gives each connection a range of this number, date or text column [default: a stretch of the table's pages]
    #[arg(long, value_name = "COLUMN")]
    pub split_by: Option<String>,
    /// Only these columns, in this order, unless there are none.
    #[arg(skip)]
    pub columns: Vec<String>,
    /// Whether to count the rows first, so that progress is exact and not by the server's estimate.
    #[arg(skip)]
    pub is_counted: bool,
}

impl Selection {
    /// All of a table.
    pub fn table(name: impl Into<String>) -> Selection {
        Selection { table: Some(name.into()), ..Selection::default() }
    }
}

/// The rows of a table or a query as they are now. Tasks can read them for as long as this lives.
///
/// PostgreSQL's connections share the snapshot. MySQL's cannot, so one task reads it all, as of when it starts.
pub struct Snapshot {
    select: Select,
    _holder: Option<Box<dyn Connection>>,
}

impl Snapshot {
    /// Looks at what is selected, and settles its splits.
    pub fn open(database: &Database, selection: &Selection, run: &mut Run<'_>) -> Result<Snapshot> {
        let mut link = database.connect()?;
        let (engine, begin) = (link.engine(), begin(&mut *link)?);
        let query =
            selection.query.as_ref().map(|query| query.trim().trim_end_matches(';').replace("$CONDITIONS", "TRUE"));
        let mut is_direct = engine == Engine::Mariadb;
        let (origin, from, all) = match (&query, &selection.table) {
            (Some(query), _) => (
                "the query".into(),
                format!("({query}\n) q"),
                link.describe(query).context("the server refuses the query")?,
            ),
            (None, Some(table)) => {
                let name = link.name(table)?;
                let table = link.table(&name)?.with_context(|| format!("there is no table {name} in {database}"))?;
                is_direct |= table.has_transactions;
                (format!("the table {name}"), name.sql(engine), table.schema)
            }
            (None, None) => bail!("give --table or --query"),
        };
        let in_origin = || format!("in {origin}");
        let schema = if selection.columns.is_empty() {
            all.clone()
        } else {
            all.pick(&selection.columns).with_context(in_origin)?
        };
        ensure!(!schema.columns.is_empty(), "{origin} has no columns");
        if let Some(name) = all.names().into_iter().find(|name| all.position(name).is_err()) {
            bail!("{origin} has more than one column named `{name}`; tell them apart with AS");
        }
        let key = selection
            .split_by
            .as_ref()
            .map(|name| all.position(name).map(|at| &all.columns[at]))
            .transpose()
            .with_context(in_origin)?;

        let condition = format!("({}\n)", selection.condition.as_deref().unwrap_or("TRUE"));
        let mut relation = Relation { link, from, is_table: query.is_none(), condition };
        let needs_care = |column: &Column| engine != Engine::Postgres && column.kind == Kind::Instant;
        let exact = |column: &Column| match engine.quote(&column.name) {
            name if needs_care(column) => super::mysql::instant(&name, is_direct),
            name => name,
        };
        let select = format!(
            "SELECT {} FROM {} WHERE {}",
            Vec::from_iter(schema.columns.iter().map(exact)).join(", "),
            relation.from,
            relation.condition
        );
        relation.link.describe(&select).context("the server refuses what is selected")?;
        let (rows, bytes) = relation.size(&select, selection.is_counted)?;
        let ranges = match (engine, key) {
            (Engine::Postgres, Some(key)) => relation.ranges_of(key, database.connections, rows)?,
            (Engine::Postgres, None) => relation.ranges_of_pages(database.connections)?,
            _ => Vec::new(),
        };
        if key.is_some() && engine != Engine::Postgres {
            run.note("One connection read all rows, since this server's connections cannot share a snapshot");
        }
        if run.is_dry() {
            run.note(format!("Input: {origin} (about {rows} rows), with the columns {}", schema.names().join(", ")));
        }
        let queries = match query
            .filter(|_| schema == all && selection.condition.is_none() && !all.columns.iter().any(needs_care))
        {
            // Within another query, it might lose its order.
            query if ranges.is_empty() => vec![query.unwrap_or(select)],
            _ => ranges.iter().map(|range| format!("{select} AND ({range})")).collect(),
        };
        let select = Select { database: database.clone(), origin, schema, begin, queries, rows, bytes };
        Ok(Snapshot { select, _holder: (engine == Engine::Postgres).then_some(relation.link) })
    }

    /// The columns of its rows.
    pub fn schema(&self) -> &Schema {
        &self.select.schema
    }

    /// A source for a job.
    pub fn rows(&self) -> Select {
        self.select.clone()
    }
}

/// Begins the transaction that reads. Returns the statements with which a task joins it, or begins one like it.
fn begin(link: &mut dyn Connection) -> Result<String> {
    const BEGIN: &str = "START TRANSACTION READ ONLY";
    if link.engine() != Engine::Postgres {
        return link.query(BEGIN).map(|_| format!("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {BEGIN}"));
    }
    // A task that queued behind a TRUNCATE, which waits for the driver, would wait for ever.
    let begin = format!("{BEGIN} ISOLATION LEVEL REPEATABLE READ; SET lock_timeout = '60s'");
    let shared = link.value(&format!("{begin}; SELECT pg_export_snapshot()"))?.unwrap_or_default();
    Ok(format!("{begin}; SET TRANSACTION SNAPSHOT {}", Engine::Postgres.literal(&shared)))
}
