//! The application master: a master for one run, which YARN hears from until that run is over.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use axum::response::Html;
use hadoop_native::security::user::Credentials;
use mr_core::Result;
use mr_core::storage::{IO, Storage};
use mr_master::service::{Master, Parts};
use mr_master::{pages, web};
use mr_proto::pb::{RunInfo, State};
use mr_proto::{Blobs, Identity, Listener};

use crate::containers::Containers;
use crate::journal::OnHdfs;
use crate::launch::{Charter, PROGRAM, variable};
use crate::messages::{Allocated, Empty, Finish, Finished, Register};
use crate::rpc::{self, Service};

const TOKEN_KIND: &str = "YARN_AM_RM_TOKEN";
const STEP: Duration = Duration::from_millis(20);
/// How often the ResourceManager hears from it while containers are wanted, and otherwise.
const HEARTBEATS: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];
/// How long it waits for a driver that may have died while the application was queued.
const DRIVER_TIMEOUT: Duration = Duration::from_secs(60);
/// The driver of a run that was killed from the pages has yet to hear of it.
const LINGER: Duration = Duration::from_millis(300);
const MAX_DIAGNOSTICS: usize = 8000;

pub fn serve(charter: Charter, mut credentials: Credentials) -> Result {
    let token =
        credentials.tokens().iter().find(|token| token.kind() == TOKEN_KIND).cloned().context("YARN gave no token")?;
    credentials.remove_token(token.alias());
    // The name of a container ends with its attempt's number and its own.
    let attempt = variable("CONTAINER_ID")?.rsplit('_').nth(1).unwrap_or_default().parse()?;
    let storage = Arc::new(Storage::new(charter.config.clone(), 1 << 20));
    let journal = Box::new(OnHdfs::open(storage.clone(), charter.staging.clone(), attempt)?);
    let (host, blobs, patience) = (variable("NM_HOST")?, Blobs::open("blobs".into())?, rpc::patience(&charter.config)?);
    blobs.link(&charter.launcher.program_hash, PROGRAM.as_ref())?;

    let mut manager = Service::scheduler(&charter.config, token);
    let finish = IO.block_on(async {
        let listener = Listener::bind(&format!("{host}:0"), Some(&host)).await?;
        let port = listener.address.rsplit_once(':').unwrap_or_default().1.parse()?;
        let parts = Parts {
            listener,
            identity: Identity(charter.identity.clone()),
            secret: charter.secret.clone(),
            journal,
            epoch: attempt,
            blobs,
        };
        let (master, served) = Master::new(parts)?;
        tokio::spawn(served);
        master
            .runs()
            .iter()
            .for_each(|run| log::info!("The journal has {}, which is {}", run.id, run.state().as_str_name()));
        let register = Register { tracking_url: serve_pages(&master, &host).await?, host, port };
        let mut containers = Containers::new(&charter, master.clone(), credentials);
        keep_up(&master, &mut containers, &mut manager, &register, patience).await
    })?;
    let _ = storage.remove_tree(&charter.staging);
    // The driver waits for the application to end, and by the second answer at the latest that is stored.
    while !IO.block_on(manager.call::<Finished>("finishApplicationMaster", &finish, patience))?.is_unregistered {
        std::thread::sleep(STEP);
    }
    Ok(())
}

/// Returns the tracking URL. YARN's proxy cannot sign in to the pages, so it gets a signpost to them.
async fn serve_pages(master: &Master, host: &str) -> Result<String> {
    let options = web::Options { web: Some(format!("{host}:0")), ..web::Options::default() };
    let (url, master) = (web::serve(master, &options, None).await?.unwrap_or_default(), master.clone());
    let socket = tokio::net::TcpListener::bind((host, 0)).await?;
    let tracking_url = format!("http://{host}:{}", socket.local_addr()?.port());
    let signpost = axum::Router::new().fallback(async move || Html(pages::signpost(master.runs().first(), &url)));
    tokio::spawn(axum::serve(socket, signpost).into_future());
    Ok(tracking_url)
}

fn finish(state: State, diagnostics: &str) -> Finish {
    // YARN's final statuses are numbered as a run's states are.
    Finish { diagnostics: diagnostics.chars().take(MAX_DIAGNOSTICS).collect(), status: state as i32 }
}

/// Gets the containers that the run needs, until it is over.
async fn keep_up(
    master: &Master,
    containers: &mut Containers<'_>,
    manager: &mut Service,
    register: &Register,
    patience: Duration,
) -> Result<Finish> {
    let (started, mut last_answer, mut next_heartbeat) = (Instant::now(), None, Instant::now());
    loop {
        let run = master.runs().pop();
        let Some(answer) = last_answer else {
            match manager.call::<Empty>("registerApplicationMaster", register, patience).await {
                Err(error) if !error.to_string().contains("already registered") => return Err(error),
                _ => last_answer = Some(0),
            }
            continue;
        };
        match &run {
            Some(run) if run.state() != State::Running => {
                tokio::time::sleep(if run.state() == State::Killed { LINGER } else { STEP }).await;
                return Ok(finish(run.state(), &run.error));
            }
            None if started.elapsed() > DRIVER_TIMEOUT => {
                return Ok(finish(State::Killed, "its driver never came; can it reach this node?"));
            }
            _ => {}
        }
        if let Err(error) = containers.check() {
            return Ok(finish(State::Failed, &format!("{error:#}")));
        }
        if Instant::now() >= next_heartbeat || containers.has_news() {
            let request = containers.request(answer, run.as_ref().map_or(0.0, RunInfo::progress));
            match manager.call::<Allocated>("allocate", &request, patience).await {
                Ok(mut allocated) => {
                    last_answer = Some(allocated.answer);
                    manager.token = allocated.new_token.take().map(Into::into).or(manager.token.take());
                    containers.receive(allocated);
                }
                // Another ResourceManager has taken over.
                Err(error) if rpc::is(&error, "NotRegisteredException") => last_answer = None,
                Err(error) if rpc::is(&error, "ResourceRequestException") => {
                    return Ok(finish(State::Failed, &format!("YARN refuses the workers' containers: {error}")));
                }
                Err(error) => bail!(error),
            }
            next_heartbeat = Instant::now() + HEARTBEATS[usize::from(!containers.is_eager())];
        }
        tokio::time::sleep(STEP).await;
    }
}
