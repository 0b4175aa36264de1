//! The gRPC service.

use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use mr_proto::pb::{self, from_driver, from_worker, master_server, to_worker};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::Master;
use crate::scheduler::SILENCE;

/// How long workers get to come back to a restarted master, before drivers may ask for what they hold.
const REJOINING: Duration = Duration::from_millis(1500);

type Answer<T> = Result<Response<T>, Status>;
type Outgoing<T> = UnboundedReceiverStream<Result<T, Status>>;

/// The first complaint among `replies`. A worker that does not answer is the scheduler's to deal with.
async fn complaint(mut replies: UnboundedReceiver<String>) -> Option<String> {
    let first = async {
        while let Some(reply) = replies.recv().await {
            if !reply.is_empty() {
                return Some(reply);
            }
        }
        None
    };
    tokio::time::timeout(SILENCE, first).await.ok().flatten()
}

fn internal(error: anyhow::Error) -> Status {
    Status::internal(format!("{error:#}"))
}

#[tonic::async_trait]
impl master_server::Master for Master {
    type WorkStream = Outgoing<pb::ToWorker>;
    type DriveStream = Outgoing<pb::ToDriver>;
    type DownloadStream = BoxStream<'static, Result<pb::Chunk, Status>>;

    async fn work(&self, call: Request<Streaming<pb::FromWorker>>) -> Answer<Self::WorkStream> {
        let mut incoming = call.into_inner();
        let Some(pb::FromWorker { kind: Some(from_worker::Kind::Join(join)) }) = incoming.message().await? else {
            return Err(Status::invalid_argument("a worker joins first"));
        };
        let (master, id, (outbox, outgoing)) = (self.clone(), join.worker, unbounded_channel());
        self.cluster().join(join, outbox.clone());
        tokio::spawn(async move {
            loop {
                let said = incoming.message().await.ok().flatten().and_then(|message| message.kind);
                if !master.cluster().hear_worker(id, &outbox, said) {
                    break;
                }
            }
        });
        Ok(Response::new(outgoing.into()))
    }

    async fn drive(&self, call: Request<Streaming<pb::FromDriver>>) -> Answer<Self::DriveStream> {
        let mut incoming = call.into_inner();
        let mut next = async move || incoming.message().await.ok().flatten().and_then(|message| message.kind);
        let Some(from_driver::Kind::Attach(attach)) = next().await else {
            return Err(Status::invalid_argument("a driver attaches first"));
        };
        let mut replay = Vec::new();
        for _ in 0..attach.replay {
            replay.push(next().await.ok_or(Status::unavailable("the replay was cut short"))?);
        }
        // Those of a run that has its own name end with their master.
        if attach.run != 0 && attach.spec.as_ref().is_none_or(|spec| spec.id.is_empty()) {
            tokio::time::sleep_until((self.started + REJOINING).into()).await;
        }
        let (master, (outbox, outgoing)) = (self.clone(), unbounded_channel());
        let run = self.cluster().attach(attach, replay, outbox.clone())?;
        tokio::spawn(async move {
            loop {
                let said = next().await;
                if !master.cluster().hear_driver(run, &outbox, said) {
                    break;
                }
            }
        });
        Ok(Response::new(outgoing.into()))
    }

    async fn finish(&self, call: Request<pb::Ending>) -> Answer<pb::Empty> {
        if call.get_ref().state() == pb::State::Running {
            return Err(Status::invalid_argument("a run cannot end as running"));
        }
        let replies = self.cluster().finish(call.into_inner());
        complaint(replies).await;
        Ok(Response::new(pb::Empty {}))
    }

    async fn check(&self, call: Request<pb::Paths>) -> Answer<pb::Empty> {
        let question = |_: &mut _, ticket| Some(to_worker::Kind::Check(pb::Paths { ticket, ..call.get_ref().clone() }));
        let replies = self.cluster().ask_workers(0, question);
        complaint(replies).await.map_or(Ok(Response::new(pb::Empty {})), |complaint| Err(Status::not_found(complaint)))
    }

    async fn list(&self, call: Request<pb::Query>) -> Answer<pb::Runs> {
        let runs = match &*call.get_ref().id {
            "" => self.runs().into_iter().rev().collect(),
            id => self.run(id).into_iter().collect(),
        };
        Ok(Response::new(pb::Runs { runs }))
    }

    async fn pages(&self, _: Request<pb::Empty>) -> Answer<pb::Link> {
        let url = self.pages.get().ok_or(Status::not_found("it serves no pages; start it with --web ADDR"))?;
        Ok(Response::new(pb::Link { url: url.clone() }))
    }

    async fn has(&self, call: Request<pb::Blob>) -> Answer<pb::Empty> {
        self.blobs
            .find(&call.get_ref().hash)
            .map(|_| Response::new(pb::Empty {}))
            .ok_or(Status::not_found("no such file"))
    }

    async fn upload(&self, call: Request<Streaming<pb::Chunk>>) -> Answer<pb::Blob> {
        let hash = self.blobs.receive(call.into_inner()).await.map_err(internal)?;
        let cluster = self.cluster();
        let uses =
            |spec: &pb::RunSpec, hash: &str| spec.program == hash || spec.files.iter().any(|file| file.hash == hash);
        self.blobs
            .trim(|kept| kept == hash || cluster.runs.values().any(|run| uses(&run.spec, kept)))
            .map_err(internal)?;
        Ok(Response::new(pb::Blob { hash }))
    }

    async fn download(&self, call: Request<pb::Blob>) -> Answer<Self::DownloadStream> {
        Ok(Response::new(self.blobs.send(&call.get_ref().hash).map_err(internal)?.boxed()))
    }
}
