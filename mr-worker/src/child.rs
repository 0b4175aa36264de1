//! A job program as the child of a worker: it runs the attempts that it is told to, until its socket closes.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use mr_core::storage::IO;
use mr_core::task::{Environment, Monitor, TaskInput, TaskSpec};
use mr_core::types::{from_wire, to_wire};
use mr_core::{Config, Result, Secret};
use mr_proto::pb::{self, from_worker, to_worker};
use mr_proto::{Frames, GREETING};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::fetch::{Fetch, Fetcher};
use crate::{Budget, Catalog, News, Work};

const PULSE: Duration = Duration::from_millis(200);

/// Serves the worker at the other end of stdin.
pub fn serve(catalog: &Catalog) -> Result {
    let socket = std::io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    IO.block_on(async {
        let mut worker = Frames::new(socket.into())?;
        worker.send(&GREETING.to_owned());
        let Some(pb::ToWorker { run, kind: Some(to_worker::Kind::Setup(setup)) }) = worker.receive().await else {
            anyhow::bail!("only a worker can start a program in this way");
        };
        let (news, mut heard) = unbounded_channel();
        let mut child = Child::new(run, setup, catalog, news)?;
        let mut pulse = tokio::time::interval(PULSE);
        loop {
            let said = tokio::select! {
                order = worker.receive::<pb::ToWorker>() => {
                    let Some(order) = order else { return Ok(()) };
                    child.obey(order)?;
                    continue;
                }
                Some((attempt, news)) = heard.recv() => child.hear(attempt, news)?,
                _ = pulse.tick() => child.heartbeat(),
            };
            worker.send(&pb::FromWorker::from(said));
        }
    })
}

/// Ends this process and, if it leads its group as a worker's child does, all that it started.
pub fn end_with_offspring() -> ! {
    let _ = rustix::process::kill_process_group(rustix::process::getpid(), rustix::process::Signal::KILL);
    std::process::exit(1)
}

struct Child<'c> {
    catalog: &'c Catalog,
    budget: Budget,
    shared: Environment,
    fetcher: Arc<Fetcher>,
    running: BTreeMap<u64, Arc<Monitor>>,
    news: UnboundedSender<(u64, News)>,
}

impl<'c> Child<'c> {
    fn new(run: u64, setup: pb::Setup, catalog: &'c Catalog, news: UnboundedSender<(u64, News)>) -> Result<Child<'c>> {
        let config: Config = from_wire(&setup.spec.unwrap_or_default().payload)?;
        let (budget, folder) = (Budget { memory: setup.slot_memory as usize, threads: 1 }, setup.shuffle_folder.into());
        let fetcher = Fetcher { run, worker: setup.worker, folder, token: setup.token, channels: Default::default() };
        let shared = Environment {
            shelf: Some(fetcher.folder.clone()),
            shipped: std::env::current_dir()?,
            ..budget.environment(config)
        };
        Ok(Child { catalog, budget, shared, fetcher: fetcher.into(), running: BTreeMap::new(), news })
    }

    fn obey(&mut self, order: pb::ToWorker) -> Result {
        match order.kind {
            Some(to_worker::Kind::Start(start)) => return self.start(start),
            Some(to_worker::Kind::Discard(attempt)) => self.running.get(&attempt).iter().for_each(|at| at.cancel()),
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, pb::Start { attempt, task, payload, stage_payload, inputs, secrets, .. }: pb::Start) -> Result {
        if !secrets.is_empty() {
            Secret::unpack_all(&secrets)?;
        }
        let stage = from_wire(&stage_payload.context("a task came without its stage")?)?;
        let spec = TaskSpec { stage, index: task, attempt, input: from_wire(&payload)? };
        // The slot's share of memory goes with the attempt, since the slots serve other runs too.
        let environment = Arc::new(Environment { store: self.budget.store(), ..self.shared.clone() });
        let monitor = self.running.entry(attempt).or_default().clone();
        let input = {
            let (spec, fetcher, store, monitor) =
                (spec.clone(), self.fetcher.clone(), environment.store.clone(), monitor.clone());
            move || match spec.input {
                TaskInput::Split(_) => Ok(Vec::new()),
                TaskInput::Buckets { buckets, .. } => {
                    let fetch = Fetch { fetcher: &fetcher, buckets, store: &store, monitor: &monitor };
                    fetch.all(&spec.stage.inputs, &inputs.unwrap_or_default())
                }
            }
        };
        let news = self.news.clone();
        let tell = Box::new(move |what| drop(news.send((attempt, what))));
        Work { spec, environment, monitor, input: Box::new(input), tell }.start(self.catalog)
    }

    fn hear(&mut self, attempt: u64, news: News) -> Result<from_worker::Kind> {
        let News::Ended(result) = news else { return Ok(from_worker::Kind::Computed(attempt)) };
        self.running.remove(&attempt);
        let ended = pb::Ended { attempt, ..pb::Ended::default() };
        Ok(from_worker::Kind::Ended(match result {
            Ok(output) => pb::Ended { digest: output.report.digest, receipt: to_wire(&output.report)?.into(), ..ended },
            Err(failure) => pb::Ended { error: failure.message, lost: failure.lost, ..ended },
        }))
    }

    fn heartbeat(&self) -> from_worker::Kind {
        let running = self.running.iter().map(|(&attempt, at)| pb::Running {
            attempt,
            progress: at.progress(),
            beats: at.beats(),
            ..Default::default()
        });
        from_worker::Kind::Heartbeat(pb::Progress { running: running.collect(), workers: 0 })
    }
}
