//! One run: what is wrong with it first, and then how far it is and where its time goes.

use maud::{Markup, html};
use mr_proto::pb::{Counter, Profile, RunInfo, StageProfile, State, Status};

use super::timeline::timeline;
use super::words::moment;
use super::{Site, bar, bytes, count, duration, elapsed, progress, state};

pub fn body(run: &RunInfo, site: Site) -> Markup {
    let (no_status, no_profile) = (Status::default(), Profile::default());
    let status = run.status.as_ref().unwrap_or(&no_status);
    let (profile, is_running) = (status.profile.as_ref().unwrap_or(&no_profile), run.state() == State::Running);
    let rows = |name: &str| {
        status
            .counters
            .iter()
            .find(|counter| counter.group == "Rows" && counter.name == name)
            .map_or(0, |counter| counter.total)
    };
    html! {
        header {
            div {
                h1 { (run.name) " " (state(run)) }
                p .quiet { (run.id) " · " (run.user) " · " span .whole { (moment(run.started_ms)) } " · " span .whole { (elapsed(run)) } }
            }
            @if let (Site::Master { .. }, true) = (site, is_running) {
                form #cancel method="post" action={ "/jobs/" (run.id) "/kill" } data-confirm="Cancel this job? It will publish nothing." { button .danger { "Cancel job" } }
            }
        }
        @if is_running { div #progress { (progress(run)) @if status.step != run.name { p .quiet { (status.step) } } } }
        (problems(run, profile))
        dl #rows .tiles { @for name in ["read", "used", "skipped", "rejected"] { div { dt { "Rows " (name) } dd { (count(rows(name))) } } } }
        (results(profile, &status.counters))
        @if !profile.rejects.is_empty() {
            section #rejects { h2 { "Rejected rows" } p .quiet { "The first " (profile.rejects.len()) " of " (count(rows("rejected"))) "." } pre tabindex="0" { (profile.rejects.join("\n")) } }
        }
        @if !profile.stages.is_empty() { (timeline(profile, run)) (stages(profile)) }
        (counters(&status.counters))
    }
}

fn problems(run: &RunInfo, profile: &Profile) -> Markup {
    html! {
        @if !run.error.is_empty() {
            section #error .error { h2 { @if run.state() == State::Killed { "Why it stopped" } @else { "Why it failed" } } pre { (run.error) } }
        }
        @if !profile.findings.is_empty() { section #findings { @for finding in &profile.findings { p .warning { (finding) } } } }
        @if !run.failures.is_empty() {
            section #failures {
                h2 { "Failed attempts" }
                @for failure in &run.failures {
                    details id={ "attempt-" (failure.attempt) } open[failure.last] {
                        summary { "Task " (failure.task) " of " (profile.stage_name(failure.stage)) span .quiet { " on " (failure.host) } }
                        small { (failure.name(&run.id)) }
                        pre tabindex="0" { (failure.message) }
                        @if !failure.log.is_empty() { h3 { "The end of its log" } pre tabindex="0" { (failure.log) } }
                    }
                }
            }
        }
    }
}

fn results(profile: &Profile, counters: &[Counter]) -> Markup {
    let all = counters
        .iter()
        .find(|counter| counter.group == "Output" && counter.name == "files")
        .map_or(0, |counter| counter.total);
    html! {
        @if !profile.outputs.is_empty() || !profile.notes.is_empty() {
            section #output {
                h2 { "Result" }
                @for output in &profile.outputs { p { "Published " code { (output) } } }
                @for note in &profile.notes { p { (note) } }
                @if !profile.files.is_empty() {
                    details open[all <= 12] {
                        summary { (count(all)) @if all == 1 { " file" } @else { " files" } @if all > profile.files.len() as u64 { ", starting with these" } }
                        table { thead { tr { th { "File" } th .number { @if profile.files.iter().any(|file| file.records.is_some()) { "Records" } } } } tbody {
                            @for file in &profile.files { tr { td { (file.name) } td .number { (file.records.map(count).unwrap_or_default()) } } }
                        } }
                    }
                }
            }
        }
    }
}

/// A box from the first quartile to the third, on a line from the least to the most.
fn spread(quantiles: &[u64], spell: impl Fn(u64) -> String) -> Markup {
    let &[least, low, median, high, most] = quantiles else { return html! {} };
    let at = |value: u64| format!("{:.1}%", 100.0 * value as f64 / most.max(1) as f64);
    html! {
        @if least < most / 20 * 19 {
            span .spread role="img" aria-label={ "From " (spell(least)) " to " (spell(most)) } title={ "Least " (spell(least)) ", quartiles " (spell(low)) " and " (spell(high)) } {
                i style={ "left:" (at(least)) ";right:0" } {} b style={ "left:" (at(low)) ";width:" (at(high - low)) } {} u style={ "left:" (at(median)) } {}
            }
            small { "median " (spell(median)) ", max " (spell(most)) }
        } @else { (spell(median)) }
    }
}

fn stages(profile: &Profile) -> Markup {
    let has_steps = profile.stages.iter().any(|stage| stage.step > 0);
    let row = |stage: &StageProfile| {
        html! {
            tr id={ "stage-" (stage.number) } {
                td { i .swatch.{ "s" (stage.number % 6) } {} (stage.name) small { @if stage.reduces { "reduce" } @else { "map" } } }
                td { (bar("Progress", stage.progress)) small {
                    (count(stage.done.into())) " of " (count(stage.tasks.into())) " tasks"
                    @if stage.running > 0 { ", " (stage.running) " running" }
                    @if stage.failed > 0 { ", " a href="#failures" { (stage.failed) " failed" } }
                } }
                td data-label="Took" .number { @if stage.done + stage.running + stage.failed > 0 { (duration(stage.took_ms)) } }
                td data-label="Task time" .wide { (spread(&stage.times_ms, duration)) }
                td data-label="Task input" .wide { @if stage.reduces { (spread(&stage.sizes, |records| count(records) + " records")) } @else { (spread(&stage.sizes, bytes)) } }
            }
        }
    };
    html! {
        section #stages {
            h2 { "Stages" }
            @if profile.hidden_stages > 0 { p .quiet { (profile.hidden_stages) " stages in the middle are left out." } }
            table .cards {
                thead { tr { th { "Stage" } th { "Progress" } th .number { "Took" } th { "Task time" } th { "Task input" } } }
                @for step in profile.stages.chunk_by(|a, b| a.step == b.step) {
                    tbody id={ "step-" (step[0].step) } {
                        @if has_steps { tr .step { th colspan="5" scope="rowgroup" { "Step " (step[0].step + 1) ": " (step[0].job) @if step[0].round > 0 { ", round " (step[0].round) } } } }
                        @for stage in step { (row(stage)) }
                    }
                }
            }
        }
    }
}

fn counters(counters: &[Counter]) -> Markup {
    let groups = counters
        .chunk_by(|a, b| a.group == b.group)
        .filter(|group| !group[0].group.starts_with('_') && group[0].group != "Rows");
    html! {
        @if !counters.is_empty() {
            section #counters {
                h2 { "Counters" }
                div .groups { @for group in groups {
                    table { caption { (group[0].group) } @for counter in group {
                        // Streaming's counters may go down.
                        @let total = counter.total as i64;
                        tr { td { (counter.name) } td .number { @if total < 0 { "-" } (count(total.unsigned_abs())) } }
                    } }
                } }
            }
        }
    }
}
