//! The master's side of a worker's session.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use mr_proto::pb::{self, from_worker, to_driver, to_worker};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::cluster::{Cluster, Outbox};
use super::{Health, WorkerInfo};
use crate::scheduler::{Effect, Event, Holder, Inputs, Outcome, RunId, TaskId, WorkerId};

/// How many failed attempts of a run keep their logs.
pub const KEPT_FAILURES: usize = 20;
/// How many vanished workers the pages show.
const KEPT_WORKERS: usize = 20;

/// The inputs that a session last had for each stage that it knows.
type Sent = BTreeMap<u32, Weak<Vec<Vec<Holder>>>>;

pub(super) struct Worker {
    pub peer: pb::Peer,
    pub slots: u32,
    pub memory: u64,
    pub heard: Duration,
    pub is_draining: bool,
    /// When each of its attempts did.
    pub started: BTreeMap<u64, Instant>,
    /// As of its last heartbeat.
    pub running: Vec<pb::Running>,
    /// Those that it has a part in.
    pub runs: BTreeMap<RunId, Sent>,
    outbox: Outbox<pb::ToWorker>,
    /// Where the reply to each ticket goes.
    awaited: BTreeMap<u64, UnboundedSender<String>>,
}

impl Worker {
    pub fn took_ms(&self, attempt: u64) -> u64 {
        self.started.get(&attempt).map_or(0, |started| started.elapsed().as_millis() as u64)
    }

    pub fn tell(&self, run: RunId, kind: to_worker::Kind) {
        let _ = self.outbox.send(Ok(kind.about(run)));
    }
}

impl Cluster {
    pub fn join(&mut self, join: pb::Join, outbox: Outbox<pb::ToWorker>) {
        let (live, over): (Vec<RunId>, _) = join.runs.iter().partition(|run| self.runs.contains_key(run));
        let (peer, runs) = (join.peer.unwrap_or_default(), live.into_iter().map(|run| (run, Sent::new())).collect());
        log::info!("A worker with {} slots joined from {}", join.slots, peer.address.escape_debug());
        let event = Event::Join { worker: join.worker, host: peer.host().into(), slots: join.slots };
        let worker = Worker {
            peer,
            slots: join.slots,
            memory: join.memory,
            heard: self.now,
            is_draining: false,
            started: BTreeMap::new(),
            running: Vec::new(),
            runs,
            outbox,
            awaited: BTreeMap::new(),
        };
        over.into_iter().for_each(|run| worker.tell(run, to_worker::Kind::Close(0)));
        self.lost.retain(|(_, lost)| lost.id != join.worker);
        self.workers.insert(join.worker, worker);
        self.handle([event]);
    }

    /// Hears a worker, or that its session has ended. Returns whether the session goes on.
    pub fn hear_worker(
        &mut self,
        id: WorkerId,
        session: &Outbox<pb::ToWorker>,
        said: Option<from_worker::Kind>,
    ) -> bool {
        let Some(worker) = self.workers.get_mut(&id).filter(|worker| worker.outbox.same_channel(session)) else {
            return false;
        };
        match said {
            Some(from_worker::Kind::Heartbeat(pb::Progress { running, .. })) => {
                let attempts = running.iter().map(|running| running.attempt).collect();
                (worker.running, worker.heard) = (running, self.now);
                self.handle([Event::Heartbeat { worker: id, attempts }]);
            }
            Some(from_worker::Kind::Computed(attempt)) => self.handle([Event::Computed(attempt)]),
            Some(from_worker::Kind::Ended(ended)) => self.ended(id, ended),
            Some(from_worker::Kind::Drain(_)) => {
                worker.is_draining = true;
                self.handle([Event::Drain(id)]);
            }
            Some(from_worker::Kind::Reply(reply)) => {
                worker.awaited.remove(&reply.ticket).map(|asker| asker.send(reply.error));
            }
            Some(from_worker::Kind::Join(_)) | None => {
                log::info!("The worker at {} is gone", worker.peer.address);
                self.remove_worker(id);
                self.handle([Event::Leave(id)]);
                return false;
            }
        }
        true
    }

