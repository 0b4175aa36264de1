//! A state machine that runs graphs of stages on workers: [`Event`]s go in and [`Effect`]s come out. It has no clock,
//! thread or socket, and never sees a record, a split or a receipt.
//!
//! ```
//! use mr_master::scheduler::*;
//!
//! let mut scheduler = Scheduler::new(0);
//! scheduler.handle(Event::Join { worker: 7, host: "a".into(), slots: 1 });
//! scheduler.handle(Event::Open(1, Policy { max_attempts: 4, speculate: false }));
//! let one_task = StageOrder { hosts: vec![Vec::new()], ..StageOrder::default() };
//! let [Effect::Start { on, .. }] = scheduler.handle(Event::Submit(1, one_task))[..] else { panic!() };
//! let effects = scheduler.handle(Event::Ended(on, Outcome::Done { digest: 0 }));
//! assert!(matches!(effects[..], [Effect::Won(..), Effect::Settled { run: 1, stages: 1 }]));
//! ```

mod dispatch;
mod graph;
mod messages;
mod workers;

use std::collections::BTreeMap;
use std::time::Duration;

use graph::Graph;
pub use messages::*;
use workers::Workers;

/// A worker, or an attempt on it, is given up after this long without a word.
pub const SILENCE: Duration = Duration::from_secs(4);
/// How often one task may fail to get its input before the run fails.
const MAX_FAILED_FETCHES: u32 = 30;

/// The state of every run and worker.
pub struct Scheduler {
    workers: Workers,
    runs: BTreeMap<RunId, Run>,
    running: BTreeMap<AttemptId, Attempt>,
    /// The task of each attempt that is a winner.
    winners: BTreeMap<AttemptId, TaskId>,
    next_attempt: AttemptId,
    now: Duration,
    effects: Vec<Effect>,
}

struct Run {
    graph: Graph,
    policy: Policy,
    running: usize,
    /// The failures on each worker.
    strikes: BTreeMap<WorkerId, u32>,
    /// Whether the driver has been told that the run is settled.
    settled: bool,
}

#[derive(Clone, Copy)]
struct Attempt {
    task: TaskId,
    worker: WorkerId,
    has_slot: bool,
    started: Duration,
    heard: Duration,
}

impl Scheduler {
    /// A scheduler that numbers attempts from `first_attempt`, which must be above all of any earlier one.
    pub fn new(first_attempt: AttemptId) -> Scheduler {
        Scheduler {
            workers: Workers::default(),
            runs: BTreeMap::new(),
            running: BTreeMap::new(),
            winners: BTreeMap::new(),
            next_attempt: first_attempt,
            now: Duration::ZERO,
            effects: Vec::new(),
        }
    }

    /// Takes in one event, and returns what follows from it.
    pub fn handle(&mut self, event: Event) -> Vec<Effect> {
        self.handle_all([event])
    }

