//! Datasets: records on their way from one stage to another, and where each group goes.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::shuffle::{Order, Table};
use crate::types::{Data, Key, Own, PrefixOf};
use crate::{Combiner, Partitioner, Result, Sink, SinkWriter, Stage, Task};

/// Decides which part each group of a dataset goes to: [`Ranges`], [`Hashed`], or any [`Partitioner`].
pub trait Placement<G: Key>: Clone + 'static {
    #[doc(hidden)]
    const ORDER: Order;

    #[doc(hidden)]
    #[inline]
    fn choose(&self, _group: &G::Ref<'_>, _parts: u32) -> u32 {
        0
    }
}

/// Puts groups in ascending ranges of about equal size, so that the parts, one after another, are wholly sorted.
///
/// The ranges come from a trial run of the writing stages on a fixed sample of their input.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ranges;

impl<G: Key> Placement<G> for Ranges {
    const ORDER: Order = Order::Ranges;
}

/// Spreads groups by their hash, in an order that is fixed but means nothing. It is the fastest way to group.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Hashed;

impl<G: Key> Placement<G> for Hashed {
    const ORDER: Order = Order::Hashed;
}

impl<P: Partitioner> Placement<P::Group> for P {
    const ORDER: Order = Order::Chosen;

    #[inline]
    fn choose(&self, group: &crate::Ref<'_, P::Group>, parts: u32) -> u32 {
        self.partition(group, parts)
    }
}

/// Names a dataset within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DatasetId(pub u64);

impl DatasetId {
    /// The `index`th that the plan of the run's `job`th job made. It ends with that job.
    pub(crate) fn planned(job: u32, index: u32) -> DatasetId {
        DatasetId(u64::from(job + 1) << 32 | u64::from(index))
    }

    /// The `index`th that the driver made.
    pub const fn held(index: u32) -> DatasetId {
        DatasetId(index as u64)
    }
}

/// What the driver needs to lay a dataset out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DatasetSpec {
    /// The dataset.
    pub id: DatasetId,
    /// How its groups are spread.
    pub order: Order,
    /// The number of its parts, if the job fixes it.
    pub parts: Option<u32>,
    /// Whether `--reducers` leaves it alone.
    pub internal: bool,
    /// Whether its writers may not be tried out.
    pub untried: bool,
    /// A dataset whose layout it shares.
    pub like: Option<DatasetId>,
}

/// Records with keys `K` and values `V`, grouped by the prefix `G` of their keys and placed by `P`.
///
/// Any number of stages write to a dataset, and then any number reduce it. One from [`Plan::dataset`](crate::Plan::dataset)
/// lasts for its job. One that the driver made can be a field of several jobs, and lasts until its last handle is dropped.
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
/// # struct Together;
/// # impl Job for Together {
/// #     const NAME: &str = "example";
/// fn plan(&self, plan: &mut Plan) {
///     let old = plan.dataset(Hashed).parts(1);
///     let new = plan.dataset(Hashed).like(&old);
///     plan.map(Lines::new("old").utf8(), Words, &old.combining(Sum));
///     plan.map(Lines::new("new").utf8(), Words, &new);
///     plan.reduce_together([&old, &new], Fold::new(Sum), &Text::new("out"));
/// }
/// # }
///
/// fs::write("old", "be be be")?;
/// fs::write("new", "be")?;
/// assert_eq!(test::run(Together)?.get(Counter::RECORDS_SENT), 2);
/// assert_eq!(fs::read_to_string("out/part-r-00000")?, "be\t4\n");
/// # Result::Ok(())
/// ```
#[derive(Serialize, Deserialize)]
#[serde(bound(serialize = "P: Serialize", deserialize = "P: Deserialize<'de>"))]
pub struct Dataset<K, V, G = K, P = Ranges> {
    spec: DatasetSpec,
    placement: P,
    /// The driver watches this count.
    #[serde(skip)]
    holders: Arc<()>,
    #[serde(skip)]
    types: PhantomData<(K, V, G)>,
}

impl<K, V, G, P: Clone> Clone for Dataset<K, V, G, P> {
    fn clone(&self) -> Self {
        Dataset { placement: self.placement.clone(), holders: self.holders.clone(), ..*self }
    }
}

impl<K: Key, V: Data, G: PrefixOf<K>, P: Placement<G>> Dataset<K, V, G, P> {
    #[doc(hidden)]
    pub fn new(id: DatasetId, placement: P, holders: Arc<()>) -> Self {
        let spec = DatasetSpec { id, order: P::ORDER, parts: None, internal: false, untried: false, like: None };
        Dataset { spec, placement, holders, types: PhantomData }
    }

