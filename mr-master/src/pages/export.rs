//! The form that starts user-vectors. The job's own page shows what comes of it.

use maud::{Markup, html};

use super::{Site, frame};

/// What is wrong with each field, or with the start. Nothing is, where one is empty.
#[derive(Default, serde::Serialize)]
pub struct Complaints {
    pub output: String,
    pub parts: String,
    pub start: String,
}

pub fn export([source, folder]: [&str; 2], [output, parts]: [&str; 2], complaints: &Complaints, site: Site) -> Markup {
    let body = html! {
        h1 { "Export user vectors" }
        p { "Writes the active users of " code { (source) } " as SequenceFiles, in id order." }
        form #export method="post" action="/export" {
            label for="output" { "Output path" }
            input #output name="output" value=(output) required autofocus autocomplete="off" autocapitalize="off" spellcheck="false"
                aria-describedby="output-hint output-complaint" aria-invalid=(!complaints.output.is_empty());
            small #output-hint { "A new folder under " code { (folder) } }
            p #output-complaint .complaint aria-live="polite" { (complaints.output) }
            label for="parts" { "Number of parts" }
            input #parts name="parts" value=(parts) required inputmode="numeric" autocomplete="off"
                aria-describedby="parts-complaint" aria-invalid=(!complaints.parts.is_empty());
            p #parts-complaint .complaint aria-live="polite" { (complaints.parts) }
            button { "Start export" }
            p .complaint role="alert" { (complaints.start) }
        }
    };
    frame("Export", site, false, body)
}
