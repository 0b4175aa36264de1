//! The receipt that counts for each task of a run, and all that is concluded from them.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{bail, ensure};
use mr_core::input::{Reject, RejectLimit};
use mr_core::shuffle::Sample;
use mr_core::storage::Storage;
use mr_core::task::{FileDestination, Report, StageSpec};
use mr_core::{Counter, Counters, DatasetId, Result};
use mr_proto::pb;

use super::outputs::Files;
use crate::report::Summary;

pub(super) struct Stage {
    pub name: &'static str,
    pub spec: Arc<StageSpec>,
    /// The attempt that won each task, and its report.
    pub tasks: Vec<Option<(u64, Report)>>,
}

impl Stage {
    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.tasks.iter().flatten().map(|(_, report)| report)
    }

    /// From 0 to 1, for the stage with this number.
    pub fn progress(&self, number: u32, running: &[pb::Running]) -> f32 {
        let partly: f32 =
            running.iter().filter(|attempt| attempt.stage == number).map(|attempt| attempt.progress.min(0.99)).sum();
        ((self.reports().count() as f32 + partly) / self.tasks.len() as f32).min(1.0)
    }

    pub fn total(&self, counter: Counter) -> u64 {
        self.reports().map(|report| report.counters.get(counter)).sum()
    }
}

pub(super) struct Receipts {
    pub stages: Vec<Stage>,
    /// The first files that were handed over to be published.
    pub published: Vec<pb::File>,
    settled: u32,
    /// The first stage of the current job.
    job_start: usize,
    /// How many maps and reducers the current job has, submitted or not.
    planned: [usize; 2],
    reject_limit: RejectLimit,
    rejected: u64,
}

impl Receipts {
    pub fn new(reject_limit: RejectLimit) -> Receipts {
        Receipts {
            stages: Vec::new(),
            published: Vec::new(),
            settled: 0,
            job_start: 0,
            planned: [0; 2],
            reject_limit,
            rejected: 0,
        }
    }

    pub fn begin_job(&mut self) {
        self.job_start = self.stages.len();
    }

    pub fn expect(&mut self, maps: usize, reducers: usize) {
        self.planned = [maps, reducers];
    }

    /// Returns the new stage's number.
    pub fn add(&mut self, name: &'static str, spec: Arc<StageSpec>, tasks: usize) -> usize {
        self.stages.push(Stage { name, spec, tasks: std::iter::repeat_with(|| None).take(tasks).collect() });
        self.stages.len() - 1
    }

    pub fn accept(&mut self, number: u32, task: u32, attempt: u64, report: Report) -> Result {
        let stage = &mut self.stages[number as usize];
        let slot = &mut stage.tasks[task as usize];
        let rejects =
            |report: &Report| if stage.spec.is_trial() { 0 } else { report.counters.get(Counter::ROWS_REJECTED) };
        self.rejected += rejects(&report);
        if let Some((_, old)) = slot {
            self.rejected -= rejects(old);
            ensure!(
                number as usize >= self.job_start || old.counters.agree_with(&report.counters),
                "a task of {} had to run again and counted differently, after the driver had read its job's counters",
                stage.name
            );
        }
        *slot = Some((attempt, report));
        Ok(())
    }

    pub fn settle(&mut self, stages: u32) {
        self.settled = stages;
    }

    pub fn is_settled(&self) -> bool {
        self.settled as usize == self.stages.len()
    }

    /// What the trial runs with these numbers found.
    pub fn take_samples(&mut self, stages: Range<usize>) -> Vec<Sample> {
        let reports = self.stages[stages].iter_mut().flat_map(|stage| stage.tasks.iter_mut().flatten());
        reports.filter_map(|(_, report)| report.sample.take()).collect()
    }

    fn real(&self, from: usize) -> impl Iterator<Item = &Stage> {
        self.stages[from..].iter().filter(|stage| !stage.spec.is_trial())
    }

    /// Names the task and its host, and ends with the last lines that its program printed.
    pub fn explain(&self, pb::Failure { stage, task, host, message, log, .. }: &pb::Failure) -> String {
        let Stage { name, spec, .. } = &self.stages[*stage as usize];
        let (trial, kind) =
            (if spec.is_trial() { "trial " } else { "" }, if spec.inputs.is_empty() { "map" } else { "reduce" });
        let mut text = format!("{trial}{kind} task {task} ({name}) failed on {host}: {message}");
        let last: Vec<&str> = log.trim_end().lines().rev().take(20).collect();
        text.extend((!last.is_empty()).then_some("\nThe program's last output:"));
        text.extend(last.iter().rev().flat_map(|line| ["\n  ", line]));
        text
    }

