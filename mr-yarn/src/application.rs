//! The driver's side: it submits the application, finds its master, and sees that nothing is left of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use hadoop_native::security::user::Credentials;
use mr_core::storage::{IO, Location, Storage};
use mr_core::{Config, Result};
use mr_proto::{Identity, JoinString, pb, random_secret};

use crate::launch::{Charter, Launcher, Role};
use crate::messages::{
    About, ApplicationId, Empty, FINISHED, KILLED, NODE_RUNNING, NewApplication, Nodes, NodesWanted, RUNNING, Report,
    Reported, Submission, Submit,
};
use crate::request::{self, Sizes};
use crate::rpc::{self, PRINCIPAL, Refused, Service, plain};
use crate::staging;

/// A mistyped address should fail soon, and a failover should not fail it.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);
/// How long an application gets to end by itself, and then to be killed.
const FAREWELL: Duration = Duration::from_secs(10);
/// Nodes hear of a kill with their next heartbeat, and until then tasks go on writing.
const AFTERMATH: Duration = Duration::from_secs(2);

/// Where an application is in its life.
pub enum Phase {
    /// It has no master now, for this reason.
    Waiting(String),
    /// Its master is here.
    Running(JoinString),
    /// It is over, for this reason.
    Over {
        /// Whether somebody killed it.
        is_killed: bool,
        /// YARN's diagnostics.
        reason: String,
    },
}

/// One run's application. It has its id from the start, and is submitted once the run has work for it.
pub struct Application {
    manager: Service,
    submission: Submission,
    sizes: Sizes,
    config: Config,
    storage: Arc<Storage>,
    root: Location,
    /// Once it is submitted, with no address.
    join: Option<JoinString>,
    last_heard: Instant,
    /// Where YARN's pages show it.
    pub tracking_url: String,
}

impl Application {
    /// Gets an id from the ResourceManager.
    pub fn new(name: &str, sizes: Sizes, config: &Config, storage: Arc<Storage>) -> Result<Application> {
        let (root, mut manager) = (staging::root(&storage, config)?, Service::applications(config));
        let NewApplication { id } = IO.block_on(manager.call("getNewApplication", &Empty {}, FIRST_PATIENCE))?;
        let (submission, config) = (request::submission(id, name, config)?, config.clone());
        Ok(Application {
            manager,
            submission,
            sizes,
            config,
            storage,
            root,
            join: None,
            last_heard: Instant::now(),
            tracking_url: String::new(),
        })
    }

    /// As Hadoop names the job of an application.
    pub fn job_id(&self) -> String {
        self.submission.id.to_string().replacen("application", "job", 1)
    }

    /// The queue that it is in.
    pub fn queue(&self) -> &str {
        &self.submission.queue
    }

    fn staging(&self) -> Location {
        self.root.join(&self.submission.id.to_string())
    }

    fn report(&mut self, id: ApplicationId) -> Result<Report> {
        IO.block_on(self.manager.call("getApplicationReport", &About { id, diagnostics: None }, Duration::ZERO))
            .map(|Reported { report }| report)
    }

    fn submit(&mut self) -> Result<JoinString> {
        let (config, patience, staging) = (&self.config, rpc::patience(&self.config)?, self.staging());
        let (program, program_hash) = staging::stage_program(&self.root, self.submission.id, &self.storage)
            .context("cannot stage the program")?;
        let launcher =
            Launcher { program, program_hash, environment: request::environment(config)?, acls: request::acls(config) };
        // Locality is not worth a failure.
        let nodes: Nodes = IO
            .block_on(self.manager.call("getClusterNodes", &NodesWanted { states: vec![NODE_RUNNING] }, Duration::ZERO))
            .unwrap_or_default();
        let mut credentials = Credentials::new();
        // The ResourceManager renews these while the application lasts, and then cancels them.
        let renewer = config.get(PRINCIPAL).unwrap_or_default().replace("_HOST", self.manager.host());
        self.storage
            .tokens_for(&self.root, &renewer)?
            .into_iter()
            .for_each(|token| credentials.add_token(token.service().to_owned(), token));
        let (identity, secret) = (Identity::generate()?, random_secret()?);
        let join = JoinString {
            master: pb::Peer { address: String::new(), fingerprint: identity.fingerprint()? },
            secret: secret.clone(),
        };
        let charter = Charter {
            config: config.clone(),
            identity: identity.0,
            secret,
            staging,
            launcher: launcher.clone(),
            workers: self.sizes.workers,
            size: self.sizes.container(config)?,
            racks: nodes.all.into_iter().map(|node| (node.id.host, node.rack)).collect(),
        };
        let submission = Submission {
            master: launcher.context(&Role::Master(charter.into()), credentials)?,
            ..self.submission.clone()
        };
        IO.block_on(self.manager.call::<Empty>("submitApplication", &Submit { submission }, patience))
            .context("YARN refuses the application")?;
        self.sweep();
        Ok(join)
    }

    /// Removes the folders of applications that ended after their drivers and masters had both been killed.
    fn sweep(&mut self) {
        for status in self.storage.statuses(&self.root).unwrap_or_default() {
            let is_over = |report: Result<Report>| {
                report.map_or_else(
                    |error| error.is::<Refused>() && staging::is_old(&status),
                    |report| report.state >= FINISHED,
                )
            };
            if ApplicationId::parse(&status.name).is_some_and(|id| id != self.submission.id && is_over(self.report(id)))
            {
                let _ = self.storage.remove_tree(&self.root.join(&status.name));
            }
        }
    }

    /// Submits it, the first time, and asks how it is.
    pub fn phase(&mut self) -> Result<Phase> {
        let mut join = match self.join.clone() {
            Some(join) => join,
            None => self.submit()?,
        };
        self.join = Some(join.clone());
        let report = match self.report(self.submission.id) {
            Err(error) if !error.is::<Refused>() && self.last_heard.elapsed() < rpc::patience(&self.config)? => {
                return Ok(Phase::Waiting(format!("{error:#}")));
            }
            report => report?,
        };
        (self.last_heard, self.tracking_url, self.submission.queue) =
            (Instant::now(), report.tracking_url, report.queue);
        join.master.address = format!("{}:{}", report.host, report.port);
        let reason = plain(&report.diagnostics);
        Ok(match report.state {
            RUNNING if report.port > 0 => Phase::Running(join),
            FINISHED.. => Phase::Over { is_killed: report.state == KILLED, reason },
            // Its time and figures keep changing.
            _ => Phase::Waiting(format!(
                "YARN has not started the application in the queue {}. {}",
                self.queue(),
                reason.split_once("] ").unwrap_or_default().1.split(" Details").next().unwrap_or_default()
            )),
        })
    }

    fn await_end(&mut self) -> Option<Report> {
        let started = Instant::now();
        while started.elapsed() < FAREWELL {
            match self.report(self.submission.id) {
                Ok(report) if report.state >= FINISHED => return Some(report),
                _ => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        None
    }

    /// Ends it, and removes its folder. If its master `was_told` that the run is over, that reports the outcome to YARN.
    pub fn end(&mut self, was_told: bool, reason: String) {
        if self.join.is_some() && !(was_told && self.await_end().is_some()) {
            let kill = About { id: self.submission.id, diagnostics: Some(reason) };
            let _ = IO.block_on(self.manager.call::<Empty>("forceKillApplication", &kill, FAREWELL));
            if self.await_end().is_some_and(|report| report.state == KILLED) {
                std::thread::sleep(AFTERMATH);
            }
        }
        let _ = self.storage.remove_tree(&self.staging());
    }
}
