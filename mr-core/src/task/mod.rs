//! One attempt at one task, as its mapper or reducer sees it.

mod monitor;
mod panic;
mod spec;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};

pub use monitor::Monitor;
pub(crate) use monitor::Stopped;
pub use panic::catch_panic;
pub use spec::{Destination, Failure, FileDestination, JobSpec, Lost, Report, StageSpec, TaskInput, TaskSpec};

use crate::counters::Tally;
use crate::input::Reject;
use crate::output::{AttemptFiles, OutputFile};
use crate::shuffle::{Block, Store, Writer, shelf_path};
use crate::storage::{Closings, Location, Storage};
use crate::types::{Wire, to_wire};
use crate::{Config, Counter, DatasetId, Result};

/// What the tasks of one run share within a process.
#[derive(Clone)]
pub struct Environment {
    /// The run's configuration.
    pub config: Arc<Config>,
    /// Its file systems.
    pub storage: Arc<Storage>,
    /// Room for shuffle data.
    pub store: Arc<Store>,
    /// The working memory of each task.
    pub task_memory: usize,
    /// On a worker, the folder in which tasks leave their shuffle data.
    pub shelf: Option<PathBuf>,
    /// The folder of the files from `-files` and `-archives`.
    pub shipped: PathBuf,
}

/// A running task: its counters, its output files, and what it knows of itself.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// const LONG: Counter = Counter::new("Lines", "long");
///
/// struct SetLongAside;
///
/// impl Mapper for SetLongAside {
///     type In = Vec<u8>;
///     type Key = Vec<u8>;
///     type Value = ();
///
///     fn map(&mut self, line: &[u8], out: &mut impl Emit<Vec<u8>, ()>) -> Result {
///         if line.len() < 5 {
///             return out.emit(line, ());
///         }
///         out.task().count(LONG, 1);
///         out.task().side("long")?.write([line, b"\n"])
///     }
///
///     fn cleanup(&mut self, out: &mut impl Emit<Vec<u8>, ()>) -> Result {
///         let task = out.task();
///         let mut file = task.create(&format!("done/{}", task.index()))?;
///         file.write([b"yes"])?;
///         task.close(file)
///     }
/// }
///
/// let outcome = test::map(SetLongAside, [&b"be"[..], b"question"])?;
/// assert_eq!(outcome.counters.get(LONG), 1);
/// assert_eq!(outcome.files["long/part-m-00000"], b"question\n");
/// assert_eq!(outcome.files["done/0"], b"yes");
/// # Result::Ok(())
/// ```
pub struct Task {
    environment: Arc<Environment>,
    monitor: Arc<Monitor>,
    stage: Arc<StageSpec>,
    index: u32,
    reduces: bool,
    tally: Tally,
    writers: Vec<(DatasetId, Writer)>,
    files: AttemptFiles,
    notes: Vec<String>,
    told: Vec<Vec<u8>>,
    pub(crate) rejects: Vec<Reject>,
    attempt: u64,
    pub(crate) input: Option<Arc<Location>>,
    pub(crate) input_range: Range<u64>,
    pub(crate) input_offset: u64,
    pub(crate) emitted: u64,
    pub(crate) largest_group: (u64, Option<String>),
}

/// What an attempt leaves behind.
pub struct Finished {
    /// Its receipt, which holds once `closings` have succeeded.
    pub report: Report,
    /// What it wrote to each dataset.
    pub blocks: Vec<(DatasetId, Vec<Block>)>,
    /// Its files, on their way to being durable.
    pub closings: Closings,
}

