//! HDFS, through `hdfs-native`. Every call has a deadline, since that crate can wait forever on a frozen DataNode.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use futures::StreamExt;
use hadoop_native::security::user::User;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError, Token, WriteOptions};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use super::closing::IO;
use super::delegation::Delegation;
use super::hdfs_streams::{Reader, Writer};
use super::locality::{NameNode, Replicas};
use super::{Entry, FileSystem, FileWriter, Hold, Status};
use crate::{Config, Result};

const DEFAULT_PORT: u16 = 8020;
/// How long the first answer may take. It is short, so that a mistyped address fails soon.
const CONNECT_TIMEOUT: (&str, u64) = ("ipc.client.connect.timeout", 6_000);
/// How long any later call, or step of a read or write, may take. It outlasts a NameNode's failover.
const CALL_TIMEOUT: (&str, u64) = ("mr.hdfs.timeout", 180_000);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Fault {
    pub message: String,
    pub transient: bool,
}

impl From<HdfsError> for Fault {
    fn from(error: HdfsError) -> Fault {
        use HdfsError::*;
        let transient = match &error {
            IOError(_) | DataTransferError(_) | ChecksumError | OperationFailed(_) | BlocksNotFound(_) => true,
            // A DataNode sets a whole block aside for each file that is being written, so hundreds at once can fill it.
            RPCError(_, message) if message.contains("could only be") => true,
            RPCError(class, _) => {
                ["SafeMode", "Retriable", "Standby", "NotReplicatedYet"].iter().any(|kind| class.contains(kind))
            }
            _ => false,
        };
        let text = match error {
            PermissionDenied(message) if message.starts_with("Permission denied") => message,
            GSSAPIError(_, _, cause) => format!("Kerberos refused ({}); run kinit to get a ticket", cause.trim()),
            other => other.to_string(),
        };
        // The rest is a Java stack trace.
        Fault { message: text.lines().next().unwrap_or_default().into(), transient }
    }
}

/// Whether `error` came from the network or a passing state of HDFS, so that trying again might succeed.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let wrapped = || cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref();
        cause.downcast_ref::<Fault>().or_else(wrapped).is_some_and(|fault| fault.transient)
    })
}

pub(super) async fn within<T>(limit: Duration, call: impl Future<Output = hdfs_native::Result<T>>) -> Answer<T> {
    let late = |_| Fault { message: format!("no answer in {} s", limit.as_secs_f32()), transient: true };
    Ok(tokio::time::timeout(limit, call).await.map_err(late)??)
}

pub(super) type Answer<T> = std::result::Result<T, Fault>;

pub(super) struct Hdfs {
    client: Client,
    home: String,
    namenodes: Vec<String>,
    config: Config,
    /// The one that is asked what the client does not tell, if any would answer.
    locator: OnceLock<Option<NameNode>>,
    delegation: OnceLock<Delegation>,
    timeout: Duration,
}

impl Hdfs {
    pub fn connect(authority: &str, config: &Config) -> Result<Hdfs> {
        let duration = |(name, default)| anyhow::Ok(Duration::from_millis(config.parse(name)?.unwrap_or(default)));
        let (url, namenodes) = namenodes(authority, config);
        let patience = duration(CONNECT_TIMEOUT)?;
        if !namenodes.is_empty() {
            IO.block_on(knock(&namenodes, patience))?;
        }
        let builder = ClientBuilder::new().with_url(url).with_config(config.iter());
        let client = builder.with_io_runtime(IO.handle().clone()).build().map_err(Fault::from)?;

        let user = user_name(config)?;
        let homes = config.get("dfs.user.home.dir.prefix").unwrap_or("/user".into());
        let hdfs = Hdfs {
            client,
            home: format!("{homes}/{user}"),
            timeout: duration(CALL_TIMEOUT)?,
            namenodes,
            config: config.clone(),
            locator: OnceLock::new(),
            delegation: OnceLock::new(),
        };
        // One NameNode answers at once or is not there; of several, the active one may take finding.
        let patience = if hdfs.namenodes.len() > 1 { hdfs.timeout } else { patience };
        let greeting = IO.block_on(within(patience, hdfs.client.get_file_info("/")));
        match greeting {
            Err(fault) if fault.transient => Err(fault).context("is that the NameNode's RPC port?"),
            Err(fault) if fault.message.contains("kinit") => Err(fault.into()),
            _ => Ok(hdfs),
        }
    }

