//! Which hosts have a file's blocks, and how a folder is erasure-coded. `hdfs-native` keeps both to itself, so this asks
//! the NameNode.

use hadoop_native::config::Configuration;
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use hadoop_native::security::KerberosServerPrincipal;
use prost::Message;

use super::closing::IO;
use crate::{Config, Result};

/// Where each block starts, and the names and addresses of the hosts that have it.
pub type Replicas = Vec<(u64, Vec<String>)>;

#[derive(Message)]
struct Request {
    #[prost(string, required, tag = 1)]
    path: String,
    #[prost(uint64, required, tag = 2)]
    offset: u64,
    #[prost(uint64, required, tag = 3)]
    length: u64,
}

#[derive(Message)]
struct Response {
    #[prost(message, required, tag = 1)]
    file: LocatedBlocks,
}

#[derive(Message)]
struct LocatedBlocks {
    #[prost(message, repeated, tag = 2)]
    blocks: Vec<LocatedBlock>,
}

#[derive(Message)]
struct LocatedBlock {
    #[prost(uint64, required, tag = 2)]
    offset: u64,
    #[prost(message, repeated, tag = 3)]
    nodes: Vec<Node>,
}

#[derive(Message)]
struct Node {
    #[prost(message, required, tag = 1)]
    id: NodeId,
}

#[derive(Message)]
struct NodeId {
    #[prost(string, required, tag = 1)]
    address: String,
    #[prost(string, required, tag = 2)]
    name: String,
}

#[derive(Message)]
struct Coding {
    #[prost(message, required, tag = 1)]
    policy: Policy,
}

#[derive(Message)]
struct Policy {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(uint32, tag = 4)]
    id: u32,
}

pub(super) struct NameNode(RpcConnection<()>);

impl NameNode {
    /// Fails at a NameNode that is standing by.
    pub async fn connect(address: &str, config: &Config) -> Result<NameNode> {
        let principal = config.get("dfs.namenode.kerberos.principal");
        let settings = RpcConnectionSettings {
            protocol: "org.apache.hadoop.hdfs.protocol.ClientProtocol",
            token_kind: "HDFS_DELEGATION_TOKEN",
            token_service: address,
            effective_user: None,
            auth: None,
            token_service_aliases: &[],
            token: None,
            server_principal: principal.map(KerberosServerPrincipal::Configured),
        };
        let config = Configuration::new(None, Some(config.iter().map(|(name, value)| (name.into(), value)).collect()))?;
        let connection = RpcConnection::connect(address, settings, None, &config, IO.handle()).await?;
        connection
            .call("getFileInfo", &Request { path: "/".into(), ..Request::default() }.encode_length_delimited_to_vec())
            .await?;
        Ok(NameNode(connection))
    }

    /// The name of a folder's erasure-coding policy, which is empty if it has none.
    pub async fn policy(&self, path: &str) -> Result<String> {
        let request = Request { path: path.into(), ..Request::default() }.encode_length_delimited_to_vec();
        let Coding { policy } =
            Coding::decode_length_delimited(self.0.call("getErasureCodingPolicy", &request).await?)?;
        // Hadoop's own go by their numbers alone.
        let own = ["", "RS-6-3", "RS-3-2", "RS-LEGACY-6-3", "XOR-2-1", "RS-10-4"].get(policy.id as usize);
        Ok(own.map_or(policy.name, ToString::to_string))
    }

    pub async fn replicas(&self, path: &str) -> Result<Replicas> {
        let request = Request { path: path.into(), offset: 0, length: i64::MAX as u64 };
        let response = Response::decode_length_delimited(
            self.0.call("getBlockLocations", &request.encode_length_delimited_to_vec()).await?,
        )?;
        let hosts = |nodes: Vec<Node>| nodes.into_iter().flat_map(|node| [node.id.address, node.id.name]).collect();
        Ok(response.file.blocks.into_iter().map(|block| (block.offset, hosts(block.nodes))).collect())
    }
}
