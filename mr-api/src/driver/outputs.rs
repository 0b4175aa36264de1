//! The output folders of a run, from the check that they can be written to their publication.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use mr_core::Result;
use mr_core::output::{LOCK_TIMEOUT, Mode, Staging};
use mr_core::storage::{Location, Storage};
use mr_core::task::{Environment, FileDestination};

use crate::report::{Reporter, Summary};

/// The files of an attempt that counts, and the staging folder that it wrote them under.
pub(super) type Files = (Location, u64, Vec<String>);

pub(super) struct Outputs {
    environment: Arc<Environment>,
    /// Of those that the driver does not name.
    mode: Mode,
    staged: Vec<Staging>,
    /// Those that a dry run would write, and whether each exists.
    planned: Option<Vec<(Location, bool)>>,
}

impl Outputs {
    pub fn new(environment: Arc<Environment>, overwrite: bool, is_dry: bool) -> Outputs {
        let mode = if overwrite { Mode::Overwrite } else { Mode::Create };
        Outputs { environment, mode, staged: Vec::new(), planned: is_dry.then(Vec::new) }
    }

    pub fn overwrites(&self) -> bool {
        self.mode == Mode::Overwrite
    }

    /// Locks the output `path`, unless the run has it already, is dry, or finds that a dead one did what it `intends`.
    pub fn claim(
        &mut self,
        path: &str,
        intends: Option<(Mode, String)>,
        reporter: &mut Reporter,
        summary: &mut Summary,
    ) -> Result<Option<&mut Staging>> {
        let (Environment { storage, config, .. }, (mode, intent)) =
            (&*self.environment, intends.unwrap_or((self.mode, String::new())));
        let target = storage.resolve(&storage.locate(path)?)?;
        if let Some(planned) = &mut self.planned {
            if planned.iter().all(|(known, _)| *known != target) {
                planned.push((target.clone(), rehearse(&target, mode, storage, summary)?));
            }
            return Ok(None);
        }
        if let Some(known) = self.staged.iter().position(|staging| staging.target == target) {
            return Ok(Some(&mut self.staged[known]));
        }
        if Staging::is_in_use(storage, &target)? {
            if target.local_path().is_none() {
                reporter.waiting(format!(
                    "another run has locked {target}; if it is dead, the lock expires after {}",
                    LOCK_TIMEOUT.0
                ));
            }
            let completed = Staging::recover(storage, config, &target)?;
            summary.notes.extend(
                completed.first().map(|_| format!("Completed the change that an earlier run began in {target}")),
            );
            if !intent.is_empty() && completed.contains(&intent) {
                return Ok(None);
            }
        }
        let staging = self.staged.push_mut(Staging::begin(storage, config, target, mode)?);
        staging.intent = intent;
        Ok(Some(staging))
    }

    pub fn destination(staging: Option<&mut Staging>) -> FileDestination {
        staging.map_or(FileDestination::Dropped, |staging| FileDestination::Staged {
            root: staging.root().clone(),
            extends: (staging.has_old && staging.mode == Mode::AppendFiles).then(|| staging.target.clone()),
        })
    }

    /// Fails if an old output that is to change holds one of `inputs`.
    pub fn check_inputs(&self, inputs: &[(Location, u64)]) -> Result {
        let staged = self.staged.iter().map(|staging| (&staging.target, staging.has_old));
        let all = staged.chain(self.planned.iter().flatten().map(|(target, has_old)| (target, *has_old)));
        all.filter(|(_, has_old)| *has_old)
            .try_for_each(|(target, _)| Staging::check_inputs(&self.environment.storage, target, inputs))
    }

    /// Publishes every output, once all of them are complete, and names them in `summary`.
    pub fn publish(&mut self, files: Vec<Files>, summary: &mut Summary) -> Result {
        let storage = &*self.environment.storage;
        for (root, attempt, files) in files {
            if let Some(staging) = self.staged.iter_mut().find(|staging| *staging.root() == root) {
                staging.accept(attempt, files);
            }
        }
        self.staged.iter_mut().try_for_each(|staging| staging.gather(storage))?;
        for (index, staging) in self.staged.iter().enumerate() {
            match staging.publish(storage) {
                Ok(()) => summary.outputs.push(staging.target.to_string()),
                Err(error) if staging.is_needed(storage) => {
                    summary.half_changed = Some(self.staged.remove(index).target.to_string());
                    return Err(error).context("the commit was cut short");
                }
                Err(error) => return Err(error),
            }
        }
        // The output stands, whatever becomes of its staging folder: `clean_up` tries again and says so.
        self.staged.retain(|staging| staging.clean_up(storage).is_err());
        Ok(())
    }

    pub fn clean_up(&mut self) -> Result {
        let storage = &*self.environment.storage;
        if !self.staged.is_empty() {
            storage.settle(Duration::from_secs(5));
        }
        self.staged.drain(..).map(|staging| staging.clean_up(storage)).fold(Ok(()), Result::and)
    }
}

/// Says what a dry run would do to `target`, and returns whether that exists.
fn rehearse(target: &Location, mode: Mode, storage: &Storage, summary: &mut Summary) -> Result<bool> {
    let is_in_use = Staging::is_in_use(storage, target)?;
    summary.notes.extend(is_in_use.then(|| format!("Another run is writing {target}, or died while it did")));
    let has_old = mode
        .check(storage, target)
        .or_else(|error| if is_in_use && mode != Mode::Create { Ok(true) } else { Err(error) })?;
    let verb = match (has_old, mode) {
        (false, _) => "create",
        (true, Mode::Overwrite) => "replace",
        (true, _) => "update",
    };
    summary.notes.push(format!("Would {verb} {target}"));
    Ok(has_old)
}
