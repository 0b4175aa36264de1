//! All that a master knows, and how it carries out the scheduler's effects.

use std::collections::BTreeMap;
use std::time::Duration;

use mr_proto::pb::{self, to_driver, to_worker};
use tokio::sync::mpsc::UnboundedSender;

use super::WorkerInfo;
use super::history::History;
use super::runs::Run;
use super::workers::Worker;
use crate::scheduler::{Effect, Event, RunId, Scheduler, TaskId, WorkerId};

/// How long the pages show a worker that has vanished.
const REMEMBERED: Duration = Duration::from_secs(3600);

/// The master's end of a session. What waits in it is bounded by a worker's slots, or by a driver's tasks.
pub(super) type Outbox<T> = UnboundedSender<Result<T, tonic::Status>>;

pub(super) struct Cluster {
    pub scheduler: Scheduler,
    pub history: History,
    /// Those that are not over.
    pub runs: BTreeMap<RunId, Run>,
    pub workers: BTreeMap<WorkerId, Worker>,
    pub now: Duration,
    pub tickets: u64,
    /// The workers that vanished lately, and when.
    pub lost: Vec<(Duration, WorkerInfo)>,
    /// How many have succeeded, and how many have failed.
    pub attempts: [u64; 2],
}

impl Cluster {
    pub fn new(history: History) -> Cluster {
        let live = history.runs.values().filter(|info| info.state() == pb::State::Running);
        let runs = live.map(|info| (info.run, Run::default())).collect();
        let scheduler = Scheduler::new(history.epoch << 32);
        Cluster {
            scheduler,
            history,
            runs,
            workers: BTreeMap::new(),
            now: Duration::ZERO,
            tickets: 0,
            lost: Vec::new(),
            attempts: [0; 2],
        }
    }

    pub fn tick(&mut self, step: Duration) {
        self.now += step;
        self.handle([Event::Tick(self.now)]);
        self.cancel_orphans();
        let mut running: BTreeMap<RunId, Vec<pb::Running>> = BTreeMap::new();
        for worker in self.workers.values() {
            for attempt in &worker.running {
                if let Some(TaskId { run, stage, task }) = self.scheduler.task_of(attempt.attempt) {
                    let (host, took_ms) = (worker.peer.address.clone(), worker.took_ms(attempt.attempt));
                    running.entry(run).or_default().push(pb::Running { stage, task, host, took_ms, ..*attempt });
                }
            }
        }
        self.lost.retain(|(since, _)| self.now - *since < REMEMBERED);
        for (id, run) in &self.runs {
            let running = running.remove(id).unwrap_or_default();
            run.tell(to_driver::Kind::Progress(pb::Progress { running, workers: self.workers.len() as u32 }));
        }
    }

    pub fn handle(&mut self, events: impl IntoIterator<Item = Event>) {
        let effects = self.scheduler.handle_all(events);
        effects.into_iter().for_each(|effect| self.carry_out(effect));
    }

    pub fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Start { on, task, inputs } => self.start(on, task, inputs),
            Effect::Discard(holder) => {
                if let Some(worker) = self.workers.get_mut(&holder.worker) {
                    worker.started.remove(&holder.attempt);
                    worker.tell(0, to_worker::Kind::Discard(holder.attempt));
                }
            }
            Effect::Release(run, dataset) => {
                let holders = self.workers.values().filter(|worker| worker.runs.contains_key(&run));
                holders.for_each(|worker| worker.tell(run, to_worker::Kind::Release(dataset)));
            }
            Effect::Settled { run, stages } => {
                self.runs.get(&run).inspect(|run| run.tell(to_driver::Kind::Settled(stages)));
            }
            Effect::Dismiss(id) => {
                if let Some(worker) = self.remove_worker(id) {
                    log::info!("The worker at {} has drained or gone silent", worker.peer.address);
                    worker.tell(0, to_worker::Kind::Dismiss(pb::Empty {}));
                }
            }
            // `ended` has the rest of what a driver needs to hear of these.
            Effect::Won(..) | Effect::Failed(_) => {}
        }
    }
}
