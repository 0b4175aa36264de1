//! The two ends of a stage: where its rows come from, and where its records go.

use crate::input::Planner;
use crate::types::{Lend, Ref, Wire};
use crate::{Emit, Result, Stage, Task};

/// Input that can be cut into splits, one for each map task.
///
/// ```
/// # use mr_core::{*, input::Planner};
/// /// The numbers below a million, in ten splits.
/// struct Numbers;
///
/// impl Source for Numbers {
///     type Row = u64;
///     type Split = std::ops::Range<u64>;
///
///     fn splits(&self, _: &mut Planner<'_>) -> Result<Splits<Self::Split>> {
///         let cut = |length| (0..1_000_000).step_by(100_000).map(|start| start..start + length).collect();
///         Ok(Splits { all: cut(100_000), hosts: Vec::new(), bytes: 8_000_000, samples: cut(100), sample_bytes: 8000 })
///     }
///
///     fn read(&self, split: Self::Split, task: &mut Task, mut each: impl FnMut(u64, &mut Task) -> Result) -> Result {
///         split.into_iter().try_for_each(|number| each(number, task))
///     }
/// }
/// ```
pub trait Source: 'static {
    /// What it yields.
    type Row: Lend;
    /// All that a task needs to read its share, including whatever planning settled.
    type Split: Wire;

    /// Finds the input and cuts it up. Runs once, in the driver.
    fn splits(&self, planner: &mut Planner<'_>) -> Result<Splits<Self::Split>>;

    /// How many tasks may read it at once, if there is a limit.
    fn width(&self) -> Option<u32> {
        None
    }

    /// Calls `each` with every row of one split, in order.
    fn read(
        &self,
        split: Self::Split,
        task: &mut Task,
        each: impl FnMut(Ref<'_, Self::Row>, &mut Task) -> Result,
    ) -> Result;
}

/// A source, cut up. It must depend on the input alone, since the number of parts and their ranges follow from it.
pub struct Splits<S> {
    /// The whole input, in order.
    pub all: Vec<S>,
    /// For each of those, the hosts that have its bytes. It may be left empty.
    pub hosts: Vec<Vec<String>>,
    /// About how many bytes that is.
    pub bytes: u64,
    /// A little of it from all over, on which a trial run finds the ranges of sorted datasets.
    pub samples: Vec<S>,
    /// About how many bytes that is.
    pub sample_bytes: u64,
}

impl<S> Splits<S> {
    /// Converts each split.
    pub fn try_map<T>(self, convert: impl Fn(S) -> Result<T>) -> Result<Splits<T>> {
        let convert_all = |splits: Vec<S>| splits.into_iter().map(&convert).collect::<Result<_>>();
        let Splits { all, hosts, bytes, samples, sample_bytes } = self;
        Ok(Splits { all: convert_all(all)?, hosts, bytes, samples: convert_all(samples)?, sample_bytes })
    }
}

/// Somewhere for a stage's records to go: a [`Dataset`](crate::Dataset), or files such as [`Text`](crate::output::Text).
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
/// # use mr_api::{Sink, SinkWriter, Stage};
/// #[derive(Clone)]
/// struct Csv(String);
///
/// impl Sink<String, u64> for Csv {
///     type Writer = Csv;
///
///     fn declare(&self, stage: &mut Stage) {
///         stage.output(&self.0);
///     }
///
///     fn open(self, _: &mut Task) -> Result<Csv> {
///         Ok(self)
///     }
/// }
///
/// impl SinkWriter<String, u64> for Csv {
///     fn write(&mut self, word: &str, count: u64, task: &mut Task) -> Result {
///         task.part()?.write([format!("{word},{count}\n").as_bytes()])
///     }
/// }
///
/// # #[derive(Serialize, Deserialize)]
/// # struct Shout;
/// # impl Job for Shout {
/// #     const NAME: &str = "example";
/// fn plan(&self, plan: &mut Plan) {
///     plan.map(Lines::new("in").utf8(), Words, &Csv("out".into()));
/// }
/// # }
///
/// fs::write("in", "be")?;
/// test::run(Shout)?;
/// assert_eq!(fs::read_to_string("out/part-m-00000")?, "be,1\n");
/// # Result::Ok(())
/// ```
pub trait Sink<K: Lend, V: Lend>: Clone + 'static {
    /// One task's writer.
    type Writer: SinkWriter<K, V>;

    /// Tells the plan which dataset or folder it writes.
    fn declare(&self, stage: &mut Stage);

    /// Starts one task's share.
    fn open(self, task: &mut Task) -> Result<Self::Writer>;
}

/// Writes one task's records to a [`Sink`].
pub trait SinkWriter<K: Lend, V: Lend> {
    /// Writes a record.
    fn write(&mut self, key: K::Ref<'_>, value: V::Ref<'_>, task: &mut Task) -> Result;

    /// Passes on whatever it holds back. Called after the task's last record.
    fn flush(&mut self, _task: &mut Task) -> Result {
        Ok(())
    }
}

/// The sink of a stage that emits nothing.
impl Sink<(), ()> for () {
    type Writer = ();

    fn declare(&self, _: &mut Stage) {}

    fn open(self, _: &mut Task) -> Result {
        Ok(())
    }
}

impl SinkWriter<(), ()> for () {
    fn write(&mut self, _: (), _: (), _: &mut Task) -> Result {
        Ok(())
    }
}

/// What user code emits into.
pub(crate) struct Out<'t, W> {
    pub writer: &'t mut W,
    pub task: &'t mut Task,
}

impl<K: Lend, V: Lend, W: SinkWriter<K, V>> Emit<K, V> for Out<'_, W> {
    #[inline(always)]
    fn emit(&mut self, key: K::Ref<'_>, value: V::Ref<'_>) -> Result {
        self.task.emitted += 1;
        self.writer.write(key, value, self.task)
    }

    #[inline(always)]
    fn task(&mut self) -> &mut Task {
        self.task
    }
}
