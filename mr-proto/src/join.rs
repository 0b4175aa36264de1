//! The one string that lets a worker or a driver into a cluster.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail};

use crate::transport::MasterClient;
use crate::{MAX_MESSAGE, connect, pb};

/// 256 random bits, as text.
pub fn random_secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(blake3::Hash::from_bytes(bytes).to_string())
}

/// Compares in constant time, as hashes do.
pub fn same_secret(a: &str, b: &str) -> bool {
    blake3::hash(a.as_bytes()) == blake3::hash(b.as_bytes())
}

/// `mr://HOST:PORT/FINGERPRINT/SECRET`. No error ever quotes it.
#[derive(Clone)]
pub struct JoinString {
    /// Where the master is.
    pub master: pb::Peer,
    /// What its callers show.
    pub secret: String,
}

impl JoinString {
    /// A client that connects on its first call.
    pub fn client(&self) -> Result<MasterClient> {
        let client = MasterClient::new(connect(&self.master, &self.secret)?);
        Ok(client.max_decoding_message_size(MAX_MESSAGE))
    }

    /// A secret that is good for one purpose, and does not give this one away.
    pub fn token(&self, purpose: &str) -> String {
        blake3::keyed_hash(blake3::hash(self.secret.as_bytes()).as_bytes(), purpose.as_bytes()).to_string()
    }
}

impl fmt::Display for JoinString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mr://{}/{}/{}", self.master.address, self.master.fingerprint, self.secret)
    }
}

impl FromStr for JoinString {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<JoinString> {
        let parts: Vec<&str> = text.trim().split('/').collect();
        let ["mr:", "", address, fingerprint, secret] = parts[..] else {
            anyhow::ensure!(
                text != "yarn",
                "only a job takes --master yarn; use `yarn application` for those that run there"
            );
            bail!("--master takes the join string that `mr master` wrote to STATE/join, or @FILE with it")
        };
        let master = pb::Peer { address: address.into(), fingerprint: fingerprint.into() };
        Ok(JoinString { master, secret: secret.into() })
    }
}

/// What a user gave as `--master`: a join string, or `@FILE`.
#[derive(Clone)]
pub struct JoinSource(pub String);

impl From<String> for JoinSource {
    fn from(text: String) -> JoinSource {
        JoinSource(text)
    }
}

impl JoinSource {
    /// Reads the file each time, so that a master may come back at another address.
    pub fn read(&self) -> Result<JoinString> {
        let Some(file) = self.0.strip_prefix('@') else { return self.0.parse() };
        std::fs::read_to_string(file).with_context(|| format!("cannot read the join string in {file}"))?.parse()
    }
}
