//! A run on a cluster: the driver's session with the master.
//!
//! The driver remembers every order that it gave and every win that it heard. When the session ends, it opens another
//! and replays them, so a lost connection and a restarted master are the same thing.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use mr_core::config::TASK_TIMEOUT;
use mr_core::storage::IO;
use mr_core::task::{StageSpec, TaskInput};
use mr_core::types::{from_wire, to_wire};
use mr_core::{Config, DatasetId, Result};
use mr_proto::pb::{self, from_driver, to_driver};
use mr_proto::{JoinString, MasterClient, describe, is_refusal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status, Streaming};

use super::{Engine, Home, PULSE, Update};
use crate::report::Cancelled;
use crate::shipping::Shipment;

/// How long a run waits for a master that is gone, or for a first worker.
const PATIENCE: (&str, u64) = ("mr.master.timeout", 300_000);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a run that is over tries to tell the master.
const FAREWELL: Duration = Duration::from_secs(10);

pub(crate) struct Cluster {
    home: Home,
    master: Option<MasterClient>,
    spec: pb::RunSpec,
    files: Shipment,
    info: pb::RunInfo,
    replay: Vec<from_driver::Kind>,
    session: Option<(UnboundedSender<pb::FromDriver>, Streaming<pb::ToDriver>)>,
    /// The local paths that no worker has looked at yet.
    unchecked: Option<pb::Paths>,
    patience: Duration,
    /// When the run last had a master with workers.
    last_served: Instant,
}

impl Cluster {
    /// Starts a run. YARN hears of it only when it has work.
    pub fn new(home: Home, name: &str, config: &Config, files: Shipment) -> Result<Cluster> {
        let id = if let Home::Yarn(application) = &home { application.job_id() } else { String::new() };
        let attempts = ["map", "reduce"].map(|kind| config.parse::<u32>(&format!("mapreduce.{kind}.maxattempts")));
        let is_off = |kind| config.flag(&format!("mapreduce.{kind}.speculative")) == Some(false);
        let spec = pb::RunSpec {
            name: name.into(),
            id: id.clone(),
            user: mr_core::storage::user_name(config)?,
            payload: to_wire(config)?.into(),
            max_attempts: attempts.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().max().unwrap_or(4),
            speculate: !["map", "reduce"].into_iter().any(is_off),
            task_timeout_ms: config.parse(TASK_TIMEOUT.0)?.unwrap_or(TASK_TIMEOUT.1),
            ..pb::RunSpec::default()
        };
        // A queue may be full for hours, and YARN says if there is no hope.
        let patience = config.parse(PATIENCE.0)?.unwrap_or(if id.is_empty() { PATIENCE.1 } else { u64::MAX });
        let mut cluster = Cluster {
            home,
            master: None,
            spec,
            files,
            info: pb::RunInfo { id, ..Default::default() },
            replay: Vec::new(),
            session: None,
            unchecked: None,
            patience: Duration::from_millis(patience),
            last_served: Instant::now(),
        };
        if let Home::Standing(source) = &cluster.home {
            let join = source.read()?;
            let attached = IO.block_on(cluster.attach(&join)).map_err(|status| anyhow!(describe(&status)));
            attached.with_context(|| format!("cannot submit to the master at {}", join.master.address))?;
        }
        Ok(cluster)
    }

    /// Uploads what the master lacks of this program and its files, and opens a session.
    async fn attach(&mut self, join: &JoinString) -> std::result::Result<(), Status> {
        let master =
            self.master.insert(join.client().map_err(|error| Status::failed_precondition(format!("{error:#}")))?);
        self.spec.program = mr_proto::upload(master, Path::new("/proc/self/exe")).await?;
        self.spec.files.clear();
        for (file, path) in self.files.iter() {
            self.spec.files.push(pb::Shipped { hash: mr_proto::upload(master, path).await?, ..file.clone() });
        }
        let (orders, outgoing) = unbounded_channel();
        let attach = pb::Attach { run: self.info.run, spec: Some(self.spec.clone()), replay: self.replay.len() as u64 };
        for order in [from_driver::Kind::Attach(attach)].into_iter().chain(self.replay.iter().cloned()) {
            let _ = orders.send(order.into());
        }
        let mut news = within(CALL_TIMEOUT, master.drive(UnboundedReceiverStream::new(outgoing))).await?.into_inner();
        let Some(pb::ToDriver { kind: Some(to_driver::Kind::Attached(info)) }) = news.message().await? else {
            return Err(Status::unavailable("it hung up"));
        };
        (self.info, self.session) = (info, Some((orders, news)));
        Ok(())
    }

    /// Waits a moment, and then looks for the master again.
    fn reconnect(&mut self) -> Result<Update> {
        std::thread::sleep((self.last_served.elapsed() / 20).clamp(PULSE / 5, 5 * PULSE));
        let join = match self.home.find()? {
            Ok(join) => join,
            Err(reason) => return self.waiting(reason),
        };
        match (IO.block_on(self.attach(&join)), &self.home, &mut self.master) {
            (Ok(()), Home::Yarn(application), Some(master)) => {
                let mut news = format!("The url to track the job: {}", application.tracking_url);
                // A log is no place for a link that lets its reader in.
                if std::io::stderr().is_terminal()
                    && let Ok(pages) = IO.block_on(within(CALL_TIMEOUT, master.pages(pb::Empty {})))
                {
                    news += &format!("\nIts page: {}", mr_master::web::sign_in_link(&join, &pages.get_ref().url));
                }
                Ok(Update::News(news))
            }
            (Ok(()), ..) => Ok(Update::Waiting(String::new())),
            (Err(status), ..) => self.lose(status),
        }
    }