    fn call<T>(&self, call: impl Future<Output = hdfs_native::Result<T>>) -> Result<T> {
        Ok(IO.block_on(within(self.timeout, call))?)
    }

    fn namenode(&self) -> Result<&NameNode> {
        let connect =
            || self.namenodes.iter().find_map(|address| briefly(NameNode::connect(address, &self.config)).ok());
        self.locator.get_or_init(connect).as_ref().context("no NameNode tells")
    }
}

fn briefly<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    IO.block_on(async { tokio::time::timeout(Duration::from_millis(CONNECT_TIMEOUT.1), call).await? })
}

fn is_secure(config: &Config) -> bool {
    config.get("hadoop.security.authentication").is_some_and(|method| !method.eq_ignore_ascii_case("simple"))
}

/// Who this process is to HDFS.
pub fn user_name(config: &Config) -> Result<String> {
    let user = User::get_user_info(None, is_secure(config));
    user.effective_user.or(user.real_user).context("the user has no name")
}

/// The URL to give the client, and the addresses behind it.
fn namenodes(authority: &str, config: &Config) -> (String, Vec<String>) {
    let Some(host) = authority.strip_prefix("hdfs://") else { return (authority.into(), Vec::new()) };
    if let Some(names) = config.get(&format!("dfs.ha.namenodes.{host}")) {
        let address = |name: &str| config.get(&format!("dfs.namenode.rpc-address.{host}.{}", name.trim()));
        return (authority.into(), names.split(',').filter_map(address).collect());
    }
    let address = config.get(&format!("dfs.namenode.rpc-address.{host}")).unwrap_or(host.into());
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let address = if has_port { address } else { format!("{address}:{DEFAULT_PORT}") };
    (format!("hdfs://{address}"), vec![address])
}

/// Fails unless something listens at one of `addresses`. The client would keep trying for minutes.
async fn knock(addresses: &[String], patience: Duration) -> Result {
    let knocks = addresses.iter().map(|address| {
        Box::pin(async move {
            let connected = tokio::time::timeout(patience, TcpStream::connect(address)).await;
            connected.map_err(io::Error::from).flatten().map_err(|error| anyhow!("{address}: {error}"))
        })
    });
    futures::future::select_ok(knocks).await.map(drop)
}

fn entry(status: &FileStatus) -> Entry {
    if status.isdir { Entry::Folder } else { Entry::File(status.length as u64) }
}

impl FileSystem for Hdfs {
    fn statuses(&self, path: &str, holds: bool) -> Result<Vec<Status>> {
        let found = if holds {
            self.call(self.client.list_status(path, false))?
        } else {
            vec![self.call(self.client.get_file_info(path))?]
        };
        let status = |found: FileStatus| Status {
            name: found.path.rsplit('/').next().unwrap_or_default().into(),
            is_folder: found.isdir,
            length: found.length as u64,
            permissions: found.permission.into(),
            owner: found.owner,
            group: found.group,
            replicas: found.replication.unwrap_or(0),
            block_size: found.blocksize.unwrap_or(0),
            modified: found.modification_time as i64,
        };
        Ok(found.into_iter().map(status).collect())
    }

    fn trash(&self, path: &str) -> Result<Option<String>> {
        self.call(async {
            self.client
                .trash(path)
                .await
                .or_else(|error| if matches!(error, HdfsError::TrashNotEnabled) { Ok(None) } else { Err(error) })
        })
    }

