//! One run's part on a worker: its folder, its child, and the attempts in that child.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use futures::future::OptionFuture;
use mr_core::Result;
use mr_proto::describe;
use mr_proto::pb::{self, from_worker, to_worker};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinHandle, block_in_place};

use super::Shared;
use super::process::Process;

struct Attempt {
    beats: u64,
    last_beat: Instant,
    discarded: bool,
}

pub(super) struct Run {
    id: u64,
    shared: Arc<Shared>,
    spec: pb::RunSpec,
    stages: BTreeMap<u32, (Option<Bytes>, Option<pb::Inputs>)>,
    tokens: Bytes,
    process: Option<Process>,
    attempts: BTreeMap<u64, Attempt>,
}

impl Run {
    /// It takes orders until their sender is dropped, and then stops its child.
    pub fn spawn(id: u64, shared: Arc<Shared>) -> (UnboundedSender<to_worker::Kind>, JoinHandle<()>) {
        let run = Run {
            id,
            shared,
            spec: Default::default(),
            stages: BTreeMap::new(),
            tokens: Bytes::new(),
            process: None,
            attempts: BTreeMap::new(),
        };
        let (sender, orders) = unbounded_channel();
        (sender, tokio::spawn(run.serve(orders)))
    }

    async fn serve(mut self, mut orders: UnboundedReceiver<to_worker::Kind>) {
        let mut clock = tokio::time::interval(Duration::from_millis(500));
        loop {
            tokio::select! {
                order = orders.recv() => match order {
                    Some(order) => self.obey(order).await,
                    None => return self.stop_child("the run is over", |_| true).await,
                },
                Some(said) = OptionFuture::from(self.process.as_mut().map(Process::next)) => match said {
                    Some(said) => self.hear(said).await,
                    None => self.stop_child("the program died", |_| true).await,
                },
                _ = clock.tick() => self.stop_hung_child().await,
            }
        }
    }

    async fn obey(&mut self, order: to_worker::Kind) {
        match order {
            to_worker::Kind::Start(start) => {
                let attempt = start.attempt;
                self.attempts.insert(attempt, Attempt { beats: 0, last_beat: Instant::now(), discarded: false });
                if let Err(error) = self.start(start).await {
                    self.end(pb::Ended { attempt, error: format!("{error:#}"), ..Default::default() });
                }
            }
            to_worker::Kind::Discard(attempt) => match (self.attempts.get_mut(&attempt), &self.process) {
                (Some(running), Some(process)) => {
                    running.discarded = true;
                    process.frames.send(&order.about(self.id));
                }
                _ => self.remove_output(attempt),
            },
            to_worker::Kind::Release(dataset) => {
                // Freeing its pages takes a while, and a rerun may write the dataset again meanwhile.
                if let Ok(bin) = tempfile::tempdir_in(self.shared.scratch.run(self.id)) {
                    let _ = fs::rename(self.shared.scratch.shuffle(self.id).join(dataset.to_string()), &bin);
                    tokio::task::spawn_blocking(|| drop(bin));
                }
            }
            _ => {}
        }
    }

