//! A run on a cluster: the driver's session with the master.
//!
//! The driver remembers every order that it gave and every win that it heard. When the session ends, it opens another
//! and replays them, so a lost connection and a restarted master are the same thing.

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
use mr_proto::{JoinSource, MasterClient, describe, is_refusal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status, Streaming};

use super::{Engine, PULSE, Update};
use crate::report::Cancelled;
use crate::shipping::Shipment;

/// How long a run waits for a master that is gone, or for a first worker.
const PATIENCE: (&str, u64) = ("mr.master.timeout", 300_000);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a run that is over tries to tell the master.
const FAREWELL: Duration = Duration::from_secs(10);

pub(crate) struct Cluster {
    source: JoinSource,
    master: MasterClient,
    spec: pb::RunSpec,
    info: pb::RunInfo,
    replay: Vec<from_driver::Kind>,
    session: Option<(UnboundedSender<pb::FromDriver>, Streaming<pb::ToDriver>)>,
    patience: Duration,
    /// When the run last had a master with workers.
    last_served: Instant,
}

impl Cluster {
    /// Uploads this program and `files`, and starts a run.
    pub fn new(source: JoinSource, name: &str, config: &Config, files: &Shipment) -> Result<Cluster> {
        let attempts = ["map", "reduce"].map(|kind| config.parse::<u32>(&format!("mapreduce.{kind}.maxattempts")));
        let is_off = |kind| config.flag(&format!("mapreduce.{kind}.speculative")) == Some(false);
        let spec = pb::RunSpec {
            name: config.get("mapreduce.job.name").unwrap_or(name.into()),
            user: mr_core::storage::user_name(config)?,
            payload: to_wire(config)?.into(),
            max_attempts: attempts.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().max().unwrap_or(4),
            speculate: !["map", "reduce"].into_iter().any(is_off),
            task_timeout_ms: config.parse(TASK_TIMEOUT.0)?.unwrap_or(TASK_TIMEOUT.1),
            ..pb::RunSpec::default()
        };
        let (join, patience) = (source.read()?, Duration::from_millis(config.parse(PATIENCE.0)?.unwrap_or(PATIENCE.1)));
        let start = async {
            let (master, info, replay) = (join.client()?, pb::RunInfo::default(), Vec::new());
            let mut cluster =
                Cluster { source, master, spec, info, replay, session: None, patience, last_served: Instant::now() };
            cluster.spec.program = mr_proto::upload(&mut cluster.master, Path::new("/proc/self/exe")).await?;
            for (file, path) in files.iter() {
                let hash = mr_proto::upload(&mut cluster.master, path)
                    .await
                    .with_context(|| format!("cannot ship {}", file.name))?;
                cluster.spec.files.push(pb::Shipped { hash, ..file.clone() });
            }
            cluster.attach().await.map_err(|status| anyhow!(describe(&status)))?;
            anyhow::Ok(cluster)
        };
        IO.block_on(start).with_context(|| format!("cannot submit to the master at {}", join.master.address))
    }

    async fn attach(&mut self) -> std::result::Result<(), Status> {
        let (orders, outgoing) = unbounded_channel();
        let attach = pb::Attach { run: self.info.run, spec: Some(self.spec.clone()), replay: self.replay.len() as u64 };
        for order in [from_driver::Kind::Attach(attach)].into_iter().chain(self.replay.iter().cloned()) {
            let _ = orders.send(order.into());
        }
        let mut news =
            within(CALL_TIMEOUT, self.master.drive(UnboundedReceiverStream::new(outgoing))).await?.into_inner();
        let Some(pb::ToDriver { kind: Some(to_driver::Kind::Attached(info)) }) = news.message().await? else {
            return Err(Status::unavailable("it hung up"));
        };
        (self.info, self.session) = (info, Some((orders, news)));
        Ok(())
    }

    /// Waits a moment, and then looks for the master where the join string now says.
    async fn look_again(&mut self) {
        tokio::time::sleep(2 * PULSE).await;
        self.source.read().and_then(|join| join.client()).into_iter().for_each(|master| self.master = master);
    }

    fn say(&self, kind: from_driver::Kind) {
        self.session.iter().for_each(|(orders, _)| drop(orders.send(kind.clone().into())));
    }

    fn order(&mut self, kind: from_driver::Kind) {
        self.say(kind.clone());
        self.replay.push(kind);
    }

    /// The master's next word, if it has one now.
    async fn listen(&mut self) -> std::result::Result<Option<to_driver::Kind>, Status> {
        let Some((_, news)) = &mut self.session else {
            self.look_again().await;
            return self.attach().await.map(|()| None);
        };
        let Ok(heard) = timeout(5 * PULSE, news.message()).await else { return Ok(None) };
        heard
            .and_then(|message| Ok(message.ok_or(Status::unavailable("it hung up"))?.kind))
            .inspect_err(|_| self.session = None)
    }

    fn waiting(&self, reason: String) -> Result<Update> {
        let waited = self.last_served.elapsed();
        ensure!(waited < self.patience, "gave up after {} s, the limit in {}: {reason}", waited.as_secs(), PATIENCE.0);
        Ok(Update::Waiting(reason))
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
        match IO.block_on(within(CALL_TIMEOUT, self.master.check(paths))) {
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
        Ok(match IO.block_on(self.listen()) {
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
                self.last_served = Instant::now();
                Update::Progress(progress.running)
            }
            Ok(Some(to_driver::Kind::Progress(_))) => self.waiting("the cluster has no workers".into())?,
            Ok(_) => Update::Waiting(String::new()),
            Err(status) if status.code() == Code::Aborted => {
                return Err(anyhow!(status.message().to_owned()).context(Cancelled));
            }
            Err(status) if is_refusal(&status) => bail!("the master refuses the run: {}", describe(&status)),
            Err(status) => self.waiting(format!("the master is out of reach: {}", describe(&status)))?,
        })
    }

    fn show(&mut self, status: pb::Status) {
        self.say(from_driver::Kind::Status(status));
    }

    fn stop(&mut self, ending: pb::Ending) {
        let ending = pb::Ending { run: self.info.run, ..ending };
        let tell = async {
            while self.master.finish(ending.clone()).await.is_err_and(|status| !is_refusal(&status)) {
                self.look_again().await;
            }
        };
        IO.block_on(async { drop(timeout(FAREWELL, tell).await) });
    }
}
