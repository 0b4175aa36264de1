//! `mr master` and `mr worker`.

use std::io::IsTerminal;

use futures::FutureExt;
use mr_api::Result;
use mr_api::storage::IO;
use mr_master::{service, web};
use mr_worker::{Budget, daemon};
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
#[group(id = "master-command")]
pub struct Master {
    #[command(flatten)]
    options: service::Options,
    /// Also runs this many workers here, which share the machine
    #[arg(long, value_name = "N", default_value_t = 0)]
    local_workers: u32,
    #[command(flatten)]
    pages: web::Options,
    #[command(flatten)]
    export: crate::export::Options,
}

/// Sets a daemon up. The future ends at the first SIGTERM or SIGINT, and the second ends the process.
fn prepare() -> Result<impl Future<Output = ()> + Clone> {
    env_logger::Builder::new().filter_module("mr", log::LevelFilter::Info).format_target(false).init();
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let _ = rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit.maximum, ..limit },
    );
    let _runtime = IO.enter();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (first, heard) = futures::channel::oneshot::channel();
    IO.spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        let _ = first.send(());
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        std::process::exit(1);
    });
    Ok(heard.map(drop).shared())
}

pub fn worker(options: daemon::Options) -> Result {
    IO.block_on(daemon::work(options, prepare()?))
}

impl Master {
    pub fn run(self) -> Result {
        let (stop, machine) = (prepare()?, Budget::new(None, None)?);
        let join_file = self.options.state.join("join");
        let launcher = self.export.launcher(join_file.clone())?;
        IO.block_on(async {
            let (master, served) = service::Master::start(&self.options).await?;
            match web::serve(&master, &self.pages, launcher).await? {
                // A log is no place for a link that lets its reader in.
                Some(url) if std::io::stderr().is_terminal() => {
                    log::info!("The pages: {}", web::sign_in_link(&master.join, &url))
                }
                Some(url) => log::info!(
                    "The pages are at {url}; `mr web --master @{}` prints the link that signs in",
                    join_file.display()
                ),
                None => {}
            }
            let worker = |_| {
                let options = daemon::Options {
                    master: master.join.to_string().into(),
                    slots: Some((machine.threads as u32 / self.local_workers).max(1)),
                    memory: Some(machine.memory / self.local_workers as usize),
                    scratch: None,
                    hosted: None,
                    listen: format!("{}:0", self.options.listen.rsplit_once(':').unwrap_or_default().0),
                    advertise: Some(master.join.master.host().into()),
                };
                daemon::work(options, stop.clone())
            };
            let drained = futures::future::try_join_all((0..self.local_workers).map(worker));
            tokio::select! {
                served = served => served,
                drained = futures::future::try_join(drained, stop.clone().map(Ok)) => drained.map(drop),
            }
        })
    }
}
