//! Drives the real scheduler with fake workers, over a network that loses, delays, repeats and reorders what they say.
//! `SEED=N cargo test -p mr-master` replays one schedule, and `SCHEDULES=N` tries more.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::Duration;

use fastrand::Rng;
use mr_master::scheduler::*;

const STEP_MS: u64 = 250;
const POLICY: Policy = Policy { max_attempts: 1000, speculate: true };

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

enum Message {
    ToMaster(Event),
    Start(Holder, TaskId, Inputs),
    Discard(Holder),
    Release(WorkerId, RunId, DatasetId),
    Dismiss(WorkerId),
}

#[derive(Default)]
struct Worker {
    slots: u32,
    /// When each attempt will end.
    running: BTreeMap<AttemptId, (u64, TaskId, Inputs)>,
    seen: BTreeSet<AttemptId>,
    held: BTreeSet<(RunId, DatasetId, AttemptId)>,
    frozen_until: u64,
    broken: bool,
}

/// What an attempt read, and what it made of it.
#[derive(Clone, Copy, PartialEq, Debug)]
struct Receipt {
    read: u64,
    wrote: u64,
}

struct Driver {
    /// Stage `n` writes dataset `n`, and sometimes the next one too.
    stages: Vec<StageOrder>,
    random: bool,
    submitted: usize,
    receipts: BTreeMap<(u32, u32), AttemptId>,
    finished: bool,
}

struct World {
    rng: Rng,
    now: u64,
    scheduler: Scheduler,
    journal: Vec<Event>,
    network: BTreeMap<(u64, u64), Message>,
    workers: BTreeMap<WorkerId, Worker>,
    drivers: Vec<Driver>,
    receipts: BTreeMap<AttemptId, Receipt>,
    /// Faults stop at this time, so that every run can finish.
    calm_from: u64,
    fired: BTreeSet<&'static str>,
}

impl World {
    fn new(seed: u64) -> World {
        let mut rng = Rng::with_seed(seed);
        let driver = |rng: &mut Rng| {
            let stage = |number: u64| StageOrder {
                width: number as u32 % 2 * 2,
                reads: (0..number).filter(|&earlier| earlier + 1 == number || rng.u8(..4) == 0).collect(),
                writes: (number..=number + u64::from(rng.u8(..4) == 0)).collect(),
                hosts: (0..rng.usize(..7)).map(|task| vec![format!("host{}", task % 3)]).collect(),
            };
            let stages = (0..1 + seed % 6).map(stage).collect();
            Driver { stages, random: rng.u8(..3) == 0, submitted: 0, receipts: BTreeMap::new(), finished: false }
        };
        World {
            drivers: (0..rng.usize(1..4)).map(|_| driver(&mut rng)).collect(),
            calm_from: rng.u64(..200),
            rng,
            now: 0,
            scheduler: Scheduler::new(0),
            journal: Vec::new(),
            network: BTreeMap::new(),
            workers: BTreeMap::new(),
            receipts: BTreeMap::new(),
            fired: BTreeSet::new(),
        }
    }

    fn fault(&mut self, name: &'static str, one_in: u32) -> bool {
        let fires = self.now < self.calm_from && self.rng.u32(..one_in) == 0;
        self.fired.extend(fires.then_some(name));
        fires
    }

    fn send(&mut self, message: impl Fn() -> Message) {
        let copies = if self.fault("lost message", 30) { 0 } else { 1 + usize::from(self.fault("repeat", 20)) };
        for _ in 0..copies {
            let delay = if self.fault("late message", 10) { self.rng.u64(..30) } else { 0 };
            self.network.insert((self.now + delay, self.rng.u64(..)), message());
        }
    }

    fn hire(&mut self) {
        let (worker, slots, broken) = (self.rng.u64(..), self.rng.u32(1..4), self.fault("bad worker", 8));
        self.workers.insert(worker, Worker { slots, broken, ..Worker::default() });
        self.handle(Event::Join { worker, host: format!("host{}", worker % 3), slots });
    }

    fn order(&mut self, event: Event) {
        self.journal.push(event.clone());
        self.handle(event);
    }

    fn handle(&mut self, event: Event) {
        let effects = self.scheduler.handle(event);
        self.carry_out(effects);
    }

