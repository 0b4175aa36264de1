//! What a run's page shows of it. Its size is bounded, whatever the number of tasks and rounds.

use std::collections::BTreeMap;

use mr_core::Counter;
use mr_core::task::Report;
use mr_proto::pb::{self, Bar, State};

use super::findings::findings;
use super::receipts::{Receipts, Stage};
use crate::report::{Summary, Timeline};

/// Of a run's first stages, and of its last.
const STAGES: [usize; 2] = [20, 80];
const LINES: usize = 20;
pub(super) const FILES: usize = 100;

/// A stage, with each of its attempts and their workers.
pub(super) struct Timed<'r> {
    pub number: u32,
    pub stage: &'r Stage,
    pub attempts: Vec<(&'r str, &'r Bar)>,
}

impl Timed<'_> {
    pub fn reduces(&self) -> bool {
        !self.stage.spec.inputs.is_empty()
    }

    /// What a task read: a reducer's records, or a map's bytes.
    pub fn size(&self, report: &Report) -> u64 {
        report.counters.get(if self.reduces() { Counter::RECORDS_RECEIVED } else { Counter::BYTES_READ })
    }

    pub fn took_ms(&self) -> u64 {
        let bars = || self.attempts.iter().map(|(_, bar)| bar);
        bars().map(|bar| bar.end_ms).max().unwrap_or(0) - bars().map(|bar| bar.start_ms).min().unwrap_or(0)
    }

    fn profile(&self, round: u32, running: &[pb::Running]) -> pb::StageProfile {
        let that_are = |state| self.attempts.iter().map(|(_, bar)| bar).filter(move |bar| bar.state() == state);
        let Stage { name, spec, tasks } = self.stage;
        pb::StageProfile {
            number: self.number,
            step: spec.job.serial,
            job: spec.job.name.clone(),
            round,
            name: name.to_string(),
            reduces: self.reduces(),
            tasks: tasks.len() as u32,
            done: self.stage.reports().count() as u32,
            running: that_are(State::Running).count() as u32,
            failed: that_are(State::Failed).count() as u32,
            progress: self.stage.progress(self.number, running),
            took_ms: self.took_ms(),
            times_ms: quartiles(that_are(State::Succeeded).map(|bar| bar.end_ms - bar.start_ms).collect()),
            sizes: quartiles(self.stage.reports().map(|report| self.size(report)).collect()),
        }
    }
}

/// The least, the three quartiles and the most, unless there are no values.
pub(super) fn quartiles(mut values: Vec<u64>) -> Vec<u64> {
    values.sort_unstable();
    (0..=4).filter_map(|quarter| values.get(values.len().saturating_sub(1) * quarter / 4).copied()).collect()
}

pub(super) fn profile(
    receipts: &Receipts,
    timeline: &Timeline,
    running: &[pb::Running],
    summary: &Summary,
) -> pb::Profile {
    let mut timed: Vec<_> =
        (0..).zip(&receipts.stages).map(|(number, stage)| Timed { number, stage, attempts: Vec::new() }).collect();
    for (worker, attempts) in &timeline.workers {
        attempts.values().for_each(|bar| timed[bar.stage as usize].attempts.push((worker, bar)));
    }
    timed.retain(|timed| !timed.stage.spec.is_trial());
    // A job that runs more than once is a loop, and each time is a round.
    let mut steps: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for job in
        timed.chunk_by(|a, b| a.stage.spec.job.serial == b.stage.spec.job.serial).map(|step| &step[0].stage.spec.job)
    {
        steps.entry(&job.name).or_default().push(job.serial);
    }
    let stage = |timed: &Timed<'_>| {
        let (job, rounds) = (&timed.stage.spec.job, &steps[&*timed.stage.spec.job.name]);
        timed.profile(
            if rounds.len() > 1 { rounds.partition_point(|&step| step <= job.serial) as u32 } else { 0 },
            running,
        )
    };
    let hidden = STAGES[0].min(timed.len())..timed.len().saturating_sub(STAGES[1]).max(STAGES[0].min(timed.len()));
    let (lanes, hidden_workers) = timeline.lanes();
    let reports = || timed.iter().flat_map(|timed| timed.stage.reports());
    pb::Profile {
        stages: timed[..hidden.start].iter().chain(&timed[hidden.end..]).map(stage).collect(),
        hidden_stages: hidden.len() as u32,
        lanes,
        hidden_workers,
        findings: findings(&timed),
        rejects: reports().flat_map(|report| &report.rejects).take(LINES).map(ToString::to_string).collect(),
        notes: summary.notes.iter().take(LINES).cloned().collect(),
        outputs: summary.outputs.iter().take(LINES).cloned().collect(),
        files: if summary.outputs.is_empty() { Vec::new() } else { receipts.published.clone() },
    }
}
