//! The requests behind the export form.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Form, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Json, Redirect, Response};
use tokio::task::spawn_blocking;

use super::{Web, page};
use crate::pages::{self, Complaints};

const MAX_PARTS: u32 = 10_000;
const NO_LAUNCHER: &str = "This master offers no export. Start it with --export-config and --export-folder.";

/// Starts exports. The master knows no job, so its program brings one. The methods may block.
pub trait Launcher: Send + Sync {
    /// What is exported, and the folder under which it may go. Both are shown.
    fn describe(&self) -> [&str; 2];

    /// The whole path that a user means by `output`, if an export may write it.
    fn check(&self, output: &str) -> Result<String>;

    /// Starts a run on this master that writes a path from [`check`](Self::check), and returns its id.
    fn start(&self, output: &str, parts: u32) -> Result<String>;
}

#[derive(Clone, Default, serde::Deserialize)]
#[serde(default)]
pub struct Fields {
    output: String,
    parts: String,
}

fn sentence(error: anyhow::Error) -> String {
    let text = format!("{error:#}.");
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}

/// Checks the fields and, if it `starts` and they are right, returns the id of a new run.
async fn consider(launcher: Arc<dyn Launcher>, fields: Fields, starts: bool) -> Result<String, Complaints> {
    let consider = move || {
        let parts = fields.parts.trim().parse().ok().filter(|parts| (1..=MAX_PARTS).contains(parts));
        match (
            launcher.check(fields.output.trim()).map_err(sentence),
            parts.ok_or("Give a whole number from 1 to 10,000."),
        ) {
            (Ok(output), Ok(parts)) if starts => launcher
                .start(&output, parts)
                .map_err(|error| Complaints { start: sentence(error), ..Complaints::default() }),
            (output, parts) => Err(Complaints {
                output: output.err().unwrap_or_default(),
                parts: parts.err().unwrap_or_default().into(),
                start: String::new(),
            }),
        }
    };
    spawn_blocking(consider)
        .await
        .unwrap_or_else(|panic| Err(Complaints { start: panic.to_string(), ..Complaints::default() }))
}

pub async fn form(State(web): State<Web>) -> Response {
    let Some(launcher) = &web.launcher else { return web.missing(NO_LAUNCHER) };
    page(StatusCode::OK, pages::export(launcher.describe(), ["", "4"], &Complaints::default(), web.site()))
}

pub async fn check(State(web): State<Web>, Form(fields): Form<Fields>) -> Response {
    let Some(launcher) = web.launcher.clone() else { return web.missing(NO_LAUNCHER) };
    Json(consider(launcher, fields, false).await.err()).into_response()
}

pub async fn start(State(web): State<Web>, Form(fields): Form<Fields>) -> Response {
    let Some(launcher) = &web.launcher else { return web.missing(NO_LAUNCHER) };
    match consider(launcher.clone(), fields.clone(), true).await {
        Ok(id) => Redirect::to(&format!("/jobs/{id}")).into_response(),
        Err(complaints) => page(
            StatusCode::BAD_REQUEST,
            pages::export(launcher.describe(), [&fields.output, &fields.parts], &complaints, web.site()),
        ),
    }
}
