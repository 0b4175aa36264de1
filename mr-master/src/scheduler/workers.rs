//! The workers that the scheduler knows: their slots, and the attempts that they run or hold the output of.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{AttemptId, Holder, WorkerId};

#[derive(Default)]
struct Worker {
    host: String,
    slots: u32,
    busy: u32,
    draining: bool,
    heard: Duration,
    attempts: BTreeSet<AttemptId>,
}

#[derive(Default)]
pub(super) struct Workers {
    all: BTreeMap<WorkerId, Worker>,
    /// Those with a free slot, the least busy first.
    idle: BTreeSet<(u32, WorkerId)>,
    /// Those that take tasks at all.
    usable: BTreeSet<WorkerId>,
}

impl Workers {
    fn change(&mut self, id: WorkerId, change: impl FnOnce(&mut Worker)) -> bool {
        let Some(worker) = self.all.get_mut(&id) else { return false };
        self.idle.remove(&(worker.busy, id));
        change(worker);
        if worker.draining || worker.slots == 0 {
            self.usable.remove(&id);
        } else {
            self.usable.insert(id);
            self.idle.extend((worker.busy < worker.slots).then_some((worker.busy, id)));
        }
        true
    }

    /// Gives a worker that an earlier scheduler knew its time to come back.
    pub fn expect(&mut self, id: WorkerId, now: Duration) {
        self.all.entry(id).or_default().heard = now;
    }

    pub fn join(&mut self, id: WorkerId, host: String, slots: u32, now: Duration) {
        self.expect(id, now);
        self.change(id, |worker| (worker.host, worker.slots) = (host, slots));
    }

    /// Returns whether the worker is known.
    pub fn hear(&mut self, id: WorkerId, now: Duration) -> bool {
        self.all.get_mut(&id).map(|worker| worker.heard = now).is_some()
    }

    pub fn drain(&mut self, id: WorkerId) {
        self.change(id, |worker| worker.draining = true);
    }

    /// Returns the attempts that it had.
    pub fn remove(&mut self, id: WorkerId) -> BTreeSet<AttemptId> {
        self.drain(id);
        self.all.remove(&id).unwrap_or_default().attempts
    }

    /// Those that are silent, or draining with nothing that is needed.
    pub fn leaving(
        &self,
        is_silent: impl Fn(Duration) -> bool,
        is_needed: impl Fn(&AttemptId) -> bool,
    ) -> Vec<WorkerId> {
        let leaves =
            |worker: &Worker| is_silent(worker.heard) || (worker.draining && !worker.attempts.iter().any(&is_needed));
        self.all.iter().filter(|(_, worker)| leaves(worker)).map(|(&id, _)| id).collect()
    }

    /// Each worker with a free slot, and its host.
    pub fn idle(&self) -> impl Iterator<Item = (WorkerId, &str)> {
        self.idle.iter().map(|(_, id)| (*id, self.all[id].host.as_str()))
    }

    pub fn usable(&self) -> impl Iterator<Item = WorkerId> {
        self.usable.iter().copied()
    }

    pub fn take_slot(&mut self, id: WorkerId) {
        self.change(id, |worker| worker.busy += 1);
    }

    pub fn free_slot(&mut self, id: WorkerId) {
        self.change(id, |worker| worker.busy -= 1);
    }

    pub fn assign(&mut self, holder: Holder) {
        self.all.get_mut(&holder.worker).map(|worker| worker.attempts.insert(holder.attempt));
    }

    pub fn unassign(&mut self, holder: Holder) {
        self.all.get_mut(&holder.worker).map(|worker| worker.attempts.remove(&holder.attempt));
    }
}
