//! One moment of a table or a query, and how it is cut into splits.

use mr_api::{Context, Result, Run, bail, ensure};

use super::connection::Connection;
use super::{Column, Database, Engine, Kind, Schema, Select};

/// A split with fewer bytes is not worth a connection.
const SPLIT_BYTES: u64 = 8 << 20;
/// About how many rows of a table choose the cuts in its split column.
const SAMPLED_ROWS: f64 = 30_000.0;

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

/// A table or a query, and a condition on it.
struct Relation {
    link: Box<dyn Connection>,
    /// What follows `FROM`.
    from: String,
    is_table: bool,
    condition: String,
}

impl Snapshot {
    /// Looks at what is selected, and settles its splits.
    pub fn open(database: &Database, selection: &Selection, run: &mut Run<'_>) -> Result<Snapshot> {
        let mut link = database.connect()?;
        let (engine, query) = (
            link.engine(),
            selection.query.as_ref().map(|query| query.trim().trim_end_matches(';').replace("$CONDITIONS", "TRUE")),
        );
        let mut begin = String::from("START TRANSACTION READ ONLY");
        if engine == Engine::Postgres {
            // A task that queued behind a TRUNCATE, which waits for the driver, would wait for ever.
            begin += " ISOLATION LEVEL REPEATABLE READ; SET lock_timeout = '60s'";
            let shared = link.value(&format!("{begin}; SELECT pg_export_snapshot()"))?.unwrap_or_default();
            begin += &format!("; SET TRANSACTION SNAPSHOT {}", engine.literal(&shared));
        } else {
            link.query(&begin)?;
            begin = format!("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {begin}");
        }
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

/// Conditions of which exactly one holds for each value of `key`, whatever the `cuts` are, as long as they ascend.
fn between(key: &str, cuts: &[String]) -> Vec<String> {
    let middle = cuts.windows(2).map(|pair| format!("{key} >= {} AND {key} < {}", pair[0], pair[1]));
    let first = cuts.first().map(|cut| format!("{key} < {cut}"));
    first.into_iter().chain(middle).chain(cuts.last().map(|cut| format!("{key} >= {cut}"))).collect()
}

impl Relation {
    /// About how many rows `select` gives, and how many bytes.
    fn size(&mut self, select: &str, is_counted: bool) -> Result<(u64, u64)> {
        let number = |text: &str| text.split(|letter: char| !letter.is_ascii_digit()).next()?.parse::<u64>().ok();
        let (rows, width) = match self.link.engine() {
            Engine::Postgres => {
                let plan = self.link.value(&format!("EXPLAIN {select}"))?.unwrap_or_default();
                let after = |label: &str| number(plan.rsplit_once(label)?.1);
                (after(" rows="), after(" width="))
            }
            engine => {
                // It only paces the progress bar, and a user may have the right to read a view but not to explain it.
                let format = if engine == Engine::Mysql { "FORMAT=TRADITIONAL" } else { "" };
                let plan = self.link.query(&format!("EXPLAIN {format} {select}")).unwrap_or_default();
                (
                    plan.iter().filter_map(|step| number(step.get(if engine == Engine::Mysql { 9 } else { 8 })?)).max(),
                    None,
                )
            }
        };
        let rows = match is_counted {
            true => self
                .link
                .value(&format!("SELECT count(*) FROM {} WHERE {}", self.from, self.condition))?
                .and_then(|count| number(&count)),
            false => rows,
        };
        Ok((rows.unwrap_or(0), rows.unwrap_or(0).saturating_mul(width.unwrap_or(64))))
    }

    /// Ranges of a column with about as many rows each, however skewed it is. The first has the NULLs.
    fn ranges_of(&mut self, key: &Column, count: u32, rows: u64) -> Result<Vec<String>> {
        let is_ordered = !matches!(key.kind, Kind::Other | Kind::Json) || key.native.as_deref() == Some("uuid");
        ensure!(is_ordered, "--split-by takes a number, date or text column, and {} is none", key.name);
        let (sql, name) = (Engine::Postgres, Engine::Postgres.quote(&key.name));
        let share = 100.0 * SAMPLED_ROWS / rows as f64;
        let sample = if share < 100.0 && self.stored_pages()? > 0 {
            format!("TABLESAMPLE SYSTEM ({share}) REPEATABLE (0)")
        } else {
            String::new()
        };
        let shares = Vec::from_iter((1..count).map(|nth| (f64::from(nth) / f64::from(count)).to_string())).join(",");
        let cuts = self.link.query(&format!(
            "SELECT unnest(percentile_disc('{{{shares}}}'::float8[]) WITHIN GROUP (ORDER BY {name})) FROM {} {sample} WHERE {}",
            self.from, self.condition
        ))?;
        let mut ranges = between(
            &name,
            &Vec::from_iter(cuts.concat().iter().filter(|cut| !cut.is_empty()).map(|cut| sql.literal(cut))),
        );
        ranges.iter_mut().take(1).for_each(|first| *first += &format!(" OR {name} IS NULL"));
        Ok(ranges)
    }

    /// Stretches of a table as it lies on disk, which need no index.
    fn ranges_of_pages(&mut self, most: u32) -> Result<Vec<String>> {
        // Older servers would read the whole table for each.
        let can_seek =
            self.link.value("SELECT current_setting('server_version_num')::int >= 140000")?.as_deref() == Some("t");
        let pages = if can_seek { self.stored_pages()? } else { 0 };
        let count = (pages * 8192 / SPLIT_BYTES).min(most.into());
        Ok(between("ctid", &Vec::from_iter((1..count).map(|nth| format!("'({},0)'::tid", pages * nth / count)))))
    }

    /// None, for a view or a query.
    fn stored_pages(&mut self) -> Result<u64> {
        if !self.is_table {
            return Ok(0);
        }
        let sql = format!(
            "SELECT pg_relation_size({}) / current_setting('block_size')::int",
            Engine::Postgres.literal(&self.from)
        );
        Ok(self.link.value(&sql)?.map_or(Ok(0), |pages| pages.parse())?)
    }
}
