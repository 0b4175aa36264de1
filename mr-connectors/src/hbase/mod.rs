//! A source that scans an HBase table, through ZooKeeper and HBase's own RPC. It needs no gateway, and only reads.
//!
//! ```no_run
//! # use mr_connectors::hbase::{Cluster, Scan};
//! let cluster = Cluster { quorum: "zk1,zk2".into(), port: 2181, znode: "/hbase".into() };
//! let source = Scan::new(cluster, "users", [("user", "dt"), ("user", "did_dt")]);
//! ```

mod messages;
mod regions;
mod rpc;
mod scanner;

use std::time::{Duration, Instant};

use mr_api::input::{Ledger, Planner};
use mr_api::types::Lend;
use mr_api::{Config, Context, Counter, Result, Source, Splits, Task};
use serde::{Deserialize, Serialize};

use self::regions::Region;
use self::rpc::{Fatal, Settings};
use self::scanner::{Scanner, Step};

const REOPENED: Counter = Counter::new("HBase", "scanners reopened");
/// What a region is taken to hold, since only the master knows.
const REGION_BYTES: u64 = 256 << 20;
const SAMPLED_ROWS: u64 = 1000;

/// Where a cluster's ZooKeeper is.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cluster {
    /// A comma list of hosts, each with or without a port.
    pub quorum: String,
    /// The port of those without.
    pub port: u16,
    /// HBase's parent node, usually `/hbase`.
    pub znode: String,
}

/// One row: its key, and the latest value of each wanted column.
#[derive(Default)]
pub struct Row {
    key: Vec<u8>,
    /// With whether the row has it. The buffers serve row after row.
    values: Vec<(bool, Vec<u8>)>,
}

impl Lend for Row {
    type Ref<'a> = &'a Row;
}

impl Row {
    /// Its key.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The value of the wanted column with this index, if the row has one.
    pub fn value(&self, column: usize) -> Option<&[u8]> {
        self.values.get(column).filter(|(is_there, _)| *is_there).map(|(_, value)| &value[..])
    }
}

/// The rows of a table that have any of the wanted columns, with a task for each region. Each comes once and whole,
/// though scanners expire and regions move or split.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scan {
    cluster: Cluster,
    table: String,
    columns: Vec<(String, String)>,
}

impl Scan {
    /// `table` is `NAME` or `NAMESPACE:NAME`, and each column is a family and a qualifier.
    pub fn new<'n>(cluster: Cluster, table: &str, columns: impl IntoIterator<Item = (&'n str, &'n str)>) -> Scan {
        let columns = columns.into_iter().map(|(family, qualifier)| (family.into(), qualifier.into())).collect();
        Scan { cluster, table: table.strip_prefix("default:").unwrap_or(table).into(), columns }
    }

    fn cannot_scan(&self) -> String {
        format!("cannot scan the HBase table {}", self.table)
    }
}

/// Decides whether to try again after a fault. Its clock starts at the first of a series.
struct Patience {
    limit: Duration,
    since: Option<Instant>,
}

impl Patience {
    fn new(config: &Config, default_ms: u64) -> Result<Patience> {
        Ok(Patience {
            limit: Duration::from_millis(config.parse("hbase.client.operation.timeout")?.unwrap_or(default_ms)),
            since: None,
        })
    }

    fn bear(&mut self, error: mr_api::Error) -> Result {
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        if error.is::<Fatal>() || waited >= self.limit {
            return Err(error);
        }
        std::thread::sleep((waited / 4).clamp(Duration::from_millis(20), Duration::from_secs(2)));
        Ok(())
    }
}

impl Source for Scan {
    type Row = Row;
    /// A region as it was at the start, and whether a sample will do.
    type Split = (Region, bool);

    fn splits(&self, planner: &mut Planner<'_>) -> Result<Splits<Self::Split>> {
        let (settings, mut patience) = (Settings::new(planner.config)?, Patience::new(planner.config, 30_000)?);
        let regions = loop {
            match regions::list(&self.cluster, &self.table, &settings) {
                Ok(regions) => break regions,
                Err(error) => patience.bear(error).with_context(|| self.cannot_scan())?,
            }
        };
        let host = |region: &Region| vec![region.server.rsplit_once(':').unwrap_or_default().0.to_owned()];
        let [all, samples] =
            [false, true].map(|is_sample| regions.iter().map(|region| (region.clone(), is_sample)).collect());
        let count = regions.len() as u64;
        Ok(Splits {
            all,
            hosts: regions.iter().map(host).collect(),
            bytes: count * REGION_BYTES,
            samples,
            sample_bytes: count * SAMPLED_ROWS * 64,
        })
    }

    fn read(
        &self,
        (first, is_sample): Self::Split,
        task: &mut Task,
        mut each: impl FnMut(&Row, &mut Task) -> Result,
    ) -> Result {
        let (settings, mut patience) = (Settings::new(task.config())?, Patience::new(task.config(), 300_000)?);
        let (mut ledger, mut seen, origin) = (Ledger::default(), 0, format!("the HBase table {}", self.table));
        // All rows before `next` have been passed on, and none after.
        let (mut next, end, mut known) = (first.start.clone(), first.end.clone(), Some(first));
        'regions: loop {
            let opened = known.take().map_or_else(|| regions::around(&next, &self.cluster, &self.table, &settings), Ok);
            let opened =
                opened.and_then(|region| Ok((Scanner::open(&region, &next, &end, &self.columns, &settings)?, region)));
            let fault = match opened {
                Ok((mut scanner, region)) => loop {
                    match scanner.next() {
                        Ok(Step::Row(row)) => {
                            (patience.since, seen) = (None, seen + 1);
                            if !ledger.enter(each(row, task), &origin, &row.key, task)?
                                || (is_sample && seen == SAMPLED_ROWS)
                            {
                                break 'regions;
                            }
                            next.clone_from(&row.key);
                            next.push(0);
                        }
                        Ok(Step::Answer) => task.beat()?,
                        Ok(Step::End) if region.end.is_empty() || (!end.is_empty() && region.end >= end) => {
                            break 'regions;
                        }
                        Ok(Step::End) => {
                            next = region.end;
                            continue 'regions;
                        }
                        Err(fault) => break fault,
                    }
                },
                Err(fault) => fault,
            };
            task.count(REOPENED, patience.since.is_none().into());
            patience.bear(fault).with_context(|| self.cannot_scan())?;
            task.beat()?;
        }
        ledger.close(task);
        Ok(())
    }
}
