//! Local mode: the scheduler on the driver's thread, this process as its worker, and blocks handed over in memory.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::atomic::AtomicCell;
use crossbeam::channel::{Receiver, Sender, unbounded};
use mr_core::shuffle::Block;
use mr_core::task::{Environment, Monitor, StageSpec, TaskInput, TaskSpec};
use mr_core::{DatasetId, Result, in_parallel};
use mr_master::scheduler::{AttemptId, Effect, Event, Holder, Inputs, Outcome, Policy, Scheduler, StageOrder, TaskId};
use mr_proto::pb;
use mr_worker::{Catalog, News, Work};

use super::{Engine, PULSE, Update};

/// How long cancelled attempts get to stop. One that is stuck in user code ends with the process.
const GRACE: Duration = Duration::from_secs(5);

/// Freeing this many is worth a thread.
const FREED_BUCKETS: u32 = 32;

type Channel<T> = (Sender<T>, Receiver<T>);

pub(crate) struct Local {
    id: String,
    host: String,
    threads: usize,
    scheduler: Scheduler,
    catalog: Catalog,
    environment: Arc<Environment>,
    /// Each stage, and the input of its tasks that are not done.
    stages: Vec<(Arc<StageSpec>, BTreeMap<u32, TaskInput>)>,
    /// Each with the first of its buckets that is still there.
    released: BTreeMap<DatasetId, u32>,
    running: BTreeMap<AttemptId, (TaskId, Arc<Monitor>, Instant)>,
    blocks: BTreeMap<(DatasetId, AttemptId), Vec<Arc<Block>>>,
    news: Channel<(AttemptId, News)>,
    updates: VecDeque<Update>,
    next_pulse: Instant,
}

impl Local {
    pub fn new(environment: Arc<Environment>, threads: usize, catalog: &Catalog) -> Local {
        let mut scheduler = Scheduler::new(0);
        scheduler.handle(Event::Join { worker: 0, host: String::new(), slots: threads as u32 });
        scheduler.handle(Event::Open(0, Policy { max_attempts: 4, speculate: false }));
        Local {
            id: format!("job_local{}_0001", std::process::id()),
            host: whoami::hostname().unwrap_or("this machine".into()),
            threads,
            scheduler,
            catalog: catalog.clone(),
            environment,
            stages: Vec::new(),
            released: BTreeMap::new(),
            running: BTreeMap::new(),
            blocks: BTreeMap::new(),
            news: unbounded(),
            updates: VecDeque::new(),
            next_pulse: Instant::now() + PULSE,
        }
    }

    /// Passes `event` to the scheduler. `verdict` is what to tell the driver if it decides a task.
    fn handle(&mut self, event: Event, mut verdict: Option<Update>) {
        for effect in self.scheduler.handle(event) {
            match effect {
                Effect::Start { on, task, inputs } => self.start(on.attempt, task, &inputs),
                Effect::Discard(Holder { attempt, .. }) => {
                    self.running.get(&attempt).inspect(|(_, monitor, _)| monitor.cancel());
                }
                Effect::Release(_, dataset) => {
                    // Giving pages back takes a few per cent of a job's time, too much for one thread of many.
                    let freed = self
                        .blocks
                        .extract_if(.., |(held, _), _| held.0 == dataset)
                        .map(|(_, blocks)| AtomicCell::new(blocks));
                    let _ = in_parallel(&Vec::from_iter(freed), self.threads, |blocks| Ok(blocks.take().len()));
                }
                Effect::Won(..) | Effect::Failed(_) => self.updates.extend(verdict.take()),
                Effect::Settled { stages, .. } => self.updates.push_back(Update::Settled(stages)),
                Effect::Dismiss(_) => unreachable!("no time passes here"),
            }
        }
    }

    fn start(&mut self, attempt: AttemptId, task: TaskId, inputs: &Inputs) {
        let (stage, tasks) = &self.stages[task.stage as usize];
        let mut blocks = Vec::new();
        for (&dataset, holders) in stage.inputs.iter().zip(inputs.iter()) {
            blocks.extend(holders.iter().flat_map(|holder| &self.blocks[&(dataset, holder.attempt)]).cloned());
        }
        let (monitor, news) = (Arc::<Monitor>::default(), self.news.0.clone());
        self.running.insert(attempt, (task, monitor.clone(), Instant::now()));
        let work = Work {
            spec: TaskSpec { stage: stage.clone(), index: task.task, attempt, input: tasks[&task.task].clone() },
            environment: self.environment.clone(),
            monitor,
            input: Box::new(|| Ok(blocks)),
            tell: Box::new(move |what| drop(news.send((attempt, what)))),
        };
        if let Err(error) = work.start(&self.catalog) {
            let _ = self.news.0.send((attempt, News::Ended(Err(error.into()))));
        }
    }

