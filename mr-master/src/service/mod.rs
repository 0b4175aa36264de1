//! The master daemon: gRPC calls become the scheduler's events, and its effects become messages.
//!
//! A driver already holds every stage and receipt of its run, so it replays them when it reconnects. The [`journal`]
//! keeps only what no driver can: which runs are alive, and what became of the others.

mod calls;
mod cluster;
mod history;
#[doc(hidden)]
pub mod journal;
mod runs;
mod state;
mod views;
mod workers;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use mr_proto::pb::master_server::MasterServer;
use mr_proto::{Blobs, Identity, JoinString, Listener, MAX_MESSAGE, authorise, pb};
use tonic::service::interceptor::InterceptedService;

use self::cluster::Cluster;
pub use self::history::FINISHED_RUNS;
use self::history::History;
pub use self::state::Options;
pub use self::views::{Health, WorkerInfo};
pub use self::workers::KEPT_FAILURES;

const TICK: Duration = Duration::from_millis(250);

/// What a master is made of.
#[allow(missing_docs)]
pub struct Parts {
    pub listener: Listener,
    pub identity: Identity,
    pub secret: String,
    pub journal: Box<dyn journal::Store>,
    /// The least epoch that it may have, where the journal could lag behind.
    pub epoch: u64,
    pub blobs: Blobs,
}

/// A handle on a running master.
#[derive(Clone)]
pub struct Master {
    cluster: Arc<Mutex<Cluster>>,
    blobs: Arc<Blobs>,
    started: Instant,
    pub(crate) identity: Arc<Identity>,
    /// Their URL, once they are served.
    pub(crate) pages: Arc<OnceLock<String>>,
    /// What lets others in.
    pub join: JoinString,
}

impl Master {
    /// Recovers from the journal. The future serves until it fails.
    pub fn new(
        Parts { listener, identity, secret, journal, epoch, blobs }: Parts,
    ) -> Result<(Master, impl Future<Output = Result<()>> + use<>)> {
        let master = Master {
            cluster: Arc::new(Mutex::new(Cluster::new(History::open(journal, epoch)?))),
            blobs: Arc::new(blobs),
            started: Instant::now(),
            join: JoinString {
                master: pb::Peer { address: listener.address, fingerprint: identity.fingerprint()? },
                secret: secret.clone(),
            },
            identity: identity.into(),
            pages: Arc::default(),
        };
        let service = MasterServer::new(master.clone()).max_decoding_message_size(MAX_MESSAGE);
        let guard = move |call: tonic::Request<()>| authorise(call.metadata(), &secret).map(|()| call);
        let router = mr_proto::server(&master.identity)?.add_service(InterceptedService::new(service, guard));
        let clock = master.clone();
        Ok((master, async move {
            tokio::select! {
                served = router.serve_with_incoming(listener.incoming) => Ok(served?),
                () = clock.keep_time() => Ok(()),
            }
        }))
    }

    /// Time moves only by ticks, so a master that was frozen does not think that everybody else was.
    async fn keep_time(&self) {
        loop {
            tokio::time::sleep(TICK).await;
            self.cluster().tick(TICK);
        }
    }

    fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().expect("no panic in the master")
    }
}
