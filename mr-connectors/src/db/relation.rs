//! How large a table or a query is, and the conditions that cut it into splits.

use mr_api::{Result, ensure};

use super::connection::Connection;
use super::{Column, Engine, Kind};

/// A split with fewer bytes is not worth a connection.
const SPLIT_BYTES: u64 = 8 << 20;
/// About how many rows of a table choose the cuts in its split column.
const SAMPLED_ROWS: f64 = 30_000.0;

/// A table or a query, and a condition on it.
pub(super) struct Relation {
    pub link: Box<dyn Connection>,
    /// What follows `FROM`.
    pub from: String,
    pub is_table: bool,
    pub condition: String,
}

/// Conditions of which exactly one holds for each value of `key`, whatever the `cuts` are, as long as they ascend.
fn between(key: &str, cuts: &[String]) -> Vec<String> {
    let middle = cuts.windows(2).map(|pair| format!("{key} >= {} AND {key} < {}", pair[0], pair[1]));
    let first = cuts.first().map(|cut| format!("{key} < {cut}"));
    first.into_iter().chain(middle).chain(cuts.last().map(|cut| format!("{key} >= {cut}"))).collect()
}

impl Relation {
    /// About how many rows `select` gives, and how many bytes.
    pub fn size(&mut self, select: &str, is_counted: bool) -> Result<(u64, u64)> {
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
    pub fn ranges_of(&mut self, key: &Column, count: u32, rows: u64) -> Result<Vec<String>> {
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
    pub fn ranges_of_pages(&mut self, most: u32) -> Result<Vec<String>> {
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
