//! What the driver tells a task, and what the task answers. All of it is plain data.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::input::Reject;
use crate::shuffle::{Layout, Order, Sample};
use crate::storage::Location;
use crate::{Counters, DatasetId};

/// One job of a run.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobSpec {
    /// Its [`Job::NAME`](crate::Job::NAME).
    pub name: String,
    /// The serialised job.
    pub parameters: Vec<u8>,
    /// How many jobs came before it in the run.
    pub serial: u32,
    /// What the user gave as `--reducers`.
    pub reducers: Option<u32>,
}

/// What the tasks of one stage have in common.
#[derive(Debug, Serialize, Deserialize)]
pub struct StageSpec {
    /// Its job.
    pub job: Arc<JobSpec>,
    /// Its place in the job's plan.
    pub index: usize,
    /// The datasets that it reads.
    pub inputs: Vec<DatasetId>,
    /// The datasets that it writes.
    pub outputs: Vec<(DatasetId, Destination)>,
    /// Where its attempts write their files.
    pub files: FileDestination,
    /// How many of its attempts may run at once, or 0 for any number.
    pub width: u32,
}

impl StageSpec {
    /// Whether it only samples, and nothing that it does counts.
    pub fn is_trial(&self) -> bool {
        matches!(self.files, FileDestination::Nowhere)
    }

    /// The datasets whose records it keeps.
    pub fn kept(&self) -> impl Iterator<Item = DatasetId> {
        self.outputs.iter().filter(|(_, to)| matches!(to, Destination::Blocks(_))).map(|(dataset, _)| *dataset)
    }
}

/// What becomes of the records that a stage writes to a dataset.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Destination {
    /// They are kept, in this layout.
    Blocks(Arc<Layout>),
    /// This is a trial run, which fills this sample with their groups.
    Sample(Sample),
    /// This is a trial run for another dataset.
    Nowhere,
}

/// What becomes of the files that a stage writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileDestination {
    /// They are published with the run.
    Staged {
        /// Each attempt writes in a folder of its own under this one.
        root: Location,
        /// An old output, with whose files those of the same paths start.
        extends: Option<Location>,
    },
    /// They are not wanted.
    Dropped,
    /// This is a trial run, and they are dropped.
    Nowhere,
    /// The stage has no output folder, so writing one is an error.
    Unnamed,
}

/// One attempt at one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskSpec {
    /// Its stage.
    pub stage: Arc<StageSpec>,
    /// Its number in the stage, which is also the number of its part files.
    pub index: u32,
    /// Unique in the run.
    pub attempt: u64,
    /// What it reads.
    pub input: TaskInput,
}

/// What one task reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TaskInput {
    /// A serialised split of the stage's source.
    Split(Vec<u8>),
    /// Some buckets of the stage's inputs.
    Buckets {
        /// How their groups are spread.
        order: Order,
        /// The buckets.
        buckets: Range<u32>,
    },
}

/// The receipt of an attempt that finished.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// What it counted.
    pub counters: Counters,
    /// How many records it wrote to each dataset.
    pub sent: Vec<(DatasetId, u64)>,
    /// On a cluster, equal for two attempts only if they wrote the same records.
    pub digest: u64,
    /// The files in its folder.
    pub files: Vec<String>,
    /// Its first few bad rows.
    pub rejects: Vec<Reject>,
    /// What it has to say in the summary.
    pub notes: Vec<String>,
    /// What it has to say to the driver, serialised.
    pub told: Vec<Vec<u8>>,
    /// How many records a reducer's largest group had, and its key if that is text.
    pub largest_group: (u64, Option<String>),
    /// What a trial run found.
    pub sample: Option<Sample>,
}

/// Why an attempt did not finish.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    /// The chain of causes.
    pub message: String,
    /// Whether another attempt might succeed: the network failed, and not the code or the data.
    pub transient: bool,
    /// The attempts whose output it could not get, if that is why.
    pub lost: Vec<u64>,
}

/// The error of a reducer that cannot get the output of some attempts.
#[derive(Debug, thiserror::Error)]
#[error("cannot get its input: {cause}")]
#[allow(missing_docs)]
pub struct Lost {
    pub attempts: Vec<u64>,
    pub cause: String,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Failure {
        let message =
            Some(format!("{error:#}")).filter(|text| !text.is_empty()).unwrap_or("an error without words".into());
        let transient = crate::storage::is_transient(&error);
        Failure { message, transient, lost: error.downcast().map_or(Vec::new(), |lost: Lost| lost.attempts) }
    }
}
