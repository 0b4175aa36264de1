//! Copies of what a master knows, for its pages and for whoever hosts it.

use std::time::Duration;

use mr_proto::pb::{RunInfo, Status};
use serde::Serialize;

use super::Master;
use super::workers::Worker;
use crate::scheduler::{Demand, RunId, WorkerId};

/// A worker beats four times a second.
const LATE: Duration = Duration::from_millis(1500);

/// How a worker is.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Health {
    Healthy,
    Draining,
    Late,
    Gone,
}

/// A worker that has joined, or was lost lately.
#[derive(Clone, Serialize)]
#[allow(missing_docs)]
pub struct WorkerInfo {
    #[serde(skip)]
    pub id: WorkerId,
    pub address: String,
    pub slots: u32,
    pub busy: u32,
    pub memory: u64,
    pub health: Health,
}

impl Worker {
    pub(super) fn info(&self, id: WorkerId, now: Duration) -> WorkerInfo {
        let health = match self.is_draining {
            _ if now - self.heard > LATE => Health::Late,
            true => Health::Draining,
            false => Health::Healthy,
        };
        let busy = self.slots.min(self.started.len() as u32);
        WorkerInfo { id, address: self.peer.address.clone(), slots: self.slots, busy, memory: self.memory, health }
    }
}

impl Master {
    /// The runs that it remembers, the newest first, without their counters, profiles and failures.
    pub fn runs(&self) -> Vec<RunInfo> {
        let status = |Status { step, map, reduce, progress, .. }: &Status| Status {
            step: step.clone(),
            map: *map,
            reduce: *reduce,
            progress: *progress,
            ..Status::default()
        };
        let brief = |run: &RunInfo| {
            let [id, name, user, error] = [&run.id, &run.name, &run.user, &run.error].map(Clone::clone);
            RunInfo { id, name, user, error, status: run.status.as_ref().map(status), failures: Vec::new(), ..*run }
        };
        self.cluster().history.runs.values().rev().map(brief).collect()
    }

    /// All that it knows of one run.
    pub fn run(&self, id: &str) -> Option<RunInfo> {
        self.cluster().history.runs.values().rfind(|run| run.id == id).cloned()
    }

    /// Its workers, by address, and then those that it lost lately.
    pub fn workers(&self) -> Vec<WorkerInfo> {
        let cluster = self.cluster();
        let mut workers: Vec<_> = cluster.workers.iter().map(|(&id, worker)| worker.info(id, cluster.now)).collect();
        workers.sort_by(|a, b| a.address.cmp(&b.address));
        workers.extend(cluster.lost.iter().map(|(_, worker)| worker.clone()));
        workers
    }

    /// The work that could be going on now.
    pub fn demand(&self) -> Demand {
        self.cluster().scheduler.demand()
    }

    pub(crate) fn kill(&self, run: RunId, reason: &str) {
        self.cluster().kill(run, reason);
    }

    /// How many have succeeded, and how many have failed.
    pub(crate) fn attempts(&self) -> [u64; 2] {
        self.cluster().attempts
    }

    pub(crate) fn is_well(&self) -> bool {
        self.cluster.lock().is_ok()
    }
}
