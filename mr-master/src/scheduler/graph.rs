//! The stages of one run: which tasks have a result, whose output is still there, and so what has to run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::{AttemptId, DatasetId, Holder, Inputs, StageOrder, WorkerId};

#[derive(Default)]
pub(super) struct Task {
    /// The last attempt that won, and its digest. It stays when its output is lost, to be compared with the next.
    pub winner: Option<(Holder, u64)>,
    /// Whether the winner's receipt holds: it read what its input is now.
    stands: bool,
    /// Whether the winner's output can be read.
    available: bool,
    pub running: Vec<AttemptId>,
    pub failed_on: Vec<WorkerId>,
    pub failed_fetches: u32,
}

pub(super) struct Stage {
    reads: Vec<DatasetId>,
    pub writes: Vec<DatasetId>,
    pub tasks: Vec<Task>,
    pub width: u32,
    /// Tasks that need an attempt and have none.
    pub pending: BTreeSet<u32>,
    /// Tasks whose output is gone. They run again only if a reader comes to need it.
    lost: BTreeSet<u32>,
    unavailable: usize,
    /// The tasks whose input each host has, last first. Those no longer pending are dropped when they come up.
    pub near: BTreeMap<String, Vec<u32>>,
    inputs: Option<Inputs>,
    /// How long the winners took, and how many they are.
    pub time_taken: (Duration, u32),
}

impl Stage {
    /// The first pending task that is `suitable`, of those near `host` if there are any.
    pub fn pick(&mut self, host: &str, suitable: impl Fn(&Task) -> bool) -> Option<u32> {
        let mut near = std::iter::from_fn(|| self.near.get_mut(host)?.pop()).filter(|task| self.pending.contains(task));
        let suitable = |task: &u32| suitable(&self.tasks[*task as usize]);
        near.find(suitable).or_else(|| self.pending.iter().copied().find(suitable))
    }
}

#[derive(Default)]
struct Dataset {
    writers: Vec<u32>,
    readers: Vec<u32>,
    /// Workers were told to drop it.
    dropped: bool,
    /// It had to be made again, and stays until the run is settled. Otherwise reruns of random code could undo each
    /// other for ever.
    revived: bool,
}

#[derive(Default)]
pub(super) struct Graph {
    pub stages: Vec<Stage>,
    datasets: BTreeMap<DatasetId, Dataset>,
    /// The stages that may have pending tasks.
    waiting: BTreeSet<u32>,
    /// Datasets that are released and may be on workers.
    lingering: BTreeSet<DatasetId>,
    /// How many tasks have no receipt that stands.
    pub unfinished: usize,
}

impl Graph {
    pub fn add(&mut self, StageOrder { reads, writes, hosts, width }: StageOrder) {
        let number = self.stages.len() as u32;
        reads.iter().for_each(|id| self.datasets.entry(*id).or_default().readers.push(number));
        writes.iter().for_each(|id| self.datasets.entry(*id).or_default().writers.push(number));
        let count = hosts.len();
        let mut near: BTreeMap<String, Vec<u32>> = BTreeMap::new();
        for (task, hosts) in hosts.into_iter().enumerate().rev() {
            hosts.into_iter().for_each(|host| near.entry(host).or_default().push(task as u32));
        }
        self.stages.push(Stage {
            reads,
            writes,
            tasks: std::iter::repeat_with(Task::default).take(count).collect(),
            pending: (0..count as u32).collect(),
            lost: BTreeSet::new(),
            unavailable: count,
            near,
            width,
            inputs: None,
            time_taken: Default::default(),
        });
        self.waiting.insert(number);
        self.unfinished += count;
    }

    pub fn task(&mut self, stage: u32, task: u32) -> &mut Task {
        &mut self.stages[stage as usize].tasks[task as usize]
    }

    fn writers_for(&self, stage: u32) -> impl Iterator<Item = u32> {
        self.stages[stage as usize].reads.iter().flat_map(|id| &self.datasets[id].writers).copied()
    }

    /// The stages that read what `stage` writes.
    pub fn readers_of(&self, stage: u32) -> Vec<u32> {
        self.stages[stage as usize].writes.iter().flat_map(|id| &self.datasets[id].readers).copied().collect()
    }

    /// Whether all that `stage` reads is there.
    pub fn is_ready(&self, stage: u32) -> bool {
        let is_there = |id| !self.datasets[id].dropped;
        self.stages[stage as usize].reads.iter().all(is_there)
            && self.writers_for(stage).all(|writer| self.stages[writer as usize].unavailable == 0)
    }

