//! A job's stages. Their types are erased here, once a task, and never for a record.

use std::sync::Arc;

use anyhow::bail;

use crate::dataset::{DatasetId, DatasetSpec};
use crate::ends::Out;
use crate::input::Planner;
use crate::shuffle::{Block, Reader, reduce_groups};
use crate::task::{JobSpec, TaskInput};
use crate::types::{Data, Key, PrefixOf, from_wire, to_wire};
use crate::{Dataset, Job, Mapper, Placement, Reducer, Result, Sink, SinkWriter, Source, Splits, Task};

/// The stages of a job, as [`Job::plan`] lays them out. A stage comes after all that write what it reads.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use std::fs;
/// # let here = tempfile::tempdir()?;
/// # std::env::set_current_dir(&here)?;
/// # struct Words;
/// # impl Mapper for Words {
/// #     type In = String;
/// #     type Key = String;
/// #     type Value = u64;
/// #     fn map(&mut self, line: &str, out: &mut impl Emit<String, u64>) -> Result {
/// #         line.split(' ').try_for_each(|word| out.emit(word, 1))
/// #     }
/// # }
/// # #[derive(Serialize, Deserialize)]
/// # struct Both;
/// # impl Job for Both {
/// #     const NAME: &str = "example";
/// fn plan(&self, plan: &mut Plan) {
///     // Two maps write one dataset, and two reducers read it.
///     let counts = plan.dataset(Ranges);
///     plan.map(Lines::new("monday").utf8(), Words, &counts);
///     plan.map(Lines::new("tuesday").utf8(), Words, &counts);
///     plan.reduce(&counts, Fold::new(Sum), &Text::new("text"));
///     plan.reduce(&counts, Fold::new(Sum), &Text::new("copy"));
/// }
/// # }
///
/// fs::write("monday", "to be")?;
/// fs::write("tuesday", "be")?;
/// test::run(Both)?;
/// assert_eq!(fs::read_to_string("text/part-r-00000")?, "be\t2\nto\t1\n");
/// assert_eq!(fs::read("copy/part-r-00000")?, fs::read("text/part-r-00000")?);
/// # Result::Ok(())
/// ```
pub struct Plan {
    job: u32,
    reducers: Option<u32>,
    datasets: u32,
    stages: Vec<Stage>,
}

/// The dataset that a reducer takes.
type InputOf<R, P> = Dataset<<R as Reducer>::Key, <R as Reducer>::Value, <R as Reducer>::Group, P>;

/// Rebuilds the plan of one type of job from its serialised form.
pub type Rebuild = fn(&JobSpec) -> Result<Plan>;

impl Plan {
    /// The plan of the job of type `J` that `spec` describes.
    #[doc(hidden)]
    pub fn rebuild<J: Job>(spec: &JobSpec) -> Result<Plan> {
        let mut plan = Plan { job: spec.serial, reducers: spec.reducers, datasets: 0, stages: Vec::new() };
        from_wire::<J>(&spec.parameters)?.plan(&mut plan);
        Ok(plan)
    }

    #[doc(hidden)]
    pub fn into_stages(self) -> Vec<Stage> {
        self.stages
    }

    /// What the user gave as `--reducers`.
    pub fn reducers(&self) -> Option<u32> {
        self.reducers
    }

    /// A new dataset that lasts for this job. Its types follow from the stages that use it.
    pub fn dataset<K: Key, V: Data, G: PrefixOf<K>, P: Placement<G>>(&mut self, placement: P) -> Dataset<K, V, G, P> {
        self.datasets += 1;
        Dataset::new(DatasetId::planned(self.job, self.datasets), placement, Arc::default())
    }