    fn lose(&mut self, status: Status) -> Result<Update> {
        self.session = None;
        match status.code() {
            Code::Aborted => Err(anyhow!(status.message().to_owned()).context(Cancelled)),
            _ if is_refusal(&status) => bail!("the master refuses the run: {}", describe(&status)),
            _ => self.waiting(format!("the master is out of reach: {}", describe(&status))),
        }
    }

    fn say(&self, kind: from_driver::Kind) {
        self.session.iter().for_each(|(orders, _)| drop(orders.send(kind.clone().into())));
    }

    fn order(&mut self, kind: from_driver::Kind) {
        self.say(kind.clone());
        self.replay.push(kind);
    }

    fn waiting(&self, reason: String) -> Result<Update> {
        let waited = self.last_served.elapsed();
        ensure!(waited < self.patience, "gave up after {} s, the limit in {}: {reason}", waited.as_secs(), PATIENCE.0);
        Ok(Update::Waiting(if self.home.is_news(self.last_served) { reason } else { String::new() }))
    }
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = std::result::Result<T, Status>>,
) -> std::result::Result<T, Status> {
    timeout(limit, call).await.unwrap_or(Err(Status::unavailable("it does not answer")))
}

impl Engine for Cluster {
    fn id(&self) -> &str {
        &self.info.id
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn check_shared(&mut self, paths: pb::Paths) -> Result {
        let Some(master) = self.master.as_mut().filter(|_| self.session.is_some()) else {
            self.unchecked = Some(paths);
            return Ok(());
        };
        match IO.block_on(within(CALL_TIMEOUT, master.check(paths))) {
            Err(status) if status.code() == Code::NotFound => {
                bail!(
                    "{}; on a cluster, every worker must see the same local files, or the job must use HDFS",
                    status.message()
                )
            }
            // Without a master now, a worker that lacks the files still fails its tasks.
            _ => Ok(()),
        }
    }

    fn submit(&mut self, stage: Arc<StageSpec>, tasks: Vec<TaskInput>, mut hosts: Vec<Vec<String>>) -> Result {
        hosts.resize(tasks.len(), Vec::new());
        let task = |(input, hosts)| Ok(pb::Task { payload: to_wire(input)?.into(), hosts });
        let stage = pb::Stage {
            width: stage.width,
            payload: to_wire(&stage)?.into(),
            reads: stage.inputs.iter().map(|id| id.0).collect(),
            writes: stage.kept().map(|id| id.0).collect(),
            tasks: tasks.iter().zip(hosts).map(task).collect::<Result<_>>()?,
        };
        let bytes = prost::Message::encoded_len(&stage);
        ensure!(
            bytes < mr_proto::MAX_MESSAGE - 64,
            "the list of input files takes {bytes} bytes, and the limit is 256 MiB"
        );
        self.order(from_driver::Kind::Stage(stage));
        self.last_served = Instant::now();
        Ok(())
    }

    fn delegate(&mut self, tokens: Vec<u8>, secrets: Vec<u8>) {
        self.order(from_driver::Kind::Secrets(secrets.into()));
        self.order(from_driver::Kind::Tokens(tokens.into()));
    }

    fn release(&mut self, dataset: DatasetId) {
        self.order(from_driver::Kind::Release(dataset.0));
    }

    fn next(&mut self) -> Result<Update> {
        let Some((_, news)) = &mut self.session else { return self.reconnect() };
        let Ok(heard) = IO.block_on(async { timeout(5 * PULSE, news.message()).await }) else {
            return Ok(Update::Waiting(String::new()));
        };
        Ok(match heard.and_then(|message| Ok(message.ok_or(Status::unavailable("it hung up"))?.kind)) {
            Ok(Some(to_driver::Kind::Win(win))) => {
                let pb::Win { stage, task, attempt, took_ms, .. } = win;
                let attempt =
                    pb::Running { stage, task, attempt, took_ms, host: win.host.clone(), ..Default::default() };
                let report = from_wire(&win.receipt)?;
                self.replay.push(from_driver::Kind::Win(pb::Win { receipt: Default::default(), ..win }));
                Update::Won(attempt, report)
            }
            Ok(Some(to_driver::Kind::Settled(stages))) => Update::Settled(stages),
            Ok(Some(to_driver::Kind::Failure(failure))) => Update::Failed(failure),
            Ok(Some(to_driver::Kind::Progress(progress))) if progress.workers > 0 => {
                self.unchecked.take().map_or(Ok(()), |paths| self.check_shared(paths))?;
                self.last_served = Instant::now();
                Update::Progress(progress.running)
            }
            Ok(Some(to_driver::Kind::Progress(_))) => self.waiting(self.home.why_no_workers())?,
            Ok(_) => Update::Waiting(String::new()),
            Err(status) => self.lose(status)?,
        })
    }

    fn show(&mut self, status: pb::Status) {
        self.say(from_driver::Kind::Status(status));
    }

    /// A master runs nothing for a driver without a session.
    fn halt(&mut self) {
        self.session = None;
    }

    fn stop(&mut self, ending: pb::Ending) {
        let (ending, started, mut was_told) = (pb::Ending { run: self.info.run, ..ending }, Instant::now(), false);
        while let (Some(master), Some(left)) = (&mut self.master, FAREWELL.checked_sub(started.elapsed())) {
            let answer = IO.block_on(within(left, master.finish(ending.clone())));
            was_told = answer.is_ok() && ending.run != 0;
            if answer.err().is_none_or(|status| is_refusal(&status)) {
                break;
            }
            std::thread::sleep(2 * PULSE);
            match self.home.find() {
                Ok(Ok(join)) => self.master = IO.block_on(async { join.client() }).ok(),
                Ok(Err(_)) => {}
                Err(_) => break,
            }
        }
        if let Home::Yarn(application) = &mut self.home {
            application.end(was_told, ending.error);
        }
    }
}