    /// Takes in all of `events` before it starts anything, as the replay of a run needs.
    pub fn handle_all(&mut self, events: impl IntoIterator<Item = Event>) -> Vec<Effect> {
        events.into_iter().for_each(|event| self.apply(event));
        self.dispatch();
        for (&id, run) in &mut self.runs {
            self.effects.extend(run.graph.take_droppable().into_iter().map(|dataset| Effect::Release(id, dataset)));
            let settled = run.graph.unfinished == 0 && run.running == 0;
            if !std::mem::replace(&mut run.settled, settled) && settled {
                self.effects.push(Effect::Settled { run: id, stages: run.graph.stages.len() as u32 });
            }
        }
        std::mem::take(&mut self.effects)
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Join { worker, host, slots } => self.workers.join(worker, host, slots, self.now),
            Event::Heartbeat { worker, attempts } => self.hear(worker, &attempts),
            Event::Drain(worker) => self.workers.drain(worker),
            Event::Leave(worker) => self.forget(worker),
            Event::Open(run, policy) => {
                let new = Run { graph: Graph::default(), policy, running: 0, strikes: BTreeMap::new(), settled: true };
                self.runs.entry(run).or_insert(new);
            }
            Event::Submit(run, stage) => {
                if let Some(run) = self.runs.get_mut(&run) {
                    run.graph.add(stage);
                    run.settled = false;
                }
            }
            Event::Release(run, dataset) => {
                self.runs.get_mut(&run).into_iter().for_each(|run| run.graph.release(dataset))
            }
            Event::Close(run) => self.close(run),
            Event::Computed(attempt) => self.free_slot(attempt),
            Event::Ended(holder, outcome) => self.end(holder, outcome),
            Event::Restore { task, winner, digest } => self.restore(task, winner, digest),
            Event::Tick(now) => self.tick(now),
        }
    }

    /// The task of an attempt that is running.
    pub fn task_of(&self, attempt: AttemptId) -> Option<TaskId> {
        self.running.get(&attempt).map(|attempt| attempt.task)
    }

    fn graph(&mut self, run: RunId) -> &mut Graph {
        &mut self.runs.get_mut(&run).expect("attempts end with their run").graph
    }

    fn hear(&mut self, worker: WorkerId, attempts: &[AttemptId]) {
        if !self.workers.hear(worker, self.now) {
            return self.effects.push(Effect::Dismiss(worker));
        }
        for &attempt in attempts {
            match self.running.get_mut(&attempt) {
                Some(running) => running.heard = self.now,
                None => self.discard_unless_winner(Holder { worker, attempt }),
            }
        }
    }

    fn discard_unless_winner(&mut self, holder: Holder) {
        self.effects.extend((!self.winners.contains_key(&holder.attempt)).then_some(Effect::Discard(holder)));
    }

    fn tick(&mut self, now: Duration) {
        self.now = now;
        let is_silent = |heard: Duration| now.saturating_sub(heard) > SILENCE;
        let is_needed = |attempt: &AttemptId| {
            self.winners.get(attempt).is_none_or(|task| self.runs[&task.run].graph.is_wanted(task.stage))
        };
        for worker in self.workers.leaving(is_silent, is_needed) {
            self.forget(worker);
            self.effects.push(Effect::Dismiss(worker));
        }
        self.abandon_where(|attempt| is_silent(attempt.heard));
        self.speculate();
    }

    fn forget(&mut self, worker: WorkerId) {
        for attempt in self.workers.remove(worker) {
            self.abandon(attempt);
            self.lose_output(attempt);
        }
    }

    fn lose_output(&mut self, attempt: AttemptId) {
        if let Some(&TaskId { run, stage, task }) = self.winners.get(&attempt) {
            self.graph(run).lose(stage, task);
        }
    }

    fn close(&mut self, id: RunId) {
        self.abandon_where(|attempt| attempt.task.run == id);
        let stages = self.runs.remove(&id).into_iter().flat_map(|run| run.graph.stages);
        for (winner, _) in stages.flat_map(|stage| stage.tasks).filter_map(|task| task.winner) {
            self.winners.remove(&winner.attempt);
            self.workers.unassign(winner);
        }
    }

    fn free_slot(&mut self, attempt: AttemptId) {
        if let Some(attempt) = self.running.get_mut(&attempt).filter(|attempt| attempt.has_slot) {
            attempt.has_slot = false;
            self.workers.free_slot(attempt.worker);
        }
    }

    /// Takes an attempt off the books.
    fn stop(&mut self, id: AttemptId) -> Option<Attempt> {
        self.free_slot(id);
        let attempt = self.running.remove(&id)?;
        self.workers.unassign(Holder { worker: attempt.worker, attempt: id });
        let run = self.runs.get_mut(&attempt.task.run)?;
        run.running -= 1;
        run.graph.task(attempt.task.stage, attempt.task.task).running.retain(|&other| other != id);
        Some(attempt)
    }

    /// Gives up a running attempt, through no fault of its task.
    fn abandon(&mut self, id: AttemptId) {
        if let Some(Attempt { task, worker, .. }) = self.stop(id) {
            self.effects.push(Effect::Discard(Holder { worker, attempt: id }));
            self.graph(task.run).requeue(task.stage, task.task);
        }
    }

    fn abandon_where(&mut self, doomed: impl Fn(&Attempt) -> bool) {
        let doomed: Vec<_> = self.running.iter().filter(|(_, attempt)| doomed(attempt)).map(|(&id, _)| id).collect();
        doomed.into_iter().for_each(|id| self.abandon(id));
    }

    fn end(&mut self, holder: Holder, outcome: Outcome) {
        let Some(Attempt { task: id, started, .. }) = self.stop(holder.attempt) else {
            return self.discard_unless_winner(holder);
        };
        let Some(run) = self.runs.get_mut(&id.run) else { return };
        let task = run.graph.task(id.stage, id.task);
        let hopeless = match outcome {
            Outcome::Done { digest } => {
                let (total, count) = &mut run.graph.stages[id.stage as usize].time_taken;
                (*total, *count) = (*total + self.now.saturating_sub(started), *count + 1);
                return self.win(id, holder, digest);
            }
            Outcome::Failed { retry } => {
                task.failed_on.push(holder.worker);
                *run.strikes.entry(holder.worker).or_default() += 1;
                !retry || task.failed_on.len() >= run.policy.max_attempts as usize
            }
            Outcome::InputLost(attempts) => {
                task.failed_fetches += 1;
                let hopeless = task.failed_fetches >= MAX_FAILED_FETCHES;
                self.blame_holders(id.run, &attempts);
                attempts.into_iter().for_each(|attempt| self.lose_output(attempt));
                hopeless
            }
        };
        self.graph(id.run).requeue(id.stage, id.task);
        if hopeless {
            self.close(id.run);
            self.effects.push(Effect::Failed(id));
        }
    }

    /// A worker whose output nobody can fetch should not keep getting the tasks that make it again.
    fn blame_holders(&mut self, id: RunId, attempts: &[AttemptId]) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        let task = attempts.iter().find_map(|attempt| self.winners.get(attempt).filter(|task| task.run == id));
        if let Some((holder, _)) = task.and_then(|task| run.graph.task(task.stage, task.task).winner) {
            *run.strikes.entry(holder.worker).or_default() += 1;
        }
    }

    fn restore(&mut self, id: TaskId, winner: Holder, digest: u64) {
        let stage = self.runs.get(&id.run).and_then(|run| run.graph.stages.get(id.stage as usize));
        if stage.is_some_and(|stage| (id.task as usize) < stage.tasks.len()) {
            self.workers.expect(winner.worker, self.now);
            self.win(id, winner, digest);
        }
    }

    fn win(&mut self, id: TaskId, winner: Holder, digest: u64) {
        let TaskId { run, stage, task } = id;
        let replaced = self.graph(run).win(stage, task, winner, digest);
        self.graph(run).task(stage, task).running.clone().into_iter().for_each(|rival| self.abandon(rival));
        self.winners.insert(winner.attempt, id);
        self.workers.assign(winner);
        self.effects.push(Effect::Won(id, winner));

        let Some((old, old_digest)) = replaced else { return };
        self.winners.remove(&old.attempt);
        self.workers.unassign(old);
        self.effects.push(Effect::Discard(old));
        if old_digest != digest {
            for reader in self.graph(run).readers_of(stage) {
                self.abandon_where(|attempt| (attempt.task.run, attempt.task.stage) == (run, reader));
                let graph = self.graph(run);
                (0..graph.stages[reader as usize].tasks.len() as u32).for_each(|task| graph.invalidate(reader, task));
            }
        }
    }
}
