//! The way to a master, for the commands that ask it something.

use std::time::Duration;

use mr_api::storage::IO;
use mr_api::{Context, Result};
use mr_proto::{JoinSource, JoinString, MasterClient, describe};

#[derive(clap::Args)]
pub struct Address {
    /// The master's join string, or @FILE with it
    #[arg(long, env = "MR_MASTER", hide_env_values = true, value_name = "JOIN")]
    pub master: JoinSource,
}

/// Waits a while for the answer to `question`.
pub fn ask<T>(join: &JoinString, question: impl AsyncFnOnce(MasterClient) -> Result<T>) -> Result<T> {
    let answer = async { tokio::time::timeout(Duration::from_secs(30), question(join.client()?)).await? };
    let plainly = |error: mr_api::Error| error.downcast_ref().map(describe).map_or(error, mr_api::Error::msg);
    IO.block_on(answer).map_err(plainly).with_context(|| format!("the master at {}", join.master.address))
}