    /// How far the current job's maps are, its reducers, and all of it, from 0 to 1.
    pub fn progress(&self, running: &[pb::Running]) -> [f32; 3] {
        let mut done = [0.0; 2];
        for (number, stage) in (0..).zip(&self.stages).skip(self.job_start).filter(|(_, stage)| !stage.spec.is_trial())
        {
            done[usize::from(!stage.spec.inputs.is_empty())] += stage.progress(number, running);
        }
        let [maps, reducers] = self.planned.map(|stages| stages as f32);
        [done[0] / maps, done[1] / reducers, (done[0] + done[1]) / (maps + reducers)].map(|share| share.min(1.0))
    }

    /// Fails once there are too many bad rows, and the first of them in input order is known.
    pub fn check_rejects(&self, storage: &Storage) -> Result {
        if self.rejected == 0 {
            return Ok(());
        }
        let guilty = || self.real(0).filter(|stage| stage.reports().any(|report| !report.rejects.is_empty()));
        let complete =
            || self.real(0).all(|stage| !stage.spec.inputs.is_empty() || stage.tasks.iter().all(Option::is_some));
        let read = complete().then(|| guilty().map(|stage| stage.total(Counter::ROWS_READ)).sum());
        if !self.reject_limit.is_exceeded(self.rejected, read) {
            return Ok(());
        }
        let leading = guilty().flat_map(|stage| &stage.tasks).map_while(Option::as_ref);
        let shown: Vec<&Reject> = leading.flat_map(|(_, report)| &report.rejects).take(Reject::SHOWN).collect();
        if shown.is_empty() {
            return Ok(());
        }
        let mut message = match self.rejected {
            1 => "a bad row".into(),
            count => format!("at least {count} bad rows"),
        };
        let can_set_aside = guilty().all(|stage| !matches!(stage.spec.files, FileDestination::Unnamed));
        message += &if can_set_aside { format!(", and --max-rejects is {}:", self.reject_limit) } else { ":".into() };
        shown.iter().try_for_each(|reject| write!(message, "\n  {}", reject.describe(storage)))?;
        if let Some(cause) = shown.iter().find_map(|reject| reject.likely_cause()) {
            write!(message, "\nLikely cause: {cause}.")?;
        }
        ensure!(can_set_aside, message);
        bail!("{message}\nTo set bad rows aside in the output's _rejected/ and go on, give --max-rejects N or P%.")
    }

    /// Checks that every reducer got all that was sent to it, and returns the job's counters.
    pub fn end_job(&self) -> Result<Counters> {
        let mut counters = Counters::default();
        for stage in self.real(self.job_start) {
            let is_read = |(dataset, _): &&(DatasetId, u64)| stage.spec.inputs.contains(dataset);
            let sent = self.real(0).flat_map(Stage::reports).flat_map(|report| &report.sent).filter(is_read);
            let (sent, received): (u64, u64) =
                (sent.map(|(_, count)| count).sum(), stage.total(Counter::RECORDS_RECEIVED));
            ensure!(sent == received, "{sent} records were sent to {}, and it received {received}", stage.name);
            stage.reports().for_each(|report| counters.merge(&report.counters));
        }
        Ok(counters)
    }

    pub fn take_files(&mut self) -> Vec<Files> {
        let mut files = Vec::new();
        for Stage { spec, tasks, .. } in &mut self.stages {
            if let FileDestination::Staged { root, .. } = &spec.files {
                for (_, Report { files, counters, .. }) in tasks.iter().flatten() {
                    let emitted = counters.get(Counter::MAP_OUTPUT) + counters.get(Counter::REDUCE_OUTPUT);
                    let records = (files.len() == 1 && emitted > 0 && spec.outputs.is_empty()).then_some(emitted);
                    let room = super::profile::FILES - self.published.len();
                    self.published.extend(files.iter().take(room).map(|name| pb::File { name: name.clone(), records }));
                }
                let of_task =
                    |(attempt, report): &mut (u64, Report)| (root.clone(), *attempt, std::mem::take(&mut report.files));
                files.extend(tasks.iter_mut().flatten().map(of_task));
            }
        }
        files
    }

    pub fn told(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.real(self.job_start).flat_map(Stage::reports).flat_map(|report| &report.told)
    }

    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        self.real(0).flat_map(Stage::reports).for_each(|report| counters.merge(&report.counters));
        counters.add_hadoop_names();
        counters
    }

    pub fn summarise(&self, summary: &mut Summary) {
        summary.counters = self.counters();
        summary.notes.extend(self.real(0).flat_map(Stage::reports).flat_map(|report| report.notes.clone()));
    }
}
