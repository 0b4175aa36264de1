//! The driver's side of a run: it plans jobs, hands their stages to an engine, keeps the receipts, and publishes.

mod findings;
mod layout;
mod outputs;
mod profile;
mod receipts;
mod update;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, ensure};
use mr_core::input::RejectLimit;
use mr_core::storage::{Location, Storage};
use mr_core::task::{Environment, JobSpec};
use mr_core::types::{Data, Key, PrefixOf, Ref, Wire, from_wire, to_wire};
use mr_core::{Config, Counters, Dataset, DatasetId, Job, Placement, Result, Source};
use mr_proto::pb;
use mr_worker::Catalog;
use signal_hook::consts::{SIGINT, SIGTERM};

use self::layout::Laid;
use self::outputs::Outputs;
use self::receipts::Receipts;
use crate::engine::{Engine, Update};
use crate::options;
use crate::report::{Cancelled, Reporter, Summary, Timeline, state};

/// Plain code that runs jobs and reads their counters. Its fields are its command-line arguments.
///
/// ```
/// # use mr_api::prelude::*;
/// # #[derive(Serialize, Deserialize)]
/// # struct Copy(String, String);
/// # impl Job for Copy {
/// #     const NAME: &str = "copy";
/// #     fn plan(&self, _: &mut Plan) {}
/// # }
/// /// Copies its input, unless that is empty
/// #[derive(Args)]
/// struct CopySome {
///     input: String,
///     output: String,
/// }
///
/// impl Driver for CopySome {
///     const NAME: &str = "copy-some";
///
///     fn jobs(catalog: &mut Catalog) {
///         catalog.add::<Copy>();
///     }
///
///     fn drive(self, run: &mut Run<'_>) -> Result {
///         let counters = run.job(Copy(self.input, self.output))?;
///         mr_api::ensure!(counters.get(Counter::ROWS_READ) > 0, "the input is empty");
///         Ok(())
///     }
/// }
///
/// let program = Program::new().driver::<CopySome>();
/// ```
pub trait Driver: clap::Args {
    /// What users type to start it.
    const NAME: &str;

    /// Whether it honours the properties that only Hadoop Streaming has.
    #[doc(hidden)]
    const STREAMS: bool = false;

    /// The exit status of a run that fails with `error`.
    fn failure(_error: &anyhow::Error) -> u8 {
        1
    }

    /// Sets the properties and adds the `-files` that its own arguments stand for.
    #[doc(hidden)]
    fn configure(&self, _config: &mut Config, _files: &mut Vec<String>, _archives: &mut Vec<String>) -> Result {
        Ok(())
    }

    /// Adds every job that it may run.
    fn jobs(catalog: &mut Catalog);

    /// Does the work. What the jobs wrote is published when it returns `Ok`, and removed otherwise.
    fn drive(self, run: &mut Run<'_>) -> Result;
}

/// One run of a [`Driver`].
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use std::fs;
/// # let here = tempfile::tempdir()?;
/// # std::env::set_current_dir(&here)?;
/// type Numbers = Dataset<u64, u64>;
/// const LARGE: Counter = Counter::new("Numbers", "over one");
///
/// #[derive(Serialize, Deserialize)]
/// struct Round {
///     before: Option<Numbers>,
///     after: Numbers,
/// }
///
/// impl Job for Round {
///     const NAME: &str = "round";
///
///     fn plan(&self, plan: &mut Plan) {
///         match &self.before {
///             None => plan.map(Lines::new("in").utf8(), Halve, &self.after),
///             Some(before) => plan.reduce(before, Halve, &self.after),
///         };
///     }
/// }
/// # struct Halve;
/// # fn halve(number: u64, out: &mut impl Emit<u64, u64>) -> Result {
/// #     out.task().count(LARGE, (number / 2 > 1).into());
/// #     out.emit(number / 2, 1)
/// # }
/// # impl Mapper for Halve {
/// #     type In = String;
/// #     type Key = u64;
/// #     type Value = u64;
/// #     fn map(&mut self, line: &str, out: &mut impl Emit<u64, u64>) -> Result {
/// #         halve(line.parse()?, out)
/// #     }
/// # }
/// # impl Reducer for Halve {
/// #     type Key = u64;
/// #     type Group = u64;
/// #     type Value = u64;
/// #     type OutKey = u64;
/// #     type OutValue = u64;
/// #     fn reduce(&mut self, number: u64, _: &mut impl Values<u64, u64>, out: &mut impl Emit<u64, u64>) -> Result {
/// #         halve(number, out)
/// #     }
/// # }
///
/// /// Halves numbers until none is over one
/// #[derive(Args)]
/// struct Shrink {}
///
/// impl Driver for Shrink {
///     const NAME: &str = "shrink";
///
///     fn jobs(catalog: &mut Catalog) {
///         catalog.add::<Round>();
///     }
///
///     fn drive(self, run: &mut Run<'_>) -> Result {
///         let mut before = None;
///         loop {
///             let after = run.dataset(Ranges);
///             if run.job(Round { before: before.replace(after.clone()), after })?.get(LARGE) == 0 {
///                 return Ok(());
///             }
///         }
///     }
/// }
///
/// fs::write("in", "16")?;
/// assert_eq!(test::drive(Shrink {})?.get(LARGE), 3);
/// # Result::Ok(())
/// ```
pub struct Run<'p> {
    engine: Box<dyn Engine>,
    environment: Arc<Environment>,
    threads: usize,
    catalog: &'p Catalog,
    reporter: &'p mut Reporter,
    summary: &'p mut Summary,
    cancelled: Arc<AtomicBool>,
    has_failed: bool,
    jobs: u32,
    datasets: u32,
    /// Those that have not been released, each with a count of the driver's handles, and one more.
    live: BTreeMap<DatasetId, Arc<()>>,
    laid: BTreeMap<DatasetId, Laid>,
    receipts: Receipts,
    timeline: Timeline,
    next_status: Instant,
    outputs: Outputs,
    /// The files that its jobs read.
    inputs: Vec<(Location, u64)>,
}

