//! The master's side of a driver's session.

use std::time::Duration;

use bytes::Bytes;
use mr_proto::pb::{self, from_driver, to_driver, to_worker};
use tokio::sync::mpsc::UnboundedReceiver;
use tonic::Status;

use super::cluster::{Cluster, Outbox};
use crate::scheduler::{Event, Holder, Policy, RunId, StageOrder, TaskId};

/// How long a run outlasts its driver's connection.
const DRIVER_GRACE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Run {
    pub spec: pb::RunSpec,
    /// The payloads of each stage and of its tasks.
    pub stages: Vec<(Bytes, Vec<Bytes>)>,
    pub tokens: Bytes,
    pub secrets: Bytes,
    driver: Option<Outbox<pb::ToDriver>>,
    /// When it last had one.
    detached: Duration,
}

impl Run {
    pub fn tell(&self, kind: to_driver::Kind) {
        self.driver.iter().for_each(|driver| drop(driver.send(Ok(kind.clone().into()))));
    }

    /// Takes in what the driver said, and returns what the scheduler must hear of it.
    fn order(&mut self, run: RunId, order: from_driver::Kind) -> Option<Event> {
        Some(match order {
            from_driver::Kind::Stage(pb::Stage { payload, reads, writes, tasks, width }) => {
                let (payloads, hosts) = tasks.into_iter().map(|task| (task.payload, task.hosts)).unzip();
                self.stages.push((payload, payloads));
                Event::Submit(run, StageOrder { reads, writes, hosts, width })
            }
            from_driver::Kind::Release(dataset) => Event::Release(run, dataset),
            from_driver::Kind::Win(pb::Win { stage, task, worker, attempt, digest, .. }) => {
                Event::Restore { task: TaskId { run, stage, task }, winner: Holder { worker, attempt }, digest }
            }
            from_driver::Kind::Tokens(tokens) => {
                self.tokens = tokens;
                return None;
            }
            from_driver::Kind::Secrets(secrets) => {
                self.secrets = secrets;
                return None;
            }
            from_driver::Kind::Attach(_) | from_driver::Kind::Status(_) => return None,
        })
    }
}

impl Cluster {
    /// Starts a run, or rebuilds one from its driver's `replay`.
    pub fn attach(
        &mut self,
        attach: pb::Attach,
        replay: Vec<from_driver::Kind>,
        driver: Outbox<pb::ToDriver>,
    ) -> Result<RunId, Status> {
        let spec = attach.spec.unwrap_or_default();
        let named = self.history.runs.values().find(|info| info.id == spec.id).map_or(0, |info| info.run);
        let known = if spec.id.is_empty() { attach.run } else { named };
        let id = match known {
            0 => self.history.begin(&spec).map_err(|error| Status::internal(format!("{error:#}")))?,
            id if self.runs.contains_key(&id) => id,
            id => {
                return Err(Status::aborted(
                    self.history.runs.get(&id).map_or("the master forgot it", |info| &info.error),
                ));
            }
        };
        let info = self.history.runs[&id].clone();
        log::info!("{} {} ({})", if known == 0 { "Running" } else { "Resuming" }, info.id, info.name.escape_debug());
        let policy = Policy { max_attempts: spec.max_attempts, speculate: spec.speculate };
        let mut run = Run { spec, driver: Some(driver), ..Run::default() };
        run.tell(to_driver::Kind::Attached(info));
        let mut events = vec![Event::Close(id), Event::Open(id, policy)];
        events.extend(replay.into_iter().filter_map(|order| run.order(id, order)));
        self.runs.insert(id, run);
        self.handle(events);
        Ok(id)
    }

    /// Hears a driver, or that its session has ended. Returns whether the session goes on.
    pub fn hear_driver(&mut self, id: RunId, session: &Outbox<pb::ToDriver>, said: Option<from_driver::Kind>) -> bool {
        let is_current = |run: &&mut Run| run.driver.as_ref().is_some_and(|driver| driver.same_channel(session));
        let Some(run) = self.runs.get_mut(&id).filter(is_current) else { return false };
        match said {
            Some(from_driver::Kind::Status(status)) => self.history.runs.entry(id).or_default().status = Some(status),
            Some(from_driver::Kind::Win(_)) => {}
            Some(order) => {
                let event = run.order(id, order);
                self.handle(event);
            }
            None => {
                (run.driver, run.detached) = (None, self.now);
                self.handle([Event::Close(id)]);
                return false;
            }
        }
        true
    }

    pub fn cancel_orphans(&mut self) {
        let orphans =
            self.runs.iter().filter(|(_, run)| run.driver.is_none() && self.now - run.detached > DRIVER_GRACE);
        for run in orphans.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.kill(run, "its driver vanished");
        }
    }

    pub fn kill(&mut self, run: RunId, reason: &str) {
        self.finish(pb::Ending { run, state: pb::State::Killed.into(), error: reason.into(), status: None });
    }

    /// Ends a run. The replies are those of the workers that had a part in it, once they have cleaned up.
    pub fn finish(&mut self, ending: pb::Ending) -> UnboundedReceiver<String> {
        let (id, run) = (ending.run, self.runs.remove(&ending.run));
        if let Some(driver) = run.as_ref().and_then(|run| run.driver.as_ref()) {
            let _ = driver.send(Err(Status::aborted(&ending.error)));
        }
        if let Some(info) = self.history.runs.get_mut(&id).filter(|_| run.is_some() || ending.status.is_some()) {
            (info.state, info.error, info.status) = (ending.state, ending.error, ending.status.or(info.status.take()));
            info.finished_ms = jiff::Timestamp::now().as_millisecond();
            log::info!("{} is {}", info.id, info.state().as_str_name());
            self.history.save(id).unwrap_or_else(|error| log::error!("{error:#}"));
        }
        self.handle([Event::Close(id)]);
        self.ask_workers(id, |worker, ticket| worker.runs.remove(&id).map(|_| to_worker::Kind::Close(ticket)))
    }
}