    /// The stages that could start a task now, oldest first. What the others lack is queued to be made again.
    pub fn startable(&mut self) -> Vec<u32> {
        self.waiting.retain(|&stage| !self.stages[stage as usize].pending.is_empty());
        let (mut startable, mut below) = (Vec::new(), u32::MAX);
        while let Some(&stage) = self.waiting.range(..below).next_back() {
            below = stage;
            if self.is_ready(stage) {
                startable.push(stage);
            } else {
                self.demand_input(stage);
            }
        }
        startable.reverse();
        startable
    }

    fn demand_input(&mut self, stage: u32) {
        for id in self.stages[stage as usize].reads.clone() {
            let dataset = self.datasets.entry(id).or_default();
            let was_dropped = std::mem::take(&mut dataset.dropped);
            dataset.revived |= was_dropped;
            self.lingering.extend(was_dropped.then_some(id));
            for number in dataset.writers.clone() {
                if was_dropped {
                    (0..self.stages[number as usize].tasks.len() as u32).for_each(|task| self.lose(number, task));
                }
                let writer = &mut self.stages[number as usize];
                if !writer.lost.is_empty() {
                    writer.pending.append(&mut writer.lost);
                    self.waiting.insert(number);
                }
            }
        }
    }

    /// Where the input of a stage that is ready lies.
    pub fn inputs(&mut self, stage: u32) -> Inputs {
        if let Some(known) = &self.stages[stage as usize].inputs {
            return known.clone();
        }
        let holders = |id| {
            let tasks = self.datasets[id].writers.iter().flat_map(|&writer| &self.stages[writer as usize].tasks);
            tasks.filter_map(|task| Some(task.winner?.0)).collect()
        };
        let inputs = Arc::new(self.stages[stage as usize].reads.iter().map(holders).collect());
        self.stages[stage as usize].inputs.insert(inputs).clone()
    }

    /// Makes `winner` the task's result, and returns the one that it replaces.
    pub fn win(&mut self, stage: u32, task: u32, winner: Holder, digest: u64) -> Option<(Holder, u64)> {
        self.readers_of(stage).into_iter().for_each(|reader| self.stages[reader as usize].inputs = None);
        let stage = &mut self.stages[stage as usize];
        // A rerun writes all its datasets, wanted or not.
        self.lingering.extend(stage.writes.iter().filter(|id| self.datasets[id].dropped));
        stage.pending.remove(&task);
        stage.lost.remove(&task);
        let task = &mut stage.tasks[task as usize];
        self.unfinished -= usize::from(!std::mem::replace(&mut task.stands, true));
        stage.unavailable -= usize::from(!std::mem::replace(&mut task.available, true));
        task.winner.replace((winner, digest))
    }

    /// Notes that the output of the task's winner is gone.
    pub fn lose(&mut self, stage: u32, task: u32) {
        let stage = &mut self.stages[stage as usize];
        if std::mem::take(&mut stage.tasks[task as usize].available) {
            stage.unavailable += 1;
            stage.lost.insert(task);
        }
    }

    /// Takes back the task's result, since its input has changed.
    pub fn invalidate(&mut self, stage: u32, task: u32) {
        self.lose(stage, task);
        self.unfinished += usize::from(std::mem::take(&mut self.task(stage, task).stands));
        self.requeue(stage, task);
    }

    /// Queues a task whose attempt came to nothing, unless another is running or it is no longer needed.
    pub fn requeue(&mut self, number: u32, task: u32) {
        let stage = &mut self.stages[number as usize];
        let Task { running, stands, available, .. } = &stage.tasks[task as usize];
        if running.is_empty() && !stands {
            stage.lost.remove(&task);
            stage.pending.insert(task);
            self.waiting.insert(number);
        } else if running.is_empty() && !available {
            stage.lost.insert(task);
        }
    }

    pub fn release(&mut self, id: DatasetId) {
        self.datasets.entry(id).or_default();
        self.lingering.insert(id);
    }

    /// The released datasets that no task is reading, writing or waiting for. They count as dropped from now on.
    pub fn take_droppable(&mut self) -> Vec<DatasetId> {
        let is_idle = |&stage: &u32| {
            let stage = &self.stages[stage as usize];
            stage.pending.is_empty() && stage.tasks.iter().rev().all(|task| task.running.is_empty())
        };
        let is_unused = |id: &DatasetId| {
            let Dataset { readers, writers, revived, .. } = &self.datasets[id];
            (!revived || self.unfinished == 0) && readers.iter().chain(writers).all(is_idle)
        };
        let droppable: Vec<_> = self.lingering.extract_if(.., is_unused).collect();
        droppable.iter().for_each(|id| self.datasets.entry(*id).or_default().dropped = true);
        droppable
    }

    /// Whether a task may yet read what `stage` wrote.
    pub fn is_wanted(&self, stage: u32) -> bool {
        self.stages[stage as usize].writes.iter().any(|id| !self.datasets[id].dropped)
    }
}
