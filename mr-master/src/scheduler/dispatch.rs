//! Which task gets a free slot: one of the run that has the fewest running, near its input, and not where it failed.

use std::time::Duration;

use super::graph::Task;
use super::{Attempt, Demand, Effect, Holder, Run, Scheduler, TaskId, WorkerId};

/// After this many failures a worker gets no more of a run's tasks, while others are left.
const STRIKES: u32 = 3;
/// A task is slow when it has taken this many times its stage's mean, and `SLOW_AFTER` more.
const SLOW_FACTOR: u32 = 3;
const SLOW_AFTER: Duration = Duration::from_secs(2);

impl Run {
    fn trusts(&self, worker: WorkerId) -> bool {
        self.strikes.get(&worker).is_none_or(|&strikes| strikes < STRIKES)
    }
}

impl Scheduler {
    pub(super) fn dispatch(&mut self) {
        let mut runs: Vec<_> = self.runs.iter_mut().map(|(&id, run)| (id, run.graph.startable())).collect();
        runs.retain(|(_, stages)| !stages.is_empty());
        while self.workers.idle().next().is_some() {
            let Some(fewest) = (0..runs.len()).min_by_key(|&at| self.runs[&runs[at].0].running) else { return };
            let (run, stages) = &runs[fewest];
            match stages.iter().find_map(|&stage| self.place(TaskId { run: *run, stage, task: 0 })) {
                Some((task, worker)) => self.start(task, worker),
                None => drop(runs.remove(fewest)),
            }
        }
    }

    /// The work that could be going on now.
    pub fn demand(&mut self) -> Demand {
        let mut demand = Demand::default();
        for run in self.runs.values_mut() {
            demand.tasks += run.running;
            for stage in run.graph.startable().into_iter().map(|number| &run.graph.stages[number as usize]) {
                let room =
                    if stage.width == 0 { usize::MAX } else { (stage.width as usize).saturating_sub(run.running) };
                demand.tasks += stage.pending.len().min(room);
                stage
                    .near
                    .iter()
                    .for_each(|(host, tasks)| *demand.near.entry(host.clone()).or_default() += tasks.len());
            }
        }
        demand
    }

    /// Whether the stage of `id` is within its width.
    fn has_room(&self, id: TaskId) -> bool {
        let width = self.runs[&id.run].graph.stages[id.stage as usize].width as usize;
        let is_sibling = |other: &&Attempt| other.has_slot && (other.task.run, other.task.stage) == (id.run, id.stage);
        width == 0 || self.running.values().filter(is_sibling).count() < width
    }

    /// A pending task of the stage of `id`, and a free worker for it.
    fn place(&mut self, id: TaskId) -> Option<(TaskId, WorkerId)> {
        let has_room = self.has_room(id);
        let run = self.runs.get_mut(&id.run).filter(|_| has_room)?;
        run.graph.stages[id.stage as usize].pending.first()?;
        let trusted: Vec<WorkerId> = self.workers.usable().filter(|&worker| run.trusts(worker)).take(16).collect();
        self.workers.idle().find_map(|(worker, host)| {
            let has_better = |task: &Task| trusted.iter().any(|other| !task.failed_on.contains(other));
            let suitable = |task: &Task| !task.failed_on.contains(&worker) || !has_better(task);
            let stage = (run.trusts(worker) || trusted.is_empty()).then(|| &mut run.graph.stages[id.stage as usize])?;
            Some((TaskId { task: stage.pick(host, suitable)?, ..id }, worker))
        })
    }

    /// Gives each slow task a second attempt on another worker, if one is free.
    pub(super) fn speculate(&mut self) {
        for attempt in self.running.values().copied().collect::<Vec<_>>() {
            let TaskId { run, stage: number, task } = attempt.task;
            let run = &self.runs[&run];
            let stage = &run.graph.stages[number as usize];
            let (total, finished) = stage.time_taken;
            let is_slow = |mean| self.now.saturating_sub(attempt.started) > SLOW_FACTOR * mean + SLOW_AFTER;
            let task = &stage.tasks[task as usize];
            let suits = |&worker: &WorkerId| {
                worker != attempt.worker && run.trusts(worker) && !task.failed_on.contains(&worker)
            };
            if run.policy.speculate
                && total.checked_div(finished).is_some_and(is_slow)
                && task.running.len() == 1
                && self.has_room(attempt.task)
                && run.graph.is_ready(number)
                && let Some(worker) = { self.workers.idle().map(|(worker, _)| worker).find(suits) }
            {
                self.start(attempt.task, worker);
            }
        }
    }

    fn start(&mut self, task: TaskId, worker: WorkerId) {
        let Some(run) = self.runs.get_mut(&task.run) else { return };
        let on = Holder { worker, attempt: self.next_attempt };
        self.next_attempt += 1;
        run.running += 1;
        run.graph.stages[task.stage as usize].pending.remove(&task.task);
        run.graph.task(task.stage, task.task).running.push(on.attempt);
        self.running.insert(on.attempt, Attempt { task, worker, has_slot: true, started: self.now, heard: self.now });
        self.workers.take_slot(worker);
        self.workers.assign(on);
        self.effects.push(Effect::Start { on, task, inputs: run.graph.inputs(task.stage) });
    }
}
