//! What a run did, for people and as JSON.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use mr_core::{Counter, Counters, Result};
use mr_proto::pb::State;
use serde_json::{Value, json};

/// The error of a run that was told to stop.
#[derive(Debug, thiserror::Error)]
#[error("the run was cancelled")]
pub struct Cancelled;

#[derive(Default)]
pub(crate) struct Summary {
    pub counters: Counters,
    pub notes: Vec<String>,
    /// Those that were published.
    pub outputs: Vec<String>,
    /// One whose commit began and did not end.
    pub half_changed: Option<String>,
    pub is_dry: bool,
    /// For stdout, with the exit status.
    pub answer: (String, u8),
}

pub(crate) fn state(outcome: &Result) -> State {
    match outcome {
        Ok(()) => State::Succeeded,
        Err(error) if error.is::<Cancelled>() => State::Killed,
        Err(_) => State::Failed,
    }
}

impl Summary {
    fn rows(&self) -> [u64; 4] {
        [Counter::ROWS_READ, Counter::ROWS_USED, Counter::ROWS_SKIPPED, Counter::ROWS_REJECTED]
            .map(|rows| self.counters.get(rows))
    }

    pub(super) fn text(&self, name: &str, elapsed: Duration, outcome: &Result) -> String {
        let mut lines = Vec::new();
        if let Err(error) = outcome {
            lines.extend(self.notes.iter().cloned());
            lines.push(format!("error: {error:#}"));
            lines.push(match (&self.half_changed, &self.outputs[..]) {
                (Some(output), _) => format!("Run the same command again to complete the change to {output}."),
                (None, []) => "Nothing was published.".into(),
                (None, outputs) => format!("Published before the failure: {}", outputs.join(", ")),
            });
            return lines.join("\n");
        }
        lines.push(match self.is_dry {
            true => format!("{name} was a dry run on a sample, and changed nothing"),
            false => format!("{name} finished in {:.3} s", elapsed.as_secs_f32()),
        });
        let [read, used, skipped, rejected] = self.rows().map(HumanCount);
        lines.push(format!("Rows: {read} read = {used} used + {skipped} skipped + {rejected} rejected"));
        for (group, totals) in
            self.counters.groups().filter(|(group, _)| !Counters::is_built_in(group) && !group.starts_with('_'))
        {
            let totals: Vec<_> = totals.iter().map(|(name, &total)| format!("{name} {}", HumanCount(total))).collect();
            lines.push(format!("{group}: {}", totals.join(", ")));
        }
        lines.extend(self.notes.iter().cloned());
        lines.extend(
            (rejected.0 > 0 && !self.outputs.is_empty())
                .then(|| "The rejected rows are in the output's _rejected/".into()),
        );
        let spilled = self.counters.get(Counter::BYTES_SPILLED);
        lines.extend((spilled > 0).then(|| format!("Spilled to scratch files: {}", HumanBytes(spilled))));
        let [files, bytes] = [Counter::FILES_WRITTEN, Counter::BYTES_WRITTEN].map(|written| self.counters.get(written));
        let size = format!(" ({} file{}, {})", HumanCount(files), if files == 1 { "" } else { "s" }, HumanBytes(bytes));
        let size = if files == 0 { "" } else { &size };
        lines.extend((!self.outputs.is_empty()).then(|| format!("Output: {}{size}", self.outputs.join(", "))));
        lines.join("\n  ")
    }

    pub(super) fn hadoop_counters(&self) -> String {
        let mut text = format!("Counters: {}", self.counters.groups().map(|(_, totals)| totals.len()).sum::<usize>());
        for (group, totals) in self.counters.groups() {
            text += &format!("\n\t{group}");
            text.extend(totals.iter().map(|(name, total)| format!("\n\t\t{name}={}", *total as i64)));
        }
        text
    }

    pub(super) fn json(&self, name: &str, id: Option<&str>, elapsed: Duration, outcome: &Result) -> Value {
        let [read, used, skipped, rejected] = self.rows();
        json!({
            "job": name,
            "id": id,
            "state": state(outcome).as_str_name(),
            "error": outcome.as_ref().err().map(|error| format!("{error:#}")),
            "seconds": elapsed.as_millis() as f64 / 1000.0,
            "rows": {"read": read, "used": used, "skipped": skipped, "rejected": rejected},
            "outputs": self.outputs,
            "notes": self.notes,
            "answer": self.answer.0,
            "counters": self.counters,
        })
    }
}