impl<'p> Run<'p> {
    pub(crate) fn new(
        engine: Box<dyn Engine>,
        environment: Arc<Environment>,
        threads: usize,
        overwrite: bool,
        catalog: &'p Catalog,
        reporter: &'p mut Reporter,
        summary: &'p mut Summary,
    ) -> Result<Run<'p>> {
        reporter.begin(engine.id());
        Ok(Run {
            receipts: Receipts::new(RejectLimit::of(&environment.config)?),
            outputs: Outputs::new(environment.clone(), overwrite, summary.is_dry),
            timeline: Timeline::new(),
            next_status: Instant::now(),
            inputs: Vec::new(),
            engine,
            environment,
            threads,
            catalog,
            reporter,
            summary,
            cancelled: Arc::default(),
            has_failed: false,
            jobs: 0,
            datasets: 0,
            live: BTreeMap::new(),
            laid: BTreeMap::new(),
        })
    }

    pub(crate) fn cancel_on_signals(&self) -> Result {
        for signal in [SIGINT, SIGTERM] {
            // A second signal does not wait for the clean-up.
            signal_hook::flag::register_conditional_shutdown(signal, 1, self.cancelled.clone())?;
            signal_hook::flag::register(signal, self.cancelled.clone())?;
        }
        Ok(())
    }

    /// Runs a job to its end, and returns its counters.
    pub fn job<J: Job>(&mut self, job: J) -> Result<Counters> {
        let (parameters, reducers) = (to_wire(&job)?, options::reducers(self.config())?);
        let spec = Arc::new(JobSpec { name: J::NAME.into(), parameters, serial: self.jobs, reducers });
        self.jobs += 1;
        ensure!(!self.is_dry() || self.jobs < 1000, "a dry run reduces nothing, so this loop would not end");
        self.receipts.begin_job();
        self.reporter.begin_job(J::NAME);
        // The job may hold the last handles of datasets, which can then go as its stages read them.
        drop(job);
        self.submit(&spec)?;
        self.settle()?;
        self.reporter.progress([1.0; 3]);
        self.receipts.end_job()
    }

    /// A new dataset that outlasts jobs. Give clones of it to the jobs that write it, and then to those that read it.
    /// It is freed when the last is dropped.
    pub fn dataset<K: Key, V: Data, G: PrefixOf<K>, P: Placement<G>>(&mut self, placement: P) -> Dataset<K, V, G, P> {
        self.datasets += 1;
        let id = DatasetId::held(self.datasets);
        Dataset::new(id, placement, self.live.entry(id).or_default().clone())
    }

    /// Publishes the outputs written so far, so that later jobs can read them as files. They stay if the run fails.
    pub fn publish(&mut self) -> Result {
        self.check_cancelled()?;
        self.outputs.publish(self.receipts.take_files(), self.summary)
    }

    /// Says how many jobs the run will have, so that its progress does not start again with each.
    pub fn expect_jobs(&mut self, jobs: u32) {
        self.reporter.expected_jobs = jobs;
    }

    /// The counters of all jobs so far.
    pub fn counters(&self) -> Counters {
        self.receipts.counters()
    }

    /// What the tasks of the last job passed to [`Task::tell`](mr_core::Task::tell), in the order of stages and tasks.
    pub fn told<T: Wire>(&self) -> Result<Vec<T>> {
        self.receipts.told().map(|bytes| from_wire(bytes)).collect()
    }

    /// Reads each of `sources` here, a few at once, to decide what jobs to run. `each` gets the rows of a source in
    /// order, with that source's state, until it returns `false`. Bad rows are passed over.
    pub fn peek<S: Source + Sync, T: Default + Send>(
        &self,
        sources: &[S],
        each: impl Fn(&mut T, Ref<'_, S::Row>) -> Result<bool> + Sync,
    ) -> Result<Vec<T>> {
        let (environment, cancelled) = (&*self.environment, &*self.cancelled);
        mr_core::in_parallel(sources, (2 * self.threads).min(mr_core::storage::descriptor_share()), |source| {
            let mut state = T::default();
            mr_core::input::peek(environment, source, |row| {
                Ok(!cancelled.load(Ordering::Relaxed) && each(&mut state, row)?)
            })?;
            ensure!(!cancelled.load(Ordering::Relaxed), Cancelled);
            Ok(state)
        })
    }

    /// Whether the user gave `--dry-run`. Then jobs map a sample of their input, reduce nothing and write nothing.
    pub fn is_dry(&self) -> bool {
        self.summary.is_dry
    }

    /// Gives the user an answer on stdout, and the exit status that goes with it.
    pub fn answer(&mut self, text: String, status: u8) {
        self.summary.answer = (text, status);
    }

    /// Adds a line to the closing summary.
    pub fn note(&mut self, line: impl Into<String>) {
        self.summary.notes.push(line.into());
    }

    /// The run's name in logs.
    pub fn id(&self) -> &str {
        self.engine.id()
    }

    /// The configuration, with what the user set by `-D`.
    pub fn config(&self) -> &Config {
        &self.environment.config
    }

    /// The file systems.
    pub fn storage(&self) -> &Arc<Storage> {
        &self.environment.storage
    }

    /// Releases the datasets that no later job can use, apart from those that the current one still `needs`.
    fn release_unused(&mut self, needs: impl Fn(DatasetId) -> bool) {
        for (id, _) in self.live.extract_if(.., |&id, handles| Arc::strong_count(handles) == 1 && !needs(id)) {
            self.engine.release(id);
        }
    }

    fn check_cancelled(&self) -> Result {
        ensure!(!self.cancelled.load(Ordering::Relaxed), Cancelled);
        Ok(())
    }

    /// Waits until every stage submitted so far has all its receipts.
    fn settle(&mut self) -> Result {
        ensure!(!self.has_failed, "no job can follow one whose tasks failed");
        // Before the driver's own clean-up, which may have to wait for what its tasks hold.
        self.follow().inspect_err(|_| {
            self.has_failed = true;
            self.engine.halt();
        })
    }

    fn follow(&mut self) -> Result {
        while !self.receipts.is_settled() {
            self.check_cancelled()?;
            match self.engine.next()? {
                Update::Won(won, report) => {
                    self.timeline.enter(&won, pb::State::Succeeded);
                    self.receipts.accept(won.stage, won.task, won.attempt, report)?;
                }
                Update::Settled(stages) => self.receipts.settle(stages),
                Update::Failed(failure) => {
                    let cause = self.receipts.explain(&failure);
                    let pb::Failure { stage, task, attempt, took_ms, last, .. } = failure;
                    let failed =
                        pb::Running { stage, task, attempt, took_ms, host: failure.host.clone(), ..Default::default() };
                    self.timeline.enter(&failed, pb::State::Failed);
                    self.reporter.attempt_failed(failure, &cause);
                    ensure!(!last, cause);
                }
                Update::News(line) => self.reporter.announce(line),
                Update::Waiting(reason) => self.reporter.waiting(reason),
                Update::Progress(running) => {
                    self.timeline.observe(&running);
                    self.reporter.progress(self.receipts.progress(&running));
                    if self.engine.is_remote() && Instant::now() >= self.next_status {
                        let (started, status) = (Instant::now(), self.status(&running));
                        self.engine.show(status);
                        // With many tasks it takes a while, and receipts must not queue behind it.
                        self.next_status = Instant::now() + 20 * started.elapsed();
                    }
                }
            }
            self.receipts.check_rejects(&self.environment.storage)?;
        }
        Ok(())
    }

    fn status(&self, running: &[pb::Running]) -> pb::Status {
        let profile = Some(profile::profile(&self.receipts, &self.timeline, running, self.summary));
        pb::Status { profile, ..self.reporter.status(&self.receipts.counters()) }
    }

    /// Publishes if all went well, and cleans up in any case.
    pub(crate) fn end(mut self, outcome: Result) -> Result {
        let outcome = outcome.and_then(|()| self.publish());
        self.receipts.summarise(self.summary);
        let error = outcome.as_ref().err().map(|error| format!("{error:#}")).unwrap_or_default();
        self.timeline.observe(&[]);
        let status = self.status(&[]);
        self.reporter.last_status = Some(status.clone());
        self.engine.stop(pb::Ending { run: 0, state: state(&outcome).into(), error, status: Some(status) });
        if let Err(error) = self.outputs.clean_up().context("temporary files were left behind") {
            self.summary.notes.push(format!("{error:#}"));
        }
        outcome
    }
}
