//! Every run and worker at a glance.

use maud::{Markup, html};
use mr_proto::pb::{RunInfo, State};

use super::words::moment;
use super::{Site, bytes, elapsed, frame, progress, state};
use crate::service::{FINISHED_RUNS, Health, WorkerInfo};

/// `runs` has the newest first, and `shown` of those that are over.
pub fn overview(runs: &[RunInfo], shown: usize, workers: &[WorkerInfo], site: Site) -> Markup {
    let (running, over): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.state() == State::Running);
    let present = || workers.iter().filter(|worker| worker.health != Health::Gone);
    let [busy, slots]: [u32; 2] =
        [present().map(|worker| worker.busy).sum(), present().map(|worker| worker.slots).sum()];
    let body = html! {
        h1 { "Overview" }
        dl .tiles {
            div { dt { "Running" } dd { (running.len()) } }
            div { dt { "Workers" } dd { (present().count()) } }
            div { dt { "Busy slots" } dd { (busy) " of " (slots) } }
            div { dt { "Memory" } dd { (bytes(present().map(|worker| worker.memory).sum())) } }
        }
        section #jobs {
            h2 { "Jobs" }
            @if runs.is_empty() { p .quiet { "None yet. Start one with " code { "mr run JOB --master @DIR/join" } "." } }
            @else {
                table .cards {
                    thead { tr { th { "Job" } th { "State" } th { "Progress" } th { "User" } th { "Started" } th .number { "Took" } } }
                    tbody { @for run in running.iter().chain(over.iter().take(shown)) { (row(run)) } }
                }
            }
            @if over.len() > shown { p { a href="/?all" { "Show all " (over.len()) " past jobs" } span .quiet { " (the master keeps " (FINISHED_RUNS) ")" } } }
        }
        section #workers {
            h2 { "Workers" }
            @if present().next().is_none() { p .warning { "There is no worker, so jobs wait. Start one with " code { "mr worker --master @DIR/join" } "." } }
            @if !workers.is_empty() {
                table .cards {
                    thead { tr { th { "Address" } th { "Health" } th { "Busy slots" } th .number { "Memory" } } }
                    tbody { @for worker in workers {
                        @let (tone, health) = [("good", "Healthy"), ("idle", "Draining"), ("late", "Not answering"), ("bad", "Gone")][worker.health as usize];
                        tr {
                            td { (worker.address) }
                            td { span .pill.(tone) { (health) } }
                            td { span .bar { progress aria-label="Busy slots" max=(worker.slots) value=(worker.busy) {} span { (worker.busy) "/" (worker.slots) } } }
                            td .number { (bytes(worker.memory)) }
                        }
                    } }
                }
            }
        }
    };
    frame("Overview", site, true, body)
}

fn row(run: &RunInfo) -> Markup {
    html! {
        tr id=(run.id) {
            td { a href={ "/jobs/" (run.id) } { (run.name) } small { (run.id) } }
            td { (state(run)) }
            td .wide {
                @if run.error.is_empty() { (progress(run)) }
                @else { a .reason href={ "/jobs/" (run.id) "#error" } { (run.error.lines().next().unwrap_or_default()) } }
            }
            td .quiet { (run.user) }
            td .quiet.whole { (moment(run.started_ms)) }
            td .number { (elapsed(run)) }
        }
    }
}