    fn carry_out(&mut self, effects: Vec<Effect>) {
        let mut settled = Vec::new();
        for effect in effects {
            match effect {
                Effect::Start { on, task, inputs } => self.send(|| Message::Start(on, task, inputs.clone())),
                Effect::Discard(holder) => self.send(|| Message::Discard(holder)),
                Effect::Dismiss(worker) => self.send(|| Message::Dismiss(worker)),
                Effect::Release(run, dataset) => {
                    for worker in self.workers.keys().copied().collect::<Vec<_>>() {
                        self.send(|| Message::Release(worker, run, dataset));
                    }
                }
                Effect::Won(task, winner) => {
                    let digest = self.receipts[&winner.attempt].wrote;
                    self.journal.push(Event::Restore { task, winner, digest });
                    let old = self.drivers[task.run as usize].receipts.insert((task.stage, task.task), winner.attempt);
                    self.fired
                        .extend(old.map(|old| if self.receipts[&old].wrote == digest { "rerun" } else { "change" }));
                }
                Effect::Settled { run, stages } => settled.push((run, stages)),
                Effect::Failed(task) => panic!("{task:?} failed, though a sound worker would have come"),
            }
        }
        settled.into_iter().for_each(|(run, stages)| self.drive(run, stages as usize));
    }

    fn drive(&mut self, run: RunId, settled: usize) {
        let driver = &mut self.drivers[run as usize];
        if driver.finished || settled < driver.submitted {
            return;
        }
        self.check(run);
        let driver = &mut self.drivers[run as usize];
        let Some(next) = driver.stages.get(settled).cloned() else {
            driver.finished = true;
            return self.order(Event::Close(run));
        };
        driver.submitted += 1;
        let is_read_later = |id: &DatasetId| driver.stages[settled + 1..].iter().any(|stage| stage.reads.contains(id));
        let done_with: Vec<_> = next.reads.iter().copied().filter(|id| !is_read_later(id)).collect();
        self.order(Event::Submit(run, next));
        done_with.into_iter().for_each(|dataset| self.order(Event::Release(run, dataset)));
    }

    /// Every task has one receipt, and it read exactly what the receipts before it wrote.
    fn check(&self, run: RunId) {
        let driver = &self.drivers[run as usize];
        let stages = || (0u32..).zip(&driver.stages[..driver.submitted]);
        let receipts = |(number, stage): (u32, &StageOrder)| {
            (0..stage.hosts.len() as u32).map(move |task| self.receipts[&driver.receipts[&(number, task)]])
        };
        for (number, stage) in stages() {
            let written = |id| stages().filter(move |(_, writer)| writer.writes.contains(id)).flat_map(receipts);
            let expected = hash(stage.reads.iter().flat_map(written).map(|receipt| receipt.wrote).collect::<Vec<_>>());
            assert!(receipts((number, stage)).all(|receipt| receipt.read == expected), "stage {number} of run {run}");
        }
    }

    fn deliver(&mut self, message: Message) {
        let slowness = if self.fault("slow task", 15) { 60 } else { self.rng.u64(..4) };
        let mut nobody = Worker::default();
        match message {
            Message::ToMaster(event) => self.handle(event),
            Message::Start(on, task, inputs) => {
                let rival =
                    self.workers.values().flat_map(|worker| worker.running.values()).any(|other| other.1 == task);
                self.fired.extend(rival.then_some("two attempts at once"));
                let worker = self.workers.get_mut(&on.worker).unwrap_or(&mut nobody);
                if worker.seen.insert(on.attempt) {
                    worker.running.insert(on.attempt, (self.now + slowness, task, inputs));
                }
            }
            Message::Discard(holder) => {
                let worker = self.workers.get_mut(&holder.worker).unwrap_or(&mut nobody);
                worker.running.remove(&holder.attempt);
                worker.held.retain(|held| held.2 != holder.attempt);
            }
            Message::Release(worker, run, dataset) => {
                self.workers
                    .get_mut(&worker)
                    .unwrap_or(&mut nobody)
                    .held
                    .retain(|held| (held.0, held.1) != (run, dataset));
            }
            Message::Dismiss(worker) => drop(self.workers.remove(&worker)),
        }
    }

