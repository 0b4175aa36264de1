//! Submits a job's stages, each as soon as the datasets that it writes are laid out.
//!
//! A sorted dataset's ranges come from a trial run of its writers on a little of their input, which for a reducer has
//! to exist first. So a job goes in waves: submit what can go, try out what is next, and again.

use std::sync::Arc;

use anyhow::{Context, ensure};
use mr_core::input::Planner;
use mr_core::shuffle::{Layout, Sample, Shape};
use mr_core::task::{Destination, FileDestination, JobSpec, StageSpec, TaskInput};
use mr_core::{DatasetId, DatasetSpec, Result, Secret, Splits, Stage};
use mr_proto::pb;

use super::Run;
use super::outputs::Outputs;

/// How many sampled keys go to each range.
const KEYS_PER_RANGE: usize = 64;

/// How many local input files every worker is asked to look at.
const CHECKED_FILES: usize = 1000;

/// A dataset that stages may write.
#[derive(Clone)]
pub(super) struct Laid {
    layout: Arc<Layout>,
    /// The bytes of input behind it.
    weight: u64,
    is_read: bool,
}

/// A stage that has not been submitted.
struct Waiting {
    index: usize,
    stage: Stage,
    splits: Option<Splits<Vec<u8>>>,
    files: FileDestination,
}

fn writes(stages: &[Waiting], dataset: DatasetId) -> bool {
    stages.iter().any(|waiting| waiting.stage.writes.iter().any(|written| written.id == dataset))
}

