//! One attempt at a task, on a thread of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use mr_core::shuffle::Block;
use mr_core::storage::is_transient;
use mr_core::task::{Destination, Environment, Failure, Finished, JobSpec, Monitor, Report, TaskSpec, catch_panic};
use mr_core::{DatasetId, Job, Plan, Rebuild, Result, Stage, Task};

/// The jobs of a program, by name.
#[derive(Clone, Default)]
pub struct Catalog(BTreeMap<&'static str, Rebuild>);

impl Catalog {
    /// Lets tasks of `J` run.
    pub fn add<J: Job>(&mut self) -> &mut Catalog {
        self.0.insert(J::NAME, Plan::rebuild::<J>);
        self
    }

    #[doc(hidden)]
    pub fn stages(&self, job: &JobSpec) -> Result<Vec<Stage>> {
        let rebuild = self.0.get(job.name.as_str());
        Ok(rebuild.with_context(|| format!("the job {} is not among those that its driver adds", job.name))?(job)?
            .into_stages())
    }
}

impl<'c> FromIterator<&'c Catalog> for Catalog {
    fn from_iter<I: IntoIterator<Item = &'c Catalog>>(catalogs: I) -> Catalog {
        Catalog(catalogs.into_iter().flat_map(|catalog| catalog.0.clone()).collect())
    }
}

/// What an attempt that succeeded leaves.
pub struct Output {
    /// Its receipt.
    pub report: Report,
    /// What it wrote to each dataset.
    pub blocks: Vec<(DatasetId, Vec<Block>)>,
}

/// How an attempt is getting on.
#[allow(clippy::large_enum_variant, reason = "there are two for each task")]
pub enum News {
    /// It has left its thread, and its files are closing.
    Computed,
    /// It is over.
    Ended(std::result::Result<Output, Failure>),
}

/// One attempt, and all that it needs.
pub struct Work {
    /// What to do.
    pub spec: TaskSpec,
    /// Its run's share of the process.
    pub environment: Arc<Environment>,
    /// Where it shows its progress.
    pub monitor: Arc<Monitor>,
    /// Gets a reducer's blocks, in input order.
    pub input: Box<dyn FnOnce() -> Result<Vec<Arc<Block>>> + Send>,
    /// Hears how it goes.
    pub tell: Box<dyn Fn(News) + Send>,
}

impl Work {
    /// Starts it. The scheduler sees to it that no more run than there are slots.
    pub fn start(self, catalog: &Catalog) -> Result {
        let (thread, catalog) = (std::thread::Builder::new().name("task".into()).stack_size(8 << 20), catalog.clone());
        Ok(thread.spawn(move || perform(self, &catalog)).map(drop)?)
    }
}

fn perform(Work { spec, environment, monitor, input, tell }: Work, catalog: &Catalog) {
    let attempt = catch_panic(|| {
        let stage = catalog.stages(&spec.stage.job)?.into_iter().nth(spec.stage.index);
        let stage = stage.context("the job's plan differs between the driver and this task")?;
        let mut task = Task::new(&spec, environment, monitor)?;
        let blocks = input()?;
        let outcome = catch_panic(|| stage.run(&spec.input, &blocks, &mut task));
        // A trial may start in the middle of a quoted row. Real faults in the data will show in the real run.
        let samples = spec.stage.outputs.iter().any(|(_, to)| matches!(to, Destination::Sample(_)));
        outcome.or_else(|error| if samples && !is_transient(&error) { Ok(()) } else { Err(error) })?;
        task.finish()
    });
    match attempt {
        Err(error) => tell(News::Ended(Err(error.into()))),
        Ok(Finished { report, blocks, closings }) => {
            if !report.files.is_empty() {
                tell(News::Computed);
            }
            closings
                .then(move |closed| tell(News::Ended(closed.map(|()| Output { report, blocks }).map_err(Into::into))));
        }
    }
}
