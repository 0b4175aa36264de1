//! The account that a source keeps of its rows: read = used + skipped + rejected.

use super::reject::Place;
use super::{BadRow, Reject, RejectLimit};
use crate::{Counter, Result, Task};

/// How many of a task's rows went each way. A source that keeps one lets mappers return a [`BadRow`].
#[derive(Default)]
pub struct Ledger {
    pub(super) used: u64,
    pub(super) skipped: u64,
    rejected: u64,
    /// The job is bound to fail, and has enough to show.
    pub(super) hopeless: bool,
}

impl Ledger {
    /// That of a source whose `rows` can be neither skipped nor rejected.
    pub fn all_used(rows: u64) -> Ledger {
        Ledger { used: rows, ..Ledger::default() }
    }

    /// Enters the `outcome` of mapping a `row` of `origin`, such as a table. Returns whether to read on.
    #[inline]
    pub fn enter(&mut self, outcome: Result, origin: &str, row: &[u8], task: &mut Task) -> Result<bool> {
        match outcome {
            Ok(()) => self.used += 1,
            Err(error) => {
                let place = Place::Row(origin.into(), task.index(), self.used + self.rejected + 1);
                self.reject(error.downcast()?, place, row, task)?;
            }
        }
        Ok(!self.hopeless)
    }

    /// Adds the totals to the task's counters.
    pub fn close(self, task: &mut Task) {
        task.count(Counter::ROWS_READ, self.used + self.skipped + self.rejected);
        task.count(Counter::ROWS_USED, self.used);
        task.count(Counter::ROWS_SKIPPED, self.skipped);
        task.count(Counter::ROWS_REJECTED, self.rejected);
    }

    #[cold]
    pub(super) fn reject(&mut self, fault: BadRow, place: Place, row: &[u8], task: &mut Task) -> Result {
        self.rejected += 1;
        let too_many = RejectLimit::of(task.config())?.is_exceeded(self.rejected, None);
        if !too_many {
            anyhow::ensure!(
                task.files().has_folder(),
                "{fault}; the stage has no output folder to set bad rows aside in"
            );
            let [origin, position] = place.in_short();
            let [origin, reason] = [origin, fault.to_string()].map(|text| text.replace(['\t', '\n'], " "));
            task.side(crate::output::REJECTED)?.write([
                format!("{origin}\t{position}\t{reason}\t").as_bytes(),
                row,
                b"\n",
            ])?;
        }
        if task.rejects.len() < Reject::SHOWN {
            task.rejects.push(Reject::new(place, fault, row));
        }
        self.hopeless = too_many && task.rejects.len() == Reject::SHOWN;
        Ok(())
    }
}