    pub fn remove_worker(&mut self, id: WorkerId) -> Option<Worker> {
        let worker = self.workers.remove(&id)?;
        if !worker.is_draining {
            self.lost.truncate(KEPT_WORKERS - 1);
            self.lost.insert(0, (self.now, WorkerInfo { busy: 0, health: Health::Gone, ..worker.info(id, self.now) }));
        }
        Some(worker)
    }

    /// Sends each worker what `question` makes of a ticket. The replies end when all have answered or gone.
    pub fn ask_workers(
        &mut self,
        run: RunId,
        question: impl Fn(&mut Worker, u64) -> Option<to_worker::Kind>,
    ) -> UnboundedReceiver<String> {
        let (asker, replies) = unbounded_channel();
        self.tickets += 1;
        for worker in self.workers.values_mut() {
            if let Some(question) = question(worker, self.tickets) {
                worker.tell(run, question);
                worker.awaited.insert(self.tickets, asker.clone());
            }
        }
        replies
    }

    pub fn start(&mut self, Holder { worker: id, attempt }: Holder, task: TaskId, inputs: Inputs) {
        let (Some(run), Some(worker)) = (self.runs.get(&task.run), self.workers.get_mut(&id)) else { return };
        let (stage_payload, payloads) = &run.stages[task.stage as usize];
        worker.started.insert(attempt, Instant::now());
        let sent = worker.runs.entry(task.run).or_default();
        let spec = sent.is_empty().then(|| run.spec.clone());
        let known = sent.insert(task.stage, Arc::downgrade(&inputs));
        let start = pb::Start {
            attempt,
            stage: task.stage,
            task: task.task,
            payload: payloads[task.task as usize].clone(),
            spec,
            tokens: run.tokens.clone(),
            secrets: run.secrets.clone(),
            stage_payload: known.is_none().then(|| stage_payload.clone()),
            inputs: known.is_none_or(|known| known.as_ptr() != Arc::as_ptr(&inputs)).then(|| self.locate(&inputs)),
        };
        self.workers[&id].tell(task.run, to_worker::Kind::Start(start));
    }

    fn locate(&self, inputs: &Inputs) -> pb::Inputs {
        let mut located = pb::Inputs::default();
        for holders in inputs.iter() {
            let (attempts, workers) = holders.iter().map(|holder| (holder.attempt, holder.worker)).unzip();
            located.sources.push(pb::Source { attempts, workers });
            for (id, worker) in holders.iter().filter_map(|holder| self.workers.get_key_value(&holder.worker)) {
                located.peers.entry(*id).or_insert_with(|| worker.peer.clone());
            }
        }
        located
    }

    fn ended(&mut self, worker: WorkerId, pb::Ended { attempt, digest, receipt, error, log, lost }: pb::Ended) {
        let outcome = match (error.is_empty(), lost.is_empty()) {
            (true, _) => Outcome::Done { digest },
            // Even a fault in user code may come from its machine.
            (false, true) => Outcome::Failed { retry: true },
            (false, false) => Outcome::InputLost(lost),
        };
        let Some(on) = self.workers.get_mut(&worker) else { return };
        let (host, took_ms, of) = (on.peer.address.clone(), on.took_ms(attempt), self.scheduler.task_of(attempt));
        on.started.remove(&attempt);
        let effects = self.scheduler.handle(Event::Ended(Holder { worker, attempt }, outcome));
        if let Some(TaskId { run, stage, task }) = of {
            self.attempts[usize::from(!error.is_empty())] += 1;
            let news = if error.is_empty() {
                to_driver::Kind::Win(pb::Win { stage, task, worker, attempt, digest, receipt, host, took_ms })
            } else {
                let last = effects.iter().any(|effect| matches!(effect, Effect::Failed(_)));
                let failure = pb::Failure { stage, task, attempt, host, message: error, log, last, took_ms };
                let failures = &mut self.history.runs.entry(run).or_default().failures;
                failures.truncate(KEPT_FAILURES - 1);
                failures.insert(0, failure.clone());
                to_driver::Kind::Failure(failure)
            };
            self.runs.get(&run).inspect(|run| run.tell(news));
        }
        effects.into_iter().for_each(|effect| self.carry_out(effect));
    }
}
