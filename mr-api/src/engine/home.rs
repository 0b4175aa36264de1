//! Where a run's master is: one that stands by itself, or one that YARN starts for the run.

use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use mr_core::Result;
use mr_proto::{JoinSource, JoinString};
use mr_yarn::{Application, Phase};

use crate::report::Cancelled;

/// It takes YARN about this long to start anything, so a shorter wait is no news.
const USUAL_WAIT: Duration = Duration::from_secs(3);

pub(crate) enum Home {
    Standing(JoinSource),
    Yarn(Box<Application>),
}

impl Home {
    /// The way to the master now, or else why there is none yet.
    pub fn find(&mut self) -> Result<std::result::Result<JoinString, String>> {
        match self {
            Home::Standing(source) => Ok(source.read().map_err(|error| format!("{error:#}"))),
            Home::Yarn(application) => match application.phase()? {
                Phase::Running(join) => Ok(Ok(join)),
                Phase::Waiting(reason) => Ok(Err(reason)),
                Phase::Over { is_killed: true, reason } => Err(anyhow!(reason).context(Cancelled)),
                Phase::Over { reason, .. } => bail!("the YARN application has ended: {reason}"),
            },
        }
    }

    pub fn why_no_workers(&self) -> String {
        match self {
            Home::Standing(_) => "the cluster has no workers".into(),
            Home::Yarn(application) => format!("the queue {} has no room for a worker yet", application.queue()),
        }
    }

    /// Whether a wait that began `since` is worth a line.
    pub fn is_news(&self, since: Instant) -> bool {
        matches!(self, Home::Standing(_)) || since.elapsed() > USUAL_WAIT
    }
}
