//! The worker daemon. It keeps a session with the master, gives each run a child, and serves their shuffle files.

mod process;
mod run;
mod scratch;
mod serve;
mod session;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use mr_core::Result;
use mr_proto::pb::shuffle_server::ShuffleServer;
use mr_proto::{Blobs, Identity, JoinSource, JoinString, Listener, MasterClient, pb};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use self::scratch::Scratch;
use self::session::Session;
use crate::{Budget, parse_memory};

/// What a worker has to offer, and where.
#[derive(clap::Args)]
pub struct Options {
    /// The master's join string, or @FILE with it
    #[arg(long, env = "MR_MASTER", hide_env_values = true, value_name = "JOIN")]
    pub master: JoinSource,
    /// How many tasks run at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    pub slots: Option<u32>,
    /// The memory budget of all slots together [default: half of what the machine or cgroup has]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    pub memory: Option<usize>,
    /// The folder for shuffle data and programs [default: TMPDIR]
    #[arg(long, value_name = "DIR")]
    pub scratch: Option<PathBuf>,
    /// Where to serve shuffle data to other workers
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    pub listen: String,
    /// The address at which they reach it [default: where it listens, or the host's name]
    #[arg(long, value_name = "ADDR")]
    pub advertise: Option<String>,
    #[arg(skip)]
    #[allow(missing_docs)]
    pub hosted: Option<Hosted>,
}

/// What is different for a worker that serves one run in a container. Its children's output goes to its own log too.
#[derive(Clone)]
pub struct Hosted {
    /// What its host knows it by.
    pub id: u64,
    /// The hash and the path of the run's program, which is here already.
    pub program: (String, PathBuf),
    /// How long it outlasts its master.
    pub patience: std::time::Duration,
}

/// What the parts of a worker share.
struct Shared {
    id: u64,
    hosted: Option<Hosted>,
    budget: Budget,
    scratch: Scratch,
    /// Locked through a download, so that runs of one program wait for one copy.
    blobs: tokio::sync::Mutex<Blobs>,
    master: Mutex<(JoinString, MasterClient)>,
    /// The progress of each attempt whose end has not been reported.
    running: Mutex<BTreeMap<u64, f32>>,
    /// What goes to the master, in this session or the next.
    outbox: UnboundedSender<pb::from_worker::Kind>,
}

impl Shared {
    fn master(&self) -> MutexGuard<'_, (JoinString, MasterClient)> {
        self.master.lock().expect("no panic under a lock")
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<u64, f32>> {
        self.running.lock().expect("no panic under a lock")
    }

    fn tell(&self, kind: pb::from_worker::Kind) {
        let _ = self.outbox.send(kind);
    }

    fn token(&self, run: u64) -> String {
        self.master().0.token(&format!("fetch {run}"))
    }
}

/// Works until the master refuses it, or until `drain` has come and its data is no longer needed.
pub async fn work(options: Options, drain: impl Future<Output = ()>) -> Result {
    let join = options.master.read()?;
    let (listener, identity) =
        (Listener::bind(&options.listen, options.advertise.as_deref()).await?, Identity::generate()?);
    let peer = pb::Peer { address: listener.address, fingerprint: identity.fingerprint()? };
    let (scratch, (outbox, outgoing)) =
        (Scratch::claim(&options.scratch.unwrap_or(std::env::temp_dir()))?, unbounded_channel());
    let blobs = Blobs::open(scratch.path().join("blobs"))?;
    options.hosted.iter().try_for_each(|Hosted { program: (hash, file), .. }| blobs.link(hash, file))?;
    let shared = Arc::new(Shared {
        id: options.hosted.as_ref().map_or_else(getrandom::u64, |hosted| Ok(hosted.id))?,
        hosted: options.hosted,
        budget: Budget::new(options.memory, options.slots)?,
        blobs: blobs.into(),
        scratch,
        master: (join.clone(), join.client()?).into(),
        running: Mutex::default(),
        outbox,
    });
    let service = ShuffleServer::new(serve::Files(shared.clone()));
    let server = mr_proto::server(&identity)?.add_service(service).serve_with_incoming(listener.incoming);
    let mut session = Session::new(shared.clone(), peer, outgoing);
    let outcome = tokio::select! {
        served = server => served.map_err(Into::into),
        worked = session.keep_up(&options.master, drain) => worked,
    };
    session.close_runs().await;
    outcome.and(shared.scratch.remove())
}