impl Task {
    #[doc(hidden)]
    pub fn new(spec: &TaskSpec, environment: Arc<Environment>, monitor: Arc<Monitor>) -> Result<Task> {
        let reduces = matches!(spec.input, TaskInput::Buckets { .. });
        let part_name = format!("part-{}-{:05}", if reduces { 'r' } else { 'm' }, spec.index);
        let outputs = &spec.stage.outputs;
        let writer = |(dataset, to): &(DatasetId, Destination)| {
            let shelf = environment.shelf.as_ref().map(|folder| shelf_path(folder, *dataset, spec.attempt));
            Ok((*dataset, Writer::new(to, &environment.store, shelf, environment.task_memory / 2 / outputs.len())?))
        };
        Ok(Task {
            writers: outputs.iter().map(writer).collect::<Result<_>>()?,
            files: AttemptFiles::new(&environment, monitor.clone(), &spec.stage.files, spec.attempt, part_name)?,
            environment,
            monitor,
            stage: spec.stage.clone(),
            index: spec.index,
            reduces,
            tally: Tally::default(),
            notes: Vec::new(),
            told: Vec::new(),
            rejects: Vec::new(),
            attempt: spec.attempt,
            input: None,
            input_range: 0..0,
            input_offset: 0,
            emitted: 0,
            largest_group: (0, None),
        })
    }

    /// A task that belongs to no job and writes no files, for the driver and for unit tests.
    pub(crate) fn alone(
        environment: Environment,
        input: TaskInput,
        outputs: Vec<(DatasetId, Destination)>,
    ) -> Result<Task> {
        let job = Arc::new(JobSpec { name: String::new(), parameters: Vec::new(), serial: 0, reducers: None });
        let stage = Arc::new(StageSpec {
            job,
            index: 0,
            inputs: Vec::new(),
            outputs,
            files: FileDestination::Dropped,
            width: 0,
        });
        Task::new(&TaskSpec { stage, index: 0, attempt: 0, input }, environment.into(), Arc::default())
    }

    /// Adds to a counter.
    #[inline]
    pub fn count(&mut self, counter: Counter, amount: u64) {
        self.tally.add(counter, amount);
    }

    /// Adds to a counter whose name is known only at run time. It is slower than [`count`](Self::count).
    pub fn count_named(&mut self, group: &str, name: &str, amount: i64) -> Result {
        self.tally.named.add_named(group, name, amount as u64);
        ensure!(
            self.tally.named.groups().map(|(_, totals)| totals.len()).sum::<usize>() <= 1000,
            "a task may have at most 1000 counters"
        );
        Ok(())
    }

    /// Adds a line to the run's closing summary.
    pub fn note(&mut self, line: impl Into<String>) {
        self.notes.push(line.into());
    }

    /// Hands the driver a small value, which it gets from `Run::told` when the job is done.
    pub fn tell(&mut self, value: &impl Wire) -> Result {
        self.told.push(to_wire(value)?);
        Ok(())
    }

    /// The task's number in its stage.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// A name that all attempts at this task share, and no other task of the run has.
    pub fn name(&self) -> String {
        format!("{}_{}_{}", self.stage.job.serial, self.stage.index, self.index)
    }

    /// Whether it only samples its input. A sink with effects of its own must then have none.
    pub fn is_trial(&self) -> bool {
        self.stage.is_trial()
    }

    /// The file that the current row came from, in a map over files. `Arc::ptr_eq` cheaply tells when that changes.
    pub fn input_file(&self) -> Option<&Arc<Location>> {
        self.input.as_ref()
    }

    /// The stretch of that file which this task reads.
    pub fn input_range(&self) -> Range<u64> {
        self.input_range.clone()
    }

    /// Where the current line starts in its file's text.
    pub fn input_offset(&self) -> u64 {
        self.input_offset
    }

    /// For a source: says which stretch of which file the next rows come from.
    pub fn begin_input(&mut self, file: &Location, range: Range<u64>) {
        self.count(Counter::BYTES_READ, range.end.saturating_sub(range.start));
        (self.input, self.input_range) = (Some(file.clone().into()), range);
    }

    /// A number that no other attempt of the run has.
    pub fn attempt(&self) -> u64 {
        self.attempt
    }

    /// The run's configuration, with what the user set by `-D`.
    pub fn config(&self) -> &Config {
        &self.environment.config
    }

