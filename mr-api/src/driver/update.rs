//! What a driver needs to change an output night after night, instead of writing a new one.

use mr_core::Result;
use mr_core::output::{Mode, Staging};

use super::Run;

impl Run<'_> {
    /// Locks `output`, and says what this run's jobs do to the files in it. Each file changes atomically, `_SUCCESS` is
    /// absent meanwhile, and the next run completes a change that a crash cut short.
    ///
    /// `intent` stands for the work that is asked, or is empty if doing that twice does no harm. If the crashed run had the same, this returns `true`: the
    /// output has that change now, and the driver should run no job on it.
    pub fn update(&mut self, output: &str, mode: Mode, intent: String) -> Result<bool> {
        Ok(self.claim(output, Some((mode, intent)))?.is_none() && !self.is_dry())
    }

    /// Publishes `bytes` with `output`, as `_mr/NAME`: bookkeeping for later runs.
    pub fn keep(&mut self, output: &str, name: &str, bytes: &[u8]) -> Result {
        let storage = self.environment.storage.clone();
        self.claim(output, None)?.map_or(Ok(()), |staging| staging.keep(&storage, name, bytes))
    }

    /// Publishes outputs that are not files, such as tables, by calling `commit`. If that fails, the summary says that
    /// the change may have been made.
    pub fn commit(&mut self, outputs: Vec<String>, commit: impl FnOnce() -> Result) -> Result {
        self.check_cancelled()?;
        commit().inspect_err(|_| self.summary.half_changed = Some(outputs.join(" and ")))?;
        self.summary.outputs.extend(outputs);
        Ok(())
    }

    /// Tells the user why nothing is happening, sleeps a moment, and fails if the run was cancelled.
    pub fn wait(&mut self, reason: String) -> Result {
        self.reporter.waiting(reason);
        std::thread::sleep(std::time::Duration::from_millis(50));
        self.check_cancelled()
    }

    /// Whether the user gave `--overwrite`.
    pub fn overwrites(&self) -> bool {
        self.outputs.overwrites()
    }

    pub(super) fn claim(&mut self, output: &str, intends: Option<(Mode, String)>) -> Result<Option<&mut Staging>> {
        self.outputs.claim(output, intends, self.reporter, self.summary)
    }
}
