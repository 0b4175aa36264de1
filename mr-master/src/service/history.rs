//! The live runs and the latest finished ones, kept in the journal.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use mr_proto::pb::record::Kind;
use mr_proto::pb::{RunInfo, RunSpec, State};

use super::{journal, replace_file};
use crate::scheduler::RunId;

const FINISHED_RUNS: usize = 500;

pub(super) struct History {
    pub epoch: u64,
    pub runs: BTreeMap<RunId, RunInfo>,
    path: PathBuf,
    /// There is none after a failed write, which may have left half a record.
    file: Option<File>,
    appended: usize,
}

impl History {
    /// Reads the journal, if there is one, and begins a new epoch in it.
    pub fn open(path: PathBuf) -> Result<History> {
        let read = || if path.exists() { journal::decode(&std::fs::read(&path)?) } else { Ok(Vec::new()) };
        let records = read().with_context(|| format!("cannot read the journal {}", path.display()))?;
        let mut history = History { epoch: 0, runs: BTreeMap::new(), path, file: None, appended: 0 };
        for kind in records.into_iter().filter_map(|record| record.kind) {
            match kind {
                Kind::Epoch(epoch) => history.epoch = epoch,
                Kind::Run(info) => drop(history.runs.insert(info.run, info)),
            }
        }
        history.epoch += 1;
        history.rewrite()?;
        Ok(history)
    }

    /// Durably adds a run.
    pub fn begin(&mut self, spec: &RunSpec) -> Result<RunId> {
        let (run, now) =
            (self.runs.last_key_value().map_or(1, |(last, _)| last + 1), jiff::Timestamp::now().as_millisecond());
        let (id, name, user) = (format!("job_{now}_{run:04}"), spec.name.clone(), spec.user.clone());
        self.runs.insert(run, RunInfo { run, id, name, user, started_ms: now, ..RunInfo::default() });
        self.save(run).inspect_err(|_| drop(self.runs.remove(&run))).map(|()| run)
    }

    /// Makes what is known of a run durable.
    pub fn save(&mut self, run: RunId) -> Result<()> {
        let record = journal::encode(&Kind::Run(self.runs[&run].clone()).into());
        let Some(mut file) = self.file.take().filter(|_| self.appended < FINISHED_RUNS / 2) else {
            return self.rewrite();
        };
        file.write_all(&record).and_then(|()| file.sync_data()).context("cannot write the journal")?;
        (self.file, self.appended) = (Some(file), self.appended + 1);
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
        (self.file, self.appended) = (Some(replace_file(&self.path, &bytes)?), 0);
        Ok(())
    }
}
