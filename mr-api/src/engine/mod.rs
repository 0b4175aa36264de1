//! Where a driver's stages run.

mod cluster;
mod home;
mod local;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use cluster::Cluster;
pub(crate) use home::Home;
pub(crate) use local::Local;
use mr_core::task::{Report, StageSpec, TaskInput};
use mr_core::{DatasetId, Result};
use mr_proto::pb;

/// How long the driver goes without a word, at most.
const PULSE: Duration = Duration::from_millis(100);

/// A scheduler with workers. Stages are numbered in the order of their submission.
pub(crate) trait Engine {
    /// The run's name in logs.
    fn id(&self) -> &str;

    /// Whether tasks run on other machines.
    fn is_remote(&self) -> bool {
        false
    }

    /// Fails if a worker does not see these local paths as the driver does.
    fn check_shared(&mut self, _paths: pb::Paths) -> Result {
        Ok(())
    }

    /// Gives the tasks of later stages a Hadoop token file, and the run's secrets.
    fn delegate(&mut self, _tokens: Vec<u8>, _secrets: Vec<u8>) {}

    /// Adds a stage. `hosts` has those near each task's input, or is empty.
    fn submit(&mut self, stage: Arc<StageSpec>, tasks: Vec<TaskInput>, hosts: Vec<Vec<String>>) -> Result;

    /// Frees a dataset once the stages submitted so far are done with it.
    fn release(&mut self, dataset: DatasetId);

    /// Waits for something to happen, but not for long.
    fn next(&mut self) -> Result<Update>;

    /// Tells whoever watches the cluster how far the run is.
    fn show(&mut self, _status: pb::Status) {}

    /// Tells every attempt to stop, and starts no more.
    fn halt(&mut self);

    /// Stops every attempt, and gives them a moment to leave their files alone.
    fn stop(&mut self, ending: pb::Ending);
}

#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub(crate) enum Update {
    /// This receipt counts for its task, in place of any earlier one.
    Won(pb::Running, Report),
    /// This many stages have all their receipts.
    Settled(u32),
    /// An attempt failed, and perhaps the run with it.
    Failed(pb::Failure),
    /// Something that the user may want to know.
    News(String),
    /// Nothing is happening, for this reason if there is one.
    Waiting(String),
    /// The attempts that are running.
    Progress(Vec<pb::Running>),
}