    /// Adds a stage that maps each row of `source` into `sink`.
    pub fn map<M: Mapper>(
        &mut self,
        source: impl Source<Row = M::In>,
        mapper: M,
        sink: &impl Sink<M::Key, M::Value>,
    ) -> &mut Stage {
        let width = source.width();
        let stage = self.add::<M>(Vec::new(), Map { source, mapper, sink: sink.clone() });
        width.into_iter().for_each(|tasks| _ = stage.at_most(tasks));
        sink.declare(stage);
        stage
    }

    /// Adds a stage that reduces each group of `dataset` into `sink`.
    pub fn reduce<R: Reducer, P: Placement<R::Group>>(
        &mut self,
        dataset: &InputOf<R, P>,
        reducer: R,
        sink: &impl Sink<R::OutKey, R::OutValue>,
    ) -> &mut Stage {
        self.reduce_together([dataset], reducer, sink)
    }

    /// Adds a stage that reduces several datasets as one. They must be placed [alike](Dataset::like). Of equal keys,
    /// the first dataset's come first.
    pub fn reduce_together<R: Reducer, P: Placement<R::Group>, const N: usize>(
        &mut self,
        datasets: [&InputOf<R, P>; N],
        reducer: R,
        sink: &impl Sink<R::OutKey, R::OutValue>,
    ) -> &mut Stage {
        let stage = self.add::<R>(datasets.map(Dataset::spec).into(), Reduce { reducer, sink: sink.clone() });
        sink.declare(stage);
        stage
    }

    fn add<Code>(&mut self, reads: Vec<DatasetSpec>, body: impl Body + 'static) -> &mut Stage {
        let path = std::any::type_name::<Code>().split('<').next().unwrap_or_default();
        let name = path.rsplit("::").next().unwrap_or_default();
        self.stages.push_mut(Stage {
            name,
            reads,
            writes: Vec::new(),
            folder: None,
            whole: false,
            drops_files: false,
            width: 0,
            body: Box::new(body),
        })
    }
}

/// One mapper or reducer, with what it reads and writes.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use std::fs;
/// # let here = tempfile::tempdir()?;
/// # std::env::set_current_dir(&here)?;
/// /// Passes lines on, and counts their lengths in a second dataset.
/// struct Measure(Dataset<u64, u64>);
///
/// impl Mapper for Measure {
///     type In = Vec<u8>;
///     type Key = Vec<u8>;
///     type Value = ();
///
///     fn map(&mut self, line: &[u8], out: &mut impl Emit<Vec<u8>, ()>) -> Result {
///         out.send(&self.0, line.len() as u64, 1)?;
///         out.emit(line, ())
///     }
/// }
///
/// # #[derive(Serialize, Deserialize)]
/// # struct Copy;
/// # impl Job for Copy {
/// #     const NAME: &str = "example";
/// fn plan(&self, plan: &mut Plan) {
///     let lengths = plan.dataset(Ranges);
///     plan.map(Lines::new("in"), Measure(lengths.clone()), &Text::new("copy")).also(&lengths).at_most(2);
///     plan.reduce(&lengths, Fold::new(Sum), &Text::new("lengths")).in_one_task();
/// }
/// # }
///
/// fs::write("in", "to\nbe\n")?;
/// test::run(Copy)?;
/// assert_eq!(fs::read_to_string("copy/part-m-00000")?, "to\nbe\n");
/// assert_eq!(fs::read_to_string("lengths/part-r-00000")?, "2\t2\n");
/// # Result::Ok(())
/// ```
pub struct Stage {
    /// The name of the mapper's or reducer's type.
    #[doc(hidden)]
    pub name: &'static str,
    /// Empty for a map.
    #[doc(hidden)]
    pub reads: Vec<DatasetSpec>,
    #[doc(hidden)]
    pub writes: Vec<DatasetSpec>,
    #[doc(hidden)]
    pub folder: Option<String>,
    #[doc(hidden)]
    pub whole: bool,
    #[doc(hidden)]
    pub drops_files: bool,
    #[doc(hidden)]
    pub width: u32,
    body: Box<dyn Body>,
}