    fn finish(&mut self, on: Holder, task: TaskId, inputs: &Inputs) -> Outcome {
        if self.workers[&on.worker].broken || self.fault("failed attempt", 40) {
            return Outcome::Failed { retry: true };
        }
        let driver = &self.drivers[task.run as usize];
        let stage = &driver.stages[task.stage as usize];
        let wanted = stage.reads.iter().zip(inputs.iter()).flat_map(|(id, all)| all.iter().map(move |one| (*id, *one)));
        let is_held = |&(dataset, from): &(DatasetId, Holder)| {
            self.workers
                .get(&from.worker)
                .is_some_and(|worker| worker.held.contains(&(task.run, dataset, from.attempt)))
        };
        let missing: Vec<_> = wanted.filter(|input| !is_held(input)).map(|(_, from)| from.attempt).collect();
        if !missing.is_empty() {
            return Outcome::InputLost(missing);
        }
        let read = hash(inputs.iter().flatten().map(|from| self.receipts[&from.attempt].wrote).collect::<Vec<_>>());
        let wrote = hash((task, read, driver.random.then_some(on.attempt)));
        self.receipts.insert(on.attempt, Receipt { read, wrote });
        let held = stage.writes.iter().map(|&dataset| (task.run, dataset, on.attempt));
        self.workers.get_mut(&on.worker).unwrap().held.extend(held);
        Outcome::Done { digest: wrote }
    }

    fn work(&mut self, id: WorkerId) {
        if self.fault("crash", 150) || (self.workers[&id].broken && self.now >= self.calm_from) {
            return drop(self.workers.remove(&id));
        }
        if self.fault("drain", 300) {
            self.send(|| Message::ToMaster(Event::Drain(id)));
        }
        let (now, freeze, damage) = (self.now, self.fault("freeze", 150), self.fault("damaged file", 100));
        let worker = self.workers.get_mut(&id).unwrap();
        worker.frozen_until += u64::from(freeze) * (now + 25).saturating_sub(worker.frozen_until);
        damage.then(|| worker.held.pop_first());
        if now < worker.frozen_until {
            return;
        }
        let attempts: Vec<_> = worker.running.keys().copied().collect();
        for (attempt, (_, task, inputs)) in worker.running.extract_if(.., |_, due| due.0 <= now).collect::<Vec<_>>() {
            let on = Holder { worker: id, attempt };
            let outcome = self.finish(on, task, &inputs);
            self.send(|| Message::ToMaster(Event::Computed(attempt)));
            self.send(|| Message::ToMaster(Event::Ended(on, outcome.clone())));
        }
        self.send(|| Message::ToMaster(Event::Heartbeat { worker: id, attempts: attempts.clone() }));
    }

    fn restart_master(&mut self) {
        self.scheduler = Scheduler::new(self.now << 32);
        self.scheduler.handle(Event::Tick(Duration::from_millis(self.now * STEP_MS)));
        for (worker, slots) in self.workers.iter().map(|(&id, worker)| (id, worker.slots)).collect::<Vec<_>>() {
            self.handle(Event::Join { worker, host: format!("host{}", worker % 3), slots });
        }
        self.replay();
    }

    /// Every driver opens a new session, and repeats its run so far.
    fn replay(&mut self) {
        let closes = (0..self.drivers.len() as u64).map(Event::Close);
        let effects = self.scheduler.handle_all(closes.chain(self.journal.iter().cloned()).collect::<Vec<_>>());
        self.carry_out(effects.into_iter().filter(|effect| !matches!(effect, Effect::Won(..))).collect());
    }

    fn run(mut self) -> BTreeSet<&'static str> {
        for run in 0..self.drivers.len() as u64 {
            self.order(Event::Open(run, POLICY));
            self.drive(run, 0);
        }
        while self.drivers.iter().any(|driver| !driver.finished) {
            self.now += 1;
            assert!(self.now < self.calm_from + 2000, "a run is stuck");
            if self.fault("master restart", 100) {
                self.restart_master();
            } else if self.fault("lost session", 100) {
                self.replay();
            }
            self.handle(Event::Tick(Duration::from_millis(self.now * STEP_MS)));
            if self.workers.len() < 3 || self.now.is_multiple_of(100) {
                self.hire();
            }
            self.workers.keys().copied().collect::<Vec<_>>().into_iter().for_each(|worker| self.work(worker));
            while let Some(due) = self.network.first_entry().filter(|entry| entry.key().0 <= self.now) {
                let message = due.remove();
                self.deliver(message);
            }
        }
        self.fired
    }
}

#[test]
fn every_run_ends_with_one_receipt_a_task_that_read_what_the_others_wrote() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let mut fired = BTreeSet::new();
    for seed in number("SEED").map_or(0..number("SCHEDULES").unwrap_or(5000), |seed| seed..seed + 1) {
        let outcome = std::panic::catch_unwind(|| World::new(seed).run());
        fired.extend(outcome.unwrap_or_else(|_| panic!("replay with SEED={seed}")));
    }
    assert!(number("SEED").is_some() || fired.len() == 15, "only these happened: {fired:?}");
}