    /// The run's file systems.
    pub fn storage(&self) -> &Arc<Storage> {
        &self.environment.storage
    }

    /// Where the file or folder is that `-files` or `-archives` shipped under `name`.
    pub fn shipped(&self, name: &str) -> PathBuf {
        self.environment.shipped.join(name)
    }

    /// How many bytes the mapper or reducer may hold, within the run's memory budget.
    pub fn memory(&self) -> usize {
        self.environment.task_memory / if self.reduces { 4 } else { 2 }
    }

    /// This task's file in the side output `name`, a folder within the output: `OUT/name/part-r-00000`. It is created
    /// on first use, and closed with the task.
    #[inline]
    pub fn side(&mut self, name: &str) -> Result<&mut OutputFile> {
        self.files.side(name)
    }

    /// This task's part file, `OUT/part-r-00000`, which a [`Text`](crate::output::Text) sink writes too.
    #[inline]
    pub fn part(&mut self) -> Result<&mut OutputFile> {
        self.files.side("")
    }

    /// Changes the name of this task's part files, before the first is written.
    pub fn rename_part(&mut self, rename: impl FnOnce(&str) -> String) {
        self.files.part_name = rename(&self.files.part_name);
    }

    /// As [`part`](Self::part), for a format that sees to its own compression.
    #[inline]
    pub fn raw_part(&mut self) -> Result<&mut OutputFile> {
        self.files.part_codec = crate::Codec::None;
        self.part()
    }

    /// Starts a file at `path` within the output, which no other task may write. Hand it to [`close`](Self::close).
    pub fn create(&mut self, path: &str) -> Result<OutputFile> {
        self.files.create(path)
    }

    /// Completes a file. It does not wait for the disk or the network.
    pub fn close(&mut self, file: OutputFile) -> Result {
        self.files.close(file)
    }

    /// Says how much of the input has been read, from 0 to 1, and fails if the task was cancelled. A source calls it
    /// every megabyte or so.
    pub fn advance(&self, progress: f32) -> Result {
        self.monitor.set_progress(progress);
        self.beat()
    }

    /// Keeps the task from timing out, and fails if it was cancelled. Call it in work that takes minutes for one record.
    #[inline(always)]
    pub fn beat(&self) -> Result {
        self.monitor.beat()
    }

    pub(crate) fn monitor(&self) -> &Arc<Monitor> {
        &self.monitor
    }

    pub(crate) fn sort_memory(&self) -> usize {
        self.environment.task_memory / 4
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.environment.store
    }

    pub(crate) fn files(&mut self) -> &mut AttemptFiles {
        &mut self.files
    }

    #[inline(always)]
    pub(crate) fn writer(&mut self, dataset: DatasetId) -> Result<&mut Writer> {
        let found = self.writers.iter_mut().find(|(known, _)| *known == dataset);
        Ok(&mut found.context("a record was sent to a dataset that the stage does not name with `also`")?.1)
    }

    #[doc(hidden)]
    pub fn finish(mut self) -> Result<Finished> {
        let [tasks, emitted] = if self.reduces {
            [Counter::REDUCE_TASKS, Counter::REDUCE_OUTPUT]
        } else {
            [Counter::MAP_TASKS, Counter::MAP_OUTPUT]
        };
        self.tally.add(tasks, 1);
        self.tally.add(emitted, self.emitted);
        let mut report = Report {
            rejects: self.rejects,
            notes: self.notes,
            told: self.told,
            largest_group: self.largest_group,
            ..Report::default()
        };
        let mut blocks = Vec::new();
        for (dataset, writer) in self.writers {
            blocks.push((dataset, writer.finish(dataset, &mut self.tally, &mut report)?));
        }
        let closings = self.files.finish(&mut self.tally, &mut report)?;
        report.counters = self.tally.totals();
        Ok(Finished { report, blocks, closings })
    }
}