impl Run<'_> {
    pub(super) fn submit(&mut self, job: &Arc<JobSpec>) -> Result {
        let mut waiting = self.prepare(self.catalog.stages(job)?)?;
        let maps = waiting.iter().filter(|stage| stage.splits.is_some()).count();
        self.receipts.expect(maps, waiting.len() - maps);
        if self.is_dry() {
            return waiting.iter().try_for_each(|next| self.rehearse(job, next));
        }
        let held = waiting.iter().flat_map(|next| &next.stage.reads).filter_map(|read| self.laid.get(&read.id));
        let sources = waiting.iter().filter_map(|next| next.splits.as_ref()).map(|splits| splits.bytes);
        let weight = sources.sum::<u64>() + held.map(|laid| laid.weight).max().unwrap_or(0);

        while let Some(Waiting { stage, .. }) = waiting.first() {
            for read in &stage.reads {
                ensure!(!writes(&waiting, read.id), "{} comes before a stage that writes what it reads", stage.name);
            }
            for dataset in stage.reads.iter().chain(&stage.writes) {
                self.lay_out(job, dataset, weight, &waiting)?;
            }
            self.submit_stage(job, waiting.remove(0))?;
            let is_read = |id| waiting.iter().any(|later| later.stage.reads.iter().any(|read| read.id == id));
            self.release_unused(|id| is_read(id) || writes(&waiting, id));
        }
        Ok(())
    }

    /// Claims the outputs and then finds the input, so that a mistake in either shows before any work.
    fn prepare(&mut self, stages: Vec<Stage>) -> Result<Vec<Waiting>> {
        let shared = stages.iter().rev().find_map(|stage| stage.folder.clone());
        let mut waiting = Vec::new();
        for (index, stage) in stages.into_iter().enumerate() {
            let files = match stage.folder.as_ref().or(shared.as_ref()) {
                _ if stage.drops_files => FileDestination::Dropped,
                Some(folder) => Outputs::destination(self.claim(folder, None)?),
                None => FileDestination::Unnamed,
            };
            waiting.push(Waiting { index, stage, splits: None, files });
        }
        let (storage, config) = (&*self.environment.storage, &self.environment.config);
        let (is_remote, is_dry, known) = (self.engine.is_remote(), self.summary.is_dry, self.inputs.len());
        let (notes, inputs) = (&mut self.summary.notes, &mut self.inputs);
        let mut planner = Planner { storage, config, notes, threads: self.threads, is_remote, is_dry, inputs };
        for next in &mut waiting {
            next.splits = next.stage.splits(&mut planner)?;
        }
        self.outputs.check_inputs(&self.inputs)?;
        if is_remote {
            self.engine.delegate(storage.tokens()?, Secret::pack_all()?);
        }
        let files = &self.inputs[known..];
        let inputs = files
            .iter()
            .step_by(files.len() / CHECKED_FILES + 1)
            .filter_map(|(file, length)| Some((file.local_path()?.into(), *length as i64)));
        let outputs = waiting.iter().filter_map(|next| match &next.files {
            FileDestination::Staged { root, .. } => Some((root.local_path()?.to_owned(), -1)),
            _ => None,
        });
        let paths = pb::Paths { lengths: inputs.chain(outputs).collect(), ticket: 0 };
        if !paths.lengths.is_empty() {
            self.engine.check_shared(paths)?;
        }
        Ok(waiting)
    }

    /// Maps the samples of a stage, for a dry run.
    fn rehearse(&mut self, job: &Arc<JobSpec>, next: &Waiting) -> Result {
        let Some(splits) = &next.splits else { return Ok(()) };
        let outputs = next.stage.writes.iter().map(|written| (written.id, Destination::Nowhere)).collect();
        let tasks = splits.samples.iter().cloned().map(TaskInput::Split).collect();
        self.launch(job, next, outputs, FileDestination::Dropped, tasks, Vec::new()).map(drop)
    }

    fn lay_out(&mut self, job: &Arc<JobSpec>, dataset: &DatasetSpec, weight: u64, waiting: &[Waiting]) -> Result {
        if self.laid.contains_key(&dataset.id) {
            return Ok(());
        }
        let layout = match dataset.like {
            Some(model) => {
                let mut specs = waiting.iter().flat_map(|next| &next.stage.writes);
                specs
                    .find(|spec| spec.id == model)
                    .map_or(Ok(()), |model| self.lay_out(job, model, weight, waiting))?;
                self.laid.get(&model).context("a dataset is `like` one that nothing has written yet")?.layout.clone()
            }
            None => {
                let shape = Shape::new(weight, dataset.parts.or(job.reducers.filter(|_| !dataset.internal)));
                let ranges = if dataset.untried { 1 } else { shape.ranges(dataset.order) as usize };
                let samples = self.sample(job, dataset.id, ranges, waiting)?;
                Arc::new(Layout::new(dataset.order, shape, &samples))
            }
        };
        self.live.entry(dataset.id).or_default();
        self.laid.insert(dataset.id, Laid { layout, weight, is_read: false });
        Ok(())
    }

    /// Tries out those writers of `dataset` whose input is there or on its way.
    fn sample(
        &mut self,
        job: &Arc<JobSpec>,
        dataset: DatasetId,
        ranges: usize,
        waiting: &[Waiting],
    ) -> Result<Vec<Sample>> {
        let has_input = |read: &DatasetSpec| self.laid.contains_key(&read.id) && !writes(waiting, read.id);
        let can_try =
            |next: &&Waiting| writes(std::slice::from_ref(next), dataset) && next.stage.reads.iter().all(has_input);
        let writers: Vec<&Waiting> = waiting.iter().filter(can_try).filter(|_| ranges > 1).collect();
        let mut numbers = Vec::new();
        for next in writers {
            let (tasks, scale): (Vec<TaskInput>, f64) = match &next.splits {
                Some(splits) => {
                    let tasks = splits.samples.iter().cloned().map(TaskInput::Split).collect();
                    (tasks, splits.bytes as f64 / splits.sample_bytes.max(1) as f64)
                }
                None => {
                    let layout = self.shared_layout(&next.stage)?;
                    let (all, tried) = (layout.buckets(), (layout.buckets() / 32).max(16).min(layout.buckets()));
                    let buckets =
                        (0..tried).map(|nth| (u64::from(2 * nth + 1) * u64::from(all) / u64::from(2 * tried)) as u32);
                    let task = |bucket| TaskInput::Buckets { order: layout.order(), buckets: bucket..bucket + 1 };
                    (buckets.map(task).collect(), f64::from(all) / f64::from(tried))
                }
            };
            let sample = Sample::new((KEYS_PER_RANGE * ranges).div_ceil(tasks.len().max(1)).max(256), scale);
            let destination =
                |id| if id == dataset { Destination::Sample(sample.clone()) } else { Destination::Nowhere };
            let outputs = next.stage.writes.iter().map(|written| (written.id, destination(written.id))).collect();
            numbers.push(self.launch(job, next, outputs, FileDestination::Nowhere, tasks, Vec::new())?);
        }
        let (Some(&first), Some(&last)) = (numbers.first(), numbers.last()) else { return Ok(Vec::new()) };
        self.settle()?;
        Ok(self.receipts.take_samples(first..last + 1))
    }

    fn shared_layout(&self, stage: &Stage) -> Result<Arc<Layout>> {
        let mut layouts = stage.reads.iter().map(|read| &self.laid[&read.id].layout);
        let first = layouts.next().with_context(|| format!("{} reduces no dataset", stage.name))?;
        ensure!(
            layouts.all(|other| other == first),
            "the datasets that {} reduces are not placed `like` each other",
            stage.name
        );
        Ok(first.clone())
    }

    fn submit_stage(&mut self, job: &Arc<JobSpec>, mut next: Waiting) -> Result {
        let hosts = next.splits.as_mut().map(|splits| std::mem::take(&mut splits.hosts)).unwrap_or_default();
        let tasks = match next.splits.take() {
            Some(splits) => splits.all.into_iter().map(TaskInput::Split).collect(),
            None => {
                let layout = self.shared_layout(&next.stage)?;
                let task = |part| TaskInput::Buckets { order: layout.order(), buckets: layout.buckets_of(part) };
                match next.stage.whole {
                    true => vec![TaskInput::Buckets { order: layout.order(), buckets: 0..layout.buckets() }],
                    false => (0..layout.parts()).map(task).collect(),
                }
            }
        };
        next.stage.reads.iter().for_each(|read| _ = self.laid.entry(read.id).and_modify(|laid| laid.is_read = true));
        let mut outputs = Vec::new();
        for written in &next.stage.writes {
            let laid = &self.laid[&written.id];
            ensure!(!laid.is_read, "{} writes a dataset that has already been read", next.stage.name);
            outputs.push((written.id, Destination::Blocks(laid.layout.clone())));
        }
        self.launch(job, &next, outputs, next.files.clone(), tasks, hosts).map(drop)
    }

    fn launch(
        &mut self,
        job: &Arc<JobSpec>,
        next: &Waiting,
        outputs: Vec<(DatasetId, Destination)>,
        files: FileDestination,
        tasks: Vec<TaskInput>,
        hosts: Vec<Vec<String>>,
    ) -> Result<usize> {
        let inputs = next.stage.reads.iter().map(|read| read.id).collect();
        let spec = Arc::new(StageSpec {
            job: job.clone(),
            index: next.index,
            inputs,
            outputs,
            files,
            width: next.stage.width,
        });
        let number = self.receipts.add(next.stage.name, spec.clone(), tasks.len());
        self.engine.submit(spec, tasks, hosts)?;
        Ok(number)
    }
}