    /// Fixes the number of parts, and so of the tasks that reduce it, whatever `--reducers` says.
    pub fn parts(mut self, parts: u32) -> Self {
        self.spec.parts = Some(parts);
        self
    }

    /// Lets the number of parts follow the input's size, whatever `--reducers` says: they will not become files.
    pub fn internal(mut self) -> Self {
        self.spec.internal = true;
        self
    }

    /// Never tries its writers out on a sample, since they have side effects. Sorting then takes a merge, and
    /// [`Ranges`] has only one.
    pub fn untried(mut self) -> Self {
        self.spec.untried = true;
        self
    }

    /// Places groups exactly as `other` does, so that the two can be reduced together. `other` is written in the
    /// same job, or an earlier one.
    pub fn like<K2, V2>(mut self, other: &Dataset<K2, V2, G, P>) -> Self {
        self.spec.like = Some(other.spec.id);
        self
    }

    /// A sink that folds the values of each key with `combiner` before it writes them here.
    pub fn combining<C: Combiner<V>>(&self, combiner: C) -> Combining<Self, C>
    where
        V: Own,
    {
        Combining { dataset: self.clone(), combiner }
    }

    pub(crate) fn spec(&self) -> DatasetSpec {
        self.spec
    }

    #[inline(always)]
    pub(crate) fn send(&self, task: &mut Task, key: &K::Ref<'_>, value: &V::Ref<'_>) -> Result {
        task.writer(self.spec.id)?.write::<K, V, G>(key, value, |parts| self.placement.choose(G::of(key), parts))
    }
}

impl<K: Key, V: Data, G: PrefixOf<K>, P: Placement<G>> Sink<K, V> for Dataset<K, V, G, P> {
    type Writer = Self;

    fn declare(&self, stage: &mut Stage) {
        stage.also(self);
    }

    fn open(self, _: &mut Task) -> Result<Self> {
        Ok(self)
    }
}

impl<K: Key, V: Data, G: PrefixOf<K>, P: Placement<G>> SinkWriter<K, V> for Dataset<K, V, G, P> {
    #[inline(always)]
    fn write(&mut self, key: K::Ref<'_>, value: V::Ref<'_>, task: &mut Task) -> Result {
        self.send(task, &key, &value)
    }
}

/// A dataset behind a combiner: see [`Dataset::combining`].
#[derive(Clone)]
pub struct Combining<D, C> {
    dataset: D,
    combiner: C,
}

const TRIAL_MEMORY: usize = 2 << 20;

/// One task's table of running totals.
pub struct CombiningWriter<D, C, V> {
    sink: Combining<D, C>,
    table: Table<V>,
    key: Vec<u8>,
}

impl<K: Key, V: Data + Own, G: PrefixOf<K>, P: Placement<G>, C: Combiner<V>> Sink<K, V>
    for Combining<Dataset<K, V, G, P>, C>
{
    type Writer = CombiningWriter<Dataset<K, V, G, P>, C, V>;

    fn declare(&self, stage: &mut Stage) {
        stage.also(&self.dataset);
    }

    fn open(self, task: &mut Task) -> Result<Self::Writer> {
        // A trial combines too, or a hot key would claim the ranges that the others need. Its sample must not depend on memory.
        let table = Table::new(if task.is_trial() { TRIAL_MEMORY } else { task.memory() });
        Ok(CombiningWriter { sink: self, table, key: Vec::new() })
    }
}

impl<K: Key, V: Data + Own, G: PrefixOf<K>, P: Placement<G>, C: Combiner<V>> SinkWriter<K, V>
    for CombiningWriter<Dataset<K, V, G, P>, C, V>
{
    #[inline(always)]
    fn write(&mut self, key: K::Ref<'_>, value: V::Ref<'_>, task: &mut Task) -> Result {
        let encoded = match K::as_encoded(&key) {
            Some(bytes) => bytes,
            None => {
                self.key.clear();
                K::write_key(&key, true, &mut self.key)?;
                &self.key
            }
        };
        if self.table.add(encoded, value, &self.sink.combiner)? { self.flush(task) } else { Ok(()) }
    }

    #[inline(never)]
    fn flush(&mut self, task: &mut Task) -> Result {
        self.table.drain(&self.sink.combiner, |mut key, total| {
            self.sink.dataset.send(task, &K::read_key(&mut key, true)?, &total.lend())
        })
    }
}