    fn describe(&self, attempt: AttemptId) -> Option<pb::Running> {
        let (TaskId { stage, task, .. }, monitor, started) = self.running.get(&attempt)?;
        let (host, took_ms) = (self.host.clone(), started.elapsed().as_millis() as u64);
        Some(pb::Running { attempt, stage: *stage, task: *task, progress: monitor.progress(), beats: 0, host, took_ms })
    }

    fn hear(&mut self, attempt: AttemptId, news: News) {
        let News::Ended(result) = news else { return self.handle(Event::Computed(attempt), None) };
        let ended = self.describe(attempt).filter(|_| self.scheduler.task_of(attempt).is_some());
        self.running.remove(&attempt);
        let Some(ended @ pb::Running { stage, task, took_ms, .. }) = ended else { return };
        let (outcome, verdict) = match result {
            Ok(output) => {
                for (dataset, blocks) in output.blocks {
                    self.blocks.insert((dataset, attempt), blocks.into_iter().map(Arc::new).collect());
                }
                self.stages[stage as usize].1.remove(&task);
                (Outcome::Done { digest: 0 }, Update::Won(ended, output.report))
            }
            Err(failure) => (
                Outcome::Failed { retry: failure.transient },
                Update::Failed(pb::Failure {
                    stage,
                    task,
                    attempt,
                    host: ended.host,
                    took_ms,
                    message: failure.message,
                    log: String::new(),
                    last: true,
                }),
            ),
        };
        self.handle(Event::Ended(Holder { worker: 0, attempt }, outcome), Some(verdict));
        self.stages[stage as usize].0.clone().inputs.iter().for_each(|&dataset| self.trim(dataset));
    }

    /// Frees the buckets of a released dataset that all its readers have passed. Nothing is lost here, so no task that
    /// is done runs again.
    fn trim(&mut self, dataset: DatasetId) {
        let readers = self.stages.iter().filter(|(stage, _)| stage.inputs.contains(&dataset));
        let first_needed = readers.filter_map(|(_, tasks)| match tasks.first_key_value()? {
            (_, TaskInput::Buckets { buckets, .. }) => Some(buckets.start),
            _ => None,
        });
        if let Some((bucket, first)) = first_needed.min().zip(self.released.get_mut(&dataset))
            && bucket > *first
        {
            let threads = (bucket - std::mem::replace(first, bucket)).div_ceil(FREED_BUCKETS) as usize;
            let blocks = self.blocks.range((dataset, 0)..=(dataset, AttemptId::MAX)).flat_map(|(_, blocks)| blocks);
            // A block that cannot be read fails the task that needs it.
            let _ = in_parallel(&Vec::from_iter(blocks), threads.min(self.threads), |block| block.free_before(bucket));
        }
    }
}

impl Engine for Local {
    fn id(&self) -> &str {
        &self.id
    }

    fn submit(&mut self, stage: Arc<StageSpec>, tasks: Vec<TaskInput>, _: Vec<Vec<String>>) -> Result {
        let reads = stage.inputs.iter().map(|id| id.0).collect();
        let order = StageOrder {
            reads,
            writes: stage.kept().map(|id| id.0).collect(),
            hosts: vec![Vec::new(); tasks.len()],
            width: stage.width,
        };
        self.stages.push((stage, (0..).zip(tasks).collect()));
        self.handle(Event::Submit(0, order), None);
        Ok(())
    }

    fn release(&mut self, dataset: DatasetId) {
        self.released.insert(dataset, 0);
        self.handle(Event::Release(0, dataset.0), None);
    }

    fn next(&mut self) -> Result<Update> {
        loop {
            if let Some(update) = self.updates.pop_front() {
                return Ok(update);
            }
            let Ok((attempt, news)) = self.news.1.recv_deadline(self.next_pulse) else {
                self.next_pulse = Instant::now() + PULSE;
                return Ok(Update::Progress(
                    self.running.keys().filter_map(|&attempt| self.describe(attempt)).collect(),
                ));
            };
            self.hear(attempt, news);
        }
    }

    fn halt(&mut self) {
        self.handle(Event::Close(0), None);
    }

    fn stop(&mut self, _: pb::Ending) {
        self.halt();
        let deadline = Instant::now() + GRACE;
        while !self.running.is_empty()
            && let Ok((attempt, news)) = self.news.1.recv_deadline(deadline)
        {
            self.hear(attempt, news);
        }
    }
}
