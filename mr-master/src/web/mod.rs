//! The master's web server. A request copies what it needs under the master's lock, and renders it outside.

mod access;
mod export;
mod metrics;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use axum_server::tls_rustls::RustlsConfig;
use maud::{Markup, html};
use mr_proto::pb;

use self::access::Access;
pub use self::access::{read_token, sign_in_link};
pub use self::export::Launcher;
use crate::pages::{self, Site};
use crate::service::Master;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7071";
/// How many past runs the overview shows unless it is asked for all.
const RECENT_RUNS: usize = 25;

/// Where and how a master serves its pages.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "The pages")]
#[group(id = "pages")]
pub struct Options {
    /// Where to serve the pages, or `off` [default: 127.0.0.1:7071, if that is free]
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = DEFAULT_ADDRESS)]
    pub web: Option<String>,
    /// The names by which browsers reach them, beside this host's own. The first goes into links
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub web_host: Vec<String>,
    /// A PEM certificate chain for TLS [default: beyond loopback, the master's own]
    #[arg(long, value_name = "FILE", requires = "web_key")]
    pub web_cert: Option<PathBuf>,
    /// Its PEM key
    #[arg(long, value_name = "FILE", requires = "web_cert")]
    pub web_key: Option<PathBuf>,
}

#[derive(Clone)]
struct Web {
    master: Master,
    launcher: Option<Arc<dyn Launcher>>,
    access: Arc<Access>,
}

impl Web {
    fn site(&self) -> Site {
        Site::Master { has_export: self.launcher.is_some() }
    }

    fn missing(&self, text: &str) -> Response {
        page(StatusCode::NOT_FOUND, pages::notice("Not found", html! { (text) }, self.site()))
    }

    fn about(&self, id: &str, answer: impl FnOnce(pb::RunInfo) -> Response) -> Response {
        self.master.run(id).map_or_else(|| self.missing("The master knows no such job, or has forgotten it."), answer)
    }
}

fn page(status: StatusCode, markup: Markup) -> Response {
    (status, Html(markup.into_string())).into_response()
}

/// Serves the pages of `master` in the background, and returns their URL, unless there are none.
pub async fn serve(master: &Master, options: &Options, launcher: Option<Arc<dyn Launcher>>) -> Result<Option<String>> {
    let address = options.web.as_deref().unwrap_or(DEFAULT_ADDRESS);
    let socket = match (address != "off").then(|| std::net::TcpListener::bind(address)) {
        None => return Ok(None),
        Some(Err(error)) if options.web.is_none() && launcher.is_none() => {
            log::warn!("There are no pages, since {address} cannot be had ({error}); name another address with --web");
            return Ok(None);
        }
        Some(bound) => bound.with_context(|| format!("cannot serve the pages at {address}"))?,
    };
    socket.set_nonblocking(true)?;
    let (bound, own) = (socket.local_addr()?, master.identity.0.as_bytes());
    let tls = match options.web_cert.as_ref().zip(options.web_key.as_ref()) {
        Some((chain, key)) => {
            Some(RustlsConfig::from_pem_file(chain, key).await.context("cannot use --web-cert and --web-key")?)
        }
        None if bound.ip().is_loopback() => None,
        None => Some(RustlsConfig::from_pem(own.into(), own.into()).await?),
    };
    let access = Arc::new(Access::new(&master.join, address, bound, &options.web_host, tls.is_some())?);
    let (url, web) =
        (master.pages.get_or_init(|| access.url.clone()).clone(), Web { master: master.clone(), launcher, access });
    let routes = Router::new()
        .route("/", get(overview))
        .route("/jobs/{id}", get(job))
        .route("/jobs/{id}/kill", post(kill))
        .route("/export", get(export::form).post(export::start))
        .route("/export/check", get(export::check))
        .route("/api/jobs", get(async |State(web): State<Web>| Json(web.master.runs())))
        .route(
            "/api/jobs/{id}",
            get(async |State(web): State<Web>, Path(id): Path<String>| web.about(&id, |run| Json(run).into_response())),
        )
        .route("/api/workers", get(async |State(web): State<Web>| Json(web.master.workers())))
        .route("/metrics", get(metrics::metrics))
        .route("/live.js", get(async || ([(CONTENT_TYPE, "text/javascript")], include_str!("../pages/live.js"))))
        .route(access::SIGN_IN, get(access::sign_in))
        .route(
            access::HEALTH,
            get(async |State(web): State<Web>| {
                web.master.is_well().then_some("ok\n").ok_or(StatusCode::SERVICE_UNAVAILABLE)
            }),
        )
        .fallback(async |State(web): State<Web>| web.missing("There is no such page."))
        .layer(middleware::from_fn_with_state(web.clone(), access::guard))
        .with_state(web)
        .into_make_service();
    match tls {
        Some(tls) => tokio::spawn(axum_server::from_tcp_rustls(socket, tls)?.serve(routes)),
        None => tokio::spawn(axum_server::from_tcp(socket)?.serve(routes)),
    };
    Ok(Some(url))
}

async fn overview(State(web): State<Web>, RawQuery(query): RawQuery) -> Response {
    let shown = if query.as_deref() == Some("all") { usize::MAX } else { RECENT_RUNS };
    page(StatusCode::OK, pages::overview(&web.master.runs(), shown, &web.master.workers(), web.site()))
}

async fn job(State(web): State<Web>, Path(id): Path<String>) -> Response {
    web.about(&id, |run| page(StatusCode::OK, pages::job(&run, web.site())))
}

async fn kill(State(web): State<Web>, Path(id): Path<String>) -> Response {
    web.about(&id, |run| {
        web.master.kill(run.run, "it was cancelled from its page");
        Redirect::to(&format!("/jobs/{}", run.id)).into_response()
    })
}
