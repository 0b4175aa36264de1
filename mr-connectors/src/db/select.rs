//! The source of a query's rows.

use mr_api::input::{Ledger, Planner};
use mr_api::{Context, Result, Source, Splits, Task};
use serde::{Deserialize, Serialize};

use super::row::lines;
use super::{Database, Row, Schema};

/// How many rows of each split a trial run or a dry run sees.
const SAMPLED_ROWS: u64 = 1000;

/// The rows of a [`Snapshot`](super::Snapshot), which the driver must hold until the jobs that read them are done.
#[derive(Clone, Serialize, Deserialize)]
pub struct Select {
    pub(super) database: Database,
    /// What messages call it.
    pub(super) origin: String,
    pub(super) schema: Schema,
    /// The statements that join the snapshot.
    pub(super) begin: String,
    /// One for each split. Together they give each row once.
    pub(super) queries: Vec<String>,
    /// About how many there are, and how long.
    pub(super) rows: u64,
    pub(super) bytes: u64,
}

impl Select {
    /// The columns of its rows.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }
}

impl Source for Select {
    type Row = Row<'static>;
    /// The index of a query, and whether a sample will do.
    type Split = (usize, bool);

    fn splits(&self, _: &mut Planner<'_>) -> Result<Splits<Self::Split>> {
        let [all, samples] = [false, true].map(|is_sample| (0..self.queries.len()).map(|at| (at, is_sample)).collect());
        let sample_bytes = self.bytes.min(self.bytes / self.rows.max(1) * SAMPLED_ROWS * self.queries.len() as u64);
        Ok(Splits { all, hosts: Vec::new(), bytes: self.bytes, samples, sample_bytes })
    }

    fn width(&self) -> Option<u32> {
        Some(self.database.connections)
    }

    fn read(
        &self,
        (at, is_sample): Self::Split,
        task: &mut Task,
        mut each: impl FnMut(Row<'_>, &mut Task) -> Result,
    ) -> Result {
        let (mut link, mut ledger, mut seen) = (self.database.connect()?, Ledger::default(), 0);
        let mut take = |batch: &[u8]| {
            for row in lines(batch) {
                seen += 1;
                if !ledger.enter(each(row, task), &self.origin, row.0, task)? || (is_sample && seen == SAMPLED_ROWS) {
                    return Ok(false);
                }
            }
            task.count(mr_api::Counter::BYTES_READ, batch.len() as u64);
            task.advance(((seen * self.queries.len() as u64) as f32 / self.rows.max(1) as f32).min(0.99)).map(|()| true)
        };
        let read = link.query(&self.begin).and_then(|_| link.read(&self.queries[at], &self.schema.columns, &mut take));
        read.with_context(|| format!("while reading {}", self.origin))?;
        ledger.close(task);
        Ok(())
    }
}