    async fn start(&mut self, mut start: pb::Start) -> Result {
        start.spec.take().into_iter().for_each(|spec| self.spec = spec);
        let (payload, inputs) = self.stages.entry(start.stage).or_default();
        (*payload, *inputs) = (start.stage_payload.or(payload.take()), start.inputs.or(inputs.take()));
        (start.stage_payload, start.inputs) = (payload.clone(), inputs.clone());
        let tokens = std::mem::take(&mut start.tokens);
        if tokens != self.tokens {
            let folder = self.shared.scratch.run(self.id);
            fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("new-tokens"), &tokens))?;
            fs::rename(folder.join("new-tokens"), folder.join("tokens"))?;
            self.tokens = tokens;
        }
        let process = match self.process.take() {
            Some(process) => process,
            None => self.start_child().await?,
        };
        self.attempts.entry(start.attempt).and_modify(|attempt| attempt.last_beat = Instant::now());
        self.process.insert(process).frames.send(&to_worker::Kind::Start(start).about(self.id));
        Ok(())
    }

    async fn start_child(&self) -> Result<Process> {
        let (folder, shuffle) = (self.shared.scratch.run(self.id), self.shared.scratch.shuffle(self.id));
        let (work, program) = (folder.join("work"), folder.join("program"));
        // The program comes last, and so shows that the rest is in place.
        if !program.exists() {
            let _ = fs::remove_dir_all(&work);
            let made = [&work, &shuffle, &folder.join("tmp")].into_iter().try_for_each(fs::create_dir_all);
            made.context("cannot write in the worker's --scratch folder")?;
            let blobs = self.shared.blobs.lock().await;
            for file in &self.spec.files {
                let source = self.download(&blobs, &file.hash).await?;
                block_in_place(|| crate::install(file, &source, &work))?;
            }
            fs::hard_link(self.download(&blobs, &self.spec.program).await?, &program)?;
            blobs.trim(|_| false)?;
        }
        let process = Process::start(
            &program,
            &folder,
            self.tokens.is_empty().then_some(&self.spec.user),
            self.shared.hosted.is_some(),
        )
        .await?;
        let setup = pb::Setup {
            spec: Some(self.spec.clone()),
            worker: self.shared.id,
            shuffle_folder: shuffle.to_str().context("the name of the --scratch folder is not UTF-8")?.into(),
            slot_memory: (self.shared.budget.memory / self.shared.budget.threads) as u64,
            token: self.shared.token(self.id),
        };
        process.frames.send(&to_worker::Kind::Setup(setup).about(self.id));
        Ok(process)
    }

    async fn download(&self, blobs: &mr_proto::Blobs, hash: &str) -> Result<PathBuf> {
        let download = async {
            if blobs.find(hash).is_none() {
                let mut master = self.shared.master().1.clone();
                let chunks = master
                    .download(pb::Blob { hash: hash.into() })
                    .await
                    .map_err(|status| anyhow!(describe(&status)))?;
                ensure!(blobs.receive(chunks.into_inner()).await? == hash, "the master's copy is damaged");
            }
            blobs.find(hash).context("it was removed")
        };
        download.await.context("cannot download the program or a shipped file to the worker's --scratch folder")
    }

    async fn hear(&mut self, said: pb::FromWorker) {
        match said.kind {
            Some(from_worker::Kind::Heartbeat(pb::Progress { running, .. })) => {
                for pb::Running { attempt, progress, beats, .. } in running {
                    self.shared.running().entry(attempt).and_modify(|known| *known = progress);
                    if let Some(attempt) = self.attempts.get_mut(&attempt).filter(|known| known.beats != beats) {
                        (attempt.beats, attempt.last_beat) = (beats, Instant::now());
                    }
                }
            }
            Some(from_worker::Kind::Computed(attempt)) => self.shared.tell(from_worker::Kind::Computed(attempt)),
            Some(from_worker::Kind::Ended(mut ended)) => {
                if let Some(process) = self.process.as_mut().filter(|_| !ended.error.is_empty()) {
                    ended.log = process.log().await;
                }
                self.end(ended);
            }
            _ => {}
        }
    }

    fn end(&mut self, ended: pb::Ended) {
        let Some(Attempt { discarded, .. }) = self.attempts.remove(&ended.attempt) else { return };
        self.shared.running().remove(&ended.attempt);
        if discarded || !ended.error.is_empty() {
            self.remove_output(ended.attempt);
        }
        self.shared.tell(from_worker::Kind::Ended(ended));
    }

    fn remove_output(&self, attempt: u64) {
        for dataset in fs::read_dir(self.shared.scratch.shuffle(self.id)).into_iter().flatten().flatten() {
            let _ = fs::remove_file(dataset.path().join(attempt.to_string()));
        }
    }

    /// A thread cannot be stopped by itself, so an attempt that hangs costs its child.
    async fn stop_hung_child(&mut self) {
        let limit = Duration::from_millis(self.spec.task_timeout_ms);
        let is_hung = |attempt: &Attempt| !limit.is_zero() && attempt.last_beat.elapsed() > limit;
        if self.attempts.values().any(is_hung) {
            let cause =
                format!("it made no progress for {} s, the limit in mapreduce.task.timeout", limit.as_secs_f32());
            self.stop_child(&cause, is_hung).await;
        }
    }

    /// Fails the attempts that are to blame. The master gives up on the others when it stops hearing of them.
    async fn stop_child(&mut self, cause: &str, is_to_blame: impl Fn(&Attempt) -> bool) {
        let Some(mut process) = self.process.take() else { return };
        let (error, log) = (format!("{cause} ({})", process.stop().await), process.log().await);
        while let Some((&attempt, known)) = self.attempts.first_key_value() {
            if is_to_blame(known) {
                self.end(pb::Ended { attempt, error: error.clone(), log: log.clone(), ..Default::default() });
            }
            self.attempts.remove(&attempt);
            self.shared.running().remove(&attempt);
        }
    }
}
