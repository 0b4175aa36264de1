//! When each worker ran which attempts.

use maud::{Markup, html};
use mr_proto::pb::{Bar, Profile, RunInfo, State};

use super::{count, duration};

pub fn timeline(profile: &Profile, run: &RunInfo) -> Markup {
    let span = profile.lanes.iter().flat_map(|lane| &lane.bars).map(|bar| bar.end_ms).max().unwrap_or(0).max(1);
    let share = |ms: u64| format!("{:.2}%", 100.0 * ms as f64 / span as f64);
    let draw = |bar: &Bar| {
        let stage = profile.stage_name(bar.stage);
        let which =
            if bar.count > 1 { format!("{} attempts", count(bar.count.into())) } else { format!("task {}", bar.task) };
        let fate = ["running for", "took", "failed after", "stopped after"][bar.state() as usize];
        let title = format!("{stage}, {which}: {fate} {}", duration(bar.end_ms - bar.start_ms));
        let is_listed = profile.stages.iter().any(|stage| stage.number == bar.stage);
        let colour = if is_listed { format!("s{}", bar.stage % 6) } else { "trial".into() };
        let class = format!("{colour} {}", ["going", "", "failed", "stopped"][bar.state() as usize]);
        let style = format!("left:{};width:{}", share(bar.start_ms), share(bar.end_ms - bar.start_ms));
        let has_log = bar.state() == State::Failed && run.failures.iter().any(|failure| failure.attempt == bar.attempt);
        html! {
            @if has_log { a class=(class) style=(style) title=(title) aria-label=(title) href={ "#attempt-" (bar.attempt) } {} }
            @else { i class=(class) style=(style) title=(title) {} }
        }
    };
    html! {
        section #timeline {
            h2 { "Timeline" }
            div .timeline {
                @for lanes in profile.lanes.chunk_by(|a, b| a.worker == b.worker) {
                    span .worker { (lanes[0].worker) }
                    div { @for lane in lanes { div .lane { @for bar in &lane.bars { (draw(bar)) } } } }
                }
                span {}
                div .axis { span { "0" } span { (duration(span / 2)) } span { (duration(span)) } }
            }
            p .quiet {
                "Colours are those of the stages below. " span .whole { i .swatch.trial {} "Trial" } " " span .whole { i .swatch.failed {} "Failed" } " " span .whole { i .swatch.stopped {} "Stopped or lost" }
                @if profile.hidden_workers > 0 { " · " (profile.hidden_workers) " more workers are left out." }
            }
        }
    }
}
