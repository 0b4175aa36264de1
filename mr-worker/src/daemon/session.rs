//! A worker's session with the master, which it opens again whenever it ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use futures::FutureExt;
use mr_core::Result;
use mr_proto::pb::{self, from_worker, to_worker};
use mr_proto::{JoinSource, describe, is_refusal};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinHandle, block_in_place};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use super::Shared;
use super::run::Run;

const HEARTBEAT: Duration = Duration::from_millis(250);

pub(super) struct Session {
    shared: Arc<Shared>,
    peer: pb::Peer,
    outgoing: UnboundedReceiver<from_worker::Kind>,
    runs: BTreeMap<u64, (UnboundedSender<to_worker::Kind>, JoinHandle<()>)>,
    draining: bool,
    /// When it last had a session.
    last_heard: Instant,
    /// The last thing logged about the master, so that it is not repeated.
    logged: String,
}

impl Session {
    pub fn new(shared: Arc<Shared>, peer: pb::Peer, outgoing: UnboundedReceiver<from_worker::Kind>) -> Session {
        Session {
            shared,
            peer,
            outgoing,
            runs: BTreeMap::new(),
            draining: false,
            last_heard: Instant::now(),
            logged: String::new(),
        }
    }

    pub async fn keep_up(&mut self, source: &JoinSource, drain: impl Future<Output = ()>) -> Result {
        let mut drain = std::pin::pin!(drain.fuse());
        loop {
            if let Ok(join) = source.read() {
                *self.shared.master() = (join.clone(), join.client()?);
            }
            if let Err(status) = self.attend(&mut drain).await {
                let (address, cause) = (self.shared.master().0.master.address.clone(), describe(&status));
                let is_orphan =
                    self.shared.hosted.as_ref().is_some_and(|hosted| self.last_heard.elapsed() > hosted.patience);
                if is_refusal(&status) || is_orphan {
                    bail!("cannot join the master at {address}: {cause}");
                }
                self.log(format!("Waiting for the master at {address}: {cause}"));
            }
            if self.draining || tokio::time::timeout(HEARTBEAT, &mut drain).await.is_ok() {
                return Ok(());
            }
        }
    }

    fn log(&mut self, news: String) {
        if std::mem::replace(&mut self.logged, news) != self.logged {
            log::info!("{}", self.logged);
        }
    }

    /// One session, until the master ends it.
    async fn attend(&mut self, drain: &mut (impl Future<Output = ()> + Unpin)) -> std::result::Result<(), Status> {
        let (sender, receiver) = unbounded_channel::<pb::FromWorker>();
        let say = |kind: from_worker::Kind| drop(sender.send(kind.into()));
        let (slots, memory) = (self.shared.budget.threads as u32, self.shared.budget.memory as u64);
        let (peer, runs) = (Some(self.peer.clone()), self.runs.keys().copied().collect());
        say(from_worker::Kind::Join(pb::Join { worker: self.shared.id, peer, slots, memory, runs }));
        let (join, mut master) = self.shared.master().clone();
        let mut orders = master.work(UnboundedReceiverStream::new(receiver)).await?.into_inner();
        self.log(format!(
            "Joined the master at {} with {slots} slots, from {}",
            join.master.address, self.peer.address
        ));
        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                order = orders.message() => match order? {
                    None | Some(pb::ToWorker { kind: Some(to_worker::Kind::Dismiss(_)), .. }) => return Ok(()),
                    Some(pb::ToWorker { run, kind }) => kind.into_iter().for_each(|kind| self.obey(run, kind)),
                },
                Some(kind) = self.outgoing.recv() => say(kind),
                _ = heartbeat.tick() => {
                    self.last_heard = Instant::now();
                    say(self.heartbeat());
                }
                () = &mut *drain => {
                    log::info!("Draining: no new tasks, and an exit once no run needs this worker's data");
                    self.draining = true;
                    say(from_worker::Kind::Drain(pb::Empty {}));
                }
            }
        }
    }

    fn heartbeat(&self) -> from_worker::Kind {
        let running = self.shared.running();
        let running =
            running.iter().map(|(&attempt, &progress)| pb::Running { attempt, progress, ..Default::default() });
        from_worker::Kind::Heartbeat(pb::Progress { running: running.collect(), workers: 0 })
    }

    fn obey(&mut self, run: u64, order: to_worker::Kind) {
        match &order {
            to_worker::Kind::Start(start) => {
                self.shared.running().insert(start.attempt, 0.0);
                self.runs.entry(run).or_insert_with(|| Run::spawn(run, self.shared.clone()));
            }
            to_worker::Kind::Discard(attempt) => {
                self.shared.running().remove(attempt);
                return self.runs.values().for_each(|(orders, _)| drop(orders.send(order.clone())));
            }
            &to_worker::Kind::Close(ticket) => {
                let (shared, over) = (self.shared.clone(), self.runs.remove(&run).map(|(_, over)| over));
                tokio::spawn(async move {
                    futures::future::OptionFuture::from(over).await;
                    shared.tell(from_worker::Kind::Reply(pb::Reply { ticket, error: String::new() }));
                    let _ = block_in_place(|| std::fs::remove_dir_all(shared.scratch.run(run)));
                });
            }
            to_worker::Kind::Check(paths) => {
                let (shared, paths, address) = (self.shared.clone(), paths.clone(), self.peer.address.clone());
                tokio::task::spawn_blocking(move || {
                    let error = unshared(&paths).map(|problem| format!("the worker at {address} {problem}"));
                    shared.tell(from_worker::Kind::Reply(pb::Reply {
                        ticket: paths.ticket,
                        error: error.unwrap_or_default(),
                    }));
                });
            }
            _ => {}
        }
        if let Some((orders, _)) = self.runs.get(&run) {
            let _ = orders.send(order);
        }
    }

    /// Stops every child.
    pub async fn close_runs(self) {
        let endings: Vec<_> = self.runs.into_values().map(|(_, over)| over).collect();
        futures::future::join_all(endings).await;
    }
}

/// How this machine's view of `paths` differs from the driver's.
fn unshared(paths: &pb::Paths) -> Option<String> {
    paths.lengths.iter().find_map(|(path, &length)| match std::fs::metadata(path) {
        Err(error) => Some(format!("cannot see {path}: {error}")),
        Ok(found) if length >= 0 && found.len() != length as u64 => {
            Some(format!("sees {} bytes in {path}, and not {length}", found.len()))
        }
        Ok(_) => None,
    })
}
