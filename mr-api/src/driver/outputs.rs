//! The output folders of a run, from the check that they can be written to their publication.

use std::sync::Arc;
use std::time::Duration;

use mr_core::Result;
use mr_core::output::Staging;
use mr_core::storage::{Location, Storage};

/// The files of an attempt that counts, and the staging folder that it wrote them under.
pub(super) type Files = (Location, u64, Vec<String>);

pub(super) struct Outputs {
    storage: Arc<Storage>,
    staged: Vec<Staging>,
}

impl Outputs {
    pub fn new(storage: Arc<Storage>) -> Outputs {
        Outputs { storage, staged: Vec::new() }
    }

    /// The folder under which attempts write for the output `path`.
    pub fn stage(&mut self, path: &str) -> Result<Location> {
        let target = self.storage.locate(path)?;
        let staging = match self.staged.iter().position(|staging| *staging.target() == target) {
            Some(known) => &self.staged[known],
            None => self.staged.push_mut(Staging::begin(&self.storage, target)?),
        };
        Ok(staging.root().clone())
    }

    /// Publishes every output, once all of them are complete, and adds them to `published`.
    pub fn publish(&mut self, files: Vec<Files>, published: &mut Vec<String>) -> Result {
        for (root, attempt, files) in files {
            if let Some(staging) = self.staged.iter_mut().find(|staging| *staging.root() == root) {
                staging.accept(attempt, files);
            }
        }
        self.staged.iter().try_for_each(|staging| staging.gather(&self.storage))?;
        for staging in &self.staged {
            staging.publish(&self.storage)?;
            published.push(staging.target().to_string());
        }
        // The output stands, whatever becomes of its staging folder: `clean_up` tries again and says so.
        self.staged.retain(|staging| staging.clean_up(&self.storage).is_err());
        Ok(())
    }

    pub fn clean_up(&mut self) -> Result {
        if !self.staged.is_empty() {
            self.storage.settle(Duration::from_secs(5));
        }
        self.staged.drain(..).map(|staging| staging.clean_up(&self.storage)).fold(Ok(()), Result::and)
    }
}
