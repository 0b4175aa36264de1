//! The live runs and the latest finished ones, kept in the journal.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use mr_proto::pb::record::Kind;
use mr_proto::pb::{RunInfo, RunSpec, State};

use super::journal::{self, Store};
use crate::scheduler::RunId;

/// How many runs that are over a master remembers.
pub const FINISHED_RUNS: usize = 500;

pub(super) struct History {
    pub epoch: u64,
    pub runs: BTreeMap<RunId, RunInfo>,
    store: Box<dyn Store>,
    /// How many records the journal has had since it was written whole. It is the most after a failed write.
    appended: usize,
}

impl History {
    /// Reads the journal, if there is one, and begins a new epoch in it, of at least `epoch`.
    pub fn open(mut store: Box<dyn Store>, epoch: u64) -> Result<History> {
        let records = store.read().and_then(|bytes| bytes.map_or(Ok(Vec::new()), |bytes| journal::decode(&bytes)));
        let records = records.with_context(|| format!("cannot read the journal {store}"))?;
        let mut history = History { epoch: 0, runs: BTreeMap::new(), store, appended: 0 };
        for kind in records.into_iter().filter_map(|record| record.kind) {
            match kind {
                Kind::Epoch(epoch) => history.epoch = epoch,
                Kind::Run(info) => drop(history.runs.insert(info.run, info)),
            }
        }
        history.epoch = epoch.max(history.epoch + 1);
        history.rewrite()?;
        Ok(history)
    }

    /// Durably adds a run.
    pub fn begin(&mut self, spec: &RunSpec) -> Result<RunId> {
        let (run, now) =
            (self.runs.last_key_value().map_or(1, |(last, _)| last + 1), jiff::Timestamp::now().as_millisecond());
        let id = if spec.id.is_empty() { format!("job_{now}_{run:04}") } else { spec.id.clone() };
        let (name, user) = (spec.name.clone(), spec.user.clone());
        self.runs.insert(run, RunInfo { run, id, name, user, started_ms: now, ..RunInfo::default() });
        self.save(run).inspect_err(|_| drop(self.runs.remove(&run))).map(|()| run)
    }

    /// Makes what is known of a run durable.
    pub fn save(&mut self, run: RunId) -> Result<()> {
        let (record, appended) = (
            journal::encode(&Kind::Run(self.runs[&run].clone()).into()),
            std::mem::replace(&mut self.appended, usize::MAX),
        );
        if appended >= FINISHED_RUNS / 2 {
            return self.rewrite();
        }
        self.store.append(&record).context("cannot write the journal")?;
        self.appended = appended + 1;
        Ok(())
    }

    fn rewrite(&mut self) -> Result<()> {
        let finished = self.runs.values().rev().filter(|info| info.state() != State::Running);
        for run in finished.skip(FINISHED_RUNS).map(|info| info.run).collect::<Vec<_>>() {
            self.runs.remove(&run);
        }
        let kinds = [Kind::Epoch(self.epoch)].into_iter().chain(self.runs.values().cloned().map(Kind::Run));
        let mut bytes = journal::HEADING.to_vec();
        kinds.for_each(|kind| bytes.extend(journal::encode(&kind.into())));
        self.store.replace(bytes).map(|()| self.appended = 0)
    }
}
