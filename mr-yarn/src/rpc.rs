//! Calls to a ResourceManager, whichever of them is active, and to NodeManagers.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use hadoop_native::HadoopError;
use hadoop_native::config::Configuration;
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use hadoop_native::security::KerberosServerPrincipal;
use hadoop_native::security::user::Token;
use mr_core::storage::IO;
use mr_core::{Config, Result};
use prost::Message;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
pub const PRINCIPAL: &str = "yarn.resourcemanager.principal";

/// A server's own answer, which trying again would not change.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refused {
    class: String,
    message: String,
}

/// Whether `error` is a server's exception of this class.
pub fn is(error: &anyhow::Error, class: &str) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.class.ends_with(class))
}

/// YARN's text without its stack traces.
pub fn plain(text: &str) -> String {
    let is_frame = |line: &&str| line.trim_start().starts_with("at ") || line.trim_start().starts_with("... ");
    text.lines().filter(|line| !is_frame(line) && !line.trim().is_empty()).collect::<Vec<_>>().join("\n")
}

fn explain(error: HadoopError) -> anyhow::Error {
    match error {
        HadoopError::RPCError(class, message) | HadoopError::FatalRPCError(class, message) => {
            let message = message.lines().next().unwrap_or(&class).to_owned();
            // One that is taking over may not know its applications' tokens yet.
            let is_passing = ["Standby", "Retriable", "InvalidToken"].iter().any(|name| class.contains(name));
            if is_passing { anyhow!(message) } else { Refused { class, message }.into() }
        }
        HadoopError::GSSAPIError(..) | HadoopError::NoSASLMechanism => {
            Refused { class: String::new(), message: format!("Kerberos refused ({error}); run kinit to get a ticket") }
                .into()
        }
        HadoopError::IOError(cause) => cause.into(),
        other => other.into(),
    }
}

/// One of YARN's protocols, at one of several addresses.
pub struct Service {
    protocol: &'static str,
    /// The one that answered last comes first.
    addresses: Vec<String>,
    config: Config,
    pub token: Option<Token>,
    link: Option<RpcConnection<()>>,
}

impl Service {
    /// What users call.
    pub fn applications(config: &Config) -> Service {
        Service::new(
            "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB",
            resource_managers(config, "address", 8032),
            config,
            None,
        )
    }

    /// What an application master calls.
    pub fn scheduler(config: &Config, token: Token) -> Service {
        let addresses = resource_managers(config, "scheduler.address", 8030);
        Service::new("org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB", addresses, config, Some(token))
    }

    pub fn node(address: String, config: &Config, token: Token) -> Service {
        Service::new("org.apache.hadoop.yarn.api.ContainerManagementProtocolPB", vec![address], config, Some(token))
    }

    fn new(protocol: &'static str, addresses: Vec<String>, config: &Config, token: Option<Token>) -> Service {
        Service { protocol, addresses, config: config.clone(), token, link: None }
    }

    pub fn host(&self) -> &str {
        self.addresses[0].rsplit_once(':').unwrap_or_default().0
    }

    async fn connect(&self) -> hadoop_native::Result<RpcConnection<()>> {
        let settings = RpcConnectionSettings {
            protocol: self.protocol,
            token_kind: "RM_DELEGATION_TOKEN",
            token_service: &self.addresses[0],
            effective_user: None,
            auth: None,
            token_service_aliases: &[],
            token: self.token.clone(),
            server_principal: self.config.get(PRINCIPAL).map(KerberosServerPrincipal::Configured),
        };
        let config =
            Configuration::new(None, Some(self.config.iter().map(|(name, value)| (name.into(), value)).collect()))?;
        RpcConnection::connect(&self.addresses[0], settings, None, &config, IO.handle()).await
    }

    async fn call_once<A: Message + Default>(&mut self, method: &str, request: &[u8]) -> Result<A> {
        let link = match self.link.take().filter(RpcConnection::is_alive) {
            Some(link) => link,
            None => self.connect().await.map_err(explain)?,
        };
        let answer = link.call(method, request).await.map_err(|error| explain(error.into_error()))?;
        self.link = Some(link);
        Ok(A::decode_length_delimited(answer)?)
    }

    /// Tries every address, again and again, for as long as `patience` lasts. The method must bear repeating.
    pub async fn call<A: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
        patience: Duration,
    ) -> Result<A> {
        let (request, started) = (request.encode_length_delimited_to_vec(), Instant::now());
        for tries in 1.. {
            let answer = tokio::time::timeout(CALL_TIMEOUT, self.call_once(method, &request)).await;
            match answer.unwrap_or(Err(anyhow!("it does not answer"))) {
                Err(error)
                    if !error.is::<Refused>() && tries >= self.addresses.len() && started.elapsed() >= patience =>
                {
                    return Err(error).with_context(|| format!("cannot reach YARN at {}", self.addresses.join(" or ")));
                }
                Err(error) if !error.is::<Refused>() => self.addresses.rotate_left(1),
                answer => return answer,
            }
            if tries % self.addresses.len() == 0 {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
        unreachable!("patience ends first")
    }
}

/// How long a run outlasts its ResourceManagers.
pub fn patience(config: &Config) -> Result<Duration> {
    Ok(
        Duration::from_millis(
            config.parse::<i64>("yarn.resourcemanager.connect.max-wait.ms")?.unwrap_or(900_000) as u64
        ),
    )
}

fn resource_managers(config: &Config, property: &str, port: u16) -> Vec<String> {
    let ids = config
        .get("yarn.resourcemanager.ha.rm-ids")
        .filter(|_| config.flag("yarn.resourcemanager.ha.enabled") == Some(true));
    let address = |suffix: String| {
        let get = |name: &str| config.get(&format!("yarn.resourcemanager.{name}{suffix}"));
        let address = get(property).or(get("hostname")).unwrap_or("localhost".into());
        if address.contains(':') { address } else { format!("{address}:{port}") }
    };
    ids.map_or(vec![address(String::new())], |ids| {
        ids.split(',').map(|id| address(format!(".{}", id.trim()))).collect()
    })
}
