//! Delegation tokens, by which tasks reach a secured HDFS as the user who started their run.

use std::time::Duration;

use hdfs_native::{Client, Token};
use tokio::task::JoinHandle;

use super::IO;

const RETRY: Duration = Duration::from_secs(1);

/// Tokens that are renewed as long as this lives, and then cancelled.
pub(super) struct Delegation {
    pub tokens: Vec<Token>,
    client: Client,
    renewal: JoinHandle<()>,
}

impl Delegation {
    /// `user` renews them with their own ticket.
    pub async fn obtain(client: Client, user: &str) -> hdfs_native::Result<Delegation> {
        let tokens = client.get_delegation_tokens(user).await?;
        let renewals: Vec<_> = tokens.iter().map(|token| renew(client.clone(), token.clone())).collect();
        Ok(Delegation { tokens, client, renewal: IO.spawn(async { drop(futures::future::join_all(renewals).await) }) })
    }
}

async fn renew(client: Client, token: Token) {
    loop {
        let expiry = client.renew_delegation_token(&token).await.unwrap_or(0);
        let left = Duration::from_millis(expiry.saturating_sub(jiff::Timestamp::now().as_millisecond() as u64));
        tokio::time::sleep((left / 3).max(RETRY)).await;
    }
}

impl Drop for Delegation {
    fn drop(&mut self) {
        self.renewal.abort();
        let cancel =
            futures::future::join_all(self.tokens.iter().map(|token| self.client.cancel_delegation_token(token)));
        // Those that are not cancelled expire.
        IO.block_on(async { drop(tokio::time::timeout(2 * RETRY, cancel).await) });
    }
}