impl Stage {
    /// Lets the stage [`send`](crate::Emit::send) records to another dataset.
    pub fn also<K: Key, V: Data, G: PrefixOf<K>, P: Placement<G>>(
        &mut self,
        dataset: &Dataset<K, V, G, P>,
    ) -> &mut Self {
        if self.writes.iter().all(|known| known.id != dataset.spec().id) {
            self.writes.push(dataset.spec());
        }
        self
    }

    /// Names the output folder that gets the stage's files, side outputs and rejected rows. A file sink does this
    /// itself, and other stages share the folder of the job's last stage that has one.
    pub fn output(&mut self, folder: &str) -> &mut Self {
        self.folder = Some(folder.into());
        self
    }

    /// Drops the stage's rejected rows and side outputs, for a job that only looks.
    pub fn without_output(&mut self) -> &mut Self {
        self.drops_files = true;
        self
    }

    /// Has one reducer see every part of its input, in order.
    pub fn in_one_task(&mut self) -> &mut Self {
        self.whole = true;
        self
    }

    /// Runs no more than this many of the stage's tasks at once, to spare a server that they use.
    pub fn at_most(&mut self, tasks: u32) -> &mut Self {
        self.width = if self.width == 0 { tasks } else { tasks.min(self.width) };
        self
    }

    /// The serialised splits of a map's source.
    #[doc(hidden)]
    pub fn splits(&self, planner: &mut Planner<'_>) -> Result<Option<Splits<Vec<u8>>>> {
        self.body.splits(planner)
    }

    /// Runs one task. A reducer reads `blocks`.
    #[doc(hidden)]
    pub fn run(self, input: &TaskInput, blocks: &[Arc<Block>], task: &mut Task) -> Result {
        self.body.run(input, blocks, task)
    }
}

trait Body {
    fn splits(&self, _planner: &mut Planner<'_>) -> Result<Option<Splits<Vec<u8>>>> {
        Ok(None)
    }

    fn run(self: Box<Self>, input: &TaskInput, blocks: &[Arc<Block>], task: &mut Task) -> Result;
}

const PLAN_CHANGED: &str = "the job's plan differs between the driver and this task";

struct Map<S, M, O> {
    source: S,
    mapper: M,
    sink: O,
}

impl<S: Source<Row = M::In>, M: Mapper, O: Sink<M::Key, M::Value>> Body for Map<S, M, O> {
    fn splits(&self, planner: &mut Planner<'_>) -> Result<Option<Splits<Vec<u8>>>> {
        self.source.splits(planner)?.try_map(|split| to_wire(&split)).map(Some)
    }

    fn run(self: Box<Self>, input: &TaskInput, _: &[Arc<Block>], task: &mut Task) -> Result {
        let TaskInput::Split(split) = input else { bail!(PLAN_CHANGED) };
        let Map { source, mut mapper, sink } = *self;
        let writer = &mut sink.open(task)?;
        mapper.setup(task)?;
        source.read(from_wire(split)?, task, |row, task| mapper.map(row, &mut Out { writer, task }))?;
        mapper.cleanup(&mut Out { writer, task })?;
        writer.flush(task)
    }
}

struct Reduce<R, O> {
    reducer: R,
    sink: O,
}

impl<R: Reducer, O: Sink<R::OutKey, R::OutValue>> Body for Reduce<R, O> {
    fn run(self: Box<Self>, input: &TaskInput, blocks: &[Arc<Block>], task: &mut Task) -> Result {
        let TaskInput::Buckets { order, buckets } = input else { bail!(PLAN_CHANGED) };
        let Reduce { mut reducer, sink } = *self;
        let writer = &mut sink.open(task)?;
        let mut reader = Reader::new(blocks, *order, buckets.clone(), task)?;
        reducer.setup(task)?;
        reduce_groups(&mut reducer, &mut reader, &mut Out { writer, task })?;
        reducer.cleanup(&mut Out { writer, task })?;
        writer.flush(task)
    }
}