    fn tokens(&self) -> Result<Vec<Token>> {
        if self.delegation.get().is_none() && is_secure(&self.config) {
            let _ = self.delegation.set(self.call(Delegation::obtain(self.client.clone(), &user_name(&self.config)?))?);
        }
        Ok(self.delegation.get().map_or(Vec::new(), |delegation| delegation.tokens.clone()))
    }

    fn tokens_for(&self, renewer: &str) -> Result<Vec<Token>> {
        if is_secure(&self.config) { self.call(self.client.get_delegation_tokens(renewer)) } else { Ok(Vec::new()) }
    }

    fn working_folder(&self) -> Result<String> {
        Ok(self.home.clone())
    }

    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        self.call(async {
            match self.client.get_file_info(path).await {
                Err(HdfsError::FileNotFound(_)) => Ok(None),
                status => Ok(Some(entry(&status?))),
            }
        })
    }

    fn list(&self, path: &str) -> Result<Vec<(String, Entry)>> {
        let named = |status: &FileStatus| (status.path.rsplit('/').next().unwrap_or_default().into(), entry(status));
        Ok(self.call(self.client.list_status(path, false))?.iter().map(named).collect())
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Box<dyn Read>> {
        let file = self.call(self.client.read(path))?;
        let [start, end] = [range.start, range.end].map(|offset| (offset as usize).min(file.file_length()));
        let _runtime = IO.enter();
        let packets = file.read_range_stream(start, end - start).fuse().boxed();
        Ok(Box::new(Reader::new(packets, self.timeout)))
    }

    fn replicas(&self, path: &str) -> Result<Replicas> {
        briefly(self.namenode()?.replicas(path))
    }

    fn check_writable(&self, folder: &str) -> Result {
        // A NameNode before Hadoop 3 does not know the question.
        let policy = self.namenode().and_then(|namenode| briefly(namenode.policy(folder))).unwrap_or_default();
        ensure!(
            policy.is_empty() || (policy.starts_with("RS-") && !policy.starts_with("RS-LEGACY")),
            "its erasure-coding policy is {policy}, and mr writes only Reed-Solomon parity"
        );
        Ok(())
    }

    fn create(&self, path: &str) -> Result<Box<dyn FileWriter>> {
        Ok(Box::new(Writer::new(self.client.clone(), path, self.timeout)))
    }

    fn make_folders(&self, path: &str, permissions: u32) -> Result {
        self.call(self.client.mkdirs(path, permissions, true))
    }

    fn rename(&self, from: &str, to: &str) -> Result {
        self.call(self.client.rename(from, to, true))
    }

    fn remove_tree(&self, path: &str) -> Result {
        ensure!(self.call(self.client.delete(path, true))?, "it does not exist");
        Ok(())
    }

    fn remove_folder(&self, path: &str) -> Result {
        self.call(self.client.delete(path, false)).map(drop)
    }

    /// The holder keeps changing the file's time. Only changes count, so no two clocks have to agree.
    fn hold(&self, path: &str, new: bool, expiry: Duration) -> Result<Option<Hold>> {
        let beat = (expiry / 10).min(Duration::from_secs(1));
        if new {
            self.call(async { self.client.create(path, WriteOptions::default()).await?.close().await })?;
        } else {
            let time = || self.call(self.client.get_file_info(path)).map(|status| status.modification_time);
            let (first, started) = (time()?, Instant::now());
            while started.elapsed() < expiry {
                std::thread::sleep(beat);
                if time()? != first {
                    return Ok(None);
                }
            }
            return Ok(Some(Box::new(())));
        }
        let (client, path, (hold, dropped)) = (self.client.clone(), path.to_owned(), mpsc::channel::<()>(1));
        IO.spawn(async move {
            while !dropped.is_closed() {
                let _ =
                    within(expiry, client.set_times(&path, jiff::Timestamp::now().as_millisecond() as u64, u64::MAX))
                        .await;
                tokio::time::sleep(beat).await;
            }
        });
        Ok(Some(Box::new(hold)))
    }

    fn sync_folder(&self, _: &str) -> Result {
        Ok(())
    }
}
