//! The pages, as functions from what a master knows to HTML. Every value is escaped as it goes in.

mod export;
mod job;
mod overview;
mod timeline;
mod words;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use mr_proto::pb::{RunInfo, State};

pub(crate) use self::export::{Complaints, export};
pub(crate) use self::overview::overview;
pub use self::words::{bytes, count, duration};

/// Who a page is for.
#[derive(Clone, Copy)]
pub(crate) enum Site {
    /// Whoever opens a file. It links to nothing and runs no script.
    File,
    /// Whoever has not signed in.
    Closed,
    Master {
        has_export: bool,
    },
}

/// A run's page as one file that needs no other.
pub fn report(run: &RunInfo) -> String {
    job(run, Site::File).into_string()
}

pub(crate) fn job(run: &RunInfo, site: Site) -> Markup {
    frame(&run.name, site, run.state() == State::Running, job::body(run, site))
}

/// A page that only says why there is no other.
pub(crate) fn notice(title: &str, text: Markup, site: Site) -> Markup {
    frame(title, site, false, html! { h1 { (title) } p { (text) } })
}

/// What anybody may see of a run that YARN tracks: no more than YARN shows, and the way to the pages.
pub fn signpost(run: Option<&RunInfo>, pages: &str) -> String {
    let body = html! {
        @if let Some(run) = run { h1 { (run.name) " " (state(run)) } (progress(run)) }
        p { "This run's page is at " a href=(pages) { (pages) } ". On a terminal, the command that started it printed the link that signs you in." }
    };
    frame("A run on YARN", Site::Closed, false, body).into_string()
}

/// A page that `is_live` fetches itself again every second.
fn frame(title: &str, site: Site, is_live: bool, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) " · mr" }
                style { (PreEscaped(include_str!("style.css"))) }
                @if let Site::Master { .. } = site { script src="/live.js" defer {} }
            }
            body {
                nav {
                    b { "mr" }
                    @if let Site::Master { has_export } = site {
                        a href="/" { "Overview" }
                        @if has_export { a href="/export" { "Export" } }
                        span #offline .bad role="status" hidden { "The master does not answer" }
                    }
                }
                main data-live[is_live] { (body) }
            }
        }
    }
}

/// The class that colours a state.
fn tone(state: State) -> &'static str {
    ["running", "good", "bad", "idle"][state as usize]
}

fn state(run: &RunInfo) -> Markup {
    html! { span .pill.(tone(run.state())) { (["Running", "Succeeded", "Failed", "Killed"][run.state() as usize]) } }
}

fn bar(label: &str, share: f32) -> Markup {
    html! { span .bar { progress aria-label=(label) value=(format!("{share:.3}")) {} span { ((share * 100.0) as u32) "%" } } }
}

fn progress(run: &RunInfo) -> Markup {
    bar("Progress", run.progress())
}

fn elapsed(run: &RunInfo) -> String {
    let end = if run.state() == State::Running { jiff::Timestamp::now().as_millisecond() } else { run.finished_ms };
    duration((end - run.started_ms).max(0) as u64)
}
