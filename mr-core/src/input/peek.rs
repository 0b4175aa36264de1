//! Reading a source in the driver, without a job.

use super::{MAX_REJECTS, Planner};
use crate::storage::Storage;
use crate::task::{Environment, Stopped, TaskInput};
use crate::types::Ref;
use crate::{Config, Result, Source, Splits, Task};

/// Passes the rows of `source` to `each`, in order, until that returns `false`. Bad rows are passed over.
pub fn peek<S: Source>(
    environment: &Environment,
    source: &S,
    mut each: impl FnMut(Ref<'_, S::Row>) -> Result<bool>,
) -> Result {
    let mut config = Config::clone(&environment.config);
    config.set(MAX_REJECTS, u64::MAX);
    // One split for each file saves the search for row starts between quotes.
    config.set(crate::config::MAX_SPLIT, 0);
    let splits = splits_alone(source, &environment.storage, &config)?;

    let mut task = Task::alone(
        Environment { config: config.into(), ..environment.clone() },
        TaskInput::Split(Vec::new()),
        Vec::new(),
    )?;
    let mut read =
        |split| source.read(split, &mut task, |row, _| if each(row)? { Ok(()) } else { Err(Stopped.into()) });
    splits
        .all
        .into_iter()
        .try_for_each(&mut read)
        .or_else(|error| if error.is::<Stopped>() { Ok(()) } else { Err(error) })
}

/// Cuts up a source that belongs to no job.
pub(crate) fn splits_alone<S: Source>(source: &S, storage: &Storage, config: &Config) -> Result<Splits<S::Split>> {
    let (notes, inputs) = (&mut Vec::new(), &mut Vec::new());
    source.splits(&mut Planner { storage, config, notes, threads: 1, is_remote: false, is_dry: false, inputs })
}
