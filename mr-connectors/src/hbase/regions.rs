//! Finding a table's regions: ZooKeeper knows where `hbase:meta` is, and that knows the rest.

use std::time::Duration;

use mr_api::storage::IO;
use mr_api::{Context, Result, bail, ensure};
use prost::Message;
use serde::{Deserialize, Serialize};
use zookeeper_client::{Client, Error};

use super::Cluster;
use super::messages::{MetaServer, RegionInfo};
use super::rpc::{Fatal, Settings};
use super::scanner::{Scanner, Step};

const ZOOKEEPER_TIMEOUT: Duration = Duration::from_secs(10);

/// The rows from `start` up to `end`, which is empty for the last.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Region {
    pub(super) name: Vec<u8>,
    pub(super) server: String,
    pub(super) start: Vec<u8>,
    pub(super) end: Vec<u8>,
}

/// The message that follows HBase's mark.
fn unmark<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    Ok(M::decode(bytes.strip_prefix(b"PBUF").context("HBase's bookkeeping is in an unknown format")?)?)
}

fn meta(cluster: &Cluster) -> Result<Region> {
    let with_port = |host: &str| if host.contains(':') { host.into() } else { format!("{host}:{}", cluster.port) };
    let quorum = cluster.quorum.split(',').map(str::trim).map(with_port).collect::<Vec<String>>().join(",");
    let node = format!("/{}/meta-region-server", cluster.znode.trim_matches('/'));
    let read = async { Client::connector().with_fail_eagerly().connect(&quorum).await?.get_data(&node).await };
    let data =
        match IO.block_on(async { tokio::time::timeout(ZOOKEEPER_TIMEOUT, read).await }).unwrap_or(Err(Error::Timeout))
        {
            Ok((data, _)) => data,
            Err(Error::NoNode) => bail!("ZooKeeper has no {node}: HBase is down, or has another znode"),
            Err(Error::NoAuth | Error::AuthFailed) => bail!(Fatal(format!(
                "this HBase is secured: ZooKeeper does not show {node} without Kerberos, which mr lacks for it"
            ))),
            Err(error) => return Err(error).with_context(|| format!("cannot reach ZooKeeper at {quorum}")),
        };
    // The name of the process that wrote it may come first.
    let skipped = if let [0xff, a, b, c, d, ..] = data[..] { 5 + u32::from_be_bytes([a, b, c, d]) as usize } else { 0 };
    let MetaServer { server } = unmark(data.get(skipped..).unwrap_or_default())?;
    Ok(Region {
        name: b"hbase:meta,,1".into(),
        server: format!("{}:{}", server.host, server.port),
        ..Region::default()
    })
}

/// All of a table's regions, which cover its keys without a gap. It fails if for a moment they do not.
pub(super) fn list(cluster: &Cluster, table: &str, settings: &Settings) -> Result<Vec<Region>> {
    let columns =
        [("info", "regioninfo"), ("info", "server")].map(|(family, qualifier)| (family.into(), qualifier.into()));
    let [start, stop] = [format!("{table},,"), format!("{table} ,,")];
    let (mut scanner, mut regions) =
        (Scanner::open(&meta(cluster)?, start.as_bytes(), stop.as_bytes(), &columns, settings)?, Vec::new());
    loop {
        let row = match scanner.next()? {
            Step::Row(row) => row,
            Step::Answer => continue,
            Step::End => break,
        };
        let Some(info) = row.value(0) else { continue };
        let RegionInfo { start, end, is_offline, is_split } = unmark(info)?;
        let server = String::from_utf8_lossy(row.value(1).unwrap_or_default()).into();
        regions.extend((!is_offline && !is_split).then(|| Region { name: row.key().into(), server, start, end }));
    }
    let (Some(first), Some(last)) = (regions.first(), regions.last()) else {
        bail!(Fatal("there is no such table".into()))
    };
    let adjoin = regions.windows(2).all(|pair| pair[0].end == pair[1].start && !pair[0].end.is_empty());
    ensure!(first.start.is_empty() && last.end.is_empty() && adjoin, "its regions overlap or leave a gap");
    Ok(regions)
}

/// The region that has `key` now.
pub(super) fn around(key: &[u8], cluster: &Cluster, table: &str, settings: &Settings) -> Result<Region> {
    list(cluster, table, settings)?
        .into_iter()
        .rfind(|region| region.start[..] <= *key)
        .context("no region has the row")
}
