//! What goes into the scheduler, and what comes out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// One life of a worker process.
pub type WorkerId = u64;
/// One driver's run.
pub type RunId = u64;
/// One attempt at a task, unique over all runs.
pub type AttemptId = u64;
/// A dataset within its run.
pub type DatasetId = u64;

/// A task. Stages are numbered in the order of their submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct TaskId {
    pub run: RunId,
    pub stage: u32,
    pub task: u32,
}

/// An attempt, and the worker that runs it or has its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Holder {
    pub worker: WorkerId,
    pub attempt: AttemptId,
}

/// For each dataset that a stage reads, the attempts that wrote it, in input order. The stage's tasks share one copy.
pub type Inputs = Arc<Vec<Vec<Holder>>>;

/// How a run deals with failing and slow tasks.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How many attempts at one task may fail before the run does.
    pub max_attempts: u32,
    /// Whether a slow task gets a second attempt beside the first.
    pub speculate: bool,
}

/// A stage, as far as scheduling goes. It comes after every stage that writes what it reads.
#[derive(Clone, Debug, Default)]
pub struct StageOrder {
    /// The datasets that each task reads a part of.
    pub reads: Vec<DatasetId>,
    /// The datasets that each task adds to.
    pub writes: Vec<DatasetId>,
    /// For each task, the hosts on which its input lies, if any.
    pub hosts: Vec<Vec<String>>,
    /// How many of its attempts may run at once, or 0 for any number.
    pub width: u32,
}

/// The work that could be going on, for whoever can get more workers.
#[derive(Default)]
pub struct Demand {
    /// How many tasks are running, or wait for nothing but a slot.
    pub tasks: usize,
    /// How many of the latter have their input on each host.
    pub near: BTreeMap<String, usize>,
}

/// How an attempt ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// Its files are durable, and its worker has what it wrote to datasets.
    Done {
        /// Equal for two attempts only if they wrote the same records.
        digest: u64,
    },
    /// It failed.
    Failed {
        /// Whether another attempt might succeed.
        retry: bool,
    },
    /// It could not get the output of these attempts.
    InputLost(Vec<AttemptId>),
}

/// Something that happened. What workers say may be lost, late or repeated.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Event {
    /// A worker offers its slots. One that is still known keeps the output that it holds.
    Join { worker: WorkerId, host: String, slots: u32 },
    /// A worker is alive, and has these attempts running or not yet reported.
    Heartbeat { worker: WorkerId, attempts: Vec<AttemptId> },
    /// A worker wants no more tasks.
    Drain(WorkerId),
    /// A worker is gone, with all that it held.
    Leave(WorkerId),
    /// A driver begins, or begins to replay its run.
    Open(RunId, Policy),
    /// A driver adds a stage.
    Submit(RunId, StageOrder),
    /// A driver will add no more stages that read a dataset.
    Release(RunId, DatasetId),
    /// A run is over, finished or not.
    Close(RunId),
    /// An attempt needs its slot no longer, though its files may still be closing.
    Computed(AttemptId),
    /// An attempt is over.
    Ended(Holder, Outcome),
    /// An earlier scheduler gave this task to this attempt.
    Restore { task: TaskId, winner: Holder, digest: u64 },
    /// The time, from any fixed start. Without it nothing ever times out or counts as slow.
    Tick(Duration),
}

/// Something to do, or to tell a driver.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Effect {
    /// Start an attempt.
    Start { on: Holder, task: TaskId, inputs: Inputs },
    /// Stop an attempt if it is running, and drop its output.
    Discard(Holder),
    /// Drop a dataset on every worker.
    Release(RunId, DatasetId),
    /// This attempt's receipt is the one that counts for its task, in place of any earlier one.
    Won(TaskId, Holder),
    /// Every task of the run's first `stages` stages has a receipt that stands.
    Settled { run: RunId, stages: u32 },
    /// The attempt that just ended was its task's last chance. The run is closed.
    Failed(TaskId),
    /// The worker is forgotten: it was silent for too long, or it has drained.
    Dismiss(WorkerId),
}
