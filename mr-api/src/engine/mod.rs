//! Where a driver's stages run.

mod local;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use local::Local;
use mr_core::task::{Report, StageSpec, TaskInput};
use mr_core::{DatasetId, Result};

/// How long the driver goes without a word, at most.
const PULSE: Duration = Duration::from_millis(100);

/// A scheduler with workers. Stages are numbered in the order of their submission.
pub(crate) trait Engine {
    /// The run's name in logs.
    fn id(&self) -> &str;

    fn submit(&mut self, stage: Arc<StageSpec>, tasks: Vec<TaskInput>) -> Result;

    /// Frees a dataset once the stages submitted so far are done with it.
    fn release(&mut self, dataset: DatasetId) -> Result;

    /// Waits for something to happen, but not for long.
    fn next(&mut self) -> Result<Update>;

    /// Stops every attempt, and gives them a moment to leave their files alone.
    fn stop(&mut self);
}

pub(crate) enum Update {
    /// This receipt counts for its task, in place of any earlier one.
    Won { stage: u32, task: u32, attempt: u64, report: Report },
    /// This many stages have all their receipts.
    Settled(u32),
    /// A task cannot be done.
    Failed { stage: u32, task: u32, host: String, message: String },
    /// The stage of each running attempt, and how far it is.
    Progress(Vec<(u32, f32)>),
}
