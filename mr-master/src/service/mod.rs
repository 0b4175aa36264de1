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
mod workers;

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mr_proto::pb::master_server::MasterServer;
use mr_proto::{Blobs, Identity, JoinString, Listener, MAX_MESSAGE, authorise, pb, random_secret};
use tonic::service::interceptor::InterceptedService;

use self::cluster::Cluster;
use self::history::History;

const TICK: Duration = Duration::from_millis(250);

/// Where a master keeps its state, and where it listens.
#[derive(clap::Args)]
pub struct Options {
    /// The folder for the journal, the keys and the join string
    #[arg(long, value_name = "DIR")]
    pub state: PathBuf,
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070")]
    pub listen: String,
    /// The address in the join string [default: where it listens, or the host's name]
    #[arg(long, value_name = "ADDR")]
    pub advertise: Option<String>,
}

/// A handle on a running master.
#[derive(Clone)]
pub struct Master {
    cluster: Arc<Mutex<Cluster>>,
    blobs: Arc<Blobs>,
    started: Instant,
    /// What lets others in.
    pub join: JoinString,
}

impl Master {
    /// Recovers from the state folder and writes the join string there. The future serves until it fails.
    pub async fn start(options: &Options) -> Result<(Master, impl Future<Output = Result<()>> + use<>)> {
        let state = &options.state;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(state)
            .with_context(|| format!("cannot create {}", state.display()))?;
        let lock = File::open(state)?;
        lock.try_lock().with_context(|| format!("another master is using {}", state.display()))?;
        let listener = Listener::bind(&options.listen, options.advertise.as_deref()).await?;
        let identity = Identity(kept(&state.join("key.pem"), || Ok(Identity::generate()?.0))?);
        let secret = kept(&state.join("secret"), random_secret)?;
        anyhow::ensure!(
            secret.len() >= 32,
            "the secret in {} is too short; remove it to get a new one",
            state.display()
        );
        let master = Master {
            cluster: Arc::new(Mutex::new(Cluster::new(History::open(state.join("journal"))?))),
            blobs: Arc::new(Blobs::open(state.join("blobs"))?),
            started: Instant::now(),
            join: JoinString {
                master: pb::Peer { address: listener.address, fingerprint: identity.fingerprint()? },
                secret: secret.clone(),
            },
        };
        replace_file(&state.join("join"), format!("{}\n", master.join).as_bytes())?;
        log::info!(
            "Listening at {}; the join string is in {}",
            master.join.master.address,
            state.join("join").display()
        );

        let service = MasterServer::new(master.clone()).max_decoding_message_size(MAX_MESSAGE);
        let guard = move |call: tonic::Request<()>| authorise(call.metadata(), &secret).map(|()| call);
        let router = mr_proto::server(&identity)?.add_service(InterceptedService::new(service, guard));
        let clock = master.clone();
        Ok((master, async move {
            let _lock = lock;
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

/// The text of a file, which is made the first time.
fn kept(path: &Path, make: impl FnOnce() -> Result<String>) -> Result<String> {
    if !path.exists() {
        replace_file(path, make()?.as_bytes())?;
    }
    Ok(fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?.trim().into())
}

/// Durably puts a file that only its owner can read at `path`, and returns it, open at its end.
fn replace_file(path: &Path, bytes: &[u8]) -> Result<File> {
    let replace = || {
        let folder = path.parent().context("it has no folder")?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        let file = file.persist(path)?;
        File::open(folder)?.sync_all()?;
        anyhow::Ok(file)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
