//! `mr web`: the way into a master's pages.

use std::time::Duration;

use mr_api::storage::IO;
use mr_api::{Context, Result, anyhow};
use mr_master::web::{read_token, sign_in_link};
use mr_proto::{JoinSource, describe, pb};

#[derive(clap::Args)]
pub struct Web {
    /// The master's join string, or @FILE with it
    #[arg(long, env = "MR_MASTER", hide_env_values = true, value_name = "JOIN")]
    master: JoinSource,
    /// Prints a scraper's read-only bearer token instead
    #[arg(long)]
    token: bool,
}

impl Web {
    pub fn run(self) -> Result {
        let join = self.master.read()?;
        let ask = async {
            tokio::time::timeout(Duration::from_secs(30), join.client()?.pages(pb::Empty {}))
                .await?
                .map_err(|status| anyhow!(describe(&status)))
        };
        let link = || {
            IO.block_on(ask)
                .map(|pages| sign_in_link(&join, &pages.get_ref().url))
                .with_context(|| format!("the master at {}", join.master.address))
        };
        println!("{}", if self.token { read_token(&join) } else { link()? });
        Ok(())
    }
}
