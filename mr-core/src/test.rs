//! Unit tests for mappers and reducers, through the real shuffle and with no files.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::ends::Out;
use crate::shuffle::{Layout, Order, Reader, Shape, Store, reduce_groups};
use crate::storage::Storage;
use crate::task::{Destination, Environment, Finished, TaskInput};
use crate::types::{Own, Ref};
use crate::{Config, Counters, Dataset, DatasetId, Mapper, Ranges, Reducer, Result, SinkWriter, Task};

/// All that the code under test did.
#[derive(Debug)]
pub struct Outcome<K, V> {
    /// What it emitted, in order.
    pub records: Vec<(K, V)>,
    /// What it counted.
    pub counters: Counters,
    /// The side outputs and other files that it wrote, by their paths within the output.
    pub files: BTreeMap<String, Vec<u8>>,
}

/// Runs `mapper` over `rows`.
pub fn map<'a, M: Mapper<Key: Own, Value: Own>>(
    mapper: M,
    rows: impl IntoIterator<Item = Ref<'a, M::In>>,
) -> Result<Outcome<M::Key, M::Value>> {
    let mut outcome = Outcome { records: Vec::new(), counters: Counters::default(), files: BTreeMap::new() };
    let mut task = task(TaskInput::Split(Vec::new()))?;
    map_rows(mapper, rows, &mut Out { writer: &mut outcome, task: &mut task })?;
    outcome.absorb(task)?;
    Ok(outcome)
}

/// Runs `mapper` over `rows`, and `reducer` over the sorted groups of what it emits.
pub fn map_reduce<'a, M, R>(
    mapper: M,
    mut reducer: R,
    rows: impl IntoIterator<Item = Ref<'a, M::In>>,
) -> Result<Outcome<R::OutKey, R::OutValue>>
where
    M: Mapper<Key = R::Key, Value = R::Value>,
    R: Reducer<OutKey: Own, OutValue: Own>,
{
    let mut outcome = Outcome { records: Vec::new(), counters: Counters::default(), files: BTreeMap::new() };
    let mut dataset = Dataset::<R::Key, R::Value, R::Group>::new(DATASET, Ranges, Arc::default());
    let mut map_task = task(TaskInput::Split(Vec::new()))?;
    map_rows(mapper, rows, &mut Out { writer: &mut dataset, task: &mut map_task })?;
    let blocks: Vec<_> = outcome.absorb(map_task)?.blocks.into_iter().flat_map(|(_, all)| all).map(Arc::new).collect();

    let mut task = task(TaskInput::Buckets { order: Order::Ranges, buckets: 0..1 })?;
    let mut reader = Reader::new(&blocks, Order::Ranges, 0..1, &task)?;
    reducer.setup(&mut task)?;
    let out = &mut Out { writer: &mut outcome, task: &mut task };
    reduce_groups(&mut reducer, &mut reader, out)?;
    reducer.cleanup(out)?;
    outcome.absorb(task)?;
    Ok(outcome)
}

const DATASET: DatasetId = DatasetId::held(u32::MAX);

fn layout() -> Arc<Layout> {
    Arc::new(Layout::new(Order::Ranges, Shape::new(0, None), &[]))
}

fn task(input: TaskInput) -> Result<Task> {
    task_with(Config::default(), input)
}

pub(crate) fn environment() -> Environment {
    Environment {
        config: Arc::default(),
        storage: Arc::new(Storage::new(Config::default(), 0)),
        store: Arc::new(Store::new(usize::MAX, std::env::temp_dir())),
        task_memory: 1 << 28,
        shelf: None,
        shipped: Default::default(),
    }
}

pub(crate) fn task_with(config: Config, input: TaskInput) -> Result<Task> {
    let outputs = vec![(DATASET, Destination::Blocks(layout()))];
    let mut task = Task::alone(Environment { config: config.into(), ..environment() }, input, outputs)?;
    task.files().kept = Some(BTreeMap::new());
    Ok(task)
}

fn map_rows<'a, M: Mapper>(
    mut mapper: M,
    rows: impl IntoIterator<Item = Ref<'a, M::In>>,
    out: &mut Out<'_, impl SinkWriter<M::Key, M::Value>>,
) -> Result {
    mapper.setup(out.task)?;
    rows.into_iter().try_for_each(|row| mapper.map(row, out))?;
    mapper.cleanup(out)
}

impl<K, V> Outcome<K, V> {
    fn absorb(&mut self, mut task: Task) -> Result<Finished> {
        task.files().close_sides()?;
        self.files.extend(task.files().kept.take().unwrap_or_default());
        let finished = task.finish()?;
        self.counters.merge(&finished.report.counters);
        Ok(finished)
    }
}

impl<K: Own, V: Own> SinkWriter<K, V> for Outcome<K, V> {
    fn write(&mut self, key: K::Ref<'_>, value: V::Ref<'_>, _: &mut Task) -> Result {
        self.records.push((K::own(key), V::own(value)));
        Ok(())
    }
}
